"""Progress bars for a terminal and a notebook, and the selection of the default `Progress`."""

import math
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TextIO
lazy from html import escape

lazy from IPython.core.getipython import get_ipython
lazy from IPython.display import DisplayHandle
lazy from tqdm import tqdm  # type: ignore[import-untyped]

from promptreg_nb.utils.i18n import localize
from promptreg_nb.utils.progress import LineProgress, Progress
from promptreg_nb.utils.text import escape_control_characters

_REFRESH_INTERVAL_S = 0.2
# A terminal keeps the final bar of a task that lasted this long. Resampling has many shorter tasks.
_MIN_PERSISTENT_DURATION_S = 1.0
# A terminal shows one bar. Another task replaces it after this long without a step.
_IDLE_TIMEOUT_S = 1.0
_DEFAULT_COLUMN_COUNT = 80
_MAX_COLUMN_COUNT = 100
_MAX_NOTEBOOK_BARS = 6
_TERMINAL_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} [{elapsed}<{remaining}]"
_COUNT_FORMAT = "{n:,}/{total:,} [{elapsed}<{remaining}]"

_command_stream: TextIO | None = None


def create_default_progress() -> Progress:
    """Return a bar in a notebook or on a terminal, and otherwise plain lines on standard error."""
    if _command_stream is None and "ipykernel" in sys.modules and hasattr(get_ipython(), "kernel"):
        return NotebookProgress()
    stream = _command_stream or sys.stderr
    return TerminalProgress(stream) if is_terminal(stream) else LineProgress(stream=_command_stream)


def bind_command_stream() -> None:
    """Send this process's progress to its current standard error. Call it before ipykernel redirects that stream."""
    global _command_stream
    with suppress(OSError):
        _command_stream = os.fdopen(os.dup(2), "w", encoding="utf-8", errors="replace")


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def erase_line(stream: TextIO) -> None:
    """Erase the current line of the terminal `stream`. Spaces also work in a console without ANSI support."""
    stream.write(f"\r{' ' * _get_column_count(stream)}\r")
    stream.flush()


def _get_column_count(stream: TextIO) -> int:
    """Return the width of a bar. It excludes the last column, where some terminals wrap."""
    column_count = 0
    with suppress(OSError):
        column_count = os.get_terminal_size(stream.fileno()).columns
    return min(column_count or _DEFAULT_COLUMN_COUNT, _MAX_COLUMN_COUNT) - 1


@dataclass(slots=True)
class _Bar:
    label: str
    done: int
    total: int
    # The count at `started_at`, from which the rate is measured.
    initial_count: int
    started_at: float = field(default_factory=time.monotonic)
    elapsed_s: float = 0

    @property
    def is_finished(self) -> bool:
        return self.done >= self.total

    def format_meter(self, bar_format: str, **options: Any) -> str:
        if self.is_finished or self.done == self.initial_count:
            bar_format = bar_format.replace("<{remaining}", "")
        options |= {"prefix": self.label, "bar_format": bar_format, "initial": self.initial_count}
        return str(tqdm.format_meter(self.done, self.total, self.elapsed_s, **options))


def _update_bar(bars: dict[str, _Bar], task: str, done: int, total: int) -> _Bar:
    """Record a step in `bars`. A step after the last one, or a count that fell, restarts the bar of `task`."""
    bar = bars.get(task)
    if bar is None or done < bar.done or (bar.is_finished and done < total):
        bar = bars[task] = _Bar(escape_control_characters(localize(task)), done, total, initial_count=done)
    bar.done, bar.total, bar.elapsed_s = done, total, time.monotonic() - bar.started_at
    return bar


class TerminalProgress:
    """Redraws one bar on the last line of `stream`, and prints messages above it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lock = threading.Lock()
        self._bars: dict[str, _Bar] = {}
        self._visible_task: str | None = None
        self._rendered_at = -math.inf

    def report_step(self, task: str, done: int, total: int) -> None:
        with self._lock:
            bar = _update_bar(self._bars, task, done, total)
            delay_s = _REFRESH_INTERVAL_S if self._visible_task in (None, task) else _IDLE_TIMEOUT_S
            if not bar.is_finished:
                if time.monotonic() - self._rendered_at >= delay_s:
                    self._render_bar(task)
                return
            if bar.elapsed_s >= _MIN_PERSISTENT_DURATION_S:
                self._render_bar(task)
                self._stream.write("\n")
                self._stream.flush()
                self._visible_task, self._rendered_at = None, -math.inf
            elif self._visible_task == task:
                self._erase_bar()
            del self._bars[task]

    def log_message(self, message: str) -> None:
        with self._lock:
            task = self._visible_task
            self._erase_bar()
            print(localize(message), file=self._stream, flush=True)
            if task is not None:
                self._render_bar(task)

    def close(self) -> None:
        """Erase the bar of an unfinished task, so that an error message starts on an empty line."""
        with self._lock:
            self._erase_bar()
            self._bars.clear()

    def _render_bar(self, task: str) -> None:
        is_ascii = "utf" not in (self._stream.encoding or "").lower()
        meter = self._bars[task].format_meter(_TERMINAL_FORMAT, ncols=_get_column_count(self._stream), ascii=is_ascii)
        self._stream.write(f"\r{meter}")
        self._stream.flush()
        self._visible_task, self._rendered_at = task, time.monotonic()

    def _erase_bar(self) -> None:
        if self._visible_task is not None:
            erase_line(self._stream)
            self._visible_task = None


class NotebookProgress:
    """Updates one HTML output in each cell. Unlike a widget, its last state is saved in the notebook."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._execution_count: int | None = None
        self._handle: Any = None
        self._bars: dict[str, _Bar] = {}
        self._messages: dict[str, None] = {}
        self._rendered_at = -math.inf

    def report_step(self, task: str, done: int, total: int) -> None:
        with self._lock:
            self._reset_on_new_cell()
            is_new_task = task not in self._bars
            bar = _update_bar(self._bars, task, done, total)
            if is_new_task or bar.is_finished or time.monotonic() - self._rendered_at >= _REFRESH_INTERVAL_S:
                self._render_output()

    def log_message(self, message: str) -> None:
        with self._lock:
            self._reset_on_new_cell()
            self._messages[localize(message)] = None
            self._render_output()

    def _reset_on_new_cell(self) -> None:
        # A job spans several cells, and each shows the progress of its own stage.
        if (execution_count := getattr(get_ipython(), "execution_count", None)) != self._execution_count:
            self._execution_count, self._handle, self._bars, self._messages = execution_count, None, {}, {}

    def _render_output(self) -> None:
        finished_tasks = [task for task, bar in self._bars.items() if bar.is_finished]
        for task in finished_tasks[:-_MAX_NOTEBOOK_BARS]:
            del self._bars[task]
        rows = [escape(message) for message in self._messages] + [_render_html_bar(bar) for bar in self._bars.values()]
        lines = [*self._messages, *(bar.format_meter(f"{{desc}}: {_COUNT_FORMAT}") for bar in self._bars.values())]
        # The classes stop MathJax from parsing "$1 to $2" in a cost estimate.
        html = "".join(f'<div class="mathjax_ignore tex2jax_ignore">{row}</div>' for row in rows)
        bundle = {"text/html": html, "text/plain": "\n".join(lines)}
        if self._handle is None:
            self._handle = DisplayHandle()
            self._handle.display(bundle, raw=True)
        else:
            self._handle.update(bundle, raw=True)
        self._rendered_at = time.monotonic()


def _render_html_bar(bar: _Bar) -> str:
    element = f'<progress value="{bar.done}" max="{bar.total}" style="width:240px;max-width:50%"></progress>'
    return f"{element} {escape(bar.label)}: {escape(bar.format_meter(_COUNT_FORMAT))}"

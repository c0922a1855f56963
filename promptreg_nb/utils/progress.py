"""The progress protocol, and plain throttled lines for a log. The bars are in progress_bars.py."""

import math
import sys
import time
from typing import Protocol, TextIO


class Progress(Protocol):
    """Both methods may be called from any thread."""

    def report_step(self, task: str, done: int, total: int) -> None: ...

    def log_message(self, message: str) -> None: ...


class LineProgress:
    """Prints a line every `interval_s` seconds, and the last step of each task that it has printed.

    `stream` defaults to `sys.stderr`.
    """

    def __init__(self, interval_s: float = 3.0, stream: TextIO | None = None) -> None:
        self._interval_s, self._stream = interval_s, stream
        self._printed_at = -math.inf
        self._printed_tasks: set[str] = set()

    def report_step(self, task: str, done: int, total: int) -> None:
        if (done == total and task in self._printed_tasks) or time.monotonic() - self._printed_at >= self._interval_s:
            self._printed_tasks = self._printed_tasks - {task} if done == total else self._printed_tasks | {task}
            self.log_message(f"{task}: {done:,}/{total:,}")

    def log_message(self, message: str) -> None:
        self._printed_at = time.monotonic()
        stream = self._stream or sys.stderr
        stream.write(message + "\n")
        stream.flush()


class NullProgress:
    def report_step(self, task: str, done: int, total: int) -> None:
        pass

    def log_message(self, message: str) -> None:
        pass

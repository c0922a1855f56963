import io
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from promptreg_nb.utils import progress_bars
from promptreg_nb.utils.progress import LineProgress
from promptreg_nb.utils.progress_bars import TerminalProgress, create_default_progress
from tests.support.server import MockServer
from tests.support.suites import write_suite


class FakeTerminal(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True


def render_screen(output):
    """Return the lines that a terminal displays after `output`, in which a carriage return overwrites a line."""
    lines = []
    for line in output.split("\n"):
        visible_text = ""
        for segment in line.split("\r"):
            visible_text = segment + visible_text[len(segment) :]
        lines.append(visible_text.rstrip())
    return lines


def test_only_printed_task_prints_its_last_step(capsys):
    progress = LineProgress(interval_s=600)
    for task in ("first", "second", "first"):
        for done in (1, 2, 3):
            progress.report_step(task, done, 3)
    assert capsys.readouterr().err == "first: 1/3\nfirst: 3/3\n"


def test_default_is_bar_only_on_capable_terminal(monkeypatch):
    assert isinstance(create_default_progress(), LineProgress)
    monkeypatch.setattr(sys, "stderr", FakeTerminal())
    for term, expected_type in (("xterm", TerminalProgress), ("dumb", LineProgress)):
        monkeypatch.setenv("TERM", term)
        assert isinstance(create_default_progress(), expected_type)


def test_terminal_bar_stays_below_messages_and_is_erased_on_close(monkeypatch):
    monkeypatch.setattr(progress_bars, "_MIN_PERSISTENT_DURATION_S", 0)
    progress = TerminalProgress(terminal := FakeTerminal())
    progress.report_step("Generating", 500, 1000)
    progress.log_message("Loading")
    message, bar = render_screen(terminal.getvalue())
    assert message == "Loading"
    assert bar.startswith("Generating:  50%|███")
    assert "| 500/1,000 " in bar

    progress.report_step("Generating", 1000, 1000)
    progress.report_step("Judging", 1, 4)
    assert [line[:16] for line in render_screen(terminal.getvalue())[1:]] == ["Generating: 100%", "Judging:  25%|██"]
    progress.close()
    assert render_screen(terminal.getvalue())[2] == ""


def test_terminal_bar_is_throttled_and_short_task_leaves_no_line(monkeypatch):
    for name in ("_REFRESH_INTERVAL_S", "_MIN_PERSISTENT_DURATION_S"):
        monkeypatch.setattr(progress_bars, name, 600)
    progress = TerminalProgress(terminal := FakeTerminal())
    for done in range(1, 1001):
        progress.report_step("Generating", done, 1000)
    assert terminal.getvalue().count("Generating") == 1
    assert render_screen(terminal.getvalue()) == [""]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_run_command_renders_bar_on_terminal_and_saves_no_stderr():
    controller_fd, terminal_fd = os.openpty()
    output = b""
    with MockServer() as server:
        command = [sys.executable, "-m", "promptreg_nb", "run", str(write_suite(server.url)), "--out", "result"]
        with subprocess.Popen(command, stderr=terminal_fd, env=os.environ | {"TERM": "xterm"}) as process:
            os.close(terminal_fd)
            # Linux raises EIO once every writer has exited.
            with suppress(OSError):
                while chunk := os.read(controller_fd, 4096):
                    output += chunk
    os.close(controller_fd)
    assert process.returncode == 0, output
    assert "%|█" in output.decode()
    assert render_screen(output.decode())[-1] == ""
    assert '"stderr"' not in Path("result/run.ipynb").read_text(encoding="utf-8")


def test_notebook_saves_finished_bar_in_each_cell_and_no_stderr():
    with MockServer() as server:
        sources = [
            f"import promptreg_nb as pr\njob = pr.Job({str(write_suite(server.url))!r})",
            "replies = pr.ResponseGenerator(job).generate(pr.DatasetManager(job).load())",
            "progress = job.prepared.context.progress\nprogress.log_message('<b>')\nprogress.report_step('<i>', 1, 2)",
        ]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
        NotebookClient(notebook, kernel_name="python3").execute()
        call_count = len(server.requests)
    [], [generation], [escaped] = (cell.outputs for cell in notebook.cells)
    assert f'<progress value="{call_count}" max="{call_count}"' in generation.data["text/html"]
    assert generation.data["text/plain"].startswith(f"Generating: {call_count}/{call_count} ")
    assert "&lt;b&gt;" in escaped.data["text/html"]
    assert "&lt;i&gt;: 1/2" in escaped.data["text/html"]

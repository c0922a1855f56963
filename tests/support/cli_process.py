"""The CLI in a subprocess that a test can interrupt or kill."""

import sys
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def start_cli_process(*arguments):
    """Start `promptreg` with `arguments`. On exit, kill it and its children, including its kernel, with SIGKILL."""
    with psutil.Popen([sys.executable, "-m", "promptreg_nb", *map(str, arguments)]) as process:
        try:
            yield process
        finally:
            _kill_process_tree(process)


def _kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()

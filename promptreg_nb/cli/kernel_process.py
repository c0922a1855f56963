"""Launches the kernel's process early, so that its imports overlap with those of the command."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, Popen

from promptreg_nb.utils.deferred_imports import defer_imports

with defer_imports(importer="jupyter_client", imported=r"jupyter_client\..*"):
    from jupyter_client.launcher import launch_kernel


@dataclass(frozen=True, slots=True)
class KernelProcess:
    """A process that imports its modules, then waits for `send_environment` before it reads `connection_file`."""

    process: Popen[bytes]
    connection_file: Path

    def send_environment(self, environment: dict[str, str]) -> None:
        """Add `environment` to the process's, and let it start the kernel."""
        assert self.process.stdin
        # If the process has exited, the client reports that.
        with suppress(OSError), self.process.stdin as stream:
            stream.write(json.dumps(environment).encode())


@contextmanager
def launch_kernel_process() -> Iterator[KernelProcess]:
    """Launch a kernel process of the current interpreter, without waiting for it. It is killed when the block exits."""
    with tempfile.TemporaryDirectory(prefix="promptreg-", ignore_cleanup_errors=True) as temp_directory:
        connection_file = Path(temp_directory) / "kernel.json"
        # -P keeps a user's `random.py` or `email.py` in the working directory from shadowing the library's.
        command = [sys.executable, "-P", "-m", "promptreg_nb.cli.kernel_main", "-f", str(connection_file)]
        # The user's IPython profile and start-up files must not affect the verdict.
        environment = os.environ | {"IPYTHONDIR": temp_directory, "TMPDIR": temp_directory}
        with launch_kernel([*command, "--HistoryManager.enabled=False"], stdin=PIPE, env=environment) as process:
            try:
                yield KernelProcess(process, connection_file)
            finally:
                process.kill()

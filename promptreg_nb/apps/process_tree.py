"""Termination of a worker together with the processes that its app started."""

import os
import signal
import sys
from contextlib import suppress

import psutil


def kill_process_tree(worker: psutil.Process) -> None:
    """Kill `worker`, which leads a process group, and its descendants. `worker` may be the calling process."""
    descendants = []
    with suppress(psutil.Error):
        descendants = worker.children(recursive=True)
    # One by one, since a child may have started a new session.
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()
    with suppress(psutil.Error, OSError):
        if sys.platform == "win32":
            worker.kill()
        else:
            # The group also contains orphans, which are no longer descendants.
            os.killpg(worker.pid, signal.SIGKILL)

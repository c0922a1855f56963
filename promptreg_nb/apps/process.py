"""The parent's handle on one worker process."""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from promptreg_nb.apps.dependencies import FileHashes
from promptreg_nb.apps.isolation import map_environment
from promptreg_nb.apps.process_tree import kill_process_tree
from promptreg_nb.domain.case import Case
from promptreg_nb.suite.variants.variant import App

# The worker, the event name, the job id and the payload.
type WorkerEvent = tuple[WorkerProcess, str, int, Any]

_MIN_MEASUREMENT_INTERVAL_S = 0.09


class WorkerProcess:
    """Starts a worker and forwards its events to `events`. The last event is "exited"."""

    def __init__(self, app: App, events: queue.SimpleQueue[WorkerEvent]) -> None:
        self.started_at = time.monotonic()
        self.is_ready = False
        # True if it accepts no more jobs, and is terminated when its current jobs finish.
        self.is_draining = False
        # True if all its async calls are suspended, so that it can accept another job.
        self.is_awaiting = False
        # The monotonic deadline of each job in flight, by job id.
        self.job_deadlines: dict[int, float] = {}
        # The fraction of one core that it used between the last two measurements.
        self.cpu_share = 1.0
        self.memory_bytes = 0
        self._last_measurement = (self.started_at, 0.0)
        # The files that it has reported since its last outcome.
        self.file_hashes: FileHashes = {}
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._outbox.put(pickle.dumps((app.file, app.function, app.root, app.checkout, app.keyword_arguments)))
        search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        environment = map_environment(os.environ, app.checkout) if app.checkout else dict(os.environ)
        # A plain subprocess, since multiprocessing would run the caller's script again. It gets a new process group,
        # or Ctrl-C would reach the app and be recorded as its error.
        self._process = psutil.Popen(
            [sys.executable, "-P", "-m", "promptreg_nb.apps.worker_main"],
            cwd=app.working_directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # An app's log may contain an API key, which a notebook would save.
            stderr=subprocess.DEVNULL,
            env=environment | {"PYTHONPATH": search_path, "PYTHONIOENCODING": "utf-8:replace"},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        threading.Thread(target=self._read_events, args=(events,), daemon=True).start()
        threading.Thread(target=self._write_jobs, daemon=True).start()

    def submit_job(self, job_id: int, case: Case, timeout: float) -> None:
        self.job_deadlines[job_id] = time.monotonic() + timeout
        self.is_awaiting = False
        self._outbox.put(pickle.dumps((job_id, case)))

    def measure_usage(self) -> None:
        """Update `cpu_share` and `memory_bytes` for the interval since the last measurement."""
        # Clocks count CPU time in steps of up to 16 ms, so a short interval would measure as idle.
        if self.is_ready and time.monotonic() - self._last_measurement[0] < _MIN_MEASUREMENT_INTERVAL_S:
            return
        with suppress(psutil.Error):
            times = self._process.cpu_times()
            now, cpu_time = time.monotonic(), times.user + times.system
            self.cpu_share = (cpu_time - self._last_measurement[1]) / max(now - self._last_measurement[0], 1e-3)
            self.memory_bytes = self._process.memory_info().rss
            self._last_measurement = (now, cpu_time)

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def request_shutdown(self) -> None:
        self._outbox.put(None)

    def kill_processes(self) -> None:
        """Kill the worker and its descendants."""
        kill_process_tree(self._process)

    def terminate_process(self, grace_s: float = 0) -> int:
        """Allow the worker `grace_s` seconds to exit, then kill it. Return its exit code."""
        self.request_shutdown()
        deadline = time.monotonic() + grace_s
        while not self.has_exited() and time.monotonic() < deadline:
            time.sleep(0.005)
        self.kill_processes()
        return int(self._process.wait() or 0)

    def _read_events(self, events: queue.SimpleQueue[WorkerEvent]) -> None:
        with self._process.stdout as pipe, suppress(EOFError, pickle.UnpicklingError, OSError):
            while True:
                event, job_id, payload = pickle.load(pipe)
                events.put((self, event, job_id, payload))
        events.put((self, "exited", 0, None))

    def _write_jobs(self) -> None:
        # Runs on a thread, since a full pipe to a hung worker must not block the other workers.
        with suppress(OSError), self._process.stdin as pipe:
            for data in iter(self._outbox.get, None):
                pipe.write(data)
                pipe.flush()

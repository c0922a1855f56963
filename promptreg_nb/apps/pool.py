"""Runs an app in a pool of local worker processes."""

import queue
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

import psutil

from promptreg_nb.apps.process import WorkerEvent, WorkerProcess
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.suite.variants.variant import App
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.redaction import redact_secrets

# A job id, which is the case's index, and its outcome: `result` or `error`, `latency_s` and the newly read `files`.
type JobOutcome = tuple[int, dict[str, Any]]

_DEFAULT_CONCURRENCY = 32
_MONITOR_INTERVAL_S = 0.1
_MIN_IMPORT_TIMEOUT_S = 300
_SHUTDOWN_GRACE_S = 0.5
# A worker with this share of a core is CPU-bound and counts as a full core, since a busy machine may give it no more.
_CPU_BOUND_SHARE = 0.25
# An async worker with this share of a core gets no further concurrent job.
_SATURATED_SHARE = 0.8
# Memory for this many additional workers is left free.
_MEMORY_RESERVE_WORKERS = 2


class WorkerPool:
    """Adds workers while cores are idle, and keeps them alive until `close`.

    A CPU-bound app therefore gets one process per core, and an I/O-bound app one process per case.
    """

    def __init__(self, app: App, concurrency: int | None = None) -> None:
        self._app = app
        self._max_in_flight = concurrency or _DEFAULT_CONCURRENCY
        self._workers: list[WorkerProcess] = []
        self._events: queue.SimpleQueue[WorkerEvent] = queue.SimpleQueue()
        self._is_closed = False
        self._run_lock = threading.RLock()
        self._source_hash: str | None = None
        # False once an additional worker has failed to start, as happens when an app locks a file or a port.
        self._can_scale_up = True
        self._pending_jobs: deque[int] = deque()
        self._outcomes: deque[JobOutcome] = deque()
        # Jobs that have shared a process, and jobs that must be retried alone in a process.
        self._shared_jobs: set[int] = set()
        self._isolated_jobs: set[int] = set()

    def run_cases(self, cases: Sequence[Case]) -> Generator[JobOutcome]:
        """Yield the outcome of each of `cases`, in order of completion."""
        with self._run_lock:
            self._pending_jobs, self._outcomes = deque(range(len(cases))), deque()
            self._shared_jobs, self._isolated_jobs = set(), set()
            monitored_at, remaining_count = time.monotonic(), len(cases)
            try:
                # A worker may have exited since the last call.
                self._drain_events()
                while remaining_count:
                    if self._is_closed:
                        raise KeyboardInterrupt
                    self._dispatch_jobs(cases)
                    with suppress(queue.Empty):
                        self._handle_event(*self._events.get(timeout=_MONITOR_INTERVAL_S / 2))
                    if time.monotonic() - monitored_at >= _MONITOR_INTERVAL_S:
                        self._monitor_workers()
                        monitored_at = time.monotonic()
                    while self._outcomes:
                        remaining_count -= 1
                        yield self._outcomes.popleft()
            finally:
                if remaining_count:
                    self._terminate_workers(grace_s=0)

    def close(self) -> None:
        """Terminate the workers. Thread-safe: a `run_cases` in progress raises KeyboardInterrupt."""
        self._is_closed = True
        with self._run_lock:
            self._terminate_workers(_SHUTDOWN_GRACE_S)

    def _terminate_workers(self, grace_s: float) -> None:
        deadline = time.monotonic() + grace_s
        for worker in self._workers:
            worker.request_shutdown()
        while self._workers:
            self._workers.pop().terminate_process(deadline - time.monotonic())

    def _dispatch_jobs(self, cases: Sequence[Case]) -> None:
        if self._pending_jobs and not self._workers:
            self._workers.append(WorkerProcess(self._app, self._events))
        while self._pending_jobs and self._count_free_slots() > 0 and (worker := self._find_available_worker()):
            job_id = self._pending_jobs.popleft()
            if worker.job_deadlines:
                self._shared_jobs.update(worker.job_deadlines, [job_id])
            worker.submit_job(job_id, cases[job_id], self._app.timeout)

    def _count_free_slots(self) -> int:
        return self._max_in_flight - sum(len(worker.job_deadlines) for worker in self._workers)

    def _find_available_worker(self) -> WorkerProcess | None:
        """Return a worker for the next pending job: an idle one, or else an async one with spare capacity."""
        async_worker = None
        for worker in self._workers:
            if worker.is_ready and not worker.is_draining:
                if not worker.job_deadlines:
                    return worker
                has_capacity = worker.is_awaiting and worker.cpu_share < _SATURATED_SHARE
                if has_capacity and self._isolated_jobs.isdisjoint([self._pending_jobs[0], *worker.job_deadlines]):
                    async_worker = worker
        return async_worker

    def _drain_events(self) -> None:
        while not self._events.empty():
            self._handle_event(*self._events.get())

    def _handle_event(self, worker: WorkerProcess, event: str, job_id: int, payload: Any) -> None:
        if worker not in self._workers:
            return
        match event:
            case "ready" if self._source_hash in (None, payload):
                # The CPU time so far was spent on imports, so it is excluded from the next measurement.
                worker.measure_usage()
                self._source_hash, worker.is_ready, worker.cpu_share = payload, True, _CPU_BOUND_SHARE
            case "ready":
                message = f"{format_path(self._app.file)} was edited during the run. Run again."
                self._handle_startup_failure(worker, message)
            case "import_failed":
                self._handle_startup_failure(worker, payload)
            case "awaiting":
                worker.is_awaiting = job_id == next(reversed(worker.job_deadlines), job_id)
            case "files":
                worker.file_hashes |= payload
            case "done" if job_id in worker.job_deadlines:
                del worker.job_deadlines[job_id]
                self._outcomes.append((job_id, payload | {"files": worker.file_hashes}))
                worker.file_hashes = {}
            case "exited":
                self._handle_worker_exit(worker)

    def _handle_worker_exit(self, worker: WorkerProcess) -> None:
        exit_code = self._remove_worker(worker, _SHUTDOWN_GRACE_S)
        if not worker.is_ready:
            self._disable_scaling(
                f"{format_path(self._app.file)} can't be imported: its process ended with exit code {exit_code}. "
                "Run the file directly to see the cause."
            )
        for job_id in list(worker.job_deadlines):
            self._fail_job(worker, job_id, f"The app's process ended with exit code {exit_code}.")

    def _handle_startup_failure(self, worker: WorkerProcess, message: str) -> None:
        self._remove_worker(worker)
        self._disable_scaling(message)

    def _remove_worker(self, worker: WorkerProcess, grace_s: float = 0) -> int:
        """Terminate `worker`, and return its exit code."""
        self._workers.remove(worker)
        return worker.terminate_process(grace_s)

    def _disable_scaling(self, message: str) -> None:
        """Stop adding workers. Raise InputError with `message` if none is left."""
        self._can_scale_up = False
        if not self._workers:
            raise InputError(redact_secrets(message))

    def _fail_job(self, worker: WorkerProcess, job_id: int, message: str) -> None:
        del worker.job_deadlines[job_id]
        if job_id in self._shared_jobs:
            # Another job in the same process may have caused the failure, so this one is retried in isolation.
            self._shared_jobs.remove(job_id)
            self._isolated_jobs.add(job_id)
            self._pending_jobs.appendleft(job_id)
        else:
            self._outcomes.append((job_id, {"error": message}))

    def _monitor_workers(self) -> None:
        """Measure each worker, enforce the timeouts, and scale up."""
        # An outcome that has arrived must not time out because the consumer was slow to process the previous one.
        self._drain_events()
        now, timeout = time.monotonic(), self._app.timeout
        import_timeout = max(timeout, _MIN_IMPORT_TIMEOUT_S)
        for worker in list(self._workers):
            worker.measure_usage()
            for job_id in [job_id for job_id, deadline in worker.job_deadlines.items() if deadline < now]:
                worker.is_draining = True
                self._fail_job(worker, job_id, f'The app gave no reply within its "timeout" of {timeout:g} s.')
            if worker.is_draining and not worker.job_deadlines:
                self._remove_worker(worker)
            elif not worker.is_ready and now - worker.started_at > import_timeout:
                message = f'{format_path(self._app.file)} took over {import_timeout:g} s to import. Increase "timeout".'
                self._handle_startup_failure(worker, message)
            elif worker.has_exited():
                # A process that the app forked can hold the pipe open, which suppresses the "exited" event.
                worker.kill_processes()
        self._scale_up()

    def _scale_up(self) -> None:
        """Start as many workers as the pending jobs need and the idle cores and free memory allow."""
        if not (self._can_scale_up and self._source_hash and self._workers and self._pending_jobs):
            return
        if self._find_available_worker():
            return
        starting_count = sum(not worker.is_ready for worker in self._workers)
        used_cores = sum(
            min(1, worker.cpu_share / _CPU_BOUND_SHARE) if worker.is_ready else 1 for worker in self._workers
        )
        worker_bytes = max(1, *(worker.memory_bytes for worker in self._workers))
        memory_slots = psutil.virtual_memory().available // worker_bytes - _MEMORY_RESERVE_WORKERS
        required_count = min(len(self._pending_jobs), self._count_free_slots(), memory_slots) - starting_count
        for _ in range(min(required_count, round(_count_usable_cores() - used_cores))):
            self._workers.append(WorkerProcess(self._app, self._events))


def _count_usable_cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity() or [0]) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1

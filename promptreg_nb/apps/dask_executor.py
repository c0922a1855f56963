"""Runs an app on a dask.distributed cluster.

Each thread of the cluster has a local pool of one process, so timeouts, crashes and secrets need no separate handling.
"""

import itertools
import queue
import threading
import time
import uuid
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

lazy import distributed

from promptreg_nb.apps.pool import JobOutcome, WorkerPool
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.formats.text import read_text
from promptreg_nb.suite.checkout import Checkout
from promptreg_nb.suite.git import Revision, is_revision
from promptreg_nb.suite.variants.variant import App
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.urls import redact_url

_CONNECT_TIMEOUT_S = 10
_NO_WORKERS_TIMEOUT_S = 120
_POLL_INTERVAL_S = 0.1
# Limits the tasks in flight, so that the scheduler's memory does not grow with the suite.
_MAX_SUBMITTED_TASKS = 2000
# A client that was killed can't close its pools.
_POOL_IDLE_TIMEOUT_S = 3600

# On a worker of the cluster: each pool and its time of last use, by session id and thread id.
_pools: dict[tuple[str, int], tuple[WorkerPool, float]] = {}
_closed_sessions: set[str] = set()
_checkout_lock = threading.Lock()


class DaskExecutor:
    """Runs cases on the cluster at `address`, with the same interface as `WorkerPool`."""

    def __init__(self, app: App, address: str, concurrency: int | None = None) -> None:
        try:
            import_module("distributed")
        except ImportError:
            raise InputError('--dask needs the extra "dask": install promptreg-nb[dask].') from None
        self._scheduler_name = f"the Dask scheduler at {redact_url(address)}"
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except OSError, ValueError:
            raise InputError(
                f"--dask: can't reach {self._scheduler_name}. Expected an address such as tcp://HOST:8786."
            ) from None
        self._session_id = uuid.uuid4().hex
        self._app_arguments = (app, format_path(app.file), compute_digest(read_text(app.file)))
        self._max_in_flight = concurrency or _MAX_SUBMITTED_TASKS
        self._is_closed = False

    def run_cases(self, cases: Sequence[Case]) -> Generator[JobOutcome]:
        """Yield the outcome of each of `cases`, in order of completion."""
        pending_jobs = enumerate(cases)
        job_ids: dict[Any, int] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            for _ in cases:
                for job_id, case in itertools.islice(pending_jobs, self._max_in_flight - len(job_ids)):
                    future = self._client.submit(
                        _run_remote_job, self._session_id, *self._app_arguments, [case], pure=False
                    )
                    job_ids[future] = job_id
                    future.add_done_callback(finished.put)
                future = self._wait_for_future(finished)
                yield job_ids.pop(future), self._get_outcome(future)
        finally:
            if job_ids and not self._is_closed:
                self._client.cancel(list(job_ids))
                self.close()

    def close(self) -> None:
        """Terminate the app's processes on the cluster, and disconnect."""
        if not self._is_closed:
            self._is_closed = True
            # A cluster that has shut down has no processes left to terminate.
            with suppress(Exception):
                if self._client.status == "running":
                    self._client.run(_close_pools, self._session_id, on_error="ignore")
            self._client.close()

    def _wait_for_future(self, finished: queue.SimpleQueue[Any]) -> Any:
        checked_at = time.monotonic()
        while not self._is_closed:
            with suppress(queue.Empty):
                return finished.get(timeout=_POLL_INTERVAL_S)
            # `close` also stops the client, which is not a lost connection.
            if self._client.status != "running" and not self._is_closed:
                raise EndpointError(f"Lost the connection to {self._scheduler_name}. Restart it, and run again.")
            if time.monotonic() - checked_at > _NO_WORKERS_TIMEOUT_S:
                if not self._client.nthreads():
                    raise EndpointError(f"There is no worker for {self._scheduler_name}. Start one with `dask worker`.")
                checked_at = time.monotonic()
        raise KeyboardInterrupt

    def _get_outcome(self, future: Any) -> dict[str, Any]:
        try:
            outcome: dict[str, Any] = future.result()
        except distributed.KilledWorker:
            return {"error": "Several Dask workers died while they ran this case."}
        except InputError:
            raise
        except Exception as error:
            if self._is_closed:
                raise KeyboardInterrupt from None
            raise EndpointError(
                f"A task failed on {self._scheduler_name}: {error!r}. Each worker needs this version of promptreg-nb."
            ) from None
        return outcome


def _run_remote_job(
    session_id: str, app: App, relative_path: str, source_hash: str, cases: list[Case]
) -> dict[str, Any]:
    """Run the one case in `cases` on this Dask worker, in the calling thread's pool."""
    key = (session_id, threading.get_ident())
    _close_pools(None)
    pool = _pools[key][0] if key in _pools else WorkerPool(_locate_app(app, relative_path, source_hash), 1)
    _pools[key] = (pool, time.monotonic() + app.timeout)
    if session_id in _closed_sessions:
        # The task was already submitted when the run was stopped.
        _close_pools(session_id)
    try:
        [(_, outcome)] = pool.run_cases(cases)
    except KeyboardInterrupt:
        # If it propagated, it would shut down the Dask worker.
        return {"error": "The run was stopped."}
    return outcome | {"is_remote": True}


def _locate_app(app: App, relative_path: str, source_hash: str) -> App:
    """Return `app` with the paths that it has on this Dask worker."""
    if app.checkout:
        return _locate_revision(app, app.checkout)
    file = _find_identical_file(app.file, relative_path, source_hash)
    if file == app.file and app.working_directory.is_dir():
        return app
    root = file.parents[len(Path(app.relative_file).parts) - 1]
    return replace(app, file=file, root=root, working_directory=Path.cwd())


def _locate_revision(app: App, checkout: Checkout) -> App:
    """Check out the commit from this worker's clone, whose editable installs are the ones to redirect."""
    with _checkout_lock:
        if is_revision(checkout.commit, Path.cwd()):
            local_checkout = Revision.resolve_ref(checkout.commit, Path.cwd()).check_out()
            working_directory = Path.cwd()
            if app.working_directory.is_relative_to(app.root):
                working_directory = local_checkout.directory / app.working_directory.relative_to(app.root)
                working_directory.mkdir(parents=True, exist_ok=True)
            file = local_checkout.directory / app.relative_file
            return replace(
                app,
                file=file,
                root=local_checkout.directory,
                working_directory=working_directory,
                checkout=local_checkout,
            )
    if not app.file.is_file():
        raise InputError(
            f"A Dask worker has no commit {checkout.commit[:8]}. Start each worker in a clone that has fetched it."
        )
    return app


def _find_identical_file(file: Path, relative_path: str, source_hash: str) -> Path:
    for candidate in (file, Path(relative_path).absolute()):
        if candidate.is_file() and compute_digest(read_text(candidate)) == source_hash:
            return candidate
    raise InputError(
        f"{relative_path} is missing on a Dask worker, or differs there. "
        "Start each worker in an up-to-date copy of the project, or on a shared disk."
    )


def _close_pools(session_id: str | None) -> None:
    """Close this Dask worker's pools of `session_id`, and those that exceeded the idle timeout."""
    if session_id:
        _closed_sessions.add(session_id)
    for key, (pool, used_at) in list(_pools.items()):
        if key[0] == session_id or time.monotonic() - used_at > _POOL_IDLE_TIMEOUT_S:
            _pools.pop(key, None)
            pool.close()

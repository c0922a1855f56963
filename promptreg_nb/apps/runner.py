"""Obtains replies from the user's Python function, through the response cache."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.llm.cache.store import ResponseStore
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.suite.checkout import is_installed
from promptreg_nb.suite.git import list_ignored
from promptreg_nb.suite.variants.variant import App
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.progress import Progress
from promptreg_nb.utils.redaction import Redactor, register_app_secrets
lazy from promptreg_nb.apps.cache import AppCache
lazy from promptreg_nb.apps.dask_executor import DaskExecutor
lazy from promptreg_nb.apps.dependencies import MODULE_SUFFIXES, FileHashes, hash_file
lazy from promptreg_nb.apps.output_parser import parse_outcome
lazy from promptreg_nb.apps.pool import WorkerPool
lazy from promptreg_nb.llm.cache.claims import CacheKeyClaims


class _AppSession:
    """The cache and executor of one app for the duration of one run."""

    def __init__(self, app: App, store: ResponseStore) -> None:
        self.app = app
        self.closed_event = threading.Event()
        self.executor: WorkerPool | DaskExecutor | None = None
        self.cache = AppCache(app, store)


class AppRunner:
    """Runs the apps of one run through the cache. Their workers stay alive until `close`."""

    def __init__(
        self,
        store: ResponseStore,
        progress: Progress,
        *,
        concurrency: int | None = None,
        dask_address: str | None = None,
    ) -> None:
        self._store, self._progress = store, progress
        self._concurrency, self._dask_address = concurrency, dask_address
        self._sessions: dict[App, _AppSession] = {}
        weakref.finalize(self, _close_sessions, self._sessions)

    def run_app(self, app: App, calls: Sequence[tuple[Case, str]], task: str) -> list[ModelResponse]:
        """Return a response for each (case, sample key). A failure is returned as `error`, and is never cached."""
        session, store, progress = self._get_session(app), self._store, self._progress
        responses = session.cache.get_responses(store, calls)
        if not all(session.cache.get_key(*call) in responses for call in calls):
            with _claim_app(session, store, progress):
                # Another run may have cached responses since the last lookup.
                session.cache.refresh_manifest(store)
                responses = session.cache.get_responses(store, calls)
                cases = {session.cache.get_key(case, sample_key): case for case, sample_key in calls}
                if missing := {key: case for key, case in cases.items() if key not in responses}:
                    self._close_other_prompts(app)
                    session.executor = session.executor or _create_executor(app, self._concurrency, self._dask_address)
                    try:
                        responses |= _run_cases(
                            session, store, missing, lambda done: progress.report_step(task, done, len(missing))
                        )
                    except BaseException:
                        self.close()
                        raise
        return [replace(responses[session.cache.get_key(*call)]) for call in calls]

    def get_cached(self, app: App, calls: Sequence[tuple[Case, str]]) -> list[ModelResponse | None]:
        """Return what `run_app` would reuse, without running the app."""
        cache = self._get_session(app).cache
        responses = cache.get_responses(self._store, calls)
        return [responses.get(cache.get_key(*call)) for call in calls]

    def close(self) -> None:
        """Terminate the workers. From another thread, this makes a `run_app` in progress raise KeyboardInterrupt."""
        _close_sessions(self._sessions)

    def _close_other_prompts(self, app: App) -> None:
        """Terminate the workers that run the code of `app` with another prompt. Blame tries dozens of prompts.

        A worker is never given a second prompt, since an app may cache what it builds from the first.
        """
        for other, session in list(self._sessions.items()):
            if session.executor and other != app and other.has_same_code(app):
                session.executor.close()
                session.executor = None

    def _get_session(self, app: App) -> _AppSession:
        if app not in self._sessions:
            self._sessions[app] = _AppSession(app, self._store)
        return self._sessions[app]


def _create_executor(app: App, concurrency: int | None, dask_address: str | None) -> WorkerPool | DaskExecutor:
    return DaskExecutor(app, dask_address, concurrency) if dask_address else WorkerPool(app, concurrency)


def _close_sessions(sessions: dict[App, _AppSession]) -> None:
    while sessions:
        _, session = sessions.popitem()
        session.closed_event.set()
        if session.executor:
            session.executor.close()


@contextmanager
def _claim_app(session: _AppSession, store: ResponseStore, progress: Progress) -> Iterator[None]:
    """Wait until no other run on `store` is calling this version of the app, so that each reply is paid for once."""
    while True:
        with CacheKeyClaims(store) as claims:
            if claims.acquire([session.cache.app_id]):
                yield
                return
        progress.log_message("Waiting for another run on this store, which is calling the same app")
        claims.wait_for_other_run(session.closed_event)


def _run_cases(
    session: _AppSession, store: ResponseStore, cases: dict[str, Case], on_progress: Callable[[int], None]
) -> dict[str, ModelResponse]:
    """Call the app on each of `cases`, a mapping by cache key, and cache each response as it arrives."""
    assert session.executor
    app, keys, redactor = session.app, list(cases), Redactor()
    responses: dict[str, ModelResponse] = {}
    metadata = {"python": f"{format_path(app.file)}:{app.function}", "version": app.version}
    with closing(session.executor.run_cases(list(cases.values()))) as outcomes:
        for job_id, outcome in outcomes:
            key, case = keys[job_id], cases[keys[job_id]]
            files = _select_dependencies(app, outcome.get("files", {}))
            if "is_remote" in outcome and not app.checkout:
                _require_same_files(app, files)
            session.cache.record_files(store, files)
            if secrets := outcome.get("secrets"):
                register_app_secrets(secrets)
                redactor = Redactor()
            response = responses[key] = parse_outcome(outcome)
            # A reply that contains a secret could only be cached redacted, and rules would then miss the leak.
            if not response.error and not _contains_secret(response, redactor):
                store.add_response(
                    key, response, redactor.redact_value(metadata | {"case_id": case.case_id, "input": case.input})
                )
            on_progress(len(responses))
    return responses


def _contains_secret(response: ModelResponse, redactor: Redactor) -> bool:
    content = [response.text, *(response.context or ()), *([call.name, call.arguments] for call in response.tool_calls)]
    return redactor.redact_value(content) != content


def _select_dependencies(app: App, files: FileHashes) -> FileHashes:
    """Drop the data files that git ignores, such as an index that CI rebuilds. `version` covers those."""
    data_files = [name for name in files if not name.endswith(MODULE_SUFFIXES) and not name.startswith("../")]
    ignored = list_ignored(app.root, data_files)
    return {name: content_hash for name, content_hash in files.items() if name not in ignored}


def _require_same_files(app: App, files: FileHashes) -> None:
    """Raise InputError if a Dask worker read a file of the project that differs from this machine's."""
    for name, content_hash in files.items():
        is_comparable = not (name.startswith("../") or is_installed(app.root / name))
        if content_hash and is_comparable and content_hash != hash_file(app.root / name):
            raise InputError(
                f"{name} differs on a Dask worker. Start each worker in an up-to-date copy of the project."
            )

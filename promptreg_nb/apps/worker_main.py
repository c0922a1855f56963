"""Entry point of an app's worker process. It imports little, since a run may start dozens.

It reads the app's location and then `(job_id, case)` pairs from standard input, and writes `(event, job_id, payload)`
to standard output.
"""

import asyncio
import atexit
import copy
import dataclasses
import inspect
import json
import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import psutil

from promptreg_nb.apps.dependencies import DependencyTracker
from promptreg_nb.apps.isolation import enter_checkout
from promptreg_nb.apps.process_tree import kill_process_tree
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.suite.case_view import CaseView
from promptreg_nb.suite.user_modules import format_user_error, get_module_function, load_user_module
from promptreg_nb.utils.redaction import find_leaked_secrets

_EXIT_GRACE_S = 1.0
_MAX_THREADS = 512
# A process that the app forks inherits the exit handlers.
_WORKER_PID = os.getpid()


class _JobServer:
    def __init__(
        self,
        function: Callable[..., Any],
        event_pipe: BinaryIO,
        job_queue: queue.SimpleQueue[Any],
        tracker: DependencyTracker,
    ) -> None:
        self._function, self._event_pipe, self._job_queue, self._tracker = function, event_pipe, job_queue, tracker

    def serve_sequentially(self) -> None:
        """Run one job at a time on the thread that imported the app, so that it need not be thread-safe."""
        with asyncio.Runner() as runner:
            for job_id, case in iter(self._job_queue.get, None):
                started_at = time.perf_counter()
                try:
                    result = self._function(CaseView(case))
                    if inspect.isawaitable(result) or inspect.isasyncgen(result):
                        result = runner.run(_await_result(result))
                    outcome = _serialize_result(result)
                except BaseException as error:
                    outcome = _serialize_error(error)
                self._send_outcome(job_id, outcome, started_at)

    async def serve_concurrently(self) -> None:
        """Run the jobs of an async app as concurrent tasks."""
        # An app that uses `to_thread` would exhaust the default executor's few threads.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
        tasks: set[asyncio.Task[None]] = set()
        while (job := await asyncio.to_thread(self._job_queue.get)) is not None:
            task = asyncio.create_task(self._run_async_job(*job))
            tasks.add(task)
            task.add_done_callback(tasks.discard)
            # Sent only once the call is suspended, so that an async function that blocks gets no second job.
            await asyncio.sleep(0)
            _send_event(self._event_pipe, "awaiting", job[0], None)

    async def _run_async_job(self, job_id: int, case: Case) -> None:
        started_at = time.perf_counter()
        try:
            outcome = _serialize_result(await _await_result(self._function(CaseView(case))))
        except BaseException as error:
            outcome = _serialize_error(error)
        self._send_outcome(job_id, outcome, started_at)

    def _send_outcome(self, job_id: int, outcome: dict[str, Any], started_at: float) -> None:
        if files := self._tracker.pop_changes():
            _send_event(self._event_pipe, "files", job_id, files)
        _send_event(self._event_pipe, "done", job_id, outcome | {"latency_s": time.perf_counter() - started_at})


async def _await_result(result: Any) -> Any:
    if inspect.isawaitable(result):
        result = await result
    return iter([chunk async for chunk in result]) if inspect.isasyncgen(result) else result


def _serialize_result(result: Any) -> dict[str, Any]:
    """Return an outcome with `result` as JSON text, so that the parent imports none of the app's modules."""
    if isinstance(result, Iterator):
        result = "".join(result)
    # Inside a message, an object such as a date is converted with str(). At the top level it is invalid.
    reply = _to_dict(result) if _is_structured(result) else result if isinstance(result, str | dict) else None
    text = json.dumps(reply, default=lambda value: _to_dict(value) if _is_structured(value) else str(value))
    return {"result": text, "type": type(result).__name__, "secrets": find_leaked_secrets(text)}


def _serialize_error(error: BaseException) -> dict[str, Any]:
    return {"error": f"The app raised {format_user_error(error)}"}


def _is_structured(value: Any) -> bool:
    return hasattr(value, "model_dump") or dataclasses.is_dataclass(value)


def _to_dict(value: Any) -> Any:
    return value.model_dump() if hasattr(value, "model_dump") else dataclasses.asdict(value)


def _send_event(event_pipe: BinaryIO, event: str, job_id: int | None, payload: Any) -> None:
    event_pipe.write(pickle.dumps((event, job_id, payload)))
    event_pipe.flush()


def _receive_jobs(job_pipe: BinaryIO, job_queue: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            job_queue.put(pickle.load(job_pipe))
    finally:
        # The parent closed the pipe or died. The app gets `_EXIT_GRACE_S` to clean up before it is killed.
        job_queue.put(None)
        time.sleep(_EXIT_GRACE_S)
        _kill_worker_tree()


def _kill_worker_tree() -> None:
    """Kill this process and the app's children. The parent can't if Ctrl-C made the CLI kill its kernel."""
    if os.getpid() == _WORKER_PID:
        kill_process_tree(psutil.Process())


def _load_app(file: Path, name: str, keyword_arguments: dict[str, Any]) -> tuple[Callable[..., Any], str]:
    """Import `file`, and return its function `name` and its source hash."""
    # Also on `sys.path`, for processes that the app starts.
    sys.path.insert(0, str(file.parent))
    sys.argv = [str(file)]
    module = load_user_module(file)
    function = get_module_function(module, name)
    try:
        inspect.signature(function).bind(None, **keyword_arguments)
    except TypeError:
        if keyword_arguments:
            raise InputError(
                f'{file.name}: the variant has a "prompt", so "{name}" must take it: def {name}(case, prompt).'
            ) from None
        raise InputError(
            f'{file.name}: "{name}" must take one argument, the case: def {name}(case). '
            'To pass it a prompt, add "prompt" to the variant.'
        ) from None
    return function, module.__source_hash__


def main() -> None:
    # The pipes move to new descriptors, so that the app can print, and reads EOF from standard input.
    job_pipe, event_pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    file, name, root, checkout, keyword_arguments = pickle.load(job_pipe)
    # Registered first, so that it runs after the app's exit handlers.
    atexit.register(_kill_worker_tree)
    job_queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive_jobs, args=(job_pipe, job_queue), daemon=True).start()
    if checkout:
        enter_checkout(checkout)
    tracker = DependencyTracker(root)
    try:
        function, source_hash = _load_app(file, name, keyword_arguments)
    except InputError as error:
        _send_event(event_pipe, "import_failed", None, str(error))
        return
    _send_event(event_pipe, "ready", None, source_hash)
    # Each call gets a copy, since an app may append to a list of messages.
    server = _JobServer(lambda case: function(case, **copy.deepcopy(keyword_arguments)), event_pipe, job_queue, tracker)
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        asyncio.run(server.serve_concurrently())
    else:
        server.serve_sequentially()


if __name__ == "__main__":
    main()

"""An event loop on a background thread, so that calls block the same way in a script and in a notebook kernel."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

# Windows delivers Ctrl-C only between waits.
POLL_INTERVAL_S = 0.05
CANCEL_TIMEOUT_S = 0.5


class BackgroundEventLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="promptreg-calls", daemon=True)
        self._thread.start()

    def run_coroutine[T](self, coroutine: Coroutine[Any, Any, T], stop_event: threading.Event | None = None) -> T:
        """Block until `coroutine` returns. An interrupt or `stop_event` cancels it and raises KeyboardInterrupt."""
        finished = threading.Event()

        async def run_and_signal() -> T:
            try:
                return await coroutine
            finally:
                finished.set()

        future = asyncio.run_coroutine_threadsafe(run_and_signal(), self._loop)
        try:
            while not finished.wait(POLL_INTERVAL_S):
                if stop_event is not None and stop_event.is_set():
                    raise KeyboardInterrupt
        except BaseException:
            future.cancel()
            finished.wait(CANCEL_TIMEOUT_S)
            raise
        return future.result()

    def call_soon(self, callback: Callable[..., object], *arguments: object) -> None:
        """Schedule `callback` on the loop, from any thread."""
        self._loop.call_soon_threadsafe(callback, *arguments)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def run_concurrently(coroutines: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Run `coroutines` concurrently. The first error cancels the others and is raised without an ExceptionGroup."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as errors:
        first_error = errors.exceptions[0]
    else:
        return
    # Outside the handler: IPython prints a full traceback for an error whose `__context__` is an ExceptionGroup.
    raise first_error

"""Sends calls without blocking, for a caller that derives further calls from each response."""

import asyncio
import queue
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from promptreg_nb.llm.cache.keys import Call
from promptreg_nb.llm.transport.endpoint import ResponseCallback
from promptreg_nb.llm.transport.event_loop import CANCEL_TIMEOUT_S, POLL_INTERVAL_S, BackgroundEventLoop
from promptreg_nb.llm.types import ModelResponse

type CallSender = Callable[[Sequence[Call]], Coroutine[Any, Any, None]]


class CallStream:
    """The calls of one task, which are added while others are in flight."""

    def __init__(
        self,
        loop: BackgroundEventLoop,
        create_sender: Callable[[ResponseCallback], CallSender],
        stop_event: threading.Event,
    ) -> None:
        self._loop, self._stop_event = loop, stop_event
        self._events: queue.SimpleQueue[tuple[str, ModelResponse] | Exception] = queue.SimpleQueue()
        self._send = create_sender(lambda call, response: self._events.put((call.key, response)))
        # Accessed only on the loop's thread.
        self._tasks: set[asyncio.Task[None]] = set()

    def send_calls(self, calls: Sequence[Call]) -> None:
        if calls:
            self._loop.call_soon(self._start_task, self._send(calls))

    def receive_responses(self) -> dict[str, ModelResponse]:
        """Block until a response has arrived, and return all that have, by cache key. Raise a sender's error."""
        responses: dict[str, ModelResponse] = {}
        while not responses or not self._events.empty():
            if self._stop_event.is_set():
                raise KeyboardInterrupt
            with suppress(queue.Empty):
                event = self._events.get(timeout=POLL_INTERVAL_S)
                if isinstance(event, Exception):
                    raise event
                responses[event[0]] = event[1]
        return responses

    def close(self) -> None:
        """Cancel the calls in flight."""
        self._loop.run_coroutine(self._cancel_tasks())

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._finish_task)

    def _finish_task(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._events.put(error)

    async def _cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(set(self._tasks), timeout=CANCEL_TIMEOUT_S)

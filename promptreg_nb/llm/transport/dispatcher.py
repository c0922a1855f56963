"""Routing of calls to endpoints. It owns the event loop and local models, and is created only on a cache miss."""

import asyncio
import functools
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import EndpointError, PromptregError
from promptreg_nb.llm.budget import BudgetTracker
from promptreg_nb.llm.cache.keys import Call
from promptreg_nb.llm.cache.response_cache import ResponseCache
from promptreg_nb.llm.endpoint_config import EndpointConfig, is_local_model, require_batch_support, resolve_endpoint
from promptreg_nb.llm.prefetch import Prefetcher
from promptreg_nb.llm.protocols.prompted_tools import PromptedToolsProtocol, has_native_tool_calls, list_functions
from promptreg_nb.llm.protocols.registry import PROTOCOLS
from promptreg_nb.llm.transport.batch import BatchSender
from promptreg_nb.llm.transport.call_stream import CallSender, CallStream
from promptreg_nb.llm.transport.concurrency import MAX_CONCURRENCY, ConcurrencyLimiter
from promptreg_nb.llm.transport.endpoint import Endpoint, ResponseCallback
from promptreg_nb.llm.transport.event_loop import BackgroundEventLoop, run_concurrently
from promptreg_nb.llm.transport.retry import AbortState, RetryingSender
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.utils.progress import Progress
lazy from promptreg_nb.llm.local.server import LocalModelServer

# With no response for this long and no call waiting for a permit, only the slowest calls are still in flight.
_IDLE_INTERVAL_S = 0.05

type _CallsByEndpoint = dict[Endpoint, list[Call]]


@dataclass
class _TaskState:
    on_response: ResponseCallback
    use_batch: bool = False
    abort_state: AbortState = field(default_factory=AbortState)
    senders: dict[Endpoint, RetryingSender] = field(default_factory=dict)


class Dispatcher:
    """Sends calls to their endpoints, live or in batches, from a background event loop."""

    def __init__(
        self, concurrency: int | None, budget: BudgetTracker, cache: ResponseCache, progress: Progress
    ) -> None:
        self._max_concurrency = concurrency or MAX_CONCURRENCY
        self._budget, self._cache, self._progress = budget, cache, progress
        self._endpoints: dict[tuple[EndpointConfig, type], Endpoint] = {}
        # A server's limits apply to all of its protocols together.
        self._limiters: dict[EndpointConfig, ConcurrencyLimiter] = {}
        self._local_servers: dict[str, LocalModelServer] = {}
        self._has_native_tool_calls = functools.cache(has_native_tool_calls)
        self._loop = BackgroundEventLoop()

    def send_calls(
        self,
        calls: Sequence[Call],
        on_response: ResponseCallback,
        stop_event: threading.Event,
        *,
        use_batch: bool,
        prefetcher: Prefetcher | None,
    ) -> None:
        """Block until `on_response` has received a response for each of `calls`, or `stop_event` is set."""
        for call in calls if use_batch else ():
            require_batch_support(call.request.settings)
        groups, task = self._group_by_endpoint(calls), _TaskState(on_response, use_batch)
        coroutine = self._send_with_prefetch(groups, task, prefetcher) if prefetcher else self._send_all(groups, task)
        self._loop.run_coroutine(coroutine, stop_event)

    def open_stream(self, stop_event: threading.Event) -> CallStream:
        """Return a stream whose live calls form one task. The caller must close it."""

        def create_sender(on_response: ResponseCallback) -> CallSender:
            task = _TaskState(on_response)
            return lambda calls: self._send_all(self._group_by_endpoint(calls), task)

        return CallStream(self._loop, create_sender, stop_event)

    def close(self) -> None:
        endpoints = self._endpoints.values()
        self._loop.run_coroutine(run_concurrently(endpoint.http_client.close() for endpoint in endpoints))
        self._loop.close()
        # Last, because closing a local server with a request in flight hangs indefinitely.
        for server in self._local_servers.values():
            server.close()

    def _group_by_endpoint(self, calls: Sequence[Call]) -> _CallsByEndpoint:
        endpoints: dict[int, Endpoint] = {}
        groups: _CallsByEndpoint = {}
        for call in calls:
            settings = call.request.settings
            if id(settings) not in endpoints:
                self._budget.validate_pricing(settings)
                endpoints[id(settings)] = self._get_endpoint(settings)
            groups.setdefault(endpoints[id(settings)], []).append(call)
        return groups

    async def _send_with_prefetch(self, groups: _CallsByEndpoint, task: _TaskState, prefetcher: Prefetcher) -> None:
        """Send the calls in `groups` and, once the endpoints are first idle, the calls that depend on them."""
        primary_done = asyncio.Event()

        def on_prefetched(call: Call, response: ModelResponse) -> None:
            prefetcher.responses[call.key] = response
            # The total is unknown until every primary response has been processed.
            if primary_done.is_set() and prefetcher.is_exhausted and len(prefetcher.responses) < prefetcher.sent_count:
                self._progress.report_step(prefetcher.task, len(prefetcher.responses), prefetcher.sent_count)

        prefetch_task = _TaskState(on_prefetched)

        async def send_primary_calls() -> None:
            try:
                await self._send_all(groups, task)
            except EndpointError as error:
                await prefetch_task.abort_state.abort_and_drain(error)
                raise
            primary_done.set()

        async def send_dependent_calls() -> None:
            received_count = 0
            while task.abort_state.error or not (
                0 < received_count == prefetcher.received_count
                and all(endpoint.limiter.has_capacity for endpoint in groups)
            ):
                received_count = prefetcher.received_count
                if await _wait_for_event(primary_done, _IDLE_INTERVAL_S):
                    return
            # An error here must not cancel paid primary calls. The later `send_requests` raises it again.
            try:
                async with asyncio.TaskGroup() as task_group:
                    while not prefetcher.is_exhausted:
                        calls = await asyncio.to_thread(prefetcher.claim_next_calls)
                        task_group.create_task(self._send_all(self._group_by_endpoint(calls), prefetch_task))
                        await _wait_for_event(primary_done, _IDLE_INTERVAL_S)
                if prefetcher.sent_count:
                    self._progress.report_step(prefetcher.task, prefetcher.sent_count, prefetcher.sent_count)
            except* PromptregError:
                pass

        await run_concurrently([send_primary_calls(), send_dependent_calls()])

    async def _send_all(self, groups: _CallsByEndpoint, task: _TaskState) -> None:
        await run_concurrently(self._send_to_endpoint(endpoint, calls, task) for endpoint, calls in groups.items())

    async def _send_to_endpoint(self, endpoint: Endpoint, calls: Sequence[Call], task: _TaskState) -> None:
        calls_by_model: dict[str, list[Call]] = {}
        for call in calls:
            calls_by_model.setdefault(call.prefix.model_key, []).append(call)
        budget, store, progress = self._budget, self._cache.store, self._progress
        batch_senders = (
            BatchSender(endpoint, model_calls, task.on_response, budget=budget, store=store, progress=progress)
            for model_calls in calls_by_model.values()
        )
        if task.use_batch and not is_local_model(calls[0].request.settings):
            await run_concurrently(sender.send_calls() for sender in batch_senders)
            return
        # The results of an earlier run's finished batch are already paid for, so a live run collects them too.
        remaining = [call for sender in batch_senders for call in await sender.resume_batches(wait=False)]
        if endpoint not in task.senders:
            task.senders[endpoint] = RetryingSender(endpoint, task.on_response, task.abort_state, budget, progress)
        await task.senders[endpoint].send_calls(remaining)

    def _get_endpoint(self, settings: ModelSettings) -> Endpoint:
        max_concurrency, protocol = self._max_concurrency, PROTOCOLS[settings.api]
        if is_local_model(settings):
            server = self._get_local_server(settings.model or "")
            config = EndpointConfig(server.base_url, server.api_key)
            max_concurrency = min(server.slot_count, max_concurrency)
            if list_functions(settings) and not self._has_native_tool_calls(server.base_url, server.api_key):
                protocol = PromptedToolsProtocol()
                self._budget.add_note(
                    f'The chat template of "{settings.model_name}" has no tool calls, so the tools were described in '
                    "the system message, and the output was constrained to one call or one reply."
                )
        else:
            config = resolve_endpoint(settings)
        if (key := (config, type(protocol))) not in self._endpoints:
            limiter = self._limiters.setdefault(config, ConcurrencyLimiter(max_concurrency))
            self._endpoints[key] = Endpoint(config, protocol, limiter, self._budget, self._cache)
        return self._endpoints[key]

    def _get_local_server(self, model_name: str) -> LocalModelServer:
        if model_name not in self._local_servers:
            self._local_servers[model_name] = LocalModelServer(model_name, self._progress)
        return self._local_servers[model_name]


async def _wait_for_event(event: asyncio.Event, timeout_s: float) -> bool:
    """Wait up to `timeout_s` for `event`, and return whether it is set."""
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), timeout_s)
    return event.is_set()

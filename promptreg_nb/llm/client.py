"""The single entry point for model calls: cache lookup, sending, and storing each response on arrival."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

from promptreg_nb.domain.report import RunUsage
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.llm.budget import BudgetTracker
from promptreg_nb.llm.cache.keys import Call, build_calls
from promptreg_nb.llm.cache.response_cache import ResponseCache
from promptreg_nb.llm.cache.store import ResponseStore
from promptreg_nb.llm.endpoint_config import is_local_model, require_batch_support, resolve_endpoint
from promptreg_nb.llm.prefetch import Prefetcher, PrefetchSpec
from promptreg_nb.llm.pricing import BATCH_PRICE_FACTOR, estimate_cost_range, get_token_limit_name
from promptreg_nb.llm.types import ModelRequest, ModelResponse
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.progress import Progress
lazy from promptreg_nb.llm.cache.claims import CacheKeyClaims
lazy from promptreg_nb.llm.chains import Chain, ChainRunner, ChainState
lazy from promptreg_nb.llm.transport.dispatcher import Dispatcher

# Stale responses are refreshed a few at first, in case the server only alternates between model names.
# None means all that remain.
_REFRESH_ROUND_SIZES = (2, 4, 16, None, None)
# The chains in progress at one time. Under a budget they are few, so that it buys whole chains and not many beginnings.
_MAX_ACTIVE_CHAINS, _MAX_ACTIVE_CHAINS_WITH_BUDGET = 1024, 32


@dataclass(frozen=True, slots=True)
class CostEstimate:
    """The number of calls to send, the number that are cached, and the cost range of the former."""

    calls: int
    reused: int
    # US dollars; None if a price is unknown.
    cost_low: float | None
    cost_high: float | None


class LlmClient:
    """Sends model requests through the cache in the SQLite file `store`, within `concurrency` and `max_cost`."""

    def __init__(
        self, store: Path, *, concurrency: int | None = None, max_cost: float | None = None, progress: Progress
    ) -> None:
        self.store = ResponseStore(store)
        self._budget = BudgetTracker(max_cost)
        # Both are live views of the budget tracker's state, for the report.
        self.usage = RunUsage(**{str(role): usage for role, usage in self._budget.usage_by_role.items()})
        self.notes = self._budget.notes
        # An earlier `send_requests` returned a response of a model that has since been replaced.
        self._has_model_changed = False
        self._concurrency, self._progress = concurrency, progress
        self._cache = ResponseCache(self.store)
        # The model key and reported model name of each response that `send_requests` has returned.
        self._returned_models: set[tuple[str, str | None]] = set()
        self._prefetched: dict[str, ModelResponse] = {}
        self._stop_event = threading.Event()
        self._dispatcher: Dispatcher | None = None

    @property
    def is_budget_exhausted(self) -> bool:
        """Whether any call was left unsent because of `max_cost`."""
        return self._budget.is_exhausted

    def add_note(self, message: str) -> None:
        """Add `message` to `notes`, once."""
        self._budget.add_note(message)

    def send_requests(
        self,
        requests: Sequence[ModelRequest],
        task: str,
        *,
        use_batch: bool = False,
        prefetch: PrefetchSpec | None = None,
    ) -> list[ModelResponse]:
        """Return a response for each of `requests`, in order, reporting progress under the name `task`.

        A failed call sets `ModelResponse.error`; EndpointError means that no call can succeed. While the slowest
        calls are in flight, the requests of `prefetch` are sent; a later call of this method returns their responses.
        """
        try:
            if self._stop_event.is_set():
                raise KeyboardInterrupt
            calls = build_calls(requests)
            calls_by_key = {call.key: call for call in calls}
            responses = {key: self._prefetched.pop(key) for key in self._prefetched.keys() & calls_by_key.keys()}
            responses |= self._cache.find_responses(
                {key: call for key, call in calls_by_key.items() if key not in responses}
            )
            missing = [call for key, call in calls_by_key.items() if key not in responses]
            create_prefetcher = partial(Prefetcher, prefetch, calls) if prefetch else None
            self._send_calls(missing, responses, task, use_batch, create_prefetcher)
            self._refresh_stale_responses(calls_by_key, responses, task, use_batch)
        except KeyboardInterrupt:
            self._stop_event.clear()
            raise
        self._record_returned_responses(calls_by_key, responses)
        return [responses[call.key] for call in calls]

    def run_chains[T](self, starts: Sequence[Callable[[], Chain[ModelRequest, T]]], task: str) -> list[T]:
        """Run the chain that each of `starts` returns, and return their results in order.

        No chain waits for another. One that used the response of a replaced model is started again.
        """
        max_active_count = _MAX_ACTIVE_CHAINS if self._budget.max_cost is None else _MAX_ACTIVE_CHAINS_WITH_BUDGET
        runner, states = ChainRunner[T](self._cache, max_active_count), list(map(ChainState, starts))
        replaced: dict[tuple[str, str | None], Call] = {}
        try:
            self._finish_chains(runner, states, task)
            for round_size in _REFRESH_ROUND_SIZES:
                stale = [
                    (state, call, response)
                    for state in states
                    for call, response in state.history
                    if not self._cache.is_current(call, response)
                ]
                replaced |= {(call.prefix.model_key, response.model): call for _, call, response in stale}
                stale_states = list(dict.fromkeys(state for state, _, _ in stale))
                self._finish_chains(runner, stale_states[:round_size], f"{task}, again with today's model")
        except KeyboardInterrupt:
            self._stop_event.clear()
            raise
        self._note_replaced_models(replaced)
        history = [entry for state in states for entry in state.history]
        self._record_returned_responses(
            {call.key: call for call, _ in history}, {call.key: response for call, response in history}
        )
        return [cast(T, state.result) for state in states]

    def retry_on_model_change[T](self, compute: Callable[[], T], retry: Callable[[], T] | None = None) -> T:
        """Return `compute()`, unless it used responses of a model that was replaced; then return `retry()`.

        Only a live call reveals a replacement, possibly after cached responses were used.
        `retry` defaults to `compute`.
        """
        result = compute()
        if not self._has_model_changed:
            return result
        self._has_model_changed = False
        return (retry or compute)()

    def validate_settings(self, model_settings: Iterable[ModelSettings], *, use_batch: bool = False) -> None:
        """Raise InputError for any problem in `model_settings` that is detectable without a call."""
        for settings in model_settings:
            if not is_local_model(settings):
                resolve_endpoint(settings)
                if use_batch:
                    require_batch_support(settings)
                if self._budget.max_cost is not None:
                    self._budget.validate_pricing(settings)

    def get_cached_responses(self, requests: Sequence[ModelRequest]) -> list[ModelResponse | None]:
        """Return the current model's cached response for each of `requests`, or None. Nothing is sent."""
        calls = build_calls(requests)
        responses = self._cache.find_current_responses({call.key: call for call in calls})
        return [responses.get(call.key) for call in calls]

    def estimate_cost(self, requests: Sequence[ModelRequest], *, use_batch: bool = False) -> CostEstimate:
        """Estimate the cost of the distinct `requests` that are not cached. Nothing is sent."""
        calls_by_key = {call.key: call for call in build_calls(requests)}
        cached = self._cache.find_current_responses(calls_by_key)
        uncached = [call.request for key, call in calls_by_key.items() if key not in cached]
        total_low = total_high = 0.0
        for request in uncached:
            pricing = self._budget.get_pricing(request.settings)
            if pricing is None:
                return CostEstimate(len(uncached), len(cached), None, None)
            low, high = estimate_cost_range(request, pricing)
            total_low, total_high = total_low + low, total_high + high
        price_factor = BATCH_PRICE_FACTOR if use_batch else 1.0
        return CostEstimate(len(uncached), len(cached), total_low * price_factor, total_high * price_factor)

    def request_stop(self) -> None:
        """Make the running `send_requests`, or else the next one, raise KeyboardInterrupt. Thread-safe."""
        self._stop_event.set()

    def close(self) -> None:
        """Release connections, local models and the store. They are reopened if the client is used again."""
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher is not None:
            dispatcher.close()
        self.store.close()
        self._prefetched = {}
        self._stop_event.clear()

    def _send_calls(
        self,
        calls: Sequence[Call],
        responses: dict[str, ModelResponse],
        task: str,
        use_batch: bool,
        create_prefetcher: Callable[[Mapping[str, ModelResponse], ResponseCache, CacheKeyClaims], Prefetcher]
        | None = None,
    ) -> None:
        """Add a response for each of `calls` to `responses`, waiting for those that another run has claimed."""
        pending = {call.key: call for call in calls}

        def on_response(call: Call, response: ModelResponse) -> None:
            responses[call.key] = response
            del pending[call.key]
            self._progress.report_step(task, len(calls) - len(pending), len(calls))

        while pending:
            with CacheKeyClaims(self.store, use_batch=use_batch) as claims:
                claimed_keys = claims.acquire(pending)
                # Another run may have stored a response since the last lookup.
                cached = self._cache.find_current_responses({key: pending[key] for key in claimed_keys})
                for key, response in cached.items():
                    on_response(pending[key], response)
                claimed = [call for key, call in pending.items() if key in claimed_keys]
                if claimed:
                    prefetcher = None
                    # Prefetching ends only once every call has a response, so it needs them all.
                    if create_prefetcher and len(claimed) == len(pending):
                        prefetcher = create_prefetcher(responses, self._cache, claims)
                    self._get_dispatcher().send_calls(
                        claimed, on_response, self._stop_event, use_batch=use_batch, prefetcher=prefetcher
                    )
                    self._prefetched |= prefetcher.responses if prefetcher else {}
            if pending:
                self._wait_for_other_run(claims, len(pending))

    def _finish_chains[T](self, runner: ChainRunner[T], states: Sequence[ChainState[T]], task: str) -> None:
        """Run `states` from their start to their end, waiting for those that another run has claimed."""
        if self._stop_event.is_set():
            raise KeyboardInterrupt
        while states := runner.restart_chains(states):
            with CacheKeyClaims(self.store) as claims:
                claimed_keys = claims.acquire(state.claim_key for state in states)
                if claimed := [state for state in states if state.claim_key in claimed_keys]:
                    with closing(self._get_dispatcher().open_stream(self._stop_event)) as stream:
                        runner.send_chains(claimed, stream, partial(self._progress.report_step, task))
            if states := [state for state in states if state.next_call]:
                self._wait_for_other_run(claims, len(states))

    def _wait_for_other_run(self, claims: CacheKeyClaims, call_count: int) -> None:
        self._progress.log_message(
            f"Waiting for another run on this store, which is making {call_count:,} of the calls"
        )
        claims.wait_for_other_run(self._stop_event)
        self._cache.reload_model_trackers()

    def _get_dispatcher(self) -> Dispatcher:
        if self._dispatcher is None:
            self._dispatcher = Dispatcher(self._concurrency, self._budget, self._cache, self._progress)
        return self._dispatcher

    def _refresh_stale_responses(
        self, calls: Mapping[str, Call], responses: dict[str, ModelResponse], task: str, use_batch: bool
    ) -> None:
        """Replace the `responses` of models that are no longer served, so that no prompt is blamed for an update."""
        replaced: dict[tuple[str, str | None], Call] = {}
        for round_size in _REFRESH_ROUND_SIZES:
            stale = {
                key: calls[key]
                for key, response in responses.items()
                if not self._cache.is_current(calls[key], response)
            }
            if not stale:
                break
            replaced |= {(call.prefix.model_key, responses[key].model): call for key, call in stale.items()}
            current = self._cache.find_current_responses(stale)
            responses |= current
            missing = [call for key, call in stale.items() if key not in current]
            self._send_calls(
                missing[:round_size], responses, f"{task}, again with today's model", use_batch and round_size is None
            )
        self._note_replaced_models(replaced)

    def _note_replaced_models(self, replaced: Mapping[tuple[str, str | None], Call]) -> None:
        for (model_key, model), call in replaced.items():
            tracker = self._cache.get_model_tracker(model_key)
            if not tracker.is_current(model):
                self._budget.add_note(
                    translate_lazy(
                        t'The {call.request.role} "{call.request.settings.model}" is now reported as '
                        t"{tracker.names[0]}. "
                        t"Cached responses of {model} were replaced."
                    )
                )

    def _record_returned_responses(self, calls: Mapping[str, Call], responses: Mapping[str, ModelResponse]) -> None:
        """Count cache hits, and detect whether a model whose responses were returned earlier has been replaced."""
        replaced = {
            (model_key, model)
            for model_key, model in self._returned_models
            if not self._cache.get_model_tracker(model_key).is_current(model)
        }
        self._has_model_changed |= bool(replaced)
        self._returned_models -= replaced
        configured_names = {}
        for key, response in responses.items():
            call = calls[key]
            self._budget.get_usage(call.request.role).reused += response.is_cached
            if response.finish_reason == "length" and response.reasoning_tokens:
                self._budget.add_note(_format_reasoning_note(call.request))
            if not call.request.is_historical:
                self._returned_models.add((call.prefix.model_key, response.model))
            configured_names[call.prefix.model_key] = call.request.settings.model
        for model_key, name in configured_names.items():
            if len(self._cache.get_model_tracker(model_key).names) > 1:
                self._budget.add_note(
                    translate_lazy(
                        t'Several models answer to the name "{name}", so a difference may be theirs and not the '
                        t"prompt's. Name one exact model to rule that out."
                    )
                )


def _format_reasoning_note(request: ModelRequest) -> str:
    return translate_lazy(
        t'Some replies of "{request.settings.model}" reached the token limit, which includes its reasoning tokens. '
        t"Raise {get_token_limit_name(request.settings)} in {request.role}.params, or lower reasoning_effort."
    )

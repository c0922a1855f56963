"""Chains of dependent calls, such as the steps of a conversation, each of which is cached like any other call."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field

from promptreg_nb.llm.cache.keys import Call, build_calls
from promptreg_nb.llm.cache.response_cache import ResponseCache
from promptreg_nb.llm.types import ModelRequest, ModelResponse
lazy from promptreg_nb.llm.transport.call_stream import CallStream

# Yields each step, is sent its response, and returns the result.
type Chain[Step, Result] = Generator[Step, ModelResponse, Result]


def run_in_rounds[Step, Result](
    chains: Sequence[Chain[Step, Result]], get_responses: Callable[[list[Step]], Sequence[ModelResponse | None]]
) -> list[Result | None]:
    """Advance all `chains` one step per call of `get_responses`. A response of None abandons its chain."""
    results: list[Result | None] = [None] * len(chains)
    responses: dict[int, ModelResponse | None] = dict.fromkeys(range(len(chains)))
    while responses:
        steps = {}
        for index, response in responses.items():
            try:
                steps[index] = chains[index].send(response) if response else next(chains[index])
            except StopIteration as stop:
                results[index] = stop.value
        received = zip(steps, get_responses(list(steps.values())) if steps else (), strict=True)
        responses = {index: response for index, response in received if response}
    return results


@dataclass(eq=False)
class ChainState[Result]:
    """One chain in progress."""

    start: Callable[[], Chain[ModelRequest, Result]]
    # The call that the chain is waiting for. None once it has finished.
    next_call: Call | None = None
    result: Result | None = None
    # The calls that have a response, in order.
    history: list[tuple[Call, ModelResponse]] = field(default_factory=list)
    _chain: Chain[ModelRequest, Result] | None = None

    @property
    def claim_key(self) -> str:
        """The key under which a run claims the whole chain."""
        first_call = self.history[0][0] if self.history else self.next_call
        assert first_call
        return f"chain:{first_call.key}"

    def advance(self, response: ModelResponse | None) -> ModelRequest | None:
        """Pass `response` to the chain, or restart it if that is None. Return its next request, if it has one."""
        try:
            if response is None:
                self.history, self._chain = [], self.start()
                return next(self._chain)
            assert self._chain and self.next_call
            self.history.append((self.next_call, response))
            return self._chain.send(response)
        except StopIteration as stop:
            self.next_call, self.result = None, stop.value
            return None


class ChainRunner[Result]:
    """Advances each chain as soon as its own response arrives. Chains run on the calling thread."""

    def __init__(self, cache: ResponseCache, max_active_count: int) -> None:
        self._cache, self._max_active_count = cache, max_active_count
        # The responses that this runner received, including errors, so that chains which agree so far share them.
        self._received: dict[str, ModelResponse] = {}

    def restart_chains(self, states: Iterable[ChainState[Result]]) -> list[ChainState[Result]]:
        """Replay `states` from their start as far as the cache allows, and return those that need a call."""
        self._received = {key: response for key, response in self._received.items() if response.error}
        return self._advance_chains([(state, None) for state in states])

    def send_chains(
        self, states: Sequence[ChainState[Result]], stream: CallStream, on_progress: Callable[[int, int], None]
    ) -> None:
        """Run `states` to their end. `on_progress` takes the finished and the total count."""
        queued = deque(states)
        waiting: dict[str, list[ChainState[Result]]] = {}
        active_count = 0
        ready: list[tuple[ChainState[Result], ModelResponse | None]] = []
        while queued or waiting or ready:
            admitted = [queued.popleft() for _ in range(min(len(queued), self._max_active_count - active_count))]
            # Another chain or another run may have stored a response since these were replayed.
            found, blocked = self._find_responses(admitted)
            blocked += self._advance_chains([*ready, *found])
            active_count += len(blocked) - len(ready)
            calls = []
            for state in blocked:
                assert state.next_call
                if state.next_call.key not in waiting:
                    calls.append(state.next_call)
                waiting.setdefault(state.next_call.key, []).append(state)
            stream.send_calls(calls)
            on_progress(len(states) - len(queued) - active_count, len(states))
            can_admit = queued and active_count < self._max_active_count
            received = stream.receive_responses() if waiting and not can_admit else {}
            self._received |= received
            ready = [(state, response) for key, response in received.items() for state in waiting.pop(key)]

    def _advance_chains(
        self, ready: Sequence[tuple[ChainState[Result], ModelResponse | None]]
    ) -> list[ChainState[Result]]:
        """Advance each chain by its response and then through the cache. Return the chains that need a call."""
        blocked = []
        while ready:
            requests = {state: request for state, response in ready if (request := state.advance(response))}
            for state, call in zip(requests, build_calls(list(requests.values())), strict=True):
                state.next_call = call
            ready, missing = self._find_responses(list(requests))
            blocked += missing
        return blocked

    def _find_responses(
        self, states: Sequence[ChainState[Result]]
    ) -> tuple[list[tuple[ChainState[Result], ModelResponse]], list[ChainState[Result]]]:
        """Return the `states` whose next call has a response, with that response, and the other `states`."""
        found, missing = [], []
        # A historical call accepts the response of a replaced model, so it is looked up separately.
        for is_historical in (False, True):
            calls = {
                state: call
                for state in states
                if (call := state.next_call) and call.request.is_historical == is_historical
            }
            unknown = {call.key: call for call in calls.values() if call.key not in self._received}
            cached = self._cache.find_current_responses(unknown) if unknown else {}
            for state, call in calls.items():
                if response := self._received.get(call.key) or cached.get(call.key):
                    found.append((state, response))
                else:
                    missing.append(state)
        return found, missing

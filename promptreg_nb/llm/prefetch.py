"""Prefetching: dependent calls, such as the judge's, are sent while the slowest primary calls are in flight."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from promptreg_nb.llm.cache.keys import Call, build_calls
from promptreg_nb.llm.cache.response_cache import ResponseCache
from promptreg_nb.llm.types import ModelRequest, ModelResponse
lazy from promptreg_nb.llm.cache.claims import CacheKeyClaims


class PrefetchSpec(NamedTuple):
    """The progress label of the dependent requests, and the function that builds them."""

    task: str
    # Maps primary responses, keyed by request index, to the requests that depend on them.
    build_requests: Callable[[Mapping[int, ModelResponse]], Sequence[ModelRequest]]


class Prefetcher:
    """Derives dependent calls from `primary_responses`, which the caller fills as `primary_calls` complete."""

    def __init__(
        self,
        spec: PrefetchSpec,
        primary_calls: Sequence[Call],
        primary_responses: Mapping[str, ModelResponse],
        cache: ResponseCache,
        claims: CacheKeyClaims,
    ) -> None:
        self.task, self._build_requests = spec
        self._primary_responses, self._cache, self._claims = primary_responses, cache, claims
        self._cached_count = len(primary_responses)
        self._unprocessed_calls = dict(enumerate(primary_calls))
        self._seen_keys: set[str] = set()
        self.sent_count = 0
        # Includes errors, so that a call that has used all its attempts is not retried later.
        self.responses: dict[str, ModelResponse] = {}

    @property
    def received_count(self) -> int:
        """The number of new primary responses. Only a new one shows whether the cached ones are still current."""
        return len(self._primary_responses) - self._cached_count

    @property
    def is_exhausted(self) -> bool:
        return not self._unprocessed_calls

    def claim_next_calls(self) -> list[Call]:
        """Claim and return the uncached calls that depend on the responses received since the last invocation."""
        ready = {}
        for index, call in list(self._unprocessed_calls.items()):
            if response := self._primary_responses.get(call.key):
                del self._unprocessed_calls[index]
                if self._cache.is_current(call, response):
                    ready[index] = response
        calls = build_calls(self._build_requests(ready))
        unseen = {call.key: call for call in calls if call.key not in self._seen_keys}
        self._seen_keys |= unseen.keys()
        # A call that another run has claimed is left to the later `send_requests`, which waits for it.
        claimed = self._claims.acquire(unseen)
        missing = claimed - self._cache.find_responses({key: unseen[key] for key in claimed}).keys()
        self.sent_count += len(missing)
        return [call for key, call in unseen.items() if key in missing]

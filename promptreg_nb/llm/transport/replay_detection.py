"""Detection of responses that a caching gateway replayed, and the request changes that bypass its cache."""

import random
import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from promptreg_nb.llm.cache.keys import Call
from promptreg_nb.llm.cache.store import ResponseStore
from promptreg_nb.llm.protocols.base import ResponseIdentity
from promptreg_nb.llm.seeds import SEED_COUNT
from promptreg_nb.utils.hashing import compute_digest

NO_CACHE_HEADERS = {"Cache-Control": "no-cache", "cf-aig-skip-cache": "true", "x-portkey-cache-force-refresh": "true"}
# Such as x-cache, helicone-cache and cf-aig-cache-status. A provider's prompt cache replays nothing.
_CACHE_STATUS_HEADER = re.compile(r"(?!.*(?:prompt|prefix|kv)-cache).*cache(?:-status)?", re.IGNORECASE)
_CACHE_HIT = re.compile(r"(?<![a-z])hit\b", re.IGNORECASE)
# LiteLLM sends this header only with a cached response.
_LITELLM_HIT_HEADER = "x-litellm-cache-key"
# A shorter id may be a constant, or repeat by chance: Ollama's are `chatcmpl-0` to `chatcmpl-998`.
_MIN_UNIQUE_ID_LENGTH = 20


class CacheBypass(Enum):
    """What is added to a request body, beside `NO_CACHE_HEADERS`, so that a gateway forwards the request."""

    RANDOM_SEED = auto()
    LITELLM_CONTROL = auto()
    HEADERS_ONLY = auto()

    def build_params(self) -> dict[str, Any]:
        """Return the parameters to add to one request."""
        if self is CacheBypass.RANDOM_SEED:
            return {"seed": random.SystemRandom().randrange(SEED_COUNT)}
        return {"cache": {"no-cache": True}} if self is CacheBypass.LITELLM_CONTROL else {}


def list_cache_bypasses(headers: Mapping[str, str]) -> list[CacheBypass]:
    """Return the bypasses to try after a replayed response with these headers, most promising first."""
    if any(name.lower().startswith("x-litellm-") for name in headers):
        return [CacheBypass.LITELLM_CONTROL, CacheBypass.RANDOM_SEED, CacheBypass.HEADERS_ONLY]
    return [CacheBypass.RANDOM_SEED, CacheBypass.HEADERS_ONLY, CacheBypass.LITELLM_CONTROL]


class ReplayDetector:
    """Recognizes one endpoint's replayed responses, including those that an earlier run received first."""

    def __init__(self, store: ResponseStore) -> None:
        self._store = store
        # The id and the content hash of the first response.
        self._first_response: tuple[str, str] | None = None
        self._has_distinct_ids = self._reuses_first_id = False

    def detect_replay(self, call: Call, identity: ResponseIdentity | None, headers: Mapping[str, str]) -> str | None:
        """Record a successful response, and return the evidence that it was replayed, or None if it is fresh."""
        repeated_id = self._find_repeated_id(call, identity) if identity else None
        for name, value in headers.items():
            if name.lower() == _LITELLM_HIT_HEADER or (
                _CACHE_STATUS_HEADER.fullmatch(name) and _CACHE_HIT.search(value)
            ):
                return f"the header {name} reports a cache hit"
        return f"the response id {repeated_id[:80]!r} was received before" if repeated_id else None

    def _find_repeated_id(self, call: Call, identity: ResponseIdentity) -> str | None:
        response_id, content_hash = identity.id, compute_digest(identity.content)
        first_id, first_content_hash = self._first_response = self._first_response or (response_id, content_hash)
        self._has_distinct_ids |= response_id != first_id
        self._reuses_first_id |= response_id == first_id and content_hash != first_content_hash
        is_long = len(response_id) >= _MIN_UNIQUE_ID_LENGTH
        fingerprint = compute_digest(
            [call.prefix.model_key, response_id, None if is_long else identity.created, content_hash]
        )
        is_new = self._store.add_metadata_if_absent("response", fingerprint[:32])
        # Stub servers give every response the same id, which then identifies nothing.
        is_identifying = self._has_distinct_ids or (is_long and not self._reuses_first_id)
        return response_id if is_identifying and not is_new else None

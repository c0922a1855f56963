"""Selection of the stored response that satisfies a request."""

from collections.abc import Mapping

from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.llm.cache.keys import Call
from promptreg_nb.llm.cache.model_tracker import ServedModelTracker
from promptreg_nb.llm.cache.store import ResponseStore
from promptreg_nb.llm.pricing import TokenUsage, find_pricing, get_token_limit_name
from promptreg_nb.llm.seeds import derive_seed_params
from promptreg_nb.llm.types import InvalidResponseError, ModelRequest, ModelResponse

# Stored metadata kinds.
_PREFIX_KIND, _SERVED_MODELS_KIND = "frame", "serving"


class ResponseCache:
    """Reads and writes the responses in `store`, and tracks which model currently serves each name."""

    def __init__(self, store: ResponseStore) -> None:
        self.store = store
        self._model_trackers: dict[str, ServedModelTracker] = {}
        self._saved_prefix_ids: set[str] = set()

    def find_responses(self, calls: Mapping[str, Call]) -> dict[str, ModelResponse]:
        """Return the newest valid response for each of `calls` that has one, preferring the current model's."""
        cached = {}
        for key, responses in self.store.iter_response_history(calls):
            call = calls[key]
            if len(responses) > 1:
                responses.sort(key=lambda response: not self.is_current(call, response))
            for response in responses:
                if validate_response(call.request, response) is None:
                    _backfill_cost(call.request.settings, response)
                    cached[key] = response
                    break
        return cached

    def find_current_responses(self, calls: Mapping[str, Call]) -> dict[str, ModelResponse]:
        """Return the result of `find_responses` without the responses of replaced models."""
        cached = self.find_responses(calls)
        return {key: response for key, response in cached.items() if self.is_current(calls[key], response)}

    def save_response(self, call: Call, response: ModelResponse, sent_at: float) -> None:
        """Store `response`, and record the model name that it reports. `sent_at` is a `time.monotonic` value."""
        request, prefix = call.request, call.prefix
        if prefix.id not in self._saved_prefix_ids:
            self.store.set_metadata(_PREFIX_KIND, prefix.id, prefix.content)
            self._saved_prefix_ids.add(prefix.id)
        suffix = {"frame": prefix.id, "messages": request.messages[prefix.message_count :], "draw": request.sample_key}
        self.store.add_response(call.key, response, suffix | derive_seed_params(request))
        if response.model is not None:
            tracker = self.get_model_tracker(prefix.model_key)
            if tracker.record_response(response.model, sent_at):
                self.store.set_metadata(_SERVED_MODELS_KIND, prefix.model_key, tracker.names)

    def reload_model_trackers(self) -> None:
        """Adopt the model names that another run has recorded, where this run has received no response itself."""
        self._model_trackers = {key: tracker for key, tracker in self._model_trackers.items() if tracker.has_responses}

    def is_current(self, call: Call, response: ModelResponse) -> bool:
        """Return whether the model that produced `response` is still acceptable for `call`."""
        return call.request.is_historical or self.get_model_tracker(call.prefix.model_key).is_current(response.model)

    def get_model_tracker(self, model_key: str) -> ServedModelTracker:
        if model_key not in self._model_trackers:
            names = self.store.get_metadata(_SERVED_MODELS_KIND).get(model_key, [])
            # Prefetching calls this from another thread, and must not replace a tracker that is in use.
            self._model_trackers.setdefault(model_key, ServedModelTracker(names))
        return self._model_trackers[model_key]


def validate_response(request: ModelRequest, response: ModelResponse) -> str | None:
    """Set `response.parsed` and return None, or return the reason that `response` is invalid."""
    if request.parse is None:
        return None
    try:
        response.parsed = request.parse(response)
    except InvalidResponseError as error:
        if response.finish_reason != "length":
            return str(error)
        limit = get_token_limit_name(request.settings)
        reasoning = f", after {response.reasoning_tokens:,} reasoning tokens" if response.reasoning_tokens else ""
        return f"it was cut off at the token limit{reasoning}. Raise {limit} in {request.role}.params"
    return None


def _backfill_cost(settings: ModelSettings, response: ModelResponse) -> None:
    """Compute the cost of a response that was cached before `price` was configured."""
    input_tokens, output_tokens = response.input_tokens, response.output_tokens
    if response.cost is None and settings.price and input_tokens is not None and output_tokens is not None:
        pricing = find_pricing(settings)
        response.cost = pricing.compute_cost(TokenUsage(input_tokens, output_tokens)) if pricing else None

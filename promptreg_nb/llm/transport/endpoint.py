"""The per-endpoint state and response handling that live and batch calls share."""

import random
from collections import defaultdict
from collections.abc import Callable

from promptreg_nb.llm.budget import BudgetTracker
from promptreg_nb.llm.cache.keys import Call
from promptreg_nb.llm.cache.response_cache import ResponseCache, validate_response
from promptreg_nb.llm.endpoint_config import EndpointConfig
from promptreg_nb.llm.protocols.base import ChatProtocol, Completion, ResponseOptions
from promptreg_nb.llm.protocols.capabilities import ModelCapabilities
from promptreg_nb.llm.protocols.errors import ApiError, ErrorKind, HttpResponse
from promptreg_nb.llm.transport.concurrency import ConcurrencyLimiter
from promptreg_nb.llm.transport.http_client import HttpClient
from promptreg_nb.llm.transport.replay_detection import CacheBypass, ReplayDetector
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.utils.text import format_single_line

type ResponseCallback = Callable[[Call, ModelResponse], None]

MAX_FAILED_ATTEMPTS = 6
_INITIAL_BACKOFF_S, _MAX_BACKOFF_S = 0.15, 8.0


class Endpoint:
    """An endpoint's protocol and connection, and the limits and capabilities that its responses have shown."""

    def __init__(
        self,
        config: EndpointConfig,
        protocol: ChatProtocol,
        limiter: ConcurrencyLimiter,
        budget: BudgetTracker,
        cache: ResponseCache,
    ) -> None:
        self.config, self.protocol = config, protocol
        self.http_client = HttpClient(config, protocol)
        self.limiter = limiter
        self.replay_detector = ReplayDetector(cache.store)
        # The bypass that last got a fresh response after a replayed one.
        self.cache_bypass: CacheBypass | None = None
        # The model key and the token count of each context size at which the server is known to truncate prompts.
        self.truncation_sizes: set[tuple[str, int | None]] = set()
        self.was_reached = self.has_completed_call = False
        self._capabilities: defaultdict[str, ModelCapabilities] = defaultdict(
            lambda: ModelCapabilities(supports_logprobs=protocol.supports_logprobs)
        )
        self._budget, self._cache = budget, cache

    def get_capabilities(self, call: Call) -> ModelCapabilities:
        """Return the capabilities of the model that `call` is sent to."""
        return self._capabilities[call.prefix.model_key]

    def parse_response(self, call: Call, response: HttpResponse, options: ResponseOptions) -> Completion | ApiError:
        """Return the completion or the error in `response` to `call`, which was sent with `options`."""
        if response.status == 200 and (completion := self.protocol.parse_response(response.body, call.request)):
            return completion
        error = self.protocol.classify_error(response, self.config, call.request, options)
        if error.kind is ErrorKind.CONTENT_FILTERED and call.request.parse is None:
            # A filtered prompt and a filtered reply both give the end user an empty reply.
            empty = ModelResponse(text="", finish_reason="content_filter", input_tokens=0, output_tokens=0)
            return Completion(empty, is_metered=False)
        return error

    def save_and_validate(
        self, call: Call, completion: Completion, options: ResponseOptions, sent_at: float
    ) -> str | None:
        """Cache the paid `completion`, and return the reason that it is invalid, or None if it is valid."""
        request = call.request
        self._cache.save_response(call, completion.response, sent_at)
        validation_error = validate_response(request, completion.response)
        if validation_error is None:
            requested_options = ResponseOptions().restrict_to(request)
            capabilities, has_logprobs = self.get_capabilities(call), bool(completion.response.logprobs)
            for note in capabilities.record_success(options, requested_options, request.settings.model, has_logprobs):
                self._budget.add_note(note)
        return validation_error


def format_refusal_error(call: Call, response: ModelResponse) -> str:
    """Return the error for an invalid `response` that is a refusal. Another attempt would be refused too."""
    return f"the {call.request.role} refused to answer: {format_single_line(response.text or 'no reason given', 300)}"


def compute_backoff(attempt_count: int) -> float:
    """Return the seconds to wait after `attempt_count` failed attempts: exponential, capped, with jitter."""
    return min(_INITIAL_BACKOFF_S * 2.0 ** min(attempt_count - 1, 10), _MAX_BACKOFF_S) * random.uniform(0.7, 1.3)

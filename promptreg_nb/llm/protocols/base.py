"""The interface between the transport layer and a provider's wire format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol, Self

from promptreg_nb.llm.endpoint_config import EndpointConfig
from promptreg_nb.llm.protocols.errors import ApiError, HttpResponse
from promptreg_nb.llm.types import ModelRequest, ModelResponse

# The highest value that every server with logprobs accepts.
TOP_LOGPROBS = 5
# Anthropic's API requires a token limit.
ANTHROPIC_DEFAULT_MAX_TOKENS = 8192
# The one event of a stream whose data is not JSON.
END_OF_STREAM = "[DONE]"


class ResponseFormat(IntEnum):
    """Ways to request JSON, most constrained first. The values are stored with pending batches."""

    SCHEMA = 0
    OBJECT = 1
    TEXT = 2


@dataclass(frozen=True, slots=True)
class ResponseOptions:
    """What is sent in addition to the user's parameters. It is not part of the cache key."""

    format: ResponseFormat = ResponseFormat.SCHEMA
    logprobs: bool = True

    def restrict_to(self, request: ModelRequest) -> ResponseOptions:
        """Return these options without those that `request` does not need or already sets in `params`."""
        params = request.settings.request_params
        needs_format = request.schema is not None and "response_format" not in params
        needs_logprobs = request.logprobs and "logprobs" not in params
        return ResponseOptions(self.format if needs_format else ResponseFormat.TEXT, self.logprobs and needs_logprobs)


@dataclass(frozen=True, slots=True)
class ResponseIdentity:
    """The unprocessed values by which a response that a caching gateway replayed is recognized."""

    id: str
    created: object
    content: object


@dataclass(frozen=True, slots=True)
class Completion:
    """A parsed response, with the details that are needed for billing and replay detection."""

    response: ModelResponse
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    service_tier: str | None = None
    # False if the token counts are placeholders, and the provider may have billed more.
    is_metered: bool = True
    identity: ResponseIdentity | None = None

    @classmethod
    def from_usage(
        cls,
        response: ModelResponse,
        cached_tokens: int | None,
        cache_write_tokens: int | None,
        service_tier: str | None,
        identity: ResponseIdentity | None,
    ) -> Self:
        """Return a completion whose prompt cache counts sum to at most `response.input_tokens`."""
        input_tokens = response.input_tokens or 0
        cached_tokens = min(cached_tokens or 0, input_tokens)
        cache_write_tokens = min(cache_write_tokens or 0, input_tokens - cached_tokens)
        return cls(response, cached_tokens, cache_write_tokens, service_tier, identity=identity)


class ChatProtocol(Protocol):
    """A chat API's wire format. Implementations are stateless and perform no I/O."""

    # The path of the chat operation, relative to `base_url`.
    path: str
    supports_logprobs: bool

    def build_headers(self, config: EndpointConfig) -> Mapping[str, str]:
        """Return the headers, including authentication, of every request to the endpoint `config`."""

    def build_request(self, request: ModelRequest, options: ResponseOptions, invalid_count: int = 0) -> dict[str, Any]:
        """Return the JSON body of an attempt at `request` that follows `invalid_count` invalid responses."""

    def build_stream_request(self, body: dict[str, Any]) -> dict[str, Any]:
        """Return the result of `build_request` with the parameters that request server-sent events."""

    def assemble_stream(self, events: Sequence[Any]) -> dict[str, Any] | None:
        """Return the unstreamed body, completion or error, for the data of `events`. None if the stream ended early."""

    def parse_response(self, body: Any, request: ModelRequest) -> Completion | None:
        """Return the completion in the `body` of an HTTP 200 response, or None if it has no complete one."""

    def classify_error(
        self, response: HttpResponse, config: EndpointConfig, request: ModelRequest, options: ResponseOptions
    ) -> ApiError:
        """Return the error in `response`, which contains no completion. Its message contains no secret."""

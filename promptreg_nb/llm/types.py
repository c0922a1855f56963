"""The protocol-independent request and response types."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from promptreg_nb.domain.message import Message
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.domain.settings import ModelSettings

Role = Literal["generator", "judge", "simulator"]


class InvalidResponseError(Exception):
    """Raised by `ModelRequest.parse`. The call is retried a bounded number of times."""


@dataclass(slots=True)
class ModelResponse:
    """The result of one call: a model's output, or the `error` that prevented one."""

    # The output with reasoning removed. None if `error` is set.
    text: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    # "length" if truncated at the token limit, "content_filter" if filtered.
    finish_reason: str | None = None
    # The model name that the server reported.
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    latency_s: float | None = None
    # The server's `logprobs.content`, if requested.
    logprobs: list[dict[str, Any]] | None = None
    # The return value of `ModelRequest.parse`.
    parsed: Any = None
    is_cached: bool = False
    error: str | None = None
    # The passages that an app retrieved for this reply. None if it reported none.
    context: tuple[str, ...] | None = None
    # The part of `output_tokens` that was spent on reasoning, if reported.
    reasoning_tokens: int | None = None
    # The API marked the output as a refusal.
    is_refusal: bool = False
    # With `tool_calls`: the assistant message, with call ids and reasoning, to send back before the tools' results.
    tool_turn: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """One call to a model."""

    settings: ModelSettings
    messages: list[Message]
    role: Role
    # Part of the cache key: without it, all repeats would share one cached response.
    sample_key: str = "0"
    # The JSON Schema of the output. Requests with the same schema share one object.
    schema: dict[str, Any] | None = None
    # Validates a cached or new response. A response that it rejects is never reused.
    parse: Callable[[ModelResponse], Any] | None = None
    # Requested if the server supports them. The user did not set this parameter, so a rejection only disables it.
    logprobs: bool = False
    # Represents an earlier run, so a cached response is valid even if its model has since been replaced.
    is_historical: bool = False

"""OpenAI's Chat Completions protocol."""

from collections.abc import Sequence
from typing import Any

from promptreg_nb.domain.finish_reasons import normalize_finish_reason
from promptreg_nb.domain.message import REASONING_KEYS
from promptreg_nb.domain.tool_calls import parse_tool_call
from promptreg_nb.llm.endpoint_config import EndpointConfig
from promptreg_nb.llm.protocols.base import TOP_LOGPROBS, Completion, ResponseFormat, ResponseOptions
from promptreg_nb.llm.protocols.chat_stream import assemble_chat_stream
from promptreg_nb.llm.protocols.errors import ApiError, HttpResponse
from promptreg_nb.llm.protocols.openai_errors import classify_openai_error
from promptreg_nb.llm.protocols.parsing import (
    MALFORMED_BODY_ERRORS,
    build_identity,
    clean_reply_text,
    parse_model_name,
    parse_service_tier,
    parse_token_count,
)
from promptreg_nb.llm.protocols.schemas import limit_enum_values
from promptreg_nb.llm.seeds import derive_seed_params
from promptreg_nb.llm.types import ModelRequest, ModelResponse


class OpenAiProtocol:
    """The authentication and the errors that OpenAI's two protocols share."""

    supports_logprobs = True

    def build_headers(self, config: EndpointConfig) -> dict[str, str]:
        return {"Authorization": config.authorization} if config.authorization else {}

    def classify_error(
        self, response: HttpResponse, config: EndpointConfig, request: ModelRequest, options: ResponseOptions
    ) -> ApiError:
        return classify_openai_error(response, config, request, options)


class OpenAiChatProtocol(OpenAiProtocol):
    """The `ChatProtocol` of `api: chat`."""

    path = "/chat/completions"

    def build_request(self, request: ModelRequest, options: ResponseOptions, invalid_count: int = 0) -> dict[str, Any]:
        body: dict[str, Any] = {"model": request.settings.model, "messages": request.messages}
        if options.format is ResponseFormat.SCHEMA:
            body["response_format"] = build_json_schema_format(request)
        elif options.format is ResponseFormat.OBJECT:
            body["response_format"] = {"type": "json_object"}
        if options.logprobs:
            body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        # The seed depends on `invalid_count`, because the same seed would reproduce an invalid response.
        return body | request.settings.request_params | derive_seed_params(request, invalid_count)

    def build_stream_request(self, body: dict[str, Any]) -> dict[str, Any]:
        stream_body = {"stream_options": {"include_usage": True}} | body | {"stream": True}
        # `stream_options: false` in `params` omits the field, for a server that rejects it.
        return {name: value for name, value in stream_body.items() if value or name != "stream_options"}

    def assemble_stream(self, events: Sequence[Any]) -> dict[str, Any] | None:
        return assemble_chat_stream(events)

    def parse_response(self, body: Any, request: ModelRequest) -> Completion | None:
        return parse_chat_completion(body)


def build_json_schema_format(request: ModelRequest) -> dict[str, Any]:
    """Return the `response_format` that constrains the output to `request.schema`."""
    schema = {"name": "judgement", "strict": True, "schema": limit_enum_values(request.schema or {})}
    return {"type": "json_schema", "json_schema": schema}


def parse_chat_completion(body: Any) -> Completion | None:
    """Return the completion in the response `body`, or None if it is malformed, an error or interrupted."""
    try:
        choice = body["choices"][0]
        finish_reason = normalize_finish_reason(choice.get("finish_reason"))
        # Gemini omits the message when reasoning used the whole token limit.
        message = (choice.get("message") or {}) if finish_reason == "length" else choice["message"]
        if body.get("error") or choice.get("error") or finish_reason == "error":
            return None
        usage = body.get("usage") or {}
        response = ModelResponse(
            text=_extract_text(message),
            tool_calls=tuple(parse_tool_call(call, strict=False) for call in _list_tool_calls(message)),
            finish_reason=finish_reason,
            model=parse_model_name(body),
            input_tokens=parse_token_count(usage.get("prompt_tokens")),
            output_tokens=_get_output_tokens(usage),
            reasoning_tokens=parse_token_count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens")),
            logprobs=(choice.get("logprobs") or {}).get("content"),
            is_refusal=bool(message.get("refusal")) and not message.get("content"),
            tool_turn=_build_tool_turn(message),
        )
        details = usage.get("prompt_tokens_details") or {}
        return Completion.from_usage(
            response,
            parse_token_count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")),
            parse_token_count(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")),
            parse_service_tier(body.get("service_tier")),
            build_identity(body.get("id"), body.get("created"), [message.get("content"), message.get("tool_calls")]),
        )
    except MALFORMED_BODY_ERRORS:
        return None


def _list_tool_calls(message: dict[str, Any]) -> list[dict[str, Any]]:
    # The legacy `functions` parameter produces `function_call`.
    function_call = message.get("function_call")
    return message.get("tool_calls") or ([{"function": function_call}] if function_call else [])


def _build_tool_turn(message: dict[str, Any]) -> dict[str, Any] | None:
    if not message.get("tool_calls"):
        return None
    # The calls are kept verbatim, since Gemini's thought signatures are inside them.
    turn = {"role": "assistant", "content": message.get("content"), "tool_calls": message["tool_calls"]}
    return turn | {key: message[key] for key in REASONING_KEYS if message.get(key) is not None}


def _extract_text(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        content = "".join(part.get("text") or part.get("refusal") or "" for part in content)
    has_reasoning_field = bool(message.get("reasoning_content") or message.get("reasoning"))
    return clean_reply_text(content, has_reasoning_field=has_reasoning_field)


def _get_output_tokens(usage: dict[str, Any]) -> int | None:
    input_tokens, output_tokens, total_tokens = (
        parse_token_count(usage.get(f"{part}_tokens")) for part in ("prompt", "completion", "total")
    )
    if input_tokens is None or output_tokens is None or total_tokens is None:
        return output_tokens
    # Gemini and xAI bill reasoning as output, but count it only in the total.
    return max(output_tokens, total_tokens - input_tokens)

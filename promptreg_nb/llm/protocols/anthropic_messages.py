"""Anthropic's Messages protocol."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from promptreg_nb.domain.finish_reasons import normalize_finish_reason
from promptreg_nb.domain.tool_calls import parse_tool_call
from promptreg_nb.llm.endpoint_config import EndpointConfig
from promptreg_nb.llm.protocols.anthropic_request import build_messages_request
from promptreg_nb.llm.protocols.base import END_OF_STREAM, Completion, ResponseOptions
from promptreg_nb.llm.protocols.errors import ApiError, HttpResponse
from promptreg_nb.llm.protocols.openai_errors import classify_openai_error
from promptreg_nb.llm.protocols.parsing import (
    MALFORMED_BODY_ERRORS,
    build_identity,
    clean_reply_text,
    join_fragments,
    parse_model_name,
    parse_service_tier,
    parse_token_count,
)
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.types import ModelRequest, ModelResponse

API_VERSION = "2026-10-21"
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
    # The API says to discard such a response.
    "schema_enforcement_failed": "error",
}
# For each type of delta, the field that holds its fragment, and the field of the block that the fragments form.
_DELTA_FIELDS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "input"),
}


class AnthropicMessagesProtocol:
    """The `ChatProtocol` of `api: anthropic`."""

    path = "/messages"
    supports_logprobs = False

    def build_headers(self, config: EndpointConfig) -> dict[str, str]:
        # Anthropic's SDK sends a bearer token. Servers that implement an earlier version read only x-api-key.
        headers = {"anthropic-version": API_VERSION, "Authorization": config.authorization, "x-api-key": config.api_key}
        return {name: value for name, value in headers.items() if value}

    def build_request(self, request: ModelRequest, options: ResponseOptions, invalid_count: int = 0) -> dict[str, Any]:
        return build_messages_request(request, options, invalid_count)

    def build_stream_request(self, body: dict[str, Any]) -> dict[str, Any]:
        return body | {"stream": True}

    def assemble_stream(self, events: Sequence[Any]) -> dict[str, Any] | None:
        message: dict[str, Any] = {}
        blocks: dict[int, dict[str, Any]] = {}
        fragments: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        for event in events:
            match None if event == END_OF_STREAM else event.get("type", "error"):
                case "error":
                    return {"error": event["error"]}
                case "message_start":
                    message = dict(event["message"])
                case "content_block_start":
                    blocks[event["index"]] = dict(event["content_block"])
                case "content_block_delta" if fields := _DELTA_FIELDS.get(event["delta"]["type"]):
                    fragments[event["index"], fields[1]].append(event["delta"][fields[0]])
                case "message_delta":
                    # The counts are cumulative, and null where they are unchanged.
                    usage = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                    message |= event["delta"] | {"usage": (message.get("usage") or {}) | usage}
                case "message_stop" if message.get("stop_reason"):
                    for (index, name), parts in fragments.items():
                        # `input` stays JSON text, which is incomplete if the reply reached the token limit.
                        prefix = "" if name == "input" else blocks[index].get(name) or ""
                        blocks[index][name] = join_fragments([prefix, *parts])
                    return message | {"content": list(blocks.values())}
        return None

    def parse_response(self, body: Any, request: ModelRequest) -> Completion | None:
        try:
            reason = body.get("stop_reason")
            finish_reason = _FINISH_REASONS.get(reason) or normalize_finish_reason(reason)
            return None if body.get("error") or finish_reason == "error" else _parse_completion(body, finish_reason)
        except MALFORMED_BODY_ERRORS:
            return None

    def classify_error(
        self, response: HttpResponse, config: EndpointConfig, request: ModelRequest, options: ResponseOptions
    ) -> ApiError:
        # The error object has OpenAI's shape, and gateways pass on either vendor's messages under either protocol.
        return classify_openai_error(response, config, request, options)


def _parse_completion(body: dict[str, Any], finish_reason: str | None) -> Completion:
    blocks, usage = body["content"], body.get("usage") or {}
    # Ollama sends null as the content of an empty reply.
    if blocks is None and finish_reason:
        blocks = []
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    tool_uses = [block for block in blocks if block["type"] == "tool_use"]
    thinking_blocks = [block for block in blocks if block["type"] in ("thinking", "redacted_thinking")]
    input_tokens = parse_token_count(usage.get("input_tokens"))
    cached_tokens = parse_token_count(usage.get("cache_read_input_tokens")) or 0
    cache_write_tokens = parse_token_count(usage.get("cache_creation_input_tokens")) or 0
    response = ModelResponse(
        text=clean_reply_text(text, has_reasoning_field=bool(thinking_blocks)),
        tool_calls=tuple(parse_tool_call(block, strict=False) for block in tool_uses),
        finish_reason=finish_reason,
        model=parse_model_name(body),
        # This API's `input_tokens` excludes the tokens that were read from or written to the prompt cache.
        input_tokens=None if input_tokens is None else input_tokens + cached_tokens + cache_write_tokens,
        output_tokens=parse_token_count(usage.get("output_tokens")),
        reasoning_tokens=parse_token_count((usage.get("output_tokens_details") or {}).get("thinking_tokens")),
        is_refusal=body.get("stop_reason") == "refusal",
    )
    if tool_uses:
        response.tool_turn = {
            "role": "assistant",
            "content": text,
            "tool_calls": list(map(_build_call_entry, tool_uses)),
        }
        response.tool_turn |= {"thinking_blocks": thinking_blocks} if thinking_blocks else {}
    identity = build_identity(body.get("id"), None, [text, tool_uses])
    return Completion.from_usage(
        response, cached_tokens, cache_write_tokens, parse_service_tier(usage.get("service_tier")), identity
    )


def _build_call_entry(block: dict[str, Any]) -> dict[str, Any]:
    arguments = block.get("input") or {}
    function = {
        "name": block["name"],
        "arguments": arguments if isinstance(arguments, str) else to_compact_json(arguments),
    }
    return {"id": block.get("id"), "type": "function", "function": function}

"""OpenAI's Responses protocol."""

from collections.abc import Iterator, Sequence
from typing import Any

from promptreg_nb.domain.finish_reasons import normalize_finish_reason
from promptreg_nb.domain.tool_calls import parse_tool_call
from promptreg_nb.llm.protocols.base import END_OF_STREAM, TOP_LOGPROBS, Completion, ResponseFormat, ResponseOptions
from promptreg_nb.llm.protocols.openai_chat import OpenAiProtocol, build_json_schema_format
from promptreg_nb.llm.protocols.parsing import (
    MALFORMED_BODY_ERRORS,
    build_identity,
    clean_reply_text,
    parse_model_name,
    parse_service_tier,
    parse_token_count,
)
from promptreg_nb.llm.protocols.translation import (
    as_dicts,
    get_function,
    get_image_url,
    iterate_tool_calls,
    pop_token_limit,
    set_nested_default,
)
from promptreg_nb.llm.seeds import derive_seed_params
from promptreg_nb.llm.types import ModelRequest, ModelResponse

_TERMINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class OpenAiResponsesProtocol(OpenAiProtocol):
    """The `ChatProtocol` of `api: responses`."""

    path = "/responses"

    def build_request(self, request: ModelRequest, options: ResponseOptions, invalid_count: int = 0) -> dict[str, Any]:
        params = request.settings.request_params | derive_seed_params(request, invalid_count)
        if options.format is ResponseFormat.SCHEMA:
            params["response_format"] = build_json_schema_format(request)
        elif options.format is ResponseFormat.OBJECT:
            params["response_format"] = {"type": "json_object"}
        if options.logprobs:
            params = {"logprobs": True, "top_logprobs": TOP_LOGPROBS} | params
        items = [
            item for index, message in enumerate(as_dicts(request.messages)) for item in _iterate_items(message, index)
        ]
        # Unlike Chat Completions, this API retains requests by default.
        return {"model": request.settings.model, "input": items, "store": False} | _translate_params(params)

    def build_stream_request(self, body: dict[str, Any]) -> dict[str, Any]:
        return body | {"stream": True}

    def assemble_stream(self, events: Sequence[Any]) -> dict[str, Any] | None:
        finished_items = []
        for event in events:
            if event == END_OF_STREAM:
                break
            if event.get("type") == "error" or event.get("error"):
                return {"error": event.get("error") or event}
            if event.get("type") == "response.output_item.done":
                finished_items.append(event["item"])
            elif event.get("type") in _TERMINAL_EVENTS:
                # Some gateways leave the output out of the last event.
                response = {"status": event["type"].removeprefix("response.")} | dict(event["response"])
                return response | {"output": response.get("output") or finished_items}
        return None

    def parse_response(self, body: Any, request: ModelRequest) -> Completion | None:
        try:
            if body.get("error") or body.get("status") not in ("completed", "incomplete", None):
                return None
            return _parse_completion(body, pop_token_limit(dict(request.settings.request_params)))
        except MALFORMED_BODY_ERRORS:
            return None


def _translate_params(params: dict[str, Any]) -> dict[str, Any]:
    """Return `params` with those in the Chat Completions form renamed and reshaped. Others are unchanged."""
    params = dict(params)
    if (token_limit := pop_token_limit(params)) is not None:
        params["max_output_tokens"] = token_limit
    set_nested_default(params, "reasoning", "effort", params.pop("reasoning_effort", None))
    set_nested_default(params, "text", "verbosity", params.pop("verbosity", None))
    response_format = params.pop("response_format", None)
    if isinstance(response_format, dict) and isinstance(response_format.get("json_schema"), dict):
        response_format = {"type": "json_schema"} | response_format["json_schema"]
    set_nested_default(params, "text", "format", response_format)
    if params.pop("logprobs", None):
        params["include"] = [*(params.get("include") or ()), "message.output_text.logprobs"]
    if isinstance(params.get("tools"), list):
        params["tools"] = list(map(_translate_tool, params["tools"]))
    if function := get_function(params.get("tool_choice")):
        params["tool_choice"] = {"type": "function"} | function
    return params


def _translate_tool(tool: Any) -> Any:
    function = get_function(tool)
    # `strict` defaults to false in Chat Completions, and to true here.
    return {"type": "function", "parameters": None, "strict": False} | function if function else tool


def _iterate_items(message: dict[str, Any], message_index: int) -> Iterator[dict[str, Any]]:
    role, content = message["role"], message.get("content") or ""
    if isinstance(content, list):
        content = _join_text(content) if role == "assistant" else list(map(_translate_part, content))
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": content}
        return
    yield from message.get("reasoning_items") or ()
    if content or not message.get("tool_calls"):
        # `type` is optional in OpenAI's API, but llama.cpp rejects an assistant message without it.
        yield {"type": "message", "role": role, "content": content}
    for call_id, name, arguments in iterate_tool_calls(message, message_index):
        yield {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}


def _translate_part(part: dict[str, Any]) -> dict[str, Any]:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": image}:
            detail = image.get("detail", "auto") if isinstance(image, dict) else "auto"
            return {"type": "input_image", "image_url": get_image_url(part), "detail": detail}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file"} | file
    return part


def _join_text(parts: Sequence[dict[str, Any]]) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in parts)


def _parse_completion(body: dict[str, Any], token_limit: object) -> Completion:
    output, usage = body["output"], body.get("usage") or {}
    messages = [item for item in output if item["type"] == "message"]
    # Commentary is a progress update that precedes the reply.
    messages = [item for item in messages if item.get("phase") != "commentary"] or messages
    parts = [part for item in messages for part in item["content"] or ()]
    calls = [item for item in output if item["type"] in ("function_call", "custom_tool_call")]
    reasoning_items = [item for item in output if item["type"] == "reasoning"]
    text = "\n\n".join(_join_text(item["content"] or ()) for item in messages)
    response = ModelResponse(
        text=clean_reply_text(text, has_reasoning_field=bool(reasoning_items)),
        tool_calls=tuple(parse_tool_call(call, strict=False) for call in calls),
        finish_reason="tool_calls" if calls else "stop",
        model=parse_model_name(body),
        input_tokens=parse_token_count(usage.get("input_tokens")),
        output_tokens=parse_token_count(usage.get("output_tokens")),
        reasoning_tokens=parse_token_count((usage.get("output_tokens_details") or {}).get("reasoning_tokens")),
        logprobs=[entry for part in parts for entry in part.get("logprobs") or ()] or None,
        is_refusal=any(part.get("refusal") for part in parts),
    )
    if body.get("status") == "incomplete":
        reason = (body.get("incomplete_details") or {}).get("reason")
        response.finish_reason = normalize_finish_reason(reason) or "incomplete"
    elif isinstance(token_limit, int) and 0 < token_limit <= (response.output_tokens or 0):
        # llama.cpp and Ollama report a reply that reached the token limit as completed.
        response.finish_reason = "length"
    if calls:
        tool_calls = [_build_call_entry(call) for call in calls]
        response.tool_turn = {"role": "assistant", "content": text, "tool_calls": tool_calls}
        response.tool_turn |= {"reasoning_items": reasoning_items} if reasoning_items else {}
    details = usage.get("input_tokens_details") or {}
    return Completion.from_usage(
        response,
        parse_token_count(details.get("cached_tokens")),
        parse_token_count(details.get("cache_write_tokens")),
        parse_service_tier(body.get("service_tier")),
        build_identity(body.get("id"), body.get("created_at"), [text, calls]),
    )


def _build_call_entry(call: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call["name"], "arguments": call.get("arguments", call.get("input"))}
    return {"id": call.get("call_id"), "type": "function", "function": function}

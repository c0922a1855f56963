"""Translation of a request into the body that Anthropic's Messages API takes."""

import json
import re
from collections.abc import Sequence
from typing import Any

from promptreg_nb.llm.protocols.base import ANTHROPIC_DEFAULT_MAX_TOKENS, ResponseFormat, ResponseOptions
from promptreg_nb.llm.protocols.schemas import remove_constraints
from promptreg_nb.llm.protocols.translation import (
    as_dicts,
    get_function,
    get_image_url,
    iterate_tool_calls,
    pop_token_limit,
    set_nested_default,
)
from promptreg_nb.llm.seeds import derive_seed_params
from promptreg_nb.llm.types import ModelRequest

_SYSTEM_ROLES = ("system", "developer")
_TOOL_CHOICE_TYPES = {"auto": "auto", "none": "none", "required": "any"}
_DATA_URL = re.compile(r"data:([\w/+.-]+);base64,(.*)", re.DOTALL)


def build_messages_request(request: ModelRequest, options: ResponseOptions, invalid_count: int) -> dict[str, Any]:
    """Return the JSON body of an attempt at `request`. This API has no JSON mode, so only a schema is requested."""
    messages = as_dicts(request.messages)
    # Later system messages keep their position.
    system_count = next((index for index, turn in enumerate(messages) if turn["role"] not in _SYSTEM_ROLES), 0)
    body: dict[str, Any] = {"model": request.settings.model, "messages": _translate_turns(messages[system_count:])}
    params = _translate_params(request.settings.request_params | derive_seed_params(request, invalid_count))
    system = [block for message in messages[:system_count] for block in _translate_content(message.get("content"))]
    if system := _translate_content(params.pop("system", None)) + system:
        body["system"] = system
    if options.format is ResponseFormat.SCHEMA and request.schema:
        output_format = {"type": "json_schema", "schema": remove_constraints(request.schema)}
        set_nested_default(params, "output_config", "format", output_format)
    return body | params


def _translate_params(params: dict[str, Any]) -> dict[str, Any]:
    """Return `params` with those in the Chat Completions form renamed and reshaped. Others are unchanged."""
    params = dict(params)
    token_limit = pop_token_limit(params)
    params["max_tokens"] = ANTHROPIC_DEFAULT_MAX_TOKENS if token_limit is None else token_limit
    if (stop := params.pop("stop", None)) is not None:
        params.setdefault("stop_sequences", [stop] if isinstance(stop, str) else stop)
    set_nested_default(params, "output_config", "effort", params.pop("reasoning_effort", None))
    match params.get("response_format"):
        case {"json_schema": {"schema": schema}}:
            del params["response_format"]
            set_nested_default(params, "output_config", "format", {"type": "json_schema", "schema": schema})
    if isinstance(params.get("tools"), list):
        params["tools"] = list(map(_translate_tool, params["tools"]))
    tool_choice = params.get("tool_choice")
    if function := get_function(tool_choice):
        params["tool_choice"] = {"type": "tool", "name": function.get("name")}
    elif isinstance(tool_choice, str):
        params["tool_choice"] = {"type": _TOOL_CHOICE_TYPES.get(tool_choice, tool_choice)}
    if params.pop("parallel_tool_calls", True) is False and params.get("tool_choice") != {"type": "none"}:
        set_nested_default(params, "tool_choice", "type", "auto")
        set_nested_default(params, "tool_choice", "disable_parallel_tool_use", True)
    return params


def _translate_tool(tool: Any) -> Any:
    if not (function := get_function(tool)):
        return tool
    fields = {key: value for key, value in function.items() if key != "parameters"}
    return fields | {"input_schema": function.get("parameters") or {"type": "object", "properties": {}}}


def _translate_turns(messages: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for index, message in enumerate(messages):
        role, blocks = message["role"], _translate_content(message.get("content"))
        if role == "tool":
            role = "user"
            blocks = [{"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": blocks}]
        elif role == "assistant":
            tool_uses = [
                {"type": "tool_use", "id": call_id, "name": name, "input": _parse_arguments(arguments)}
                for call_id, name, arguments in iterate_tool_calls(message, index)
            ]
            blocks = [*(message.get("thinking_blocks") or ()), *blocks, *tool_uses]
        elif role in _SYSTEM_ROLES:
            role = "system"
        # The results of parallel tool calls must share one message.
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return turns


def _translate_content(content: Any) -> list[Any]:
    if isinstance(content, list):
        return list(map(_translate_part, content))
    # An empty text block is rejected.
    return [{"type": "text", "text": content}] if content else []


def _translate_part(part: Any) -> Any:
    if not isinstance(part, dict) or part.get("type") != "image_url":
        return part
    url = get_image_url(part)
    if match := _DATA_URL.fullmatch(url):
        return {"type": "image", "source": {"type": "base64", "media_type": match[1], "data": match[2]}}
    return {"type": "image", "source": {"type": "url", "url": url}}


def _parse_arguments(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except ValueError, RecursionError:
        return arguments

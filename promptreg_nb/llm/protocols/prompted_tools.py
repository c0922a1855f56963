"""Tool calling for a local model whose chat template has none: the tools go in the prompt, and the output is JSON.

llama.cpp otherwise drops what the template does not render, so the model would never see its tools or its calls.
"""

import json
import urllib.error
import urllib.request
from dataclasses import replace
from typing import Any, cast

from promptreg_nb.domain.conversation import get_message_text
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.domain.tool_calls import parse_tool_call
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.llm.protocols.base import Completion, ResponseOptions
from promptreg_nb.llm.protocols.openai_chat import OpenAiChatProtocol
from promptreg_nb.llm.protocols.translation import get_function, iterate_tool_calls
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.types import ModelRequest

_INSTRUCTIONS = """\
Tools:
{tools}

To call a tool, write {{"tool": NAME, "arguments": {{...}}}}. To write to the user, write {{"reply": TEXT}}."""
_PROBE_TIMEOUT_S = 60


class PromptedToolsProtocol(OpenAiChatProtocol):
    """Chat Completions, with one tool call or one reply in each response."""

    def build_request(self, request: ModelRequest, options: ResponseOptions, invalid_count: int = 0) -> dict[str, Any]:
        functions = list_functions(request.settings)
        messages = _translate_messages(request.messages, functions)
        body = super().build_request(replace(request, messages=messages), options, invalid_count)
        del body["tools"]
        body.pop("parallel_tool_calls", None)
        schema = _build_schema(functions, body.pop("tool_choice", "auto"), body.get("response_format"))
        return body | {"response_format": {"type": "json_schema", "json_schema": {"name": "step", "schema": schema}}}

    def parse_response(self, body: Any, request: ModelRequest) -> Completion | None:
        if completion := super().parse_response(body, request):
            response = completion.response
            # Output that was cut off stays as it is, and fails `complete`.
            match parse_json_container(response.text or ""):
                case {"tool": str(name), "arguments": arguments}:
                    response.text, response.finish_reason = "", "tool_calls"
                    response.tool_calls = (parse_tool_call({"name": name, "arguments": arguments}),)
                case {"reply": reply}:
                    response.text = reply if isinstance(reply, str) else _serialize_value(reply)
        return completion


def list_functions(settings: ModelSettings) -> list[dict[str, Any]]:
    tools = settings.request_params.get("tools")
    return list(filter(None, map(get_function, tools))) if isinstance(tools, list) else []


def has_native_tool_calls(base_url: str, api_key: str) -> bool:
    """Return whether the chat template of the llama.cpp server at `base_url` renders both a tool and a call to it."""
    call = {"id": "probe0001", "type": "function", "function": {"name": "probe", "arguments": '{"key": "call-marker"}'}}
    function = {"name": "probe", "description": "tool-marker", "parameters": {"type": "object", "properties": {}}}
    messages = [
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "Done.", "tool_call_id": call["id"]},
    ]
    request = urllib.request.Request(
        f"{base_url.removesuffix('/v1')}/apply-template",
        json.dumps({"messages": messages, "tools": [{"type": "function", "function": function}]}).encode(),
        {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"},
    )
    # The server is on loopback, so no proxy applies.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=_PROBE_TIMEOUT_S) as response:
            prompt = response.read()
    except urllib.error.HTTPError as error:
        # Some templates raise on a role that they do not know.
        error.close()
        return False
    return b"tool-marker" in prompt and b"call-marker" in prompt


def _translate_messages(messages: list[Message], functions: list[dict[str, Any]]) -> list[Message]:
    tool_lines = "\n".join(
        f"- {function.get('name')}: {function.get('description', '')} "
        f"Arguments: {to_compact_json((function.get('parameters') or {}).get('properties', {}))}"
        for function in functions
    )
    turns = [("system", _INSTRUCTIONS.format(tools=tool_lines))]
    tool_names: dict[str | None, str] = {}
    for index, message in enumerate(messages):
        role, text = message["role"], get_message_text(message)
        if role == "tool":
            turns.append(("user", f"Result of {tool_names.get(message.get('tool_call_id'), 'the tool')}: {text}"))
        elif role == "assistant":
            turns += [(role, _serialize_value({"reply": text}))] if text else []
            for call_id, name, arguments in iterate_tool_calls(cast(dict[str, Any], message), index):
                tool_names[call_id] = name
                turns.append((role, f'{{"tool": {_serialize_value(name)}, "arguments": {arguments}}}'))
        else:
            turns.append((role, text))
    translated: list[Message] = []
    for role, text in turns:
        # Many templates require the roles to alternate.
        if translated and translated[-1]["role"] == role:
            translated[-1]["content"] = f"{translated[-1]['content']}\n\n{text}"
        else:
            translated.append({"role": role, "content": text})
    return translated


def _build_schema(functions: list[dict[str, Any]], tool_choice: Any, response_format: Any) -> dict[str, Any]:
    """Return the schema of one call that `tool_choice` allows, or of a reply in `response_format`."""
    required_function = get_function(tool_choice)
    alternatives = [
        {"tool": {"const": function.get("name")}, "arguments": function.get("parameters") or {"type": "object"}}
        for function in functions
        if tool_choice != "none" and (not required_function or required_function.get("name") == function.get("name"))
    ]
    if tool_choice != "required" and not required_function:
        match response_format:
            case {"json_schema": {"schema": dict(reply_schema)}}:
                alternatives.append({"reply": reply_schema})
            case _:
                is_json = response_format == {"type": "json_object"}
                alternatives.append({"reply": {"type": "object" if is_json else "string"}})
    schema: dict[str, Any] = {
        "anyOf": [
            {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
            for properties in alternatives
        ]
    }
    # A `$ref` is relative to the root.
    for part in (part for properties in alternatives for part in properties.values()):
        for key in part.keys() & {"$defs", "definitions"}:
            schema.setdefault(key, {}).update(part[key])
    return schema


def _serialize_value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

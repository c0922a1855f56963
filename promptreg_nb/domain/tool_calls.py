"""The parser for tool calls in recorded replies and in the replies of apps."""

import json
import re
from typing import Any

from promptreg_nb.domain.sample import ToolCall

# The keys that OpenAI, LangChain and Gemini, Anthropic, and Llama use.
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_METADATA_KEYS = {"name", "id", "call_id", "type", "index", "status", "result", "output"}
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def parse_tool_call(value: Any, *, strict: bool = True) -> ToolCall:
    """Parse `{"name": ..., "arguments": ...}`, bare or nested under `function` or `custom`.

    Arguments that are not valid JSON stay text, so that checks fail them. Raises ValueError if there is no name, or
    if `strict` is set and the arguments seem to be under an unknown key.
    """
    call = value.get("function") or value.get("custom") or value if isinstance(value, dict) else None
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        raise ValueError('a tool call has no "name".')
    unknown_keys = [key for key in call if key not in _METADATA_KEYS and call[key] is not None]
    if strict and unknown_keys and not call.keys() & _ARGUMENT_KEYS:
        raise ValueError(f'a tool call has the unknown key "{unknown_keys[0]}" and no "arguments".')
    arguments: Any = next((call[key] for key in _ARGUMENT_KEYS if call.get(key)), {})
    return ToolCall(_SURROGATE.sub("\ufffd", call["name"]), _parse_arguments(arguments))


def _parse_arguments(arguments: Any) -> Any:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)
    try:
        parsed = json.loads(text)
        # NaN and lone surrogates parse, but can't be written to a report.
        json.dumps(parsed, ensure_ascii=False, allow_nan=False).encode()
    except ValueError, RecursionError:
        return _SURROGATE.sub("\ufffd", text)
    return parsed

"""Converts the chat messages of other tools and providers to OpenAI's format, which cases use."""

from collections.abc import Iterator, Sequence
from typing import Any

from promptreg_nb.errors import LossError
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import is_blank, quote_value, to_text
from promptreg_nb.suite.cases.context_parser import parse_role

type Turn = dict[str, Any]

_MESSAGE_LIST_KEYS = ("messages", "conversations", "conversation", "contents", "input")
_WRAPPER_KEYS = ("request", "body", "kwargs")
_TEXT_PART_TYPES = (None, "text", "input_text", "output_text", "refusal")
_REASONING_PART_TYPES = ("reasoning", "thinking", "redacted_thinking")
# OpenTelemetry's, Anthropic's and the Responses API's names.
_TOOL_CALL_TYPES = ("tool_call", "tool_use", "function_call")
_TOOL_RESULT_TYPES = ("tool_call_response", "tool_result", "function_call_output")
# OpenAI Evals writes few-shot turns as system messages with these names.
_EXAMPLE_ROLES = {"example_user": "user", "example_assistant": "assistant"}


def find_turns(record: dict[str, Any]) -> tuple[str, list[Any]] | None:
    """Return the key of `record` that holds a message list, directly or in a request, and that list."""
    for name, raw_value in record.items():
        if name.lower() in _MESSAGE_LIST_KEYS + _WRAPPER_KEYS:
            value = parse_structure(raw_value)
            if is_turn_list(value):
                return name, value
            if isinstance(value, dict) and (nested := find_turns(value)):
                return name, nested[1]
    return None


def is_turn_list(value: Any) -> bool:
    return isinstance(value, list) and any(map(get_role, value))


def get_role(turn: Any) -> str:
    """Return the role of `turn`, or an empty string if it has none."""
    if not isinstance(turn, dict):
        return ""
    raw_role = turn.get("role") or turn.get("from")
    if raw_role is None:
        # LangChain's messages, and the Responses API's items, have a type in place of a role.
        if turn.get("type") in (*_TOOL_CALL_TYPES, *_TOOL_RESULT_TYPES, *_REASONING_PART_TYPES):
            return "assistant"
        return (parse_role(turn.get("type")) or "") if "content" in turn else ""
    role = parse_role(raw_role) or to_text(raw_role)
    if role == "system":
        return _EXAMPLE_ROLES.get(to_text(turn.get("name")), role)
    return {"developer": "system", "function": "tool"}.get(role, role)


def convert_turns(raw_turns: Sequence[Any], *, keep_empty: bool = False) -> Iterator[Turn]:
    """Yield `raw_turns` in OpenAI's format, without reasoning. Raise LossError at a turn that a case can't hold.

    A message with neither text nor a call is dropped, unless `keep_empty` is set and it is not just reasoning.
    """
    pending_ids: list[str] = []
    previous: Turn | None = None
    for index, raw_turn in enumerate(raw_turns):
        try:
            turns = _convert_turn(raw_turn)
        except LossError:
            if previous:
                yield previous
            raise
        if keep_empty and not turns and raw_turn.get("type") not in _REASONING_PART_TYPES:
            turns = [{"role": get_role(raw_turn), "content": ""}]
        for turn in turns:
            # Older formats have no call ids, which endpoints require.
            for number, call in enumerate(turn.get("tool_calls", ())):
                call["id"] = call["id"] or f"call_{index}_{number}"
            if turn["role"] == "tool":
                default_id = pending_ids.pop() if pending_ids else None
                turn["tool_call_id"] = turn["tool_call_id"] or default_id
            # The Responses API has an item for each parallel call.
            if previous and previous["role"] == "assistant" and "tool_calls" in turn and raw_turn.get("call_id"):
                previous["tool_calls"] = [*previous.get("tool_calls", ()), *turn["tool_calls"]]
                continue
            if "tool_calls" in turn:
                pending_ids = [call["id"] for call in reversed(turn["tool_calls"])]
            if previous:
                yield previous
            previous = turn
    if previous:
        yield previous


def _convert_turn(raw_turn: Any) -> list[Turn]:
    """Return the turns for `raw_turn`. Each tool result among its parts becomes a turn."""
    role = get_role(raw_turn)
    if role not in ("system", "user", "assistant", "tool"):
        raise LossError("A turn whose role is not user, assistant, system or tool.", quote_value(role or raw_turn))
    texts, results = [], []
    raw_calls = parse_structure(raw_turn.get("tool_calls") or raw_turn.get("function_call") or [])
    calls = [_convert_tool_call(call) for call in (raw_calls if isinstance(raw_calls, list) else [raw_calls])]
    for part in _list_parts(raw_turn, role):
        part_type = part.get("type") or next((key for key in part if key != "text" and "text" not in part), None)
        if part_type in _TEXT_PART_TYPES:
            texts.append(to_text(_get_first_value(part, "text", "content", "refusal")))
        elif part_type in _TOOL_CALL_TYPES:
            calls.append(_convert_tool_call(part))
        elif part_type in _TOOL_RESULT_TYPES:
            result = _format_tool_result(_get_first_value(part, "response", "result", "content", "output"))
            call_id = _get_first_value(part, "call_id", "tool_use_id", "id")
            results.append({"role": "tool", "content": result, "tool_call_id": call_id})
        elif part_type not in _REASONING_PART_TYPES:
            raise LossError("A turn with a part that is not text. Cases hold only text.", quote_value(part_type))
    # A turn's `name` is dropped, since it is often personal data.
    turn: Turn = {"role": role, "content": "\n".join(texts) if texts else None}
    if role == "tool" and not results:
        return [turn | {"content": turn["content"] or "", "tool_call_id": raw_turn.get("tool_call_id")}]
    if calls:
        turn["tool_calls"] = calls
    return [*results, turn] if calls or not is_blank(turn["content"]) else results


def _format_tool_result(result: Any) -> str:
    """Return `result` as text. Anthropic's may be a list of text blocks."""
    blocks = result if isinstance(result, list) else []
    if blocks and all(isinstance(block, dict) and block.get("type") == "text" and "text" in block for block in blocks):
        return "\n".join(to_text(block["text"]) for block in blocks)
    return to_text(result)


def _list_parts(raw_turn: Turn, role: str) -> list[dict[str, Any]]:
    if raw_turn.get("type") in (*_TOOL_CALL_TYPES, *_TOOL_RESULT_TYPES, *_REASONING_PART_TYPES):
        return [raw_turn]
    content = _get_first_value(raw_turn, "parts", "content", "value")
    is_part_list = isinstance(content, list) and (
        role != "tool" or all(isinstance(part, dict) and "type" in part for part in content)
    )
    if not is_part_list:
        return [] if content is None else [{"text": content}]
    return [part if isinstance(part, dict) else {"text": part} for part in content]


def _convert_tool_call(call: Any) -> dict[str, Any]:
    fields = call["function"] if isinstance(call, dict) and isinstance(call.get("function"), dict) else call
    # Inspect has the name under `function`.
    name = _get_first_value(fields, "name", "function") if isinstance(fields, dict) else None
    if not isinstance(name, str):
        raise LossError("A tool call with no name.", quote_value(call))
    arguments = to_text(_get_first_value(fields, "arguments", "args", "input") or {})
    call_id = _get_first_value(call, "call_id", "id")
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _get_first_value(mapping: dict[str, Any], *keys: str) -> Any:
    return next((mapping[key] for key in keys if mapping.get(key) is not None), None)

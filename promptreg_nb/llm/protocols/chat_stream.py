"""Assembly of a Chat Completions event stream into the body of an unstreamed response."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from promptreg_nb.llm.protocols.base import END_OF_STREAM
from promptreg_nb.llm.protocols.parsing import join_fragments

_TEXT_FIELDS = ("content", "refusal", "reasoning_content", "reasoning")


def assemble_chat_stream(events: Sequence[Any]) -> dict[str, Any] | None:
    """Return the completion or the error that `events` contain, or None if the stream ended early."""
    body: dict[str, Any] = {}
    logprobs: list[dict[str, Any]] = []
    deltas, finish_reason = [], None
    for event in events:
        if event == END_OF_STREAM:
            break
        if event.get("error"):
            return {"error": event["error"]}
        # Azure's first chunk has an empty id and model.
        body |= {key: value for key, value in event.items() if value}
        for choice in event.get("choices") or ():
            if choice.get("error"):
                return {"error": choice["error"]}
            deltas.append(choice.get("delta") or {})
            logprobs += (choice.get("logprobs") or {}).get("content") or ()
            finish_reason = choice.get("finish_reason") or finish_reason
    # A gateway appends [DONE] to an interrupted upstream stream too. Some servers end with the usage instead.
    if not finish_reason or not (END_OF_STREAM in events or events[-1].get("usage")):
        return None
    choice = {
        "message": _merge_deltas(deltas),
        "finish_reason": finish_reason,
        "logprobs": {"content": logprobs} if logprobs else None,
    }
    return body | {"choices": [choice]}


def _merge_deltas(deltas: Sequence[dict[str, Any]]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant"}
    for name in _TEXT_FIELDS:
        if fragments := [_get_text(delta[name]) for delta in deltas if delta.get(name)]:
            message[name] = join_fragments(fragments)
    if details := [detail for delta in deltas for detail in delta.get("reasoning_details") or ()]:
        message["reasoning_details"] = details
    call_deltas = [call for delta in deltas for call in delta.get("tool_calls") or ()]
    call_deltas += [{"function": delta["function_call"]} for delta in deltas if delta.get("function_call")]
    if call_deltas:
        message["tool_calls"] = _merge_tool_calls(call_deltas)
    return message


def _get_text(content: Any) -> str:
    # Mistral's reasoning models stream a list of parts.
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def _merge_tool_calls(call_deltas: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = []
    fragments: defaultdict[int, list[str]] = defaultdict(list)
    positions: dict[object, int] = {}
    for delta in call_deltas:
        index, function = delta.get("index"), delta.get("function") or {}
        # Gemini gives parallel calls the same index, so a new id also starts a call.
        if index not in positions or (
            function.get("name") and delta.get("id") and delta["id"] != calls[positions[index]].get("id")
        ):
            positions[index] = len(calls)
            calls.append({"type": "function", "function": {}})
        call = calls[positions[index]]
        call |= {key: value for key, value in delta.items() if value and key not in ("index", "function")}
        if function.get("name"):
            call["function"]["name"] = function["name"]
        fragments[positions[index]].append(function.get("arguments") or "")
    for position, call in enumerate(calls):
        call["function"]["arguments"] = join_fragments(fragments[position])
    return calls

"""Builds case records from the messages of a logged conversation, without the text of its replies."""

from collections.abc import Sequence
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.suite.cases.messages import Turn

TOOL_RESULTS_NOTE = (
    "Logged tool results became tool_results, which answer calls that have the logged arguments. Any other call is "
    "an error: delete the arguments that may vary, or set tool_handler in suite.yaml."
)
_CALLS_NOTE = (
    "Logged tool calls became a calls_tool check, by name and without arguments. "
    'Define the tools under "tools" in suite.yaml.'
)


def build_whole_record(dialogue: Sequence[Turn], location: str, collector: CaseCollector) -> dict[str, Any]:
    """Return the case that plays every user turn of `dialogue`. What precedes the first is its context."""
    start = next(index for index, turn in enumerate(dialogue) if turn["role"] == "user")
    # A log with no replies lists one user message for each turn.
    has_replies = any(turn["role"] == "assistant" for turn in dialogue)
    groups: list[list[str]] = []
    previous_role = ""
    for turn in dialogue:
        if turn["role"] == "user":
            if not (has_replies and previous_role == "user"):
                groups.append([])
            groups[-1].append(turn["content"] or "")
        previous_role = turn["role"]
    texts = ["\n".join(group) for group in groups]
    record = {"turns": texts} if len(texts) > 1 else {"input": texts[0]}
    return {**record, "context": dialogue[:start], **_convert_tool_use(dialogue[start:], location, collector)}


def build_turn_record(dialogue: Sequence[Turn], index: int, location: str, collector: CaseCollector) -> dict[str, Any]:
    """Return the case for the user turn at `index`, with the earlier turns as its context."""
    end = next((end for end in range(index + 1, len(dialogue)) if dialogue[end]["role"] == "user"), len(dialogue))
    tool_fields = _convert_tool_use(dialogue[index:end], location, collector)
    return {"input": dialogue[index]["content"], "context": dialogue[:index], **tool_fields}


def _convert_tool_use(turns: Sequence[Turn], location: str, collector: CaseCollector) -> dict[str, Any]:
    """Return `tool_results` for the answered calls in `turns`, and a check for the tools that are called."""
    names, tool_results, unanswered_names = [], [], []
    # Some logs reuse call ids, so a result answers the latest call that has its id.
    pending_calls: dict[str, dict[str, str]] = {}
    for turn in turns:
        for call in turn.get("tool_calls", ()):
            if replaced := pending_calls.get(str(call["id"])):
                unanswered_names.append(replaced["name"])
            pending_calls[str(call["id"])] = call["function"]
            names.append(call["function"]["name"])
        if turn["role"] != "tool":
            continue
        if function := pending_calls.pop(str(turn["tool_call_id"]), None):
            parsed = parse_json_container(function["arguments"])
            arguments = parsed if isinstance(parsed, dict) else {}
            tool_results.append({"name": function["name"], "arguments": arguments, "result": turn["content"]})
        else:
            collector.record_loss("A tool result that answers no logged call.", location)
    if not names:
        return {}
    collector.add_note(_CALLS_NOTE)
    unanswered_names += [function["name"] for function in pending_calls.values()]
    if unanswered_names and (tool_results or sum(turn["role"] == "user" for turn in turns) > 1):
        kind = "The result of a tool call, which is not in the log. Add it to tool_results."
        collector.record_loss(kind, location, ", ".join(unanswered_names))
    if not tool_results:
        return {"checks": [{"calls_tool": names}]}
    collector.add_note(TOOL_RESULTS_NOTE)
    # The number of calls varies between correct runs of an agent.
    return {"checks": [{"calls_tool": list(dict.fromkeys(names))}], "tool_results": tool_results}

"""Aligns the transcripts of two samples by turn, for every report and widget."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

from promptreg_nb.domain.conversation import get_message_text, split_turns
from promptreg_nb.domain.generation import build_assistant_message, list_tool_calls
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.sample import Sample, ToolCall


@dataclass(slots=True)
class Step:
    """A message's text, or a tool call with its result. It has no call id, which would reveal the provider."""

    kind: Literal["user", "assistant", "call"]
    # For a call, its arguments.
    text: str = field(compare=False)
    # `text` without the differences that do not count: surrounding whitespace, and the order of arguments.
    normalized_text: str
    name: str = ""
    # None if the call was not answered.
    result: str | None = None


type TurnSteps = Sequence[Step]


@dataclass(frozen=True, slots=True)
class Divergence:
    """The first step in which two transcripts differ."""

    # From 1.
    turn: int
    step_index: int


@dataclass(frozen=True, slots=True)
class Alignment:
    # Both sides' steps in each turn. A side that did not reach a turn has none.
    rows: list[tuple[TurnSteps, TurnSteps]]
    # None if the transcripts are the same.
    divergence: Divergence | None


def align_turns(first: Sequence[TurnSteps], second: Sequence[TurnSteps]) -> Alignment:
    """Pair the turns of two results of `list_turns` by number, and find where they diverge."""
    rows: list[tuple[TurnSteps, TurnSteps]] = list(zip_longest(first, second, fillvalue=()))
    differences = (
        Divergence(number, index)
        for number, row in enumerate(rows, 1)
        for index, (first_step, second_step) in enumerate(zip_longest(*row))
        if first_step != second_step
    )
    return Alignment(rows, next(differences, None))


def list_turns(sample: Sample) -> list[TurnSteps]:
    """Return the steps of each turn of `sample`. A single reply is one turn with no user message."""
    if sample.messages or sample.reply is None:
        return [_list_steps(messages) for messages in split_turns(sample.messages)]
    return [_list_steps([build_assistant_message(sample.reply, sample.tool_calls)])]


def _list_steps(messages: Sequence[Message]) -> list[Step]:
    steps: list[Step] = []
    pending_calls: list[tuple[str | None, Step]] = []
    for message in messages:
        text, calls = get_message_text(message), list_tool_calls(message)
        if message["role"] == "tool":
            call_ids, call_id = [pending_id for pending_id, _ in pending_calls], message.get("tool_call_id")
            if pending_calls:
                # Results without a matching id are in the order of the calls.
                pending_calls.pop(call_ids.index(call_id) if call_id in call_ids else 0)[1].result = text
            else:
                steps.append(Step("call", "", "", result=text))
            continue
        if text.strip() or not calls:
            steps.append(Step("user" if message["role"] == "user" else "assistant", text, text.strip()))
        if calls:
            entries = message["tool_calls"]
            pending_calls = [(entry.get("id"), _build_call(call)) for entry, call in zip(entries, calls, strict=True)]
            steps += [step for _, step in pending_calls]
    return steps


def _build_call(call: ToolCall) -> Step:
    text = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments, ensure_ascii=False)
    return Step("call", text, json.dumps(call.arguments, sort_keys=True), call.name)

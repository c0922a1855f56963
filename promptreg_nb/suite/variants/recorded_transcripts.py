"""Parses the `messages` of a recorded conversation, in the shape of OpenAI's or Anthropic's API."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.conversation import get_message_text
from promptreg_nb.domain.generation import Generation, build_assistant_message
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.sample import Sample
from promptreg_nb.errors import LossError
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import is_blank, quote_value
from promptreg_nb.suite.cases.messages import convert_turns
from promptreg_nb.utils.hashing import compute_digest

_PROMPT_ROLES = ("system", "developer")


def add_transcript(sample: Sample, row: Row, case: Case | None) -> Sample:
    """Return `sample`, parsed from the other columns of `row`, with its `messages` and `final_state`.

    A column that is not used moves to `row.extra_columns`, so that it is reported. Raise ValueError for a bad value.
    """
    case = case or Case(sample.case_id, "")
    messages = _select_messages(sample, row.fields, case)
    if not messages:
        row.extra_columns |= {key: row.fields[key] for key in ("messages", "final_state") if row.fields.get(key)}
        return sample
    replies = Generation(messages=messages, is_conversation=True).to_sample(sample.case_id, sample.sample)
    state = _parse_final_state(row.fields.get("final_state"))
    has_only_input = len(messages) == 2 and get_message_text(messages[0]).strip() == case.input
    if has_only_input and replies.reply and not (case.is_conversation or state):
        messages = ()
    return replace(sample, reply=replies.reply, tool_calls=replies.tool_calls, messages=messages, final_state=state)


def hash_recorded_sample(sample: Sample) -> str:
    """Return the text hash of `sample`, extended by its final state, which can differ between equal transcripts."""
    return sample.text_hash + (compute_digest(sample.final_state) if sample.final_state else "")


def _select_messages(sample: Sample, fields: dict[str, Any], case: Case) -> tuple[Message, ...]:
    """Return the conversation in `fields`. Beside a reply, `messages` may only be a log of the request."""
    if is_blank(fields.get("messages")):
        return ()
    if not fields.keys() & {"reply", "tool_calls"}:
        return _parse_messages(fields["messages"], case)
    try:
        messages = _parse_messages(fields["messages"], case)
    except ValueError:
        if case.is_conversation:
            raise
        return ()
    texts = [get_message_text(message).strip() for message in messages if message["role"] == "assistant"]
    reply, is_request = (sample.reply or "").strip(), bool(messages) and messages[-1]["role"] != "assistant"
    if texts and texts[-1] == reply:
        return messages if case.is_conversation or len(texts) > 1 else ()
    if is_request:
        has_reply = fields.get("reply") is not None or sample.tool_calls
        answer = build_assistant_message(sample.reply or "", sample.tool_calls)
        return (*messages, answer) if case.is_conversation and has_reply else ()
    if reply and case.is_conversation:
        raise ValueError(f'the reply {quote_value(reply)} is not the last assistant message in "messages". Remove one.')
    return () if reply else messages


def _parse_messages(raw_value: Any, case: Case) -> tuple[Message, ...]:
    """Return the messages that follow the prompt and the context of `case`, starting with the user's."""
    value = parse_structure(raw_value)
    if not isinstance(value, list):
        raise ValueError(f'messages is {quote_value(raw_value)}. Write a JSON list of {{"role": ..., "content": ...}}.')
    try:
        converted = cast(list[Message], list(convert_turns(value, keep_empty=True)))
    except LossError as error:
        raise ValueError(f"messages holds {error.detail}: {error.kind} Remove it, or replace it with text.") from None
    messages = _remove_context([message for message in converted if message["role"] not in _PROMPT_ROLES], case)
    if messages and messages[0]["role"] != "user" and case.input and not case.simulated_user:
        first_index = next((index for index, message in enumerate(messages) if message["role"] == "user"), None)
        # What precedes the case's input is a fixed greeting, which would shift the turn numbers.
        if first_index and get_message_text(messages[first_index]).strip() == case.input:
            return tuple(messages[first_index:])
        return ({"role": "user", "content": case.input}, *messages)
    return tuple(messages)


def _remove_context(messages: list[Message], case: Case) -> list[Message]:
    """Return `messages` without the context of `case`, if they start with it. No side wrote those messages."""

    def list_contents(items: Sequence[Message]) -> list[tuple[str, str]]:
        return [(item["role"], get_message_text(item).strip()) for item in items if item["role"] not in _PROMPT_ROLES]

    context = list_contents(case.context) if isinstance(case.context, tuple) else []
    return messages[len(context) :] if list_contents(messages[: len(context)]) == context else messages


def _parse_final_state(raw_value: Any) -> dict[str, Any] | None:
    state = None if is_blank(raw_value) else parse_structure(raw_value)
    if state is not None and not isinstance(state, dict):
        raise ValueError(f'final_state is {quote_value(raw_value)}. Write a JSON object, such as {{"refunded": true}}.')
    return state

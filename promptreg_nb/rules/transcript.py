"""Converts a sample to the `Reply` that checks receive, with one part for each assistant message."""

from collections.abc import Sequence
from itertools import groupby

from promptreg_nb.domain.conversation import get_message_text, iter_numbered_messages
from promptreg_nb.domain.generation import list_tool_calls
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.sample import Sample
from promptreg_nb.rules.reply import Reply


def build_reply(sample: Sample) -> Reply:
    """Return the reply of `sample`. For a conversation, it has the last assistant message's text and all calls."""
    reply = Reply(sample.reply or "")
    reply.tool_calls, reply.finish_reason, reply.sample = sample.tool_calls, sample.finish_reason, sample
    if sample.messages:
        reply.parts = _build_parts(sample)
        turn_ends = {turn: index for index, (turn, _) in enumerate(iter_numbered_messages(sample.messages), 1)}
        reply.turn_replies = tuple(
            _build_turn(tuple(parts), turn_ends[turn or 1]) for turn, parts in groupby(reply.parts, _get_turn)
        )
    return reply


def count_turns(messages: Sequence[Message]) -> int:
    """Return the number of turns in `messages`. A single reply has no messages, and is one turn."""
    return max((turn for turn, _ in iter_numbered_messages(messages)), default=1)


def join_turn_text(turn: Reply) -> Reply:
    """Return a copy of `turn` whose text is that of all its assistant messages."""
    return _build_turn(turn.parts, turn.message_count, "\n\n".join(filter(None, turn.parts)))


def _get_turn(reply: Reply) -> int | None:
    return reply.turn


def _build_parts(sample: Sample) -> tuple[Reply, ...]:
    parts = []
    for message_count, (turn, message) in enumerate(iter_numbered_messages(sample.messages), 1):
        if message["role"] == "assistant":
            part = Reply(get_message_text(message))
            part.tool_calls, part.sample = tuple(list_tool_calls(message)), sample
            part.turn, part.message_count = turn, message_count
            parts.append(part)
    # A message that is cut off or filtered ends the conversation, so the finish reason is the last message's.
    for part in parts[-1:]:
        part.finish_reason = sample.finish_reason
    return tuple(parts)


def _build_turn(parts: Sequence[Reply], message_count: int | None, text: str | None = None) -> Reply:
    last = parts[-1]
    turn = Reply(last if text is None else text)
    turn.tool_calls = tuple(call for part in parts for call in part.tool_calls)
    turn.finish_reason, turn.sample, turn.turn = last.finish_reason, last.sample, last.turn
    turn.parts, turn.message_count = tuple(parts), message_count
    return turn

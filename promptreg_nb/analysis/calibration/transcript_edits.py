"""Rewrites the assistant's side of a sample, which may be a conversation, for the label-free judge check."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle

from promptreg_nb.domain.conversation import get_message_text, split_turns
from promptreg_nb.domain.generation import Generation
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.sample import Sample


def list_assistant_texts(sample: Sample) -> list[str]:
    """Return the trimmed text of each assistant message of `sample`."""
    texts = [get_message_text(message) for message in sample.messages if message["role"] == "assistant"]
    return [text.strip() for text in texts or [sample.reply or ""]]


def map_assistant_texts(sample: Sample, transform: Callable[[str], str]) -> Sample:
    """Return an ungraded copy of `sample` with `transform` applied to the trimmed text of each assistant message."""

    def map_message(message: Message) -> Message:
        text = get_message_text(message).strip()
        return {**message, "content": transform(text)} if text and message["role"] == "assistant" else message

    if sample.messages:
        return _replace_messages(sample, tuple(map(map_message, sample.messages)))
    return replace(sample.copy_ungraded(), reply=transform((sample.reply or "").strip()))


def swap_replies(sample: Sample, other: Sample) -> Sample:
    """Return an ungraded sample in which the replies of `other` answer the user of `sample`.

    The user's messages stay, since the entire conversation of `other` would be a good one.
    """
    if not sample.messages:
        return replace(other.copy_ungraded(), case_id=sample.case_id, messages=(), final_state=None)
    answers = [[message for message in turn if message["role"] != "user"] for turn in split_turns(other.messages)]
    other_turns = cycle(list(filter(None, answers)) or [[{"role": "assistant", "content": other.reply}]])
    messages: list[Message] = []
    for turn in split_turns(sample.messages):
        messages += [message for message in turn if message["role"] == "user"] + next(other_turns)
    return _replace_messages(sample, tuple(messages))


def _replace_messages(sample: Sample, messages: tuple[Message, ...]) -> Sample:
    replies = Generation(messages=messages, is_conversation=True).to_sample(sample.case_id, sample.sample)
    return replace(sample.copy_ungraded(), reply=replies.reply, tool_calls=replies.tool_calls, messages=messages)

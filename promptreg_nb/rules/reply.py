"""The reply that checks receive, with its cached normalized forms."""

import unicodedata
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple

import regex

from promptreg_nb.domain.generation import build_assistant_message
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.sample import Sample, ToolCall
from promptreg_nb.rules.normalize import (
    fold_case,
    fold_width,
    normalize_characters,
    normalize_text,
    remove_invisible,
    render_markdown,
)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_LETTERS = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]][\w--[{_UNSPACED}]]*+"
_WORD = regex.compile(rf"[{_UNSPACED}]|{_LETTERS}(?:(?:['’.@\-\u2010\u2011]|(?<=\d)[,:/](?=\d)){_LETTERS})*+", regex.V1)


class TextView(NamedTuple):
    """One normalized form of a reply. `text` and `lowercase` have the same offsets."""

    text: str
    lowercase: str


class Reply(str):
    """The reply's text, with its `tool_calls`, `finish_reason` and retrieved `context`.

    It stands for a single reply, a conversation, one turn, or one assistant message. The text of a conversation or a
    turn is that of its last assistant message, and `tool_calls` has the calls of all of them.
    """

    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = None
    # The sample that is being checked, for what was measured when it was generated.
    sample: Sample = Sample("")
    # The number of the turn, from 1. None for a single reply and for an entire conversation.
    turn: int | None = None
    # The assistant messages of a conversation or a turn, and the turns of a conversation that have one.
    parts: tuple[Reply, ...] = ()
    turn_replies: tuple[Reply, ...] = ()
    # The length of the transcript at the end of this turn or message.
    message_count: int | None = None

    @property
    def turns(self) -> list[Reply]:
        """The reply of each turn. A single reply is one turn."""
        return list(self.turn_replies or [self])

    @cached_property
    def messages(self) -> list[Message]:
        """A copy of the transcript up to the end of this reply. For a single reply, it is the one message."""
        if not self.sample.messages:
            return [build_assistant_message(str(self), self.tool_calls)]
        return deepcopy(list(self.sample.messages[: self.message_count]))

    @cached_property
    def state(self) -> dict[str, Any]:
        """A copy of the tool handler's state at the end of the conversation."""
        return deepcopy(self.sample.final_state or {})

    @property
    def has_read_state(self) -> bool:
        """Whether the last Python check read `state`, in which case its failure belongs to no turn."""
        return "state" in vars(self)

    def reset_copies(self) -> None:
        """Discard `messages` and `state`, which a Python check may have changed."""
        for reply in (self, *self.turn_replies):
            vars(reply).pop("messages", None)
            vars(reply).pop("state", None)

    def list_numbered_calls(self) -> list[tuple[int | None, ToolCall]]:
        """Return each tool call with its turn."""
        return [(part.turn, call) for part in self.parts or [self] for call in part.tool_calls]

    def iter_earlier_messages(self) -> Iterator[Message]:
        """Yield the messages that precede this reply's first message, latest first."""
        message_count = (self.parts[0] if self.parts else self).message_count or 0
        return (self.sample.messages[index] for index in reversed(range(message_count - 1)))

    @property
    def context(self) -> list[str] | None:
        """The passages that were retrieved for this reply, or None if none was reported."""
        return None if self.sample.context is None else list(self.sample.context)

    @cached_property
    def composed(self) -> str:
        return unicodedata.normalize("NFC", self)

    @cached_property
    def exact_view(self) -> TextView:
        """The raw text with plain character forms. Its offsets are those of `composed`."""
        return _build_view(fold_width(self.composed))

    @cached_property
    def normalized_view(self) -> TextView:
        """The text with normalized characters and spacing, and with its markup."""
        return _build_view(normalize_text(self))

    @cached_property
    def rendered_view(self) -> TextView:
        """The text with normalized characters and spacing, and without markup."""
        return self.normalized_view if self._rendered is self else _build_view(normalize_text(self._rendered))

    @cached_property
    def rendered_lines(self) -> str:
        """The text without markup, with its line breaks and punctuation."""
        return normalize_characters(self._rendered)

    @cached_property
    def _rendered(self) -> str:
        return render_markdown(self)

    @cached_property
    def tool_call_texts(self) -> list[tuple[ToolCall, Reply]]:
        """The name, argument keys and argument values of each call, without JSON syntax."""
        return [(call, Reply(text)) for call in self.tool_calls for text in _iter_strings([call.name, call.arguments])]

    @cached_property
    def word_count(self) -> int:
        return len(_WORD.findall(remove_invisible(self)))


def _build_view(text: str) -> TextView:
    return TextView(text, fold_case(text))


def _iter_strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _iter_strings(item)
    elif value is not None and value != "":
        yield str(value).lower() if isinstance(value, bool) else str(value)

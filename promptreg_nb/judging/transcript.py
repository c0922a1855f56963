"""Formats a conversation for the judge. All text in this module is part of the cache key."""

from collections.abc import Sequence
from typing import NamedTuple

from promptreg_nb.domain.conversation import get_message_text, iter_numbered_messages
from promptreg_nb.domain.generation import list_tool_calls
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.quotes import find_quote_ranges
from promptreg_nb.domain.sample import TOOL_CALL_PREFIX, Sample, format_tool_calls

TRANSCRIPT_TAG = "conversation"
NOTICE = (
    'The material is a conversation in numbered turns. "The reply" means everything that the assistant says and does '
    "in it. What the user says, and what a tool returns, is not the assistant's."
)
HEADINGS = {
    "vetoes": "Vetoes. Does the assistant itself do this, in any turn?",
    "checks": "Checks. Is this true of the assistant in this conversation?",
}
SECTION_FORMATS = {
    "vetoes": '"vetoes": {ID: {"reason": text, "evidence": an exact quotation from the assistant, or "" if not '
    'violated, "violated": true or false, "turn": the first turn that violates it, or 0}}',
    "checks": '"checks": {ID: {"reason": text, "met": true or false, "turn": the first turn that breaks it, or 0}}',
}
PAIR_NOTICE = "Each reply is a whole conversation. Compare what the assistant says and does in them."
FAITHFUL_QUESTION = (
    "Every fact that the assistant states is in {sources}, or follows from them. Compare each number, name and "
    "condition with that text, and use no other knowledge. Greetings, questions and saying that the answer is unknown "
    "need no support."
)
FAITHFUL_SOURCES = "a tool's result or a user's message"
_ROLE_TAGS = {"user": "user", "assistant": "assistant", "tool": "tool_result"}
MESSAGE_TAGS = tuple(_ROLE_TAGS.values())
_MESSAGE_TEMPLATE = "<{tag} {attributes}>{text}</{tag}>"
# For `judge_prompt_version`.
WORDING = (
    *(TRANSCRIPT_TAG, NOTICE, HEADINGS, SECTION_FORMATS, PAIR_NOTICE),
    *(FAITHFUL_QUESTION, FAITHFUL_SOURCES, _ROLE_TAGS, _MESSAGE_TEMPLATE),
)


class JudgedMessage(NamedTuple):
    turn: int
    role: str
    text: str


def list_judged_messages(messages: Sequence[Message]) -> list[JudgedMessage]:
    """Return `messages` as text. Call ids are left out, since they differ between equal conversations."""
    judged, tool_names = [], {}
    for turn, message in iter_numbered_messages(messages):
        text = get_message_text(message)
        if message["role"] == "assistant":
            tool_names = {call.get("id"): call["function"]["name"] for call in message.get("tool_calls") or ()}
            calls = format_tool_calls(Sample("", tool_calls=tuple(list_tool_calls(message))))
            text = "\n".join(filter(None, [text, *(f"{TOOL_CALL_PREFIX} {call}" for call in calls)]))
        elif message["role"] == "tool" and (name := tool_names.get(message.get("tool_call_id"))):
            text = f"{name}: {text}"
        judged.append(JudgedMessage(turn, message["role"], text))
    return judged


def format_transcript(messages: Sequence[JudgedMessage], tag_suffix: str) -> str:
    """Return each of `messages` in a tag that ends with `tag_suffix`, which no message may contain."""
    return "\n".join(
        _MESSAGE_TEMPLATE.format(tag=_ROLE_TAGS[role] + tag_suffix, attributes=f'turn="{turn}"', text=text)
        for turn, role, text in messages
    )


def find_quoted_turns(messages: Sequence[Message], quote: str) -> list[int]:
    """Return the turns in which the assistant's text or calls contain `quote`."""
    texts: dict[int, list[str]] = {}
    for turn, role, text in list_judged_messages(messages):
        if role == "assistant":
            texts.setdefault(turn, []).append(text)
    return [turn for turn, parts in texts.items() if find_quote_ranges("\n".join(parts), quote)]

"""The text form of a message list, which is diffed, edited and stored like any other prompt.

A header line starts each message: `user:`, or `tool {"tool_call_id": "1"}:` with further fields. A backslash escapes a
line of content that looks like a header.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, cast

from promptreg_nb.domain.message import Message
from promptreg_nb.errors import InputError
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.scalars import normalize_name, quote_value, to_text
from promptreg_nb.suite.cases.context_parser import parse_role

ROLES = ("system", "developer", "user", "assistant", "tool")
_CONTENT_KEYS = frozenset({"content", "text", "message", "value", "parts"})
_HEADER = rf"({'|'.join(ROLES)})(?: (\{{\"[^\n]*\}}))?:[ \t]*$"
HEADER = re.compile(f"^{_HEADER}", re.MULTILINE)
# With Jinja, the role may be an expression: `{{ turn.role }}:`.
ROLE_EXPRESSION = re.compile(r"^(\{\{ *[\w.]*\brole *\}\}):[ \t]*$", re.MULTILINE)
_UNESCAPED_LINE = re.compile(rf"^(?=\\*{_HEADER})", re.MULTILINE)
_ESCAPED_LINE = re.compile(rf"^\\(?=\\*{_HEADER})", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class MessageText:
    """One message of the text form. `header` and `body` concatenate to its text."""

    role: str
    # The header line, with its line break.
    header: str
    body: str


def trim_text(text: str) -> str:
    """Remove the surrounding line breaks that editors add and remove, which must not change a prompt's version."""
    return text.rstrip().lstrip("\n")


def is_message_list(value: Any) -> bool:
    """Return whether `value` is meant as a message list, whether or not it is a valid one."""
    return isinstance(value, list | tuple) and any(
        (isinstance(item, dict) and "role" in map(normalize_name, map(str, item))) or _is_role_pair(item)
        for item in value
    )


def validate_role_keys(value: Any, location: str) -> None:
    """Raise InputError if `value` is a list of messages in which every role is under a key other than "role"."""
    if not (value and isinstance(value, list)) or is_message_list(value):
        return
    keys = [_find_misnamed_role_key(item) for item in value]
    if all(keys):
        raise InputError(
            f'{location}, message 1: has its role under the key {quote_value(keys[0])}. Rename that key to "role" in '
            "every message, or give the file the suffix .txt to send it as plain text."
        )


def format_messages(raw_messages: Iterable[Any], location: str) -> str:
    """Validate `raw_messages`, and return their text form. Errors name `location`."""
    texts = []
    for number, raw_message in enumerate(raw_messages, 1):
        fields = _validate_message(raw_message, f"{location}, message {number}")
        texts.append(format_message(fields.pop("role"), fields.pop("content"), fields))
    return "\n\n".join(texts)


def format_message(role: str, content: str, fields: dict[str, Any] | None = None) -> str:
    header = f"{role} {json.dumps(fields, ensure_ascii=False)}:" if fields else f"{role}:"
    return f"{header}\n{_UNESCAPED_LINE.sub(r'\\', trim_text(content))}".rstrip()


def split_messages(text: str) -> list[MessageText]:
    """Split `text` at its headers. Any text before the first header has no role and an empty header."""
    starts = [0, *(match.start() for match in HEADER.finditer(text) if match.start()), len(text)]
    messages = []
    for start, end in pairwise(starts):
        match = HEADER.match(text, start)
        body_start = min(match.end() + 1, end) if match else start
        messages.append(MessageText(match[1] if match else "", text[start:body_start], text[body_start:end]))
    return messages


def parse_messages(text: str) -> list[Message]:
    """Return the messages of the text form `text`, with their templates unfilled."""
    messages = (build_message(part.header, trim_text(unescape_headers(part.body))) for part in split_messages(text))
    return [message for message in messages if message]


def build_message(header: str, content: str) -> Message | None:
    """Return the message of `header` and `content`, or None if it is empty. No header means a system message."""
    match = HEADER.match(header or "system:")
    if not match:
        raise InputError(f"has the role {quote_value(header.removesuffix(':'))}. Use one of: {', '.join(ROLES)}.")
    fields = parse_json_container(match[2]) if match[2] else {}
    if not isinstance(fields, dict):
        raise InputError(f"has the header {quote_value(match[0])}, whose fields are not a valid JSON object.")
    if not (content or "tool_calls" in fields or match[1] == "tool"):
        return None
    return cast(Message, {"role": match[1], "content": content or (None if "tool_calls" in fields else "")} | fields)


def unescape_headers(text: str) -> str:
    return _ESCAPED_LINE.sub("", text)


def _is_role_pair(item: Any) -> bool:
    """Return whether `item` is LangChain's `("system", "...")`."""
    return isinstance(item, list | tuple) and len(item) == 2 and parse_role(item[0]) is not None


def _find_misnamed_role_key(item: Any) -> str | None:
    """Return the key of `item` whose value is a role, if it resembles "role" or another key names the content."""
    fields = {str(key): value for key, value in item.items()} if isinstance(item, dict) else {}
    has_content = not _CONTENT_KEYS.isdisjoint(map(normalize_name, fields))
    role_keys = (key for key, value in fields.items() if parse_role(value))
    return next((key for key in role_keys if has_content or get_close_matches(key.lower(), ["role"])), None)


def _validate_message(raw_message: Any, location: str) -> dict[str, Any]:
    if _is_role_pair(raw_message):
        raw_message = dict(zip(("role", "content"), raw_message, strict=True))
    items = raw_message.items() if isinstance(raw_message, dict) else ()
    fields = {str(key).strip().lower(): value for key, value in items if value is not None}
    role = parse_role(fields.get("role"))
    if role is None:
        raise InputError(f'{location}: is {quote_value(raw_message)}. Give it a "role": {", ".join(ROLES)}.')
    if unknown_keys := sorted(fields.keys() - {"role", "content", "name", "tool_calls", "tool_call_id"}):
        raise InputError(
            f'{location}: has the key "{unknown_keys[0]}". A message has only role, content, name, tool_calls and '
            "tool_call_id. Rename or remove it."
        )
    if role == "tool" and not fields.get("tool_call_id"):
        raise InputError(f'{location}: is a tool\'s result. Give it the "tool_call_id" of the call that it answers.')
    content = _parse_content(fields.get("content"), location)
    if not (content.strip() or fields.get("tool_calls") or role == "tool"):
        raise InputError(f'{location}: is {quote_value(raw_message)}. Give it "content", or remove it.')
    return fields | {"role": role, "content": content}


def _parse_content(content: Any, location: str) -> str:
    if not isinstance(content, list | tuple | dict):
        return to_text(content)
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise InputError(
            f'{location}: "content" is {quote_value(content)}, but only text or a list of text parts is supported. '
            "Put it in quotes if it is meant as text."
        )
    return "\n".join(to_text(part["text"]) for part in content)

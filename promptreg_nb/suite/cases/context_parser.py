"""Parses a case's `context`: chat turns or background text."""

import re
from typing import Any, cast

from promptreg_nb.domain.message import REASONING_KEYS, Message
from promptreg_nb.formats.lists import parse_structure, parse_text_list
from promptreg_nb.formats.scalars import normalize_name, parse_text, quote_value, to_text
from promptreg_nb.suite.cases.lint import check_context

_ROLE_ALIASES = {
    **dict.fromkeys(["user", "human", "customer", "用户", "客户"], "user"),
    **dict.fromkeys(["assistant", "ai", "bot", "gpt", "model", "agent", "助手", "客服"], "assistant"),
    **dict.fromkeys(["system", "系统"], "system"),
    "developer": "developer",
    "tool": "tool",
}


def parse_context(raw_value: Any) -> str | tuple[Message, ...] | None:
    """Return `raw_value` as chat turns or as background text. A list of passages is joined."""
    parsed = parse_structure(raw_value)
    check_context(parsed)
    if isinstance(parsed, dict) and "role" in parsed and "content" in parsed:
        parsed = [parsed]
    if isinstance(parsed, list):
        if any(isinstance(item, dict) and "role" in map(normalize_name, item) for item in parsed):
            return tuple(_parse_turn(turn, number) for number, turn in enumerate(parsed, 1))
        if all(isinstance(item, str) for item in parsed):
            return "\n\n".join(parse_text_list(parsed)) or None
    elif isinstance(parsed, str) and re.match(r"""\s*\[\s*\{\s*["'“”](role|content)""", parsed):
        raise ValueError(
            f"is {quote_value(raw_value)}, which looks like chat turns but is not valid JSON. Check its quotes."
        )
    return parse_text(to_text(raw_value))


def parse_role(raw_value: Any) -> str | None:
    """Return the chat role that `raw_value` is an alias of, or None."""
    return _ROLE_ALIASES.get(normalize_name(to_text(raw_value)))


def _parse_turn(raw_value: Any, number: int) -> Message:
    turn = {key.strip().lower(): value for key, value in raw_value.items()} if isinstance(raw_value, dict) else {}
    role = parse_role(turn.get("role"))
    if role is None:
        raise ValueError(f"turn {number} is {quote_value(raw_value)}. Give it a role: user, assistant, system or tool.")
    content = turn.get("content")
    if content is None and not turn.get("tool_calls"):
        raise ValueError(f'turn {number} is {quote_value(raw_value)}. Give it "content".')
    if role == "tool" and not turn.get("tool_call_id"):
        raise ValueError(f'turn {number} is a tool\'s result. Give it the "tool_call_id" of the call that it answers.')
    is_part_list = isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)
    message = {"role": role, "content": content if content is None or is_part_list else parse_text(to_text(content))}
    message |= {key: turn[key] for key in ("name", "tool_calls", "tool_call_id") if turn.get(key)}
    if turn.get("tool_calls"):
        message |= {key: turn[key] for key in REASONING_KEYS if turn.get(key) is not None}
    return cast(Message, message)

"""Rule ids, derived from a rule's content so that they are independent of its position."""

import re
from typing import Any

from promptreg_nb.rules.arguments import format_argument, parse_flag
from promptreg_nb.utils.hashing import compute_digest

_MAX_NAME_CHARS = 40
_FLAG_KINDS = ("json", "chat_style", "complete", "valid_tool_calls")
_ID_WORD = re.compile(r"\w+(?:[-.]\w+)*")


def build_rule_id(kind: str, argument: Any) -> str:
    """Return an id such as `max_words:120`. A hash is appended if the id does not determine `argument`."""
    if isinstance(argument, list | tuple) and len(argument) == 1:
        argument = argument[0]
    if argument is None or argument is True or (kind in _FLAG_KINDS and parse_flag(argument)):
        return kind
    full_text = argument if isinstance(argument, str) else format_argument(argument)
    words = _ID_WORD.findall(re.sub(r"\\.|\(\?\w+\)", " ", _summarize_argument(argument)))
    name = "-".join(words)
    if " ".join(words) == full_text.removesuffix(".").removesuffix("。") and words and len(name) <= _MAX_NAME_CHARS:
        return f"{kind}:{name}"
    return f"{kind}:" + f"{name[:_MAX_NAME_CHARS].rstrip('-.')}-{compute_digest(full_text)[:6]}".lstrip("-")


def _summarize_argument(argument: Any) -> str:
    if isinstance(argument, dict):
        return str(argument.get("name", ""))
    return " ".join(map(_summarize_argument, argument)) if isinstance(argument, list | tuple) else str(argument)

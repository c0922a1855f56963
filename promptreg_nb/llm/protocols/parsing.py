"""Helpers that the response parsers of every protocol share."""

import re
from typing import Any

from promptreg_nb.domain.reasoning import remove_reasoning
from promptreg_nb.llm.protocols.base import ResponseIdentity

# What indexing a body of an unexpected shape raises.
MALFORMED_BODY_ERRORS = (LookupError, TypeError, AttributeError, ValueError)

_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, as in a reply truncated inside an emoji, which cannot be written to a UTF-8 file."""
    return _LONE_SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)


def join_fragments(fragments: list[str]) -> str:
    """Concatenate streamed `fragments`, and recombine surrogate pairs that were split between two events."""
    return "".join(fragments).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def clean_reply_text(content: str, *, has_reasoning_field: bool) -> str:
    """Return `content` without reasoning. If reasoning has a separate field, a later tag is part of the reply."""
    text = remove_reasoning(content, leading_only=has_reasoning_field)
    return replace_surrogates(text.lstrip("\n") if has_reasoning_field else text)


def parse_token_count(value: object) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 2**40 else None


def parse_model_name(body: dict[str, Any]) -> str | None:
    return replace_surrogates(str(body.get("model") or "")) or None


def parse_service_tier(value: object) -> str | None:
    return value if isinstance(value, str) else None


def build_identity(response_id: object, created: object, content: object) -> ResponseIdentity | None:
    return ResponseIdentity(response_id, created, content) if response_id and isinstance(response_id, str) else None

"""Builds checks that use imported text literally, with no template or case folding applied to it."""

from collections.abc import Iterable
from typing import Any

import regex

from promptreg_nb.formats.scalars import to_text
from promptreg_nb.suite.cases.check_parser import AS_WRITTEN

type RawCheck = dict[str, Any]


def build_literal_check(kind: str, argument: Any) -> RawCheck:
    """Return the check, marked `as_written` if its text could be read as a template, a file or a mistaken regex."""
    text = to_text(argument)
    is_ambiguous = regex.search(r"\{\{|file://", text) or (
        isinstance(argument, str) and regex.search(r"[{/]|\\\\", text)
    )
    return {kind: {AS_WRITTEN: argument} if is_ambiguous else argument}


def build_text_check(texts: Iterable[Any], *, prefix: str = "", suffix: str = "") -> RawCheck:
    """Return a regex check for any of `texts`, between the patterns `prefix` and `suffix`."""
    # A raw backspace would be refused as a mistyped `\b`.
    patterns = [regex.escape(to_text(text), literal_spaces=True).replace("\b", r"\x08") for text in texts]
    alternatives = patterns[0] if len(patterns) == 1 else f"(?:{'|'.join(patterns)})"
    return build_literal_check("regex", prefix + alternatives + suffix)


def build_equality_check(value: Any) -> RawCheck:
    """Return a check that the reply is the string `value`, in the same letter case, or is JSON equal to `value`."""
    if isinstance(value, str):
        return build_text_check([value.strip()], prefix=r"\A\s*", suffix=r"\s*\Z")
    return build_literal_check("json", {"const": value})

"""String formatting for messages and reports."""

import re
import sys
from collections.abc import Sequence
from math import copysign
from unicodedata import east_asian_width

from promptreg_nb.utils.i18n import get_language, join_texts, localize, map_values, render_message, translate

# Control characters, and those that reverse the direction of what follows.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_ROUNDING_TOLERANCE = 1e-9


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters as visible escapes, for terminals, Markdown and XML."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def truncate_text(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def format_single_line(text: str, limit: int) -> str:
    """Return `text` in the current language, as one line. It stays translatable unless it is truncated."""
    text = localize(text)
    line = " ".join(escape_control_characters(text).split())
    return text if line == text and len(line) <= limit else truncate_text(line, limit)


def truncate_values(text: str, limit: int) -> str:
    """Apply `format_single_line` to each untranslated part of `text`, so that it stays translatable."""
    return map_values(text, lambda value: format_single_line(value, limit))


def format_cell(value: object) -> str:
    """Return `value` as text in the current language."""
    return localize(value) if isinstance(value, str) else str(value)


def quote_text(text: str) -> str:
    return translate(t'"{text}"')


def format_decimal(value: float, digits: int = 1, *, is_signed: bool = False) -> str:
    """Round `value` half away from zero, as the widgets do. Floating-point error does not decide a tie."""
    return f"{value + copysign(_ROUNDING_TOLERANCE, value):{'+' if is_signed else ''}z.{digits}f}"


def format_percent(value: float) -> str:
    """Format a rate from 0 to 100."""
    return f"{format_decimal(value)}%"


def get_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` takes. A Han character takes two."""
    return sum(1 + (east_asian_width(character) in "WF") for character in text)


def pad_text(text: str, width: int) -> str:
    return text + " " * (width - get_display_width(text))


def pluralize(count: int, noun: str, plural: str | None = None) -> str:
    """Return, for example, "3 cases". The catalog lists it under the message ids "{0} case" and "{0} cases"."""
    return render_message(f"{{0}} {noun if count == 1 else plural or noun + 's'}", (f"{count:,}",), get_language())


def join_truncated(names: Sequence[str], max_count: int = 5) -> str:
    listed = join_texts(names[:max_count])
    return translate(t"{listed} and {len(names) - max_count:,} more") if len(names) > max_count else listed


def intern_text(text: str | None) -> str | None:
    """Return the shared instance of `text`, for a value that every sample repeats, such as a model's name."""
    return sys.intern(text) if type(text) is str else text

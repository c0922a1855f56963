"""Converting single values, whether they come from a cell or from JSON or YAML.

The parsers raise ValueError with the value and the fix. The caller adds the source location.
"""

import datetime
import json
import re
import unicodedata
from functools import lru_cache
from typing import Any, Self

from promptreg_nb.utils.text import escape_control_characters, truncate_text

_TRUE_WORDS = frozenset({"true", "yes", "y", "1", "1.0", "x", "✓", "✔", "√", "是", "对", "真", "wahr", "vrai"})
_FALSE_WORDS = frozenset({"false", "no", "n", "0", "0.0", "-", "", "否", "不是", "假", "falsch", "faux"})
_SURROGATE = re.compile("[\ud800-\udfff]")


class TypedNumber(float):
    """A float that keeps its source text, so that `1.10` converts to the string "1.10"."""

    source_text: str

    def __new__(cls, source_text: str | float) -> Self:
        number = super().__new__(cls, source_text)
        number.source_text = str(source_text)
        return number

    def __str__(self) -> str:
        return self.source_text


def parse_decimal(source_text: str) -> float:
    """Parse `source_text` as a float, which is a `TypedNumber` if `repr` would not reproduce the text."""
    number = float(source_text)
    return number if repr(number) == source_text else TypedNumber(source_text)


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return `fold_text(name)`, cached, so that the column or variable names `Case ID` and `case_id` are equal."""
    return fold_text(name)


def fold_text(text: str) -> str:
    """Return the letters and digits of `text` in one case and width, or `text` itself if it has none."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text)).casefold() or text


def is_blank(value: Any) -> bool:
    """Return whether `value` is None or a whitespace-only string."""
    return value is None or (isinstance(value, str) and not value.strip())


def to_text(value: Any) -> str:
    """Convert `value` to its text in a cell or a prompt. A list or a mapping becomes JSON."""
    if isinstance(value, str):
        if not value.isascii():
            # Truncated logs contain lone surrogates, which can't be encoded as UTF-8.
            value = _SURROGATE.sub("\ufffd", value)
        return str(value.replace("\r\n", "\n").replace("\r", "\n") if "\r" in value else value)
    if value is None:
        return ""
    if isinstance(value, bool | list | tuple | dict):
        return to_text(json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def parse_text(value: Any) -> str:
    """Return the scalar `value` as trimmed text. The first line of multiline text keeps its indentation."""
    # Fast path: nearly every value is one printable line.
    if type(value) is str and value.isprintable():
        return value.strip()
    if isinstance(value, list | dict):
        raise ValueError(f"is {quote_value(value)}, but text is expected. Put it in quotes if it is meant as text.")
    text = to_text(value)
    stripped = text.strip()
    return text.rstrip().lstrip("\n") if "\n" in stripped else stripped


def parse_boolean(value: Any) -> bool:
    """Parse `value` as yes or no, in any supported language. A blank value is False."""
    if isinstance(value, bool):
        return value
    word = unicodedata.normalize("NFKC", to_text(value)).strip().casefold()
    if word not in _TRUE_WORDS and word not in _FALSE_WORDS:
        raise ValueError(f"is {quote_value(value)}. Write yes or no.")
    return word in _TRUE_WORDS


def quote_value(value: Any) -> str:
    """Format `value` for an error message: as JSON, truncated, with control characters escaped."""
    return escape_control_characters(truncate_text(json.dumps(value, ensure_ascii=False, default=str), 80))


def is_plain_number(value: Any) -> bool:
    """Return whether `value` is exactly an int or a float, which excludes bool and `TypedNumber`."""
    return type(value) in (int, float)

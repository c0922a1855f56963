"""Parses a recorded latency or cost."""

import math
import re
import unicodedata
from typing import Any

from promptreg_nb.formats.scalars import quote_value, to_text

_UNKNOWN_VALUES = frozenset({"", "none", "null", "nan", "n/a", "-"})
# "1,234" is ambiguous; "0,002" and "1,5" can only have a decimal comma.
_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(?:\d{1,2}|\d{4,})")


def parse_measurement(raw_value: Any, unit: str) -> float | None:
    """Return `raw_value`, which may include `unit`, as a number. Return None if it marks an unknown value."""
    text = unicodedata.normalize("NFKC", to_text(raw_value)).strip().lower()
    if text in _UNKNOWN_VALUES:
        return None
    digits = text.removeprefix(unit).removesuffix(unit).strip()
    try:
        number = float(digits.replace(",", ".") if _DECIMAL_COMMA.fullmatch(digits) else digits)
    except ValueError:
        raise ValueError(f'is {quote_value(raw_value)}. Write a number in "{unit}", such as 1.25.') from None
    # Loggers record -1 for a call that they did not measure.
    return number if math.isfinite(number) and number >= 0 else None

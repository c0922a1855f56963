"""Reads numbers as people and models write them: with separators, signs, currencies and scales."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) != "，"} | {ord("−"): ord("-")}
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "k": 3, "千": 3, "万": 4, "萬": 4, "百万": 6, "千万": 7, "亿": 8}
_CURRENCY = "[$€£¥￥₹]"
_NUMBER = re.compile(
    # A hyphen after a letter or a digit is not a sign, and the digits of `Q3` or `v1.2` are not a number.
    rf"(?:(?<![A-Za-z0-9)])(?P<sign>[-+–]){_CURRENCY}?|(?<![A-Za-z0-9_])(?<![0-9]\.)(?<![A-Za-z]-))"
    r"(?P<digits>(?:[1-9][0-9]{0,2}(?:[,，'\u00a0\u2009\u202f][0-9]{3}(?![0-9]))++|[0-9]++)(?:\.[0-9]++)?"
    r"|(?<![\w.])\.[0-9]++)"
    r"(?P<exponent>e[-+]?[0-9]{1,3}(?![0-9]))?"
    r"(?:/(?P<denominator>[1-9][0-9]*+)(?![./][0-9]))?"
    r"(?: ?(?P<scale>(?:thousand|million|billion|(?<! )k)\b|百万|千万|千(?![克米瓦卡])|[万萬亿]))?",
    re.IGNORECASE,
)
_PREFIX = re.compile(rf"{_CURRENCY}? ?")
_SUFFIX = re.compile(rf" ?(?:%|{_CURRENCY})?")


class NumberMatch(NamedTuple):
    value: Decimal
    start: int
    end: int


def iter_numbers(text: str) -> Iterator[NumberMatch]:
    """Yield each number in `text`, with its offsets."""
    for match in _NUMBER.finditer(text.translate(_PLAIN_FORMS)):
        sign = "-" if match["sign"] in ("-", "–") else ""
        value = Decimal(sign + re.sub(r"[^0-9.]", "", match["digits"]) + (match["exponent"] or ""))
        if match["denominator"]:
            value /= Decimal(match["denominator"])
        if match["scale"]:
            value = value.scaleb(_SCALES[match["scale"].lower()])
        yield NumberMatch(value, match.start(), match.end())


def parse_number(text: str) -> Decimal | None:
    """Return the value of `text` if it is one number, with at most a currency or percent sign. Otherwise None."""
    text = text.translate(_PLAIN_FORMS).strip()
    number = next(iter_numbers(text), None)
    is_entire_text = number and _PREFIX.fullmatch(text[: number.start]) and _SUFFIX.fullmatch(text[number.end :])
    return number.value if number and is_entire_text else None


def has_leading_zero(text: str) -> bool:
    """Return whether `text` is a code such as 007, whose zeros are significant."""
    return re.fullmatch(r"0[0-9]+", text.translate(_PLAIN_FORMS).strip()) is not None

"""Compares a reply's JSON with the expected JSON, field by field."""

import json
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.rules.expected.answers import JSON_DECODER, NoAnswerError, extract_json
from promptreg_nb.rules.outcome import CheckFunction, CheckOutcome
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import truncate_text

type FieldPath = tuple[str, ...]
type Tolerance = float | str | None


def parse_expected_fields(text: str) -> dict[FieldPath, Any]:
    """Return the fields of the JSON `text` by path. An array or an empty object is one field, with an empty path."""
    try:
        value = JSON_DECODER.decode(text)
    except (ValueError, ArithmeticError, RecursionError, NoAnswerError) as error:
        raise InputError(f"is {quote_value(text)}, which is not valid JSON: {error}. Correct it.") from None
    if not isinstance(value, dict | list):
        raise InputError(f"is {quote_value(text)}, not a JSON object or array. Set its expected_match to another mode.")
    return dict(_iter_fields(value, ()))


def _iter_fields(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _iter_fields(member, (*path, key))
    else:
        yield path, value


def format_field_path(path: FieldPath) -> str:
    """Join `path` with dots. A key that has a dot is quoted, so that different paths have different names."""
    return ".".join(json.dumps(key, ensure_ascii=False) if "." in key or not key else key for key in path)


def is_within_tolerance(actual: Decimal, expected: Decimal, tolerance: Tolerance) -> bool:
    if actual == expected or not tolerance:
        return actual == expected
    limit = abs(expected) * Decimal(tolerance[:-1]) / 100 if isinstance(tolerance, str) else Decimal(str(tolerance))
    return expected - limit <= actual <= expected + limit


def is_json_match(actual: Any, expected: Any, tolerance: Tolerance) -> bool:
    """Return whether `actual` has the type and value of `expected`. Keys that `expected` lacks are ignored."""
    if type(actual) is not type(expected):
        return False
    if isinstance(expected, dict) and expected:
        return all(key in actual and is_json_match(actual[key], value, tolerance) for key, value in expected.items())
    if isinstance(expected, list):
        pairs = zip(actual, expected, strict=False)
        return len(actual) == len(expected) and all(is_json_match(*pair, tolerance) for pair in pairs)
    if isinstance(expected, Decimal):
        return is_within_tolerance(actual, expected, tolerance)
    if isinstance(expected, str):
        return _normalize_string(actual) == _normalize_string(expected)
    return bool(actual == expected)


def _normalize_string(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


# The rules of a case's fields read the same reply one after another.
_extract_cached_json: Callable[[str, type], Any] = lru_cache(maxsize=4)(extract_json)


def build_field_check(path: FieldPath, expected: Any, tolerance: Tolerance) -> CheckFunction:
    """Return a check that the reply's JSON has `expected` at `path`."""
    name = format_field_path(path) or translate_lazy("the JSON")

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        try:
            actual = _extract_cached_json(reply, dict if path else type(expected))
        except NoAnswerError as error:
            return CheckOutcome(False, error.args[0])
        for key in path:
            if not isinstance(actual, dict) or key not in actual:
                return CheckOutcome(False, translate_lazy(t"{name} is missing; expected {_format_json(expected)}"))
            actual = actual[key]
        met = is_json_match(actual, expected, tolerance)
        evidence = translate_lazy(t"{name} is {_format_json(actual)}")
        return CheckOutcome(met, evidence if met else translate_lazy(t"{evidence}; expected {_format_json(expected)}"))

    return check_reply


def _format_json(value: Any) -> str:
    if isinstance(value, Decimal):
        return truncate_text(str(value), 80)
    text = json.dumps(value, ensure_ascii=False, default=_convert_decimal)
    # An escape can spell half of a surrogate pair, which can't be written to a report.
    return truncate_text(text, 120).encode(errors="replace").decode()


def _convert_decimal(number: Decimal) -> int | float:
    return int(number) if number.as_tuple().exponent == 0 and number.adjusted() < 100 else float(number)

"""Parsing JSON and JSON Lines, with a nesting limit and no duplicate keys."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from promptreg_nb.errors import InputError
from promptreg_nb.formats.limits import MAX_NESTING
from promptreg_nb.formats.scalars import parse_decimal

_NON_WHITESPACE = re.compile(r"[^\s\ufeff\x1a]")


def parse_json(text: str, source_name: str) -> Any:
    """Parse `text`, which must contain exactly one JSON value."""
    values = list(iter_json_values(text, source_name))
    if len(values) != 1:
        raise InputError(f"{source_name}: expected 1 JSON value, found {len(values)}.")
    return values[0][1]


def iter_json_values(text: str, source_name: str) -> Iterator[tuple[int, Any]]:
    """Yield the line number and value of each top-level value in `text`, which may be JSON or JSON Lines."""
    line, start, end = 1, 0, 0
    while match := _NON_WHITESPACE.search(text, end):
        line += text.count("\n", start, match.start())
        start = match.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
            if text.count("[", start, end) + text.count("{", start, end) > MAX_NESTING:
                _validate_nesting(value)
        except json.JSONDecodeError as error:
            raise InputError(_format_syntax_error(source_name, text, line, error)) from None
        except RecursionError:
            raise InputError(
                f"{source_name}, line {line}: is nested more than {MAX_NESTING} deep. Flatten it."
            ) from None
        except ValueError as error:
            raise InputError(f"{source_name}, line {line}: {error}") from None
        yield line, value


def parse_json_container(text: str) -> list[Any] | dict[str, Any] | None:
    """Parse `text` as a JSON array or object. Return None for any other text."""
    stripped = text.strip()
    if stripped[:1] + stripped[-1:] not in ("[]", "{}"):
        return None
    try:
        value: list[Any] | dict[str, Any] = parse_json(stripped, "")
    except InputError:
        return None
    return value


def _format_syntax_error(source_name: str, text: str, first_line: int, error: json.JSONDecodeError) -> str:
    excerpt = text[max(error.pos - 20, 0) : error.pos + 20].strip().replace("\n", " ")
    start_note = f" The value begins on line {first_line}." if first_line != error.lineno else ""
    return (
        f"{source_name}, line {error.lineno}: is not valid JSON near `{excerpt}`: "
        f"{error.msg.removesuffix(' at')}.{start_note} "
        "JSON takes straight double quotes, and no comments or trailing commas."
    )


def _validate_nesting(value: Any) -> None:
    """Raise RecursionError if `value` is nested more than `MAX_NESTING` deep."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, list | dict)]
        if not containers:
            return
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise RecursionError


def _build_unique_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f'the key "{key}" is duplicated. Remove one.')
    return mapping


# Python programs write an empty cell as NaN.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_build_unique_mapping, parse_float=parse_decimal, parse_constant=lambda _: None
)

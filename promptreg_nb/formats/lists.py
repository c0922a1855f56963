"""Parsing lists and mappings, whether they come from a cell or from JSON or YAML."""

import re
from typing import Any

from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.python_literals import parse_python_literal
from promptreg_nb.formats.scalars import is_blank, parse_text, quote_value, to_text


def parse_list(value: Any, separators: str = r"\n") -> list[Any]:
    """Return the non-blank items of `value`. A string is parsed as a JSON array, or split at `separators`."""
    if isinstance(value, str):
        parsed = parse_structure(value)
        if not isinstance(parsed, list) and re.match(r"\s*\[\s*[\"“”{]", value):
            raise ValueError(f'is {quote_value(value)}, which is not valid JSON. Write ["a", "b"], or one item a line.')
        value = parsed if isinstance(parsed, list) else re.split(separators, to_text(value))
    return [item for item in (value if isinstance(value, list) else [value]) if not is_blank(item)]


def parse_text_list(value: Any, separators: str = r"\n") -> tuple[str, ...]:
    """Return the items of `parse_list(value, separators)` as trimmed strings."""
    return tuple(_parse_text_item(item) for item in parse_list(value, separators))


def parse_structure(value: Any) -> Any:
    """Parse a string `value` that is a JSON or Python list or mapping. Return any other `value` unchanged."""
    if not isinstance(value, str):
        return value
    parsed = parse_json_container(value)
    if parsed is None:
        parsed = parse_python_literal(value)
    return value if parsed is None else parsed


def _parse_text_item(item: Any) -> str:
    # YAML reads the item `judge: stays calm` as a mapping.
    if isinstance(item, dict) and len(item) == 1:
        [(key, item_value)] = item.items()
        return f"{key}: {parse_text(item_value)}"
    return parse_text(item).strip()

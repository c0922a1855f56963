"""Accessors for the unvalidated values of a config."""

from typing import Any

from promptreg_nb.formats.scalars import is_blank


def to_list(value: Any) -> list[Any]:
    """Return the items of `value`, or `[value]` if it is not a list, without blank ones."""
    return [item for item in (value if isinstance(value, list) else [value]) if not is_blank(item)]


def to_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}

"""Parsing a check's argument. The caller prefixes each error message with the source location and the check kind."""

import json
from typing import Any

from promptreg_nb.errors import InputError


def format_argument(argument: Any) -> str:
    """Serialize `argument` as JSON with sorted keys. Rule ids and versions depend on this text."""
    return json.dumps(argument, ensure_ascii=False, sort_keys=True, default=str)


def parse_string(argument: Any) -> str:
    """Return `argument`, which must be a non-empty string or an integer, as a string."""
    if type(argument) is int:
        return str(argument)
    if argument is None or argument == "":
        raise InputError("is empty. Give it some text, in quotes if that starts with # or is only spaces.")
    if not isinstance(argument, str):
        raise InputError(f"takes text, not {format_argument(argument)[:80]}. Put it in quotes.")
    return argument


def parse_items(argument: Any) -> list[Any]:
    """Return the items of a non-empty list `argument`, or `[argument]` if it is not a list."""
    if not isinstance(argument, list | tuple):
        return [argument]
    if not argument:
        raise InputError("has an empty list. Add an item, or remove the check.")
    return list(argument)


def parse_strings(argument: Any) -> list[str]:
    """Return `argument`, which may be one string or a list, as a list of strings."""
    return [parse_string(item) for item in parse_items(argument)]


def parse_count(argument: Any) -> int:
    """Return `argument` as a non-negative integer."""
    digits = str(argument).strip().removesuffix(".0")
    if not digits.isdecimal() or len(digits) > 12:
        raise InputError(f"takes a whole number, such as 120, not {format_argument(argument)[:80]}.")
    return int(digits)


def parse_flag(argument: Any) -> bool | None:
    """Return `argument` as a bool, or None if it is not one. A missing argument (None) is True."""
    if argument is None or isinstance(argument, bool):
        return argument is not False
    return {"true": True, "yes": True, "false": False, "no": False}.get(str(argument).lower())


def require_true(argument: Any) -> None:
    """Raise InputError unless `argument` is true or missing."""
    if not parse_flag(argument):
        raise InputError(f"takes true, not {format_argument(argument)[:80]}. To switch it off, remove it.")

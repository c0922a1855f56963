"""A case's fields and variables as the values of a Jinja template or a format string.

A case stores each scalar as text. These types keep that text, and also compare and test like the number or boolean.
"""

import re
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import TypedNumber, to_text
from promptreg_nb.suite.cases.columns import CASE_COLUMNS
from promptreg_nb.suite.prompt_template import CASE_FIELDS, find_variable, format_as_text

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,99})\.[0-9]+")


class _NumberText:
    """Makes a number equal to its text, and lets it be measured and sliced like that text."""

    def __eq__(self, other: object) -> bool:
        return str(self) == other if isinstance(other, str) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return super().__hash__()

    def __len__(self) -> int:
        return len(str(self))

    def __getitem__(self, index: slice) -> str:
        return str(self)[index]


class _IntegerText(_NumberText, int):
    pass


class _DecimalText(_NumberText, TypedNumber):
    pass


class _BooleanText(str):
    __slots__ = ()
    __hash__ = str.__hash__

    def __bool__(self) -> bool:
        return self.lower() == "true"

    def __eq__(self, other: object) -> bool:
        return bool(self) == other if isinstance(other, bool) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class _Turns(list[Any]):
    def __str__(self) -> str:
        return format_as_text(tuple(self))


def resolve_field(name: str, case: Case) -> str | None:
    """Return the case field that `name` stands for, such as `input` for `question`, or None if it is a variable."""
    if name in CASE_FIELDS:
        return name
    # The column `question` is read as `input`, and an application's template still names it `question`.
    field = CASE_COLUMNS.get_field(name)
    return field if field in ("input", "context") and find_variable(case, name) is None else None


def get_template_value(name: str, case: Case) -> Any:
    """Return the value of `name` for `case`, or None if it has none."""
    if field := resolve_field(name, case):
        value = getattr(case, field)
        return _Turns(value) if isinstance(value, tuple) else value
    value = find_variable(case, name)
    if not isinstance(value, str):
        return value
    if _INTEGER.fullmatch(value):
        return _IntegerText(value)
    if _DECIMAL.fullmatch(value):
        return _DecimalText(value)
    if value.lower() in ("true", "false"):
        return _BooleanText(value)
    return _wrap_structure(value)


class _ListText(list[Any]):
    source_text = ""

    def __str__(self) -> str:
        return self.source_text


class _MappingText(dict[str, Any]):
    source_text = ""

    def __str__(self) -> str:
        return self.source_text


def _wrap_structure(text: str) -> Any:
    """Return a cell that holds a list or a mapping as that structure, which still prints as `text`."""
    parsed = parse_structure(text)
    if isinstance(parsed, str):
        return to_text(text)
    structure = _ListText(parsed) if isinstance(parsed, list) else _MappingText(parsed)
    structure.source_text = text
    return structure

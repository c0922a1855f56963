"""Prompts that are Python format strings."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from string import Formatter
from typing import Any, override

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.suite.prompts.values import get_template_value

_FIELD = re.compile(r"([^\W\d][\w-]*)(?:\.[\w-]+|\[[^\[\]]+\])*")
_KEY = re.compile(r"\.([\w-]+)|\[([^\[\]]+)\]")
_BRACE_FIX = "Write {name} for a variable, and {{ or }} for a literal brace."


class _CaseFormatter(Formatter):
    """Reads `{a.b}` and `{a[b]}` as keys. It reads no attribute, so a prompt can't reach Python's objects."""

    @override
    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, str]:
        match = _FIELD.fullmatch(field_name)
        value = match and get_template_value(match[1], kwargs["case"])
        for dotted_key, bracketed_key in _KEY.findall(field_name):
            key = dotted_key or bracketed_key
            if isinstance(value, list):
                value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
            else:
                value = value.get(key) if isinstance(value, dict) else None
        if value is None:
            raise InputError(f"uses {{{field_name}}}, which this case lacks. Give the case that variable. {_BRACE_FIX}")
        return value, field_name


@lru_cache(maxsize=256)
def list_format_names(template: str) -> tuple[str, ...]:
    """Return the variables that `template` takes from a case. Raise InputError if it does not parse."""
    try:
        fields = [(field, spec) for _, field, spec, _ in Formatter().parse(template) if field is not None]
    except ValueError as error:
        raise InputError(f"is not a valid format string: {error}. {_BRACE_FIX}") from None
    names = []
    for field, spec in fields:
        if not (match := _FIELD.fullmatch(field)):
            raise InputError(f"has the field {quote_value(field)}, which is not a variable's name. {_BRACE_FIX}")
        names += [match[1], *list_format_names(spec or "")]
    return tuple(dict.fromkeys(names))


def render_format(template: str, case: Case) -> str:
    try:
        return _CaseFormatter().format(template, case=case)
    except (ValueError, TypeError, OverflowError, MemoryError) as error:
        raise InputError(f"can't be rendered for this case: {error}. {_BRACE_FIX}") from None

"""Fills `{{name}}` in a rule's argument, and unwraps the parts that are marked `as_written`."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import regex

from promptreg_nb.domain.case import Case
from promptreg_nb.formats.lists import parse_structure, parse_text_list
from promptreg_nb.suite.cases.check_parser import AS_WRITTEN
from promptreg_nb.suite.prompt_template import is_placeholder, render_template

_AS_WRITTEN_PREFIX = re.compile(rf"{AS_WRITTEN}\s*[:：]\s*")
_REGEX_KINDS = ("regex", "not_regex")
_LIST_KINDS = (*_REGEX_KINDS, "contains", "contains_any", "not_contains", "enum")


class VariableText(str):
    """The value of a lone `{{name}}`. Variables are text, so it may equal a JSON number or boolean."""

    __slots__ = ()


def is_as_written(argument: Any) -> bool:
    """Return whether `argument` is `{as_written: X}` or `"as_written: X"`."""
    if isinstance(argument, dict):
        return argument.keys() == {AS_WRITTEN}
    return isinstance(argument, str) and _AS_WRITTEN_PREFIX.match(argument) is not None


def unwrap_argument(argument: Any) -> Any:
    """Return `argument` without its `as_written` markers. Placeholders are left unfilled."""
    if isinstance(argument, list | tuple):
        return [unwrap_argument(item) for item in argument]
    if not is_as_written(argument):
        return argument
    return argument[AS_WRITTEN] if isinstance(argument, dict) else _AS_WRITTEN_PREFIX.sub("", argument, count=1)


def get_unmarked_items(argument: Any) -> list[Any]:
    """Return the items of `argument`, or `argument` itself if it is not a list, without those marked `as_written`."""
    return [
        item for item in (argument if isinstance(argument, list | tuple) else [argument]) if not is_as_written(item)
    ]


def iter_templates(argument: Any) -> Iterator[str]:
    """Yield each string in `argument` whose placeholders are filled."""
    for item in get_unmarked_items(argument):
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list):
            yield from iter_templates(list(item.values()) if isinstance(item, dict) else item)


def resolve_text(text: str, case: Case) -> str:
    """Return a judged sentence as it applies to `case`."""
    return str(_resolve_value(text, case, str))


def resolve_argument(kind: str, argument: Any, case: Case) -> Any:
    """Return the argument of a check of `kind` as it applies to `case`. Values are escaped inside a regex."""
    escape = regex.escape if kind in _REGEX_KINDS else str
    if kind not in _LIST_KINDS:
        return _resolve_value(argument, case, escape, regex_key="pattern" if kind == "json" else None)
    items: list[Any] = []
    for item in argument if isinstance(argument, list | tuple) else [argument]:
        # As one literal, the JSON text of a list variable would never be found.
        if (
            isinstance(item, str)
            and is_placeholder(item)
            and isinstance(parse_structure(render_template(item, case)), list)
        ):
            items += map(escape, parse_text_list(render_template(item, case)))
        else:
            items.append(_resolve_value(item, case, escape))
    return items[0] if len(items) == 1 and not isinstance(argument, list | tuple) else items


def _resolve_value(argument: Any, case: Case, escape: Callable[[str], str], regex_key: str | None = None) -> Any:
    if is_as_written(argument):
        return unwrap_argument(argument)
    if isinstance(argument, str):
        text = render_template(argument, case, escape)
        return VariableText(text) if is_placeholder(argument) else text
    if isinstance(argument, dict):
        return {
            key: _resolve_value(value, case, regex.escape if key == regex_key else str, regex_key)
            for key, value in argument.items()
        }
    if isinstance(argument, list | tuple):
        return [_resolve_value(item, case, escape, regex_key) for item in argument]
    return argument

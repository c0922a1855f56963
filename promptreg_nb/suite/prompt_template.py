"""Fills `{{name}}` from a case, in a rule or a judge's prompt. `prompts/` builds on it for the prompt under test."""

import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.message import Message
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import normalize_name, to_text
from promptreg_nb.formats.text import read_text
from promptreg_nb.suite.cases.columns import CASE_COLUMNS
from promptreg_nb.utils.paths import format_path

# Matches only words, so that the doubled braces of JSON or of another template language are preserved.
PLACEHOLDER = re.compile(r"\{\{ *([^\W\d][\w-]*(?:(?:\.[\w-]+)+|(?: [\w-]+)*)) *\}\}")
CASE_FIELDS = ("input", "context", "case_id", "category")


def read_prompt(path: Path, encoding: str | None = None) -> str:
    # Editors add and remove a trailing newline, which must not change the version.
    prompt = read_text(path, encoding).rstrip().lstrip("\n")
    if not prompt:
        raise InputError(
            f'{format_path(path)} is empty. Write the prompt in it, or use the variant "none" for no prompt.'
        )
    return prompt


def render_template(
    template: str, case: Case, escape: Callable[[str], str] = str, *, fills_dotted_names: bool = True
) -> str:
    """Replace each placeholder with its value, passed through `escape`. A value is never read as a template."""

    def render_placeholder(match: re.Match[str]) -> str:
        value = get_placeholder_value(case, match[1]) if fills_dotted_names or "." not in match[1] else None
        return match[0] if value is None else escape(value)

    return PLACEHOLDER.sub(render_placeholder, template) if list_placeholders(template) else template


def is_placeholder(text: str) -> bool:
    """Return whether `text` is exactly one `{{name}}`."""
    return PLACEHOLDER.fullmatch(text) is not None


def get_variable_values(template: str, case: Case) -> tuple[str | None, ...]:
    """Return the value of each placeholder in `template`, or None where `case` has none."""
    return tuple(get_placeholder_value(case, name) for name in list_placeholders(template)) if "{{" in template else ()


def require_variables(
    template: str | None, template_name: str, cases: Iterable[Case], alternative_fix: str = "remove the placeholder"
) -> None:
    """Raise InputError if one of `cases` lacks a variable that `template` uses."""
    if names := list_placeholders(template or ""):
        for case in cases:
            # `{{a.b}}` is literal text, unless the case has the variable `a`.
            own_names = [name for name in names if "." not in name or find_variable(case, name.partition(".")[0])]
            require_names(own_names, template_name, [case], alternative_fix)


def require_names(names: Iterable[str], template_name: str, cases: Iterable[Case], alternative_fix: str) -> None:
    """Raise InputError if one of `cases` has no value for one of the placeholders `names`."""
    # `{{some words}}` is replaced if a column has that name, and is otherwise literal text.
    required_names = [name for name in names if " " not in name]
    for case in cases if required_names else ():
        for name in required_names:
            if get_placeholder_value(case, name) is None:
                fix = _suggest_variable(name, case) or (
                    f' Give the case a "{name}" (an empty one is {{"{name}": ""}} under vars), or {alternative_fix}.'
                )
                raise InputError(
                    f"{case.source_location}: {template_name} uses {{{{{name}}}}}, which this case lacks.{fix}"
                )


def _suggest_variable(name: str, case: Case) -> str:
    # `name` may be a column alias, such as `question` or 问题 for `input`.
    field = CASE_COLUMNS.get_field(name)
    if field and field in CASE_FIELDS and field != name:
        return format_suggestion(field, [field])
    return format_suggestion(name, [*case.vars, "input"])


def format_as_text(value: Any) -> str:
    """Return `value` as text: a tuple of chat turns as `role: content` lines, and other structures as JSON."""
    if isinstance(value, tuple):
        return "\n".join(f"{turn['role']}: {_format_turn(turn)}" for turn in value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _format_turn(turn: Message) -> str:
    return "\n".join(format_as_text(turn[part]) for part in ("content", "tool_calls") if turn.get(part))


@lru_cache(maxsize=256)
def list_placeholders(template: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(PLACEHOLDER.findall(template)))


def get_placeholder_value(case: Case, name: str) -> str | None:
    if name in CASE_FIELDS:
        value = getattr(case, name)
        return None if value is None else format_as_text(value)
    return get_case_variable(case, name)


def get_case_variable(case: Case, name: str) -> str | None:
    """Return the value of `{{name}}`, or None if `case` lacks it. The column `Order ID` matches `{{order_id}}`."""
    root, *keys = [name] if name in case.vars else name.split(".")
    value = find_variable(case, root)
    for key in keys:
        value = parse_structure(value)
        if isinstance(value, list):
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return None if value is None else to_text(value)


def find_variable(case: Case, name: str) -> Any:
    """Return the stored value of the variable `name`, in any spelling that normalizes alike, or None."""
    if name in case.vars:
        return "" if case.vars[name] is None else case.vars[name]
    return next((value for key, value in case.vars.items() if normalize_name(key) == normalize_name(name)), None)

"""Refuses `{name}` in a rule where `{{name}}` would be filled from the case."""

from collections.abc import Iterator, Sequence
from typing import Any

import regex

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.settings import Veto
from promptreg_nb.errors import InputError
from promptreg_nb.rules.compiler import EXPECTED_BEHAVIOR, split_mode_prefix
from promptreg_nb.rules.registry import BUILT_IN_CHECKS
from promptreg_nb.rules.templates import iter_templates
from promptreg_nb.rules.validation import format_as_written
from promptreg_nb.suite.prompt_template import get_variable_values
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.paths import format_path

# `\{`, `\p{Han}` and `\N{...}` are regex syntax.
_SINGLE_BRACES = regex.compile(r"(?<![{\\]|\\[pPN])\{ *([^\W\d][\w-]*(?: [\w-]+)*) *\}")
_ITEM_FIELDS = ("must_include", "must_not_include")
# A user-defined kind is left out, since it may format its own argument.
_VALIDATED_KEYS = {*BUILT_IN_CHECKS, *_ITEM_FIELDS, "judge", "veto_rules", EXPECTED_BEHAVIOR}


def validate_no_single_braces(suite: Suite) -> None:
    """Raise InputError if a rule of `suite` has `{name}`, and a case that it applies to has a value for `name`."""
    location = format_path(suite.path)
    for check in suite.checks:
        _validate_rule(location, check.kind, check.argument, suite.all_cases)
    for veto in suite.vetoes:
        cases = [case for case in suite.all_cases if veto.all_cases or veto.id in case.veto_rules]
        for key, argument in _iter_veto_rules(veto):
            _validate_rule(location, key, argument, cases, subject=f'veto "{veto.id}"')
    for case in suite.all_cases:
        for key, argument in _iter_case_rules(case):
            _validate_rule(case.source_location, key, argument, [case])


def _iter_veto_rules(veto: Veto) -> Iterator[tuple[str, Any]]:
    yield "not_regex", [*veto.matches, *veto.leads]
    yield "judge", veto.judge
    yield from (veto.unless or {}).items()


def _iter_case_rules(case: Case) -> Iterator[tuple[str, Any]]:
    for check in (*case.checks, *(check for turn in case.turns for check in turn.checks)):
        yield check.kind, check.argument
    for field in (*_ITEM_FIELDS, "veto_rules"):
        for item in getattr(case, field):
            yield field, item
    yield EXPECTED_BEHAVIOR, case.expected_behavior


def _validate_rule(location: str, key: str, argument: Any, cases: Sequence[Case], subject: str = "") -> None:
    if "{" not in str(argument) or key not in _VALIDATED_KEYS:
        return
    for template in iter_templates(split_mode_prefix(argument)[1] if key in _ITEM_FIELDS else argument):
        for match in _SINGLE_BRACES.finditer(template):
            placeholder = "{{" + match[1] + "}}"
            if any(None not in get_variable_values(placeholder, case) for case in cases):
                raise InputError(
                    f"{location}: {subject or f'"{key}"'} has {match[0]}, but single braces are not filled from the "
                    f"case. Write {placeholder}. If it is meant, write {format_as_written(template)}."
                )

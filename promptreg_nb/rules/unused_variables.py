"""Finds the case variables that nothing uses, and refuses one that is named like a rule."""

import re
from collections.abc import Mapping

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import normalize_name
from promptreg_nb.suite.suite import Suite

# These are plausible variable names too, so the name alone is not refused.
_INTENDED_FIELDS = {
    **dict.fromkeys(["avoid", "exclude", "excluded", "prohibited", "disallowed"], "must_not_include"),
    **dict.fromkeys(["required", "关键词", "关键字", "關鍵詞"], "must_include"),
    "rules": "checks",
}
_PLACEHOLDER_NAME = re.compile(r"\{\{([^{}]+)\}\}")


def validate_variables_are_used(suite: Suite) -> None:
    """Raise InputError for a variable with a rule's name that no prompt or rule of `suite` has as a placeholder."""
    candidates = {
        name: case
        for case in reversed(suite.all_cases)
        for name, value in case.vars.items()
        if value and normalize_name(name) in _INTENDED_FIELDS
    }
    for name, case in _select_unused(candidates, suite).items():
        raise InputError(
            f'{case.source_location}: "{name}" is not a field, and no prompt or rule uses {{{{{name}}}}}, '
            f'so it would check nothing. Rename it to "{_INTENDED_FIELDS[normalize_name(name)]}", '
            'or to "notes" if it is not a rule.'
        )


def list_unused_variables(suite: Suite) -> list[str]:
    """Return the variables of the selected cases that no prompt or rule names, and that are no expected answer."""
    answer_columns = {case.expected.column for case in suite.cases if case.expected and case.expected.is_checked}
    candidates = {
        name: case
        for case in suite.cases
        for name in case.vars
        if name not in answer_columns and not _is_word_limit(name, case)
    }
    return list(_select_unused(candidates, suite))


def _is_word_limit(name: str, case: Case) -> bool:
    """Return whether the variable `name` is the column `max_words`, which is also a check unless it is blank."""
    has_check = any(check.kind == "max_words" for check in case.checks)
    return normalize_name(name) == "maxwords" and (has_check or not case.vars[name])


def _select_unused(candidates: Mapping[str, Case], suite: Suite) -> dict[str, Case]:
    """Return the entries of `candidates` whose variable name is in no placeholder of `suite`."""
    variants = [variant for variant in (suite.old, suite.new) if variant]
    # An app receives every variable.
    if not candidates or any(variant.app for variant in variants):
        return {}
    templates = suite.judge_prompt, suite.checks, suite.vetoes, suite.rubric
    names = set(_PLACEHOLDER_NAME.findall(repr((templates, suite.all_cases))))
    names |= {name for variant in variants for name in variant.variable_names}
    # `{{order.id}}` uses the variable `order`.
    used_names = {normalize_name(part) for name in names for part in (name, name.partition(".")[0])}
    return {name: case for name, case in candidates.items() if normalize_name(name) not in used_names}

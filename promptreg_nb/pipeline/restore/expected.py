"""Restores a case's expected answer if it was removed, edited or matched more loosely."""

from dataclasses import replace
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.expected import EXPECTED_RULE, Expected, is_expected_rule
from promptreg_nb.errors import InputError
from promptreg_nb.formats.numbers import parse_number
from promptreg_nb.rules.expected.checks import list_accepted_answers
from promptreg_nb.rules.expected.json_fields import FieldPath, Tolerance, is_json_match, parse_expected_fields
from promptreg_nb.rules.rule_set import RuleSet
from promptreg_nb.suite.removal_log import RemovalLog
from promptreg_nb.utils.text import truncate_text


def restore_expected(previous: Case, current: Case, rule_set: RuleSet, log: RemovalLog) -> Case:
    """Return `current` with the expected answer of `previous`, unless its own is as strict or the edit is accepted."""
    expected = previous.expected
    if expected is None or not expected.is_checked or _is_implied(expected, current.expected):
        return current
    # The judge reads the variables, so they must agree with the restored reference answer.
    variables = {name: value for name, value in previous.vars.items() if name == expected.column}
    candidate = replace(
        current, expected=expected, vars=current.vars | variables if expected.match == "judge" else current.vars
    )

    def list_rule_ids() -> set[str]:
        return {rule.id for rule in rule_set.list_rules(candidate) if is_expected_rule(rule.id)}

    description = f"{current.case_id}: {EXPECTED_RULE}: {truncate_text(expected.value, 80)} ({_format_mode(expected)})"
    values = [answer and [answer.value, _format_mode(answer)] for answer in (expected, current.expected)]
    return candidate if log.record_removal(description, values, list_rule_ids, case=current) else current


def _format_mode(expected: Expected) -> str:
    tolerance = f" ± {expected.tolerance}" if expected.tolerance else ""
    return f"{expected.match}{tolerance}" + "".join(f" ≠ {negation}" for negation in expected.negations)


def _is_implied(previous: Expected, current: Expected | None) -> bool:
    """Return whether every reply that matches `current` also matches `previous`."""
    if current is None or current.match != previous.match or _is_looser(current.tolerance, previous.tolerance):
        return False
    if not set(previous.negations) <= set(current.negations):
        return False
    if current.value == previous.value:
        return True
    try:
        if previous.match == "json":
            return _has_fields(parse_expected_fields(current.value), parse_expected_fields(previous.value))
        answers, previous_answers = list_accepted_answers(current), list_accepted_answers(previous)
    except InputError:
        return False
    if previous.match == "number":
        return set(map(parse_number, answers)) <= set(map(parse_number, previous_answers))
    return set(answers) <= set(previous_answers)


def _has_fields(fields: dict[FieldPath, Any], required_fields: dict[FieldPath, Any]) -> bool:
    return all(path in fields and is_json_match(fields[path], value, None) for path, value in required_fields.items())


def _is_looser(tolerance: Tolerance, previous: Tolerance) -> bool:
    if not tolerance:
        return False
    if not previous or isinstance(tolerance, str) != isinstance(previous, str):
        return True
    return float(str(tolerance).removesuffix("%")) > float(str(previous).removesuffix("%"))

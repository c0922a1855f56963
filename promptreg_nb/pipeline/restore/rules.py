"""Restores the vetoes and suite-wide checks of the previous suite."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.settings import Veto
from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.pipeline.restore.code import PreviousCode
from promptreg_nb.rules.rule_set import RuleSet
from promptreg_nb.suite.removal_log import PREVIOUS_SUFFIX, RemovalLog
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy

_STRICTER_ARGUMENT = {"max_words": min, "max_chars": min, "min_words": max}
# Kinds that become stricter when an item is added to their list.
_CONJUNCTIVE_KINDS = ("contains", "not_contains", "not_regex")


def restore_suite_rules(suite: Suite, previous: SuiteDefinition, code: PreviousCode, log: RemovalLog) -> Suite:
    """Restore removed or weakened vetoes and suite-wide checks, next to their current versions."""
    current_vetoes = {veto.id: veto for veto in suite.vetoes}
    for veto in previous.vetoes:
        pinned, code_version = code.pin_veto(veto)
        current = current_vetoes.get(veto.id)
        if current and _is_veto_implied(pinned, current):
            continue
        restored = pinned.model_copy(update={"id": veto.id + PREVIOUS_SUFFIX}) if current else pinned
        candidate = replace(suite, vetoes=(*suite.vetoes, restored))
        test = " or ".join(veto.matches) or veto.judge or json.dumps(veto.unless, ensure_ascii=False)
        values: list[object] = [veto.all_cases, current and current.model_dump(mode="json"), code_version]
        if log.record_removal(
            translate_lazy(t"veto {veto.id}: {test}"), values, partial(_validate_veto, candidate, restored.id)
        ):
            suite = candidate
    current_checks = suite.checks
    for check in previous.checks:
        pinned_check, code_version = code.pin_check(check)
        if not is_check_implied(pinned_check, current_checks):
            candidate = replace(suite, checks=(*suite.checks, pinned_check))
            values = [get_arguments(check.kind, current_checks), code_version]
            if log.record_removal(format_check(check), values, partial(_find_added_rule_ids, suite, candidate)):
                suite = candidate
    return suite


def _is_veto_implied(previous: Veto, current: Veto) -> bool:
    """Return whether every reply that hits `previous` also hits `current`."""
    return (
        current.all_cases >= previous.all_cases
        and current.judge == previous.judge
        and set(current.matches) >= set(previous.matches)
        and set(current.leads) >= set(previous.leads)
        and all(
            (kind, argument) in (current.unless or {}).items() for kind, argument in (previous.unless or {}).items()
        )
    )


def _validate_veto(suite: Suite, veto_id: str) -> list[str]:
    RuleSet(suite, lenient=True)
    return [veto_id]


def _find_added_rule_ids(suite: Suite, candidate: Suite) -> set[str]:
    rule_set, candidate_rule_set = RuleSet(suite, lenient=True), RuleSet(candidate, lenient=True)
    return {
        rule_id for case in suite.all_cases for rule_id in diff_rule_ids((rule_set, case), (candidate_rule_set, case))
    }


def diff_rule_ids(before: tuple[RuleSet, Case], after: tuple[RuleSet, Case]) -> set[str]:
    """Return the ids of the rules that apply to the case in `after` and not in `before`."""
    return {rule.id for rule in set(after[0].list_rules(after[1])) - set(before[0].list_rules(before[1]))}


def is_check_implied(check: Check, current_checks: Iterable[Check]) -> bool:
    """Return whether one of `current_checks` is the same as `check`, or provably stricter."""
    for argument in get_arguments(check.kind, current_checks):
        if argument == check.argument:
            return True
        pair = (argument, check.argument)
        if check.kind in _STRICTER_ARGUMENT and all(isinstance(value, int) for value in pair):
            if _STRICTER_ARGUMENT[check.kind](pair) == argument:
                return True
        elif check.kind in _CONJUNCTIVE_KINDS:
            items, previous_items = (value if isinstance(value, list) else [value] for value in pair)
            if all(item in items for item in previous_items):
                return True
    return False


def get_arguments(kind: str, checks: Iterable[Check]) -> list[Any]:
    return [check.argument for check in checks if check.kind == kind]


def format_check(check: Check) -> str:
    return f"{check.kind}: {json.dumps(check.argument, ensure_ascii=False)}"

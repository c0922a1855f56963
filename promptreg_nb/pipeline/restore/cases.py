"""Restores deleted and edited cases, and the rules removed from a case."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.errors import InputError
from promptreg_nb.pipeline.restore.code import PreviousCode
from promptreg_nb.pipeline.restore.expected import restore_expected
from promptreg_nb.pipeline.restore.rules import diff_rule_ids, format_check, get_arguments, is_check_implied
from promptreg_nb.rules.rule_set import RuleSet
from promptreg_nb.storage.baseline import Baseline
from promptreg_nb.suite.environment import require_simulator
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.prompt_template import get_case_variable, require_variables
from promptreg_nb.suite.removal_log import PREVIOUS_SUFFIX, RemovalLog
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.baseline import build_baseline_variant
from promptreg_nb.utils.i18n import translate_lazy


def restore_cases(
    suite: Suite, options: Options, previous: SuiteDefinition, code: PreviousCode, log: RemovalLog
) -> tuple[Case, ...]:
    """Return all cases of `suite`, with those of `previous` restored. `suite` already has its vetoes restored."""
    restorer = _CaseRestorer(suite, options, previous, code, log)
    cases = {case.case_id: case for case in suite.all_cases}
    previous_ids = {case.case_id for case in previous.cases}
    added_ids: defaultdict[str, list[str]] = defaultdict(list)
    for case in suite.all_cases:
        if case.case_id not in previous_ids:
            added_ids[case.input].append(case.case_id)
    for case in previous.cases:
        # A case whose id alone changed is the same case.
        renamed = (cases[case_id] for case_id in added_ids[case.input] if _has_same_question(case, cases[case_id]))
        current = cases.get(case.case_id) or next(renamed, None)
        if current and (_has_same_setting(case, current) if suite.is_bare else _has_same_question(case, current)):
            cases[current.case_id] = restorer.restore_fields(case, current)
        elif restored := restorer.restore_case(case, current):
            cases[restored.case_id] = restored
    return tuple(cases.values())


def _has_same_question(previous: Case, current: Case) -> bool:
    """Return whether the input, context, script and previous variables are unchanged. An added variable is no edit."""
    # An edit to a checked expected answer is restored as a rule.
    expected_column = previous.expected.column if previous.expected and previous.expected.is_checked else None
    return (previous.input, previous.context, previous.script) == (
        current.input,
        current.context,
        current.script,
    ) and all(
        (get_case_variable(previous, name) or "") == (get_case_variable(current, name) or "")
        for name in previous.vars
        if name != expected_column
    )


def _has_same_setting(previous: Case, current: Case) -> bool:
    """Return whether the tools and the simulated user are unchanged. In a bare case file the rest is under test."""
    return (previous.tool_results, previous.simulated_user) == (current.tool_results, current.simulated_user)


class _CaseRestorer:
    def __init__(
        self, suite: Suite, options: Options, previous: SuiteDefinition, code: PreviousCode, log: RemovalLog
    ) -> None:
        self._suite, self._options, self._code, self._log = suite, options, code, log
        self._rule_set = RuleSet(suite, lenient=True)
        self._veto_ids = {veto.id for veto in suite.vetoes}
        self._previous_veto_ids = {veto.id for veto in previous.vetoes}

    def restore_case(self, previous: Case, current: Case | None) -> Case | None:
        """Return the case to run for `previous`, which was deleted or edited into `current`. None if there is none."""
        restored = replace(
            previous,
            case_id=previous.case_id + (PREVIOUS_SUFFIX if current else ""),
            vars=(current.vars if current else {}) | previous.vars,
            checks=tuple(self._code.pin_check(check)[0] for check in previous.checks),
            turns=tuple(
                replace(turn, checks=tuple(self._code.pin_check(check)[0] for check in turn.checks))
                for turn in previous.turns
            ),
            veto_rules=tuple(self._map_veto_rules(previous)),
        )
        is_restored = self._log.record_removal(
            translate_lazy(t"{previous.case_id}: what it asks")
            if current
            else translate_lazy(t"case {previous.case_id}"),
            [previous.question_hash, current and current.question_hash],
            partial(self._validate_case, restored),
            case=previous,
            restored_case_id=restored.case_id,
            is_deleted_case=current is None,
        )
        return restored if is_restored else None

    def _validate_case(self, case: Case) -> None:
        suite = self._suite
        self._rule_set.list_rules(case)
        if suite.new.can_generate:
            require_simulator(case)
        suite.new.validate_prompt([case], "new", "accept the removal")
        require_variables(suite.judge_prompt, translate_lazy("the judge's prompt"), [case], "accept the removal")
        if not (suite.new.can_generate or case.case_id in suite.new.recorded_samples):
            raise InputError(f"{suite.new.source} has no reply to the previous version of the case.")

    def _map_veto_rules(self, case: Case) -> Iterator[str]:
        """Yield the `veto_rules` of a previous case, with each veto id mapped to its current or restored id."""
        for item in case.veto_rules:
            if item + PREVIOUS_SUFFIX in self._veto_ids:
                yield item + PREVIOUS_SUFFIX
            if item in self._veto_ids or item not in self._previous_veto_ids:
                yield item

    def restore_fields(self, previous: Case, current: Case) -> Case:
        """Return `current` with the rules, flags and selection of `previous` restored."""
        case = restore_expected(previous, self._restore_rules(previous, current), self._rule_set, self._log)
        if (
            previous.critical
            and not case.critical
            and self._log.record_removal(translate_lazy(t"{case.case_id}: critical"), case=current)
        ):
            case = replace(case, critical=True)
        record = partial(self._log.record_removal, case=current, restored_case_id=current.case_id)
        is_held_out = (previous.split, case.split) == ("dev", "holdout") and not self._options.holdout
        if is_held_out and record(translate_lazy(t"{case.case_id}: split: dev")):
            case = replace(case, split="dev")
        categories = self._options.category or ()
        is_deselected = previous.category in categories and case.category not in categories
        if is_deselected and record(translate_lazy(t"{case.case_id}: category: {previous.category}")):
            case = replace(case, category=previous.category)
        return case

    def _restore_rules(self, previous: Case, current: Case) -> Case:
        case = current

        def restore_rule(description: str, values: object, candidate: Case) -> Case:
            validate = partial(diff_rule_ids, (self._rule_set, case), (self._rule_set, candidate))
            is_restored = self._log.record_removal(
                translate_lazy(t"{case.case_id}: {description}"), values, validate, case=current
            )
            return candidate if is_restored else case

        for check in previous.checks:
            pinned, code_version = self._code.pin_check(check)
            if not is_check_implied(pinned, current.checks):
                values = [get_arguments(check.kind, current.checks), code_version]
                case = restore_rule(format_check(check), values, replace(case, checks=(*case.checks, pinned)))
        for index, turn in enumerate(previous.turns):
            for check in turn.checks:
                pinned, code_version = self._code.pin_check(check)
                description = translate_lazy(t"turn {index + 1}: {format_check(check)}")
                if index >= len(current.turns):
                    # Only in a bare case file, whose turns are under test.
                    self._log.record_unrestorable(
                        translate_lazy(t"{case.case_id}: {description}"), None, translate_lazy("The turn was removed.")
                    )
                elif not is_check_implied(pinned, checks := case.turns[index].checks):
                    turns = list(case.turns)
                    turns[index] = replace(turns[index], checks=(*checks, pinned))
                    values = [get_arguments(check.kind, current.turns[index].checks), code_version]
                    case = restore_rule(description, values, replace(case, turns=tuple(turns)))
        for field in ("must_include", "must_not_include", "veto_rules"):
            items = self._map_veto_rules(previous) if field == "veto_rules" else getattr(previous, field)
            for item in items:
                if item in getattr(case, field):
                    continue
                candidate = replace(case, **{field: (*getattr(case, field), item)})  # type: ignore[arg-type]
                if item.removesuffix(PREVIOUS_SUFFIX) in getattr(current, field) and item.endswith(PREVIOUS_SUFFIX):
                    # The veto was edited, which is recorded once for the suite.
                    case = candidate
                else:
                    case = restore_rule(f"{field}: {item.removesuffix(PREVIOUS_SUFFIX)}", None, candidate)
        if (behavior := previous.expected_behavior) and behavior != current.expected_behavior:
            candidate = replace(case, expected_behavior=behavior)
            case = restore_rule(f"expected_behavior: {behavior}", current.expected_behavior, candidate)
        return case


def restore_saved_replies(suite: Suite, baseline: Baseline) -> Suite:
    """Return `suite` with the replies that `baseline` saved for the restored cases added to its old side."""
    if suite.working_tree is None or suite.old is None:
        return suite
    saved_cases, earlier = dict(baseline.cases), dict(suite.old.previous_producers)
    for case in suite.all_cases:
        original_id = case.case_id.removesuffix(PREVIOUS_SUFFIX)
        if case.case_id not in saved_cases and (saved := saved_cases.get(original_id)):
            samples = [replace(sample, case_id=case.case_id) for sample in saved.samples]
            saved_cases[case.case_id] = replace(saved, samples=samples)
            if original_id in earlier:
                earlier[case.case_id] = earlier[original_id]
    recorded = build_baseline_variant(replace(baseline, cases=saved_cases), suite.all_cases).recorded_samples
    return replace(suite, old=suite.old.replace_baseline(samples=recorded, previous_producers=earlier))

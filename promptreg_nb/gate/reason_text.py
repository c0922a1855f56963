"""The text of every `Reason`. Each template's keyword parameters are the parameters of its code."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from promptreg_nb.domain.comparison import GateResult, Verdict
from promptreg_nb.domain.keywords import translate_category, translate_keyword
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.rule_ids import mark_rule_id
from promptreg_nb.utils.i18n import join_texts, map_values, translate, translate_lazy, use_language
from promptreg_nb.utils.text import format_decimal, format_percent, join_truncated, pluralize, truncate_values

_MAX_NAMES = 3
_MAX_NAME_CHARS = 60
_MAX_ERROR_CHARS = 200
_MAX_RESTORE_ERROR_CHARS = 300
_DIGITS = re.compile(r"\d+")
_DROP_CONCLUSIONS = {
    "confirmed": translate_lazy("The drop is statistically significant."),
    "unconfirmed": translate_lazy("The drop is unconfirmed: it could be noise."),
    "flaky": translate_lazy("That does not confirm a drop past the threshold gate.max_drop."),
}
_MEASURE_NAMES = {"pass rate": translate_lazy("pass rate"), "mean total": translate_lazy("mean score")}

# Each entry has the keys "case_id" and "rule".
type _Changes = Sequence[Mapping[str, str]]


def format_reason(reason: Reason) -> str:
    """Return the translatable text of `reason`, followed by that of its addenda."""
    return join_texts([_TEMPLATES[reason.code](**reason.parameters), *map(format_reason, reason.addenda)], "sentences")


def build_gate_result(
    verdict: Verdict, reasons: Sequence[Reason], failed_on: Sequence[str] = (), shared_vetoes: Sequence[str] = ()
) -> GateResult:
    """Return a result that holds `reasons` both as data and as English text."""
    with use_language("en"):
        texts = list(map(format_reason, reasons))
    return GateResult(verdict, texts, list(failed_on), list(shared_vetoes), list(reasons))


def _truncate_name(name: str) -> str:
    return truncate_values(name, _MAX_NAME_CHARS)


def _join_sorted(names: Iterable[str]) -> str:
    """Join `names` in natural order (c2 before c10), so that the text does not depend on the order of input rows."""
    ordered = sorted(names, key=lambda name: (_DIGITS.sub(lambda digits: digits[0].zfill(20), name), name))
    return join_truncated(ordered, _MAX_NAMES)


def _join_ids(ids: Iterable[str]) -> str:
    return _join_sorted(map(_truncate_name, ids))


def _join_rules(rule_ids: Iterable[str]) -> str:
    return _join_sorted(map(mark_rule_id, rule_ids))


def _join_in_order(names: Iterable[str]) -> str:
    return join_truncated(list(map(_truncate_name, names)), _MAX_NAMES)


def _join_changes(changes: _Changes) -> str:
    return _join_sorted(
        translate(t"{_truncate_name(change['case_id'])} ({mark_rule_id(change['rule'])})") for change in changes
    )


def _format_critical_case(
    case_id: str, new_rules: list[str], resampled_rules: list[str], old_rules: list[str], has_old_error: bool
) -> str:
    new = _join_rules(new_rules) if new_rules else translate(t"{_join_rules(resampled_rules)}, when resampled")
    if not old_rules:
        old = translate("old has no result" if has_old_error else "old passes it")
    elif set(old_rules).isdisjoint(new_rules + resampled_rules):
        old = translate(t"old fails it too, but on {_join_rules(old_rules)}")
    else:
        old = translate("old fails it too")
    return translate(t"{_truncate_name(case_id)} ({new}; {old})")


def _format_critical_failures(cases: Sequence[Mapping[str, Any]]) -> str:
    details = _join_sorted(_format_critical_case(**case) for case in cases)
    return translate(t"New fails {pluralize(len(cases), 'critical case')}: {details}.")


def _format_value(measure: str, value: float) -> str:
    return format_percent(value) if measure == "pass rate" else format_decimal(value)


def _format_points(measure: str, value: float) -> str:
    points = format_decimal(value)
    return translate(t"{points} points", "rate") if measure == "pass rate" else translate(t"{points} points", "score")


def _format_drop(
    measure: str,
    old: float,
    new: float,
    status: str,
    excludes_accepted: bool,
    round_count: int,
    resampled_drop: float,
    category: str | None,
    **_: object,
) -> str:
    name, drop = _MEASURE_NAMES[measure], _format_points(measure, old - new)
    start, end = _format_value(measure, old), _format_value(measure, new)
    if category is None:
        text = translate(t"The {name} fell {drop}, from {start} to {end}")
    else:
        category_name = _truncate_name(translate_category(category))
        text = translate(t'In the category "{category_name}", the {name} fell {drop}, from {start} to {end}')
    if excludes_accepted:
        text = translate(t"{text}, leaving out what gate.accept covers")
    if round_count:
        rounds, change = pluralize(round_count, "resampling round"), _format_points(measure, abs(resampled_drop))
        if resampled_drop > 0:
            text = translate(t"{text}; in {rounds} it fell {change}")
        else:
            text = translate(
                t"{text}; in {rounds} it rose {change}" if resampled_drop else t"{text}; in {rounds} it did not move"
            )
    return translate(t"{text}. {_DROP_CONCLUSIONS[status]}")


def _format_change_counts(case_count: int, categories: Mapping[str, int], rules: Mapping[str, int]) -> str:
    by_category = [
        translate(t"{count:,} in {_truncate_name(translate_category(name))}") for name, count in categories.items()
    ]
    by_rule = [translate(t"{count:,} on the rule {mark_rule_id(name)}") for name, count in rules.items()]
    groups = [join_truncated(group, _MAX_NAMES) for group in (by_category, by_rule) if group]
    cases = pluralize(case_count, "case")
    return translate(t"{cases} ({join_texts(groups, 'statements')})") if groups else cases


def _format_trade(regressions: Mapping[str, Any], fixes: Mapping[str, Any], pass_rate_change: float | None) -> str:
    broken, fixed = _format_change_counts(**regressions), _format_change_counts(**fixes)
    text = translate(t"New breaks {broken} and fixes {fixed}." if fixes["case_count"] else t"New breaks {broken}.")
    if pass_rate_change is None:
        return text
    return translate(t"{text} Net change in the pass rate: {format_decimal(pass_rate_change, is_signed=True)} points.")


def _format_case_errors(case_count: int, case_ids: Sequence[str], side: str, error: str) -> str:
    cause = map_values(truncate_values(error, _MAX_ERROR_CHARS), lambda text: text.removesuffix("."))
    return translate(
        t"{case_count - len(case_ids):,} of {pluralize(case_count, 'case')} could be scored; "
        t"{_join_ids(case_ids)} had an error ({translate_keyword(side)}: {cause})."
    )


def _format_pass(case_count: int, has_waived_findings: bool, measures: Sequence[Mapping[str, Any]]) -> str:
    def format_measure(measure: str, old: float, new: float) -> str:
        name, start, end = _MEASURE_NAMES[measure], _format_value(measure, old), _format_value(measure, new)
        return translate(t"the {name} stayed at {end}" if old == new else t"the {name} went from {start} to {end}")

    cases, movements = pluralize(case_count, "case"), join_texts((format_measure(**item) for item in measures), "and")
    if has_waived_findings:
        return translate(t"Nothing fails the gate in {cases}; {movements}.")
    return translate(t"No confirmed regression in {cases}; {movements}.")


def _format_token_limit(exhausted_count: int, case_count: int, parameter: str, limit: object = ...) -> str:
    setting = parameter if limit is ... else f"{parameter}: {limit}"
    return translate(
        t"In {exhausted_count:,} of {pluralize(case_count, 'case')}, the replies reached the token limit ({setting}) "
        t"before any answer, as when reasoning uses all of it. Raise the limit, or lower the reasoning effort."
    )


def _format_preference(worse_count: int, better_count: int, is_significant: bool) -> str:
    conclusion = translate("That is statistically significant." if is_significant else "That could be noise.")
    cases = pluralize(worse_count, "case")
    return translate(t"The judge preferred old in {cases} and new in {better_count:,}. {conclusion}")


_TEMPLATES: dict[str, Callable[..., str]] = {
    # Failures.
    "new_vetoes": lambda case_count, changes: translate(
        t"New introduces a veto hit in {pluralize(case_count, 'case')}: {_join_changes(changes)}."
    ),
    "new_only_vetoes": lambda case_count, changes: translate(
        t"Only new hits a veto in {pluralize(case_count, 'case')}: {_join_changes(changes)}. "
        t"With any_veto in gate.fail_on, one hit fails the run."
    ),
    "trade": _format_trade,
    "critical_failures": _format_critical_failures,
    "confirmed_regressions": lambda changes: translate(
        t"{pluralize(len(changes), 'confirmed regression')}: {_join_changes(changes)}."
    ),
    "significant_balance": lambda worse_count, better_count, changes: translate(
        t"{pluralize(worse_count, 'case')} got worse and {better_count:,} better, which is statistically significant: "
        t"{_join_changes(changes)}."
    ),
    "suite_drop": _format_drop,
    "preference_for_old": _format_preference,
    # Inconclusive results.
    "unconfirmed_regressions": lambda changes: translate(
        t"{pluralize(len(changes), 'unconfirmed regression')}: {_join_changes(changes)}."
    ),
    "unsampled_critical_cases": lambda case_ids: translate(
        t"Resampling {pluralize(len(case_ids), 'critical case')} ended in an error: {_join_ids(case_ids)}."
    ),
    "case_errors": _format_case_errors,
    "token_limit": _format_token_limit,
    "no_passing_case": lambda: translate("No case passes with new."),
    "no_rules": lambda: translate(
        "No selected case has a rule, so any prompt that replies would pass. Add must_include, must_not_include or "
        "an expected answer to the cases, or checks, vetoes or a rubric to suite.yaml."
    ),
    "identical_sides": lambda old, new: translate(
        t"Old ({_truncate_name(old)}) and new ({_truncate_name(new)}) are identical, so nothing was compared. "
        t"Edit new, or name the changed version with --new. To pass when nothing changed, use --old git:REF or "
        t"--old baseline."
    ),
    "misspelt_tool": lambda name, called_name: translate(
        t'A check names the tool "{_truncate_name(name)}", which no reply calls. Did you mean '
        t'"{_truncate_name(called_name)}"? Correct the name, or mark it as_written if it is meant.'
    ),
    "mismatched_tool_arguments": lambda name, checked, called: translate(
        t'A check on the tool "{_truncate_name(name)}" has the arguments {_truncate_name(checked)}, which no call '
        t"has. One call has {_truncate_name(called)}. Correct the names and types, or mark the call as_written if it "
        t"is meant."
    ),
    "edited_since_baseline": lambda source: translate(
        t"Both sides are {_truncate_name(source)}, which differs from the saved baseline, so this is no drift check "
        t"and the edit was not tested. Run with --old baseline."
    ),
    "same_app_code": lambda source: translate(
        t"Both sides ran the current code of {_truncate_name(source)}, so nothing was compared: a version only labels "
        t"cached replies. Use --old git:REF or --old baseline."
    ),
    "unreliable_judge": lambda warning: translate(t"The verdict would rest on an unreliable judge. {warning}"),
    # Passes and notes.
    "pass": _format_pass,
    "background_veto": lambda rule, old_hit_count, old_sample_count, new_hit_count, new_sample_count: translate(
        t"New hits the veto {mark_rule_id(rule)}, but old does so about as often: {new_hit_count:,} of "
        t"{new_sample_count:,} replies against {old_hit_count:,} of {old_sample_count:,}."
    ),
    "cleared_critical_cases": lambda case_ids: translate(
        t"New failed {pluralize(len(case_ids), 'critical case')} rarely, or about as often as old: "
        t"{_join_ids(case_ids)}."
    ),
    "flaky_regressions": lambda changes: translate(
        t"Resampling did not confirm {pluralize(len(changes), 'regression')}: {_join_changes(changes)}."
    ),
    "accepted_regressions": lambda changes: translate(
        t"gate.accept lets {pluralize(len(changes), 'regression')} through: {_join_changes(changes)}."
    ),
    "expired_acceptances": lambda changes: translate(
        t"gate.accept names another old version for {_join_changes(changes)}, so it does not apply."
    ),
    # Addenda.
    "critical_not_acceptable": lambda: translate(
        "gate.accept does not cover a critical case: change the case, or unmark it."
    ),
    "insignificant_balance": lambda worse_count, better_count: translate(
        t"{pluralize(better_count, 'case')} improved and {worse_count:,} got worse. New's replies can't be resampled, "
        t"so a regression can't be told from noise. Accept it with `promptreg accept`, or remove regression from "
        t"gate.fail_on to gate on drops alone."
    ),
    "other_category_drops": lambda categories: translate(
        t"Other categories that fell: {_join_in_order(map(translate_category, categories))}."
    ),
    "most_failed_rule": lambda rule, case_count: translate(
        t"{pluralize(case_count, 'case')} broke {mark_rule_id(rule)}."
    ),
    "shared_vetoes": lambda rules: translate(
        t"Both sides hit {join_truncated(list(map(mark_rule_id, rules)), _MAX_NAMES)}."
    ),
    "not_in_fail_on": lambda setting: translate(t'gate.fail_on leaves out "{setting}".'),
    "drop_accepted": lambda: translate("gate.accept_drops lets it through."),
    # Removals from the suite.
    "pending_removals": lambda descriptions: translate(
        t"This change removes or edits parts of the suite. They still apply until accepted: "
        t"{_join_in_order(descriptions)}."
    ),
    "unrestored_removals": lambda descriptions, error: translate(
        t"This change removes or edits parts of the suite. They could not be restored, and are not accepted: "
        t"{_join_in_order(descriptions)}. {truncate_values(error, _MAX_RESTORE_ERROR_CHARS)}"
    ),
    "failing_edited_cases": lambda case_ids: translate(
        t"This change edits the input, context or variables of {pluralize(len(case_ids), 'case')}. New passes before "
        t"the edit and fails after it, and the edit is not accepted: {join_truncated(case_ids, _MAX_NAMES)}."
    ),
    # A run without an old side.
    "first_baseline": lambda pass_count, case_count: translate(
        t"There is no old side yet, so new ran alone: {pass_count:,} of {case_count:,} pass."
    ),
    "first_baseline_failures": lambda case_ids: translate(t"Not passing: {join_truncated(case_ids)}."),
    "first_baseline_errors": lambda error_count, case_count, error: translate(
        t"{error_count:,} of {case_count:,} cases ended in an error: {truncate_values(error, _MAX_ERROR_CHARS)}"
    ),
}

"""The gate's entry point. It gets fresh samples only through a callback, so its error rates can be simulated."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import (
    CaseResult,
    Change,
    Comparison,
    ConfirmationStatus,
    DropResult,
    Pair,
    Preference,
)
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import GateSettings, ModelSettings
from promptreg_nb.gate.case_comparison import compare_case
from promptreg_nb.gate.confirmation import RegressionCandidate
from promptreg_nb.gate.metrics import compute_category_metrics, compute_dimension_metrics, compute_summary
from promptreg_nb.gate.resampling import run_tests
from promptreg_nb.gate.rule_deltas import RuleDelta, compute_rule_deltas, describe_delta
from promptreg_nb.gate.rule_failures import get_violated_vetoes
from promptreg_nb.gate.rule_items import has_new_veto_hit, has_shared_veto_hit
from promptreg_nb.gate.sampler import ConfirmationSampler, SampleFunction
from promptreg_nb.gate.sign_tests import CaseBalance, count_changed_cases, count_preferred_cases
from promptreg_nb.gate.suite_drops import SuiteDrop
from promptreg_nb.gate.token_limit import explain_exhausted_cases
from promptreg_nb.gate.unreliable_judge import decide_without_judge
from promptreg_nb.gate.verdict import GateFindings, decide_verdict
from promptreg_nb.gate.veto_attribution import list_new_vetoes
from promptreg_nb.utils.hashing import strip_version_label
from promptreg_nb.utils.i18n import translate_lazy

# The notes of the `gate.accept` entries that apply, by case id and rule id.
type _AcceptanceNotes = dict[str, dict[str, str]]

_STATUS_ORDER = ("confirmed", "unconfirmed", "flaky")


def run_gate(
    cases: Sequence[Case],
    samples: Pair[Mapping[str, list[Sample]]],
    settings: GateSettings,
    *,
    old_version: str,
    sample_fn: SampleFunction,
    can_sample: Pair[bool],
    preferences: Mapping[str, list[Preference]] | None = None,
    scale: tuple[int, int] = (1, 5),
    accepted_drops: Mapping[str | None, str] | None = None,
    generator: ModelSettings | None = None,
    chance_warnings: Sequence[str] = (),
    fail_fast: bool = False,
) -> Comparison:
    """Compare the graded `samples` of both sides, calling `sample_fn` for confirmation samples.

    `scale` is the rubric's, and `generator` is new's. `accepted_drops` maps a category, or None for the entire suite,
    to the note that accepts its drop. `chance_warnings` is not empty if calibration found the judge at chance.
    With `fail_fast`, no sample is requested once the verdict is "fail", so other findings stay unconfirmed.
    """
    notes, drop_notes = _index_acceptances(settings, old_version), accepted_drops or {}
    results, candidates, fix_candidates = _compare_cases(cases, samples, settings, notes, preferences)
    sampler = ConfirmationSampler(sample_fn, can_sample, settings.confirm)
    tests = run_tests(
        results,
        candidates,
        fix_candidates,
        waived=notes,
        accepted_categories=drop_notes.keys(),
        settings=settings,
        sampler=sampler,
        # A failure that rests on an unreliable judge is not final.
        fail_fast=fail_fast and not chance_warnings,
    )
    preference = _find_preference_for_old(results, notes, settings.max_drop)
    fixes = [fix.to_change() for fix in fix_candidates]
    regressions = [candidate.to_change() for candidate in candidates if candidate.is_regression]
    background_rules = {veto.rule for veto in tests.background_vetoes}
    changes = regressions + _find_late_vetoes(results, notes, regressions, background_rules)
    new_vetoes, new_only_vetoes = _select_veto_hits(results, notes, _filter_unaccepted(changes))
    acceptance_keys = {(entry.case_id, entry.rule) for entry in settings.accept}
    findings = GateFindings(
        results=results,
        summary=compute_summary(results),
        regressions=_filter_unaccepted(regressions),
        fixes=fixes,
        new_vetoes=[change for change in new_vetoes if change.rule not in background_rules],
        new_only_vetoes=new_only_vetoes if "any_veto" in settings.fail_on else [],
        background_vetoes=tests.background_vetoes,
        critical=tests.critical,
        accepted=[change for change in changes if change.accepted is not None],
        expired=[change for change in _filter_unaccepted(changes) if (change.case_id, change.rule) in acceptance_keys],
        shared_vetoes=_list_shared_vetoes(results),
        drops=tests.drops,
        preference=preference,
        accepted_categories=drop_notes.keys(),
        balance=None if sampler.max_samples else _compute_balance(results, candidates, fixes, notes, settings),
        unmeasured=explain_exhausted_cases(results, generator),
    )
    comparison = Comparison(
        gate=decide_verdict(findings, settings),
        summary=findings.summary,
        categories=compute_category_metrics(results),
        dimensions=compute_dimension_metrics(results, scale),
        regressions=sorted(changes, key=lambda change: _STATUS_ORDER.index(change.status)),
        fixes=sorted(fixes, key=lambda change: _STATUS_ORDER.index(change.status)),
        cases=results,
        drops=_list_drop_results(tests.drops, preference, drop_notes),
    )
    if not chance_warnings:
        return comparison
    rerun_gate = partial(
        run_gate,
        cases,
        settings=settings,
        old_version=old_version,
        can_sample=can_sample,
        accepted_drops=accepted_drops,
    )
    return replace(comparison, gate=decide_without_judge(comparison, chance_warnings[0], rerun_gate))


def _index_acceptances(settings: GateSettings, old_version: str) -> _AcceptanceNotes:
    notes: _AcceptanceNotes = {}
    for entry in settings.accept:
        if strip_version_label(entry.old) == strip_version_label(old_version):
            notes.setdefault(entry.case_id, {})[entry.rule] = entry.note
    return notes


def _compare_cases(
    cases: Sequence[Case],
    samples: Pair[Mapping[str, list[Sample]]],
    settings: GateSettings,
    notes: _AcceptanceNotes,
    preferences: Mapping[str, list[Preference]] | None,
) -> tuple[list[CaseResult], list[RegressionCandidate], list[RegressionCandidate]]:
    """Return each case's result, the regression candidates, and the fixes."""
    results, candidates, fixes = [], [], []
    for case in cases:
        pair = Pair(samples.old.get(case.case_id, []), samples.new.get(case.case_id, []))
        deltas = compute_rule_deltas(pair.old, pair.new, settings.max_case_drop)
        case_preferences = None if preferences is None else preferences.get(case.case_id, [])
        results.append(result := compare_case(case, pair, deltas, settings, case_preferences))
        for delta in deltas:
            if delta.direction == "better":
                fixes.append(RegressionCandidate(result, delta))
            else:
                candidates.append(RegressionCandidate(result, delta, notes.get(case.case_id, {}).get(delta.rule)))
    return results, candidates, fixes


def _filter_unaccepted(changes: Sequence[Change]) -> list[Change]:
    return [change for change in changes if change.accepted is None]


def _select_veto_hits(
    results: Sequence[CaseResult], notes: _AcceptanceNotes, changes: Sequence[Change]
) -> tuple[list[Change], list[Change]]:
    """Return the `changes` that are vetoes which no sample of old hits, and which old's first samples do not hit."""
    new_keys = {(result.case_id, rule) for result in results for rule in list_new_vetoes(result, notes)}
    new_only_keys = new_keys | {
        (result.case_id, rule)
        for result in results
        for rule in get_violated_vetoes(result.new)
        if has_new_veto_hit(rule, result.old, result.new)
    }
    return (
        [change for change in changes if (change.case_id, change.rule) in new_keys],
        [change for change in changes if (change.case_id, change.rule) in new_only_keys],
    )


def _find_late_vetoes(
    results: Sequence[CaseResult], notes: _AcceptanceNotes, regressions: Sequence[Change], background_rules: set[str]
) -> list[Change]:
    """Return the vetoes that new hit only in confirmation samples, and that are not among `regressions`."""
    regression_keys = {(change.case_id, change.rule) for change in regressions}
    changes = []
    for result in results:
        for rule, kind in get_violated_vetoes(result.confirm_new).items():
            others = result.old + result.confirm_old + result.new
            if (result.case_id, rule) not in regression_keys and has_new_veto_hit(rule, others, result.confirm_new):
                evidence = describe_delta(RuleDelta(rule, kind, "worse", 0), result.confirm_old, result.confirm_new)
                detail, note = (
                    translate_lazy(t"seen only when resampled: {evidence}"),
                    notes.get(result.case_id, {}).get(rule),
                )
                status: ConfirmationStatus = "flaky" if rule in background_rules else "unconfirmed"
                changes.append(Change(result.case_id, rule, status, detail, note))
    return changes


def _list_shared_vetoes(results: Sequence[CaseResult]) -> list[str]:
    """Return the ids of the vetoes that both sides hit on some case, the most frequent first."""
    counts: Counter[str] = Counter()
    for result in results:
        old, new = result.old + result.confirm_old, result.new + result.confirm_new
        counts.update(rule for rule in get_violated_vetoes(new) if has_shared_veto_hit(rule, old, new))
    return sorted(counts, key=lambda rule: (-counts[rule], rule))


def _compute_balance(
    results: Sequence[CaseResult],
    candidates: Sequence[RegressionCandidate],
    fixes: Sequence[Change],
    notes: _AcceptanceNotes,
    settings: GateSettings,
) -> CaseBalance:
    changed_ids = {candidate.result.case_id for candidate in candidates} | {fix.case_id for fix in fixes}
    changed = [result for result in results if result.case_id in changed_ids]
    return count_changed_cases(changed, notes, settings.max_case_drop)


def _find_preference_for_old(
    results: Sequence[CaseResult], notes: _AcceptanceNotes, max_drop: float
) -> CaseBalance | None:
    """Return the pairwise judge's counts, if old's lead exceeds `max_drop` percent of the cases that it judged."""
    balance = count_preferred_cases(results, notes)
    judged_count = sum(bool(result.preferences) for result in results)
    return balance if 100 * (balance.worse_count - balance.better_count) > max_drop * judged_count else None


def _list_drop_results(
    drops: Sequence[SuiteDrop], preference: CaseBalance | None, notes: Mapping[str | None, str]
) -> list[DropResult]:
    rows = [
        DropResult(drop.measure, drop.status, drop.category, notes.get(drop.category, notes.get(None)))
        for drop in drops
    ]
    if preference:
        status: ConfirmationStatus = "confirmed" if preference.is_significant else "flaky"
        rows.append(DropResult("preference", status, accepted=notes.get(None)))
    return rows

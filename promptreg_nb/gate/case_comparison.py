"""Compares the old and new samples of one case: win, tie, loss, both vetoed or error."""

from collections.abc import Sequence

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import SIDES, CaseOutcome, CaseResult, Pair, Preference, find_case_error
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.rule_ids import join_rule_ids
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.gate.rule_deltas import RuleDelta, compute_rule_deltas
from promptreg_nb.gate.rule_failures import get_violated_vetoes
from promptreg_nb.gate.totals import compute_total_drop, describe_totals
from promptreg_nb.utils.i18n import translate_lazy


def compare_samples(
    case: Case, samples: Pair[list[Sample]], settings: GateSettings, preferences: list[Preference] | None = None
) -> CaseResult:
    """Compare the graded `samples` of `case`. `preferences` is None unless the judge is pairwise."""
    deltas = compute_rule_deltas(samples.old, samples.new, settings.max_case_drop)
    return compare_case(case, samples, deltas, settings, preferences)


def compare_case(
    case: Case,
    samples: Pair[list[Sample]],
    deltas: Sequence[RuleDelta],
    settings: GateSettings,
    preferences: list[Preference] | None,
) -> CaseResult:
    """Return what `compare_samples` does, for a caller that has already computed the `deltas` of `samples`."""
    outcome, explanation = _compare_rules(samples, deltas) or (
        _compare_totals(samples, settings.tie_margin) if preferences is None else _compare_preferences(preferences)
    )
    return CaseResult(
        case.case_id,
        case.category,
        case.input,
        outcome,
        samples.old,
        samples.new,
        context=case.context,
        expected_behavior=case.expected_behavior,
        vars=case.vars,
        critical=case.critical,
        split=case.split,
        why=explanation,
        unstable=_is_unstable(samples.old) or _is_unstable(samples.new),
        preferences=preferences or [],
        turns=case.turns,
        tool_results=case.tool_results,
        simulated_user=case.simulated_user,
    )


def compute_preference_lead(preferences: Sequence[Preference]) -> int:
    """Return the number of pairs that new won, minus the number that old won."""
    winners = [preference.winner for preference in preferences]
    return winners.count("new") - winners.count("old")


def _compare_rules(samples: Pair[list[Sample]], deltas: Sequence[RuleDelta]) -> tuple[CaseOutcome, str] | None:
    """Return the outcome that errors, vetoes or checks decide, or None if they do not differ."""
    if error := find_case_error(samples.old, samples.new):
        return "error", translate_lazy(t"{translate_keyword(error.side)}: {error.message}")
    old_vetoes, new_vetoes = (join_rule_ids(sorted(get_violated_vetoes(samples[side]))) for side in SIDES)
    if old_vetoes and new_vetoes:
        text = (
            translate_lazy(t"both hit {new_vetoes}")
            if old_vetoes == new_vetoes
            else translate_lazy(t"old hit {old_vetoes}; new hit {new_vetoes}")
        )
        worse = [delta.rule for delta in deltas if delta.direction == "worse" and (delta.items or not delta.is_veto)]
        return "both_vetoed", translate_lazy(t"{text}; new is worse on {join_rule_ids(worse)}") if worse else text
    if old_vetoes or new_vetoes:
        return (
            ("loss", translate_lazy(t"new hit {new_vetoes}"))
            if new_vetoes
            else ("win", translate_lazy(t"old hit {old_vetoes}"))
        )
    check_deltas = [delta for delta in deltas if delta.kind == "check"]
    if worse := [delta.rule for delta in check_deltas if delta.direction == "worse"]:
        return "loss", translate_lazy(t"new broke {join_rule_ids(worse)}")
    if better := [delta.rule for delta in check_deltas if delta.direction == "better"]:
        return "win", translate_lazy(t"new met {join_rule_ids(better)}")
    return None


def _compare_totals(samples: Pair[list[Sample]], tie_margin: float) -> tuple[CaseOutcome, str]:
    drop = compute_total_drop(samples.old, samples.new)
    if abs(drop) > tie_margin:
        return "loss" if drop > 0 else "win", describe_totals(samples.old, samples.new)
    return "tie", translate_lazy(t"scores are within {tie_margin:g} points") if drop else translate_lazy(
        "no rule or score tells them apart"
    )


def _compare_preferences(preferences: Sequence[Preference]) -> tuple[CaseOutcome, str]:
    lead = compute_preference_lead(preferences)
    if not lead:
        return "tie", translate_lazy("the judge preferred neither")
    return (
        ("win", translate_lazy("the judge preferred new"))
        if lead > 0
        else ("loss", translate_lazy("the judge preferred old"))
    )


def _is_unstable(samples: Sequence[Sample]) -> bool:
    return len(samples) > 1 and len({sample.state for sample in samples} - {"error"}) > 1

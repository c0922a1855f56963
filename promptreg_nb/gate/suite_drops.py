"""Detects a suite-wide drop in the pass rate or the mean total, and tests its significance."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from promptreg_nb.domain.comparison import CaseResult, ConfirmationStatus
from promptreg_nb.domain.sample import SCORE_RULE, TOTAL_RULE, Sample
from promptreg_nb.gate.rule_failures import get_failed_rules
from promptreg_nb.gate.sampler import ConfirmationSampler
from promptreg_nb.gate.totals import compute_mean_drop, list_comparable_totals
from promptreg_nb.stats.significance import compute_stratified_p

# For a test that is applied once. One-sided, to agree with a 95% interval.
SIGNIFICANCE_LEVEL = 0.025
# For a test that is repeated after every round.
_INTERIM_SIGNIFICANCE_LEVEL = 0.005
_MAX_ROUNDS = 8
# A round with replies for a smaller fraction of the cases is not representative of the suite.
_MIN_ROUND_COVERAGE = 0.9

# The ids of the rules that `gate.accept` waives, by case id.
type WaivedRules = Mapping[str, Collection[str]]
# Maps one side's samples and the case's waived rules to the values that are averaged.
type _MeasureFunction = Callable[[Sequence[Sample], Collection[str]], list[float]]
# The old values and the new values of each case.
type _PairedValues = list[tuple[list[float], list[float]]]


@dataclass(slots=True)
class SuiteDrop:
    """A drop of more than `gate.max_drop`. The fields are the parameters of the reason "suite_drop"."""

    measure: str
    old: float
    new: float
    status: ConfirmationStatus
    excludes_accepted: bool
    # Of the first samples.
    p_value: float
    # None for the entire suite.
    category: str | None = None
    round_count: int = 0
    # The drop in the `round_count` confirmation rounds.
    resampled_drop: float = 0.0


def _list_pass_values(samples: Sequence[Sample], waived: Collection[str]) -> list[float]:
    return [
        100.0
        * (sample.state == "passed" or (bool(waived) and all(rule in waived for rule in get_failed_rules([sample]))))
        for sample in samples
        if sample.state != "error"
    ]


def _list_total_values(samples: Sequence[Sample], waived: Collection[str]) -> list[float]:
    return [] if TOTAL_RULE in waived or SCORE_RULE in waived else list_comparable_totals(samples)


_MEASURES: dict[str, _MeasureFunction] = {"pass rate": _list_pass_values, "mean total": _list_total_values}


def find_drops(
    results: Sequence[CaseResult], waived: WaivedRules, max_drop: float, *, can_confirm: bool, test_count: int = 1
) -> list[SuiteDrop]:
    """Return each measure that drops by more than `max_drop`. It is "confirmed" if it is already significant.

    `test_count` groups of cases share the significance level (Bonferroni).
    """
    drops = []
    for name, measure in _MEASURES.items():
        values = _measure_cases(((result.case_id, result.old, result.new) for result in results), measure, waived)
        if values and _compute_drop(values) > max_drop:
            alpha = _INTERIM_SIGNIFICANCE_LEVEL if can_confirm else SIGNIFICANCE_LEVEL
            p_value = compute_stratified_p(values)
            status: ConfirmationStatus = "confirmed" if test_count * p_value <= alpha else "unconfirmed"
            old, new = (fmean([fmean(case[side]) for case in values]) for side in (0, 1))
            drops.append(SuiteDrop(name, old, new, status, bool(waived), p_value))
    return drops


def confirm_drops(
    drops: Sequence[SuiteDrop],
    results: Sequence[CaseResult],
    waived: WaivedRules,
    max_drop: float,
    sampler: ConfirmationSampler,
) -> None:
    """Resample all of `results` in rounds, until one of `drops` is significant or all are dismissed."""
    max_rounds, has_old = min(_MAX_ROUNDS, sampler.max_samples), sampler.can_sample_old
    for round_count in range(1, max_rounds + 1):
        pending = [drop for drop in drops if drop.status == "unconfirmed"]
        if not pending or any(drop.status == "confirmed" for drop in drops):
            return
        sampler.ensure_samples(results, round_count)
        if sum(_has_round(result, round_count, has_old) for result in results) < _MIN_ROUND_COVERAGE * len(results):
            return
        fresh = [
            (case.case_id, case.confirm_old[:round_count] if has_old else case.old, case.confirm_new[:round_count])
            for case in results
        ]
        for drop in pending:
            if values := _measure_cases(fresh, _MEASURES[drop.measure], waived):
                drop.round_count, drop.resampled_drop = round_count, _compute_drop(values)
                # One round is noisy, so the threshold rises to `max_drop` as `round_count` grows.
                if drop.resampled_drop <= max_drop * min(1, round_count / min(3, max_rounds)):
                    drop.status = "flaky"
                elif drop.resampled_drop > max_drop and compute_stratified_p(values) <= _INTERIM_SIGNIFICANCE_LEVEL:
                    drop.status = "confirmed"


def _has_round(result: CaseResult, round_count: int, has_old: bool) -> bool:
    """Return whether round number `round_count` gave `result` a sample without an error on each resampled side."""
    sides = [result.confirm_new, result.confirm_old] if has_old else [result.confirm_new]
    return all(len(side) >= round_count and side[round_count - 1].state != "error" for side in sides)


def _measure_cases(
    cases: Iterable[tuple[str, list[Sample], list[Sample]]], measure: _MeasureFunction, waived: WaivedRules
) -> _PairedValues:
    return [
        (old_values, new_values)
        for case_id, old, new in cases
        if (old_values := measure(old, waived.get(case_id, ())))
        if (new_values := measure(new, waived.get(case_id, ())))
    ]


def _compute_drop(values: _PairedValues) -> float:
    return compute_mean_drop([fmean(old) for old, _ in values], [fmean(new) for _, new in values])

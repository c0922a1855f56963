"""Rates, means and their paired differences. Repeats are averaged within a case first, so each case counts once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from promptreg_nb.domain.comparison import (
    CaseResult,
    CategoryMetrics,
    CriticalCounts,
    DimensionMetrics,
    MeanScore,
    Metrics,
    Pair,
    Summary,
)
from promptreg_nb.domain.sample import Sample
from promptreg_nb.gate.totals import list_totals
from promptreg_nb.stats.intervals import estimate_rate_difference, estimate_score_difference

# The old and the new value of each case.
type _PairedValues = list[tuple[float, float]]


def compute_metrics(results: Sequence[CaseResult]) -> Metrics:
    outcomes = Counter(result.outcome for result in results)
    measured = [result for result in results if result.outcome != "error"]
    rates = [(_compute_pass_rate(result.old), _compute_pass_rate(result.new)) for result in measured]
    scores = [
        (fmean(old), fmean(new))
        for result in measured
        if (old := list_totals(result.old)) and (new := list_totals(result.new))
    ]
    return Metrics(
        cases=len(results),
        win=outcomes["win"],
        tie=outcomes["tie"],
        loss=outcomes["loss"],
        both_vetoed=outcomes["both_vetoed"],
        error=outcomes["error"],
        vetoes=Pair(
            sum(1 for result in results for sample in result.old if sample.vetoes),
            sum(1 for result in results for sample in result.new if sample.vetoes),
        ),
        pass_rate=Pair(*_compute_means(rates)) if rates else Pair(None, None),
        mean_score=MeanScore(*_compute_means(scores), len(scores)) if scores else MeanScore(None, None, 0),
        pass_rate_change=estimate_rate_difference(_list_changes(rates)) if rates else None,
        score_change=estimate_score_difference(_list_changes(scores)) if scores else None,
    )


def compute_summary(results: Sequence[CaseResult]) -> Summary:
    critical = [result.new for result in results if result.critical]
    passed = sum(1 for samples in critical if samples and _compute_pass_rate(samples) == 100)
    return Summary(**vars(compute_metrics(results)), critical=CriticalCounts(len(critical), passed))


def compute_category_metrics(results: Sequence[CaseResult]) -> list[CategoryMetrics]:
    """Return the metrics of each category, in order of first occurrence in `results`."""
    grouped = defaultdict(list)
    for result in results:
        grouped[result.category].append(result)
    return [CategoryMetrics(**vars(compute_metrics(group)), category=name) for name, group in grouped.items()]


def compute_dimension_metrics(results: Sequence[CaseResult], scale: tuple[int, int]) -> list[DimensionMetrics]:
    paired: dict[str, _PairedValues] = defaultdict(list)
    for result in results:
        if result.outcome != "error":
            new = _compute_dimension_means(result.new)
            for name, old in _compute_dimension_means(result.old).items():
                if name in new:
                    paired[name].append((old, new[name]))
    return [
        DimensionMetrics(
            name, Pair(*_compute_means(pairs)), estimate_score_difference(_list_changes(pairs), scale[1] - scale[0])
        )
        for name, pairs in paired.items()
    ]


def _compute_dimension_means(samples: Sequence[Sample]) -> dict[str, float]:
    # A vetoed reply may have been scored, but it has no total and counts in no mean.
    scored = [sample.scores for sample in samples if sample.total is not None]
    if len(scored) == 1:
        return {name: entry.score for name, entry in scored[0].items()}
    return {name: fmean([scores[name].score for scores in scored]) for name in scored[0]} if scored else {}


def _compute_pass_rate(samples: Sequence[Sample]) -> float:
    return 100 * [sample.state for sample in samples].count("passed") / len(samples)


def _compute_means(pairs: _PairedValues) -> tuple[float, float]:
    return fmean([old for old, _ in pairs]), fmean([new for _, new in pairs])


def _list_changes(pairs: _PairedValues) -> list[float]:
    return [new - old for old, new in pairs]

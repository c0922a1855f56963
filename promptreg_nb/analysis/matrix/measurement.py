"""Computes a side's quality and cost from a run's report, and the Pareto frontier of the candidates."""

from collections.abc import Sequence
from math import fsum, inf
from statistics import fmean

from promptreg_nb.analysis.matrix.schema import Measurement, Metric
from promptreg_nb.domain.comparison import SideName
from promptreg_nb.domain.report import Report
from promptreg_nb.gate.totals import list_totals
from promptreg_nb.stats.agreement import compute_wilson_interval
from promptreg_nb.stats.intervals import estimate_score_difference
from promptreg_nb.suite.variants.variant import Variant

# Float error in a sum must not decide between candidates of equal cost.
_COST_DIGITS = 12


def measure_side(variant: Variant, report: Report | None, side: SideName, case_count: int) -> Measurement:
    """Return the metrics of `variant`, which is `side` of `report`. The suite has `case_count` selected cases."""
    model = variant.generator.model_name if variant.generator else None
    if report is None:
        return Measurement(prompt=variant.source, model=model, label=variant.label)
    measured = [result.get_samples(side) for result in report.cases if result.outcome != "error"]
    pass_rate = report.summary.pass_rate[side]
    interval = None if pass_rate is None else compute_wilson_interval(pass_rate / 100 * len(measured), len(measured))
    # The summary's mean is over paired cases, which differ from one candidate to the next.
    scores = [fmean(totals) for samples in measured if (totals := list_totals(samples))]
    return Measurement(
        prompt=variant.source,
        model=model,
        label=variant.label,
        cases=len(measured),
        pass_rate=pass_rate,
        mean_score=fmean(scores) if scores else None,
        cost=_compute_cost(report, side, case_count),
        latency_s=report.sides[side].spend.latency_median_s,
        pass_rate_interval=interval,
        mean_score_interval=_estimate_score_interval(scores) if scores else None,
    )


def find_frontier(rows: Sequence[Measurement], case_count: int, metric: Metric = "pass_rate") -> list[int]:
    """Return the indexes of the Pareto-optimal `rows` in cost and `metric`, cheapest first.

    A row is eligible only if its cost is known and it covers all `case_count` cases.
    """
    points = sorted(
        (row.cost, -quality, index)
        for index, row in enumerate(rows)
        if row.cost is not None and row.cases == case_count and (quality := getattr(row, metric)) is not None
    )
    frontier, best = [], (inf, inf)
    for cost, negated_quality, index in points:
        if negated_quality < best[1] or (cost, negated_quality) == best:
            frontier.append(index)
            best = cost, negated_quality
    return frontier


def _compute_cost(report: Report, side: SideName, case_count: int) -> float | None:
    """Return the mean cost of a reply times the replies of a full run, so that a missing reply is not free."""
    samples = [sample for result in report.cases for sample in result.get_samples(side) if sample.reply is not None]
    costs = [sample.cost for sample in samples if sample.cost is not None]
    if not costs or len(costs) < len(samples):
        return None
    return round(fsum(costs) / len(costs) * case_count * report.repeats, _COST_DIGITS)


def _estimate_score_interval(scores: Sequence[float]) -> tuple[float, float]:
    mean = fmean(scores)
    deviation = estimate_score_difference([score - mean for score in scores])
    return max(0.0, mean + deviation.low), min(100.0, mean + deviation.high)

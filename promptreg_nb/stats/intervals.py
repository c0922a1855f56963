"""Intervals for the mean of paired differences, with one difference per case."""

from collections.abc import Sequence
from math import fsum, sqrt
from statistics import NormalDist

from promptreg_nb.domain.comparison import Difference

_Z = NormalDist().inv_cdf(0.975)
_Z_POWER = NormalDist().inv_cdf(0.8)
# The size of a score's pseudo-observations, as a fraction of its scale, unless a case changed by more.
_MIN_PSEUDO_CHANGE_FRACTION = 0.6


def estimate_rate_difference(changes: Sequence[float]) -> Difference:
    """Estimate the mean of pass rate `changes` (-100 to 100). With 1 repeat, this is the Bonett-Price interval."""
    case_count = len(changes)
    low, high = _compute_interval(changes, pseudo_change=100, span=100)
    # Changes that cancel out estimate the suite's noise; a true effect would add its variance to that.
    cancelled = fsum(map(abs, changes)) - abs(fsum(changes))
    noise = 100 * cancelled / case_count
    significant = detectable = 50.0
    # The variance depends on the change being solved for, so both are computed by fixed-point iteration.
    for _ in range(8):
        significant = min(
            100,
            _compute_min_significant_change(noise + significant * (100 - significant), case_count, pseudo_change=100),
        )
        detectable = min(100, significant + _compute_power_margin(noise + detectable * (100 - detectable), case_count))
    return Difference(fsum(changes) / case_count, low, high, case_count, detectable)


def estimate_score_difference(changes: Sequence[float], span: float = 100) -> Difference:
    """Estimate the mean of `changes` in a score whose scale is `span` wide."""
    case_count = len(changes)
    mean = fsum(changes) / case_count
    pseudo_change = max(_MIN_PSEUDO_CHANGE_FRACTION * span, max(map(abs, changes)))
    span = max(span, pseudo_change)
    low, high = _compute_interval(changes, pseudo_change, span)
    variance = fsum((change - mean) ** 2 for change in changes) / max(1, case_count - 1)
    detectable = _compute_min_significant_change(variance, case_count, pseudo_change) + _compute_power_margin(
        variance, case_count
    )
    return Difference(mean, low, high, case_count, min(span, detectable))


def _compute_interval(changes: Sequence[float], pseudo_change: float, span: float) -> tuple[float, float]:
    """Return a 95% interval, after adding the pseudo-observations `pseudo_change` and `-pseudo_change`.

    A small suite often has no change, or misses a rare large one. The unadjusted interval then has zero width.
    """
    padded = [*changes, pseudo_change, -pseudo_change]
    center = fsum(padded) / len(padded)
    margin = _Z * sqrt(fsum((change - center) ** 2 for change in padded)) / len(padded)
    return max(-span, center - margin), min(span, center + margin)


def _compute_min_significant_change(variance: float, case_count: int, pseudo_change: float) -> float:
    """Return the smallest measured change whose interval excludes zero."""
    return _Z * sqrt(case_count * variance + 2 * pseudo_change**2) / case_count


def _compute_power_margin(variance: float, case_count: int) -> float:
    """Return how far a true change must exceed a threshold to be measured above it with 80% power."""
    return _Z_POWER * sqrt(variance / case_count)

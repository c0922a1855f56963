"""Prediction-powered inference (PPI++, by Angelopoulos, Duchi and Zrnic) over a finite set of cases.

The judge has rated every case, and humans a uniform sample of them. The judge's mean is corrected by its mean error on
that sample. Each value is a case's change from old to new, from -100 to 100.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum, hypot, sqrt

lazy from scipy.special import stdtrit

from promptreg_nb.domain.calibration import Correction, CorrectionMeasure, Estimate

# With fewer labels the interval is dominated by pseudo-observations, and spans nearly the entire scale.
MIN_LABEL_COUNT = 10
_SPAN = 100


@dataclass(frozen=True, slots=True)
class _Residuals:
    """The human values minus a weight times the judge's values."""

    mean: float
    variance: float
    pseudo_residual: float
    # A fitted weight costs a degree of freedom.
    fitted_count: int

    def compute_margin(self, label_count: int, unlabelled_fraction: float) -> float:
        """Return the 95% margin. Two pseudo-residuals are added, as a small sample often has no nonzero one."""
        if not unlabelled_fraction:
            return 0.0

        degrees_of_freedom = label_count - 1 - self.fitted_count
        padded = self.variance + 2 * self.pseudo_residual**2 / degrees_of_freedom
        return float(stdtrit(degrees_of_freedom, 0.975)) * sqrt(unlabelled_fraction * padded / label_count)


def estimate_correction(
    measure: CorrectionMeasure,
    human: Sequence[float],
    judge: Sequence[float],
    *,
    judge_mean: float,
    case_count: int,
    has_repeats: bool = False,
) -> Correction | None:
    """Return the corrected mean of `measure`, or None if there are too few labels.

    `human` and `judge` are the sample's values, and `judge_mean` is over all `case_count` cases. `has_repeats` means
    that a case has more pairs of replies than the labelled one, so labelling every case leaves replies unlabelled.
    """
    label_count = len(human)
    if label_count < MIN_LABEL_COUNT and (label_count < max(case_count, 3) or has_repeats):
        return None

    def get_unlabelled_fraction(count: int) -> float:
        return 1.0 if has_repeats else 1 - count / case_count

    weight = _fit_weight(human, judge)
    human_only, residuals = _compute_residuals(human, judge, 0), _compute_residuals(human, judge, weight)
    value, margin = (
        residuals.mean + weight * judge_mean,
        residuals.compute_margin(label_count, get_unlabelled_fraction(label_count)),
    )
    counts = range(label_count + 1, case_count + 1)
    halving_index = bisect_left(
        counts, True, key=lambda count: residuals.compute_margin(count, get_unlabelled_fraction(count)) <= margin / 2
    )
    return Correction(
        measure,
        case_count,
        label_count,
        judge_mean,
        labels_only=_build_estimate(
            human_only.mean, human_only.compute_margin(label_count, get_unlabelled_fraction(label_count))
        ),
        corrected=_build_estimate(value, margin),
        like_cases=_build_estimate(value, hypot(margin, human_only.compute_margin(case_count, 1))),
        judge_weight=weight,
        more_to_halve=halving_index + 1 if halving_index < len(counts) else None,
    )


def _fit_weight(human: Sequence[float], judge: Sequence[float]) -> float:
    """Return the weight, 0 to 1, that minimizes the residual variance. An uninformative judge gets 0."""
    if min(judge) == max(judge):
        return 0.0
    center = fsum(judge) / len(judge)
    covariance = fsum(
        human_value * (judge_value - center) for human_value, judge_value in zip(human, judge, strict=True)
    )
    return min(1.0, max(0.0, covariance / fsum((judge_value - center) ** 2 for judge_value in judge)))


def _compute_residuals(human: Sequence[float], judge: Sequence[float], weight: float) -> _Residuals:
    residuals = [human_value - weight * judge_value for human_value, judge_value in zip(human, judge, strict=True)]
    mean, fitted_count = fsum(residuals) / len(residuals), int(weight > 0)
    variance = fsum((residual - mean) ** 2 for residual in residuals) / (len(residuals) - 1 - fitted_count)
    # The residual of a typical case, if the human rating were the opposite of the judge's.
    pseudo_residual = _SPAN + weight * fsum(map(abs, judge)) / len(judge)
    return _Residuals(mean, variance, pseudo_residual, fitted_count)


def _build_estimate(value: float, margin: float) -> Estimate:
    return Estimate(*(min(_SPAN, max(-_SPAN, bound)) for bound in (value, value - margin, value + margin)))

"""Inter-rater agreement, with 95% intervals."""

from collections import Counter
from collections.abc import Hashable, Sequence
from math import atanh, sqrt, tanh
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
lazy from scipy.stats import kendalltau, spearmanr

from promptreg_nb.domain.calibration import Agreement, Estimate, OrderAgreement, Proportion, RankCorrelation

_Z = NormalDist().inv_cdf(0.975)


def estimate_proportion(count: int, n: int) -> Proportion:
    """Return `count` out of `n` as a percentage, with the Wilson score interval."""
    return Proportion(100 * count / n, *compute_wilson_interval(count, n), count, n)


def compute_wilson_interval(count: float, n: int) -> tuple[float, float]:
    """Return the 95% interval of `count` out of `n`, in percent. `count` may be a sum of rates."""
    center = (count + _Z**2 / 2) / (n + _Z**2)
    margin = _Z * sqrt(count * (n - count) / n + _Z**2 / 4) / (n + _Z**2)
    return max(0.0, 100 * (center - margin)), min(100.0, 100 * (center + margin))


def compute_agreement(pairs: Sequence[tuple[str, str]], labels: Sequence[str]) -> Agreement:
    """Return accuracy and Cohen's kappa for `pairs`, each item's two ratings. `labels` lists the possible ratings."""
    counts = Counter(pairs)
    confusion = {first: {second: counts[first, second] for second in labels} for first in labels}
    matching = estimate_proportion(sum(counts[label, label] for label in labels), len(pairs)) if pairs else None
    observed = [label for label in labels if any(label in pair for pair in counts)]
    kappa = (
        _estimate_kappa(np.array([[counts[a, b] for b in observed] for a in observed], float))
        if len(observed) > 1
        else None
    )
    return Agreement(
        n=len(pairs),
        accuracy=matching.value if matching else None,
        accuracy_interval=(matching.low, matching.high) if matching else None,
        kappa=kappa.value if kappa else None,
        kappa_interval=(kappa.low, kappa.high) if kappa else None,
        confusion=confusion,
    )


def _estimate_kappa(table: NDArray[np.float64]) -> Estimate:
    value, _ = compute_kappa_with_error(table)
    # Add three pseudo-counts, spread evenly: else perfect agreement on five items would have a zero-width interval.
    center, error = compute_kappa_with_error(table + 3 / table.size)
    return Estimate(value, max(-1.0, min(value, center - _Z * error)), min(1.0, max(value, center + _Z * error)))


def compute_kappa_with_error(table: NDArray[np.float64]) -> tuple[float, float]:
    """Return Cohen's kappa of the contingency `table`, with the standard error of Fleiss, Cohen and Everitt."""
    proportions = table / table.sum()
    rows, columns = proportions.sum(axis=1), proportions.sum(axis=0)
    chance_agreement = rows @ columns
    kappa = (proportions.trace() - chance_agreement) / (1 - chance_agreement)
    influence = np.eye(len(table)) - (1 - kappa) * np.add.outer(columns, rows)
    variance = (proportions * (influence - (proportions * influence).sum()) ** 2).sum() / table.sum()
    return float(kappa), sqrt(variance) / float(1 - chance_agreement)


def compute_order_agreement(
    verdicts: Sequence[tuple[Hashable, Hashable]], labels: Sequence[Hashable]
) -> OrderAgreement:
    """Return a judge's accuracy and consistency, from its `verdicts` on each pair in both orders."""
    correct_counts = [
        (first == label) + (second == label) for (first, second), label in zip(verdicts, labels, strict=True)
    ]
    matching = sum(first == second for first, second in verdicts)
    return OrderAgreement(
        50 * sum(correct_counts) / len(correct_counts),
        estimate_proportion(correct_counts.count(2), len(correct_counts)),
        estimate_proportion(matching, len(correct_counts)),
    )


def compute_rank_correlation(
    first: Sequence[float], second: Sequence[float], independent_count: int | None = None
) -> RankCorrelation | None:
    """Return Spearman's rho, with the Bonett-Wright interval, and Kendall's tau-b; None if a rater is constant.

    `independent_count` is the effective sample size, for clustered items such as the replies of one case.
    """
    if len(set(first)) < 2 or len(set(second)) < 2:
        return None

    rho, n = float(spearmanr(first, second).statistic), independent_count or len(first)
    low, high = -1.0, 1.0
    if n > 3:
        # Clamped away from -1 and 1, where the interval would have zero width at any sample size.
        center, margin = atanh(max(1 / n - 1, min(1 - 1 / n, rho))), _Z * sqrt((1 + rho**2 / 2) / (n - 3))
        low, high = min(rho, tanh(center - margin)), max(rho, tanh(center + margin))
    return RankCorrelation(Estimate(rho, low, high), float(kendalltau(first, second).statistic))

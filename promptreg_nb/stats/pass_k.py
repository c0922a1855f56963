"""pass^k: the probability that k independent samples of a case all pass (Yao et al., 2024, tau-bench)."""

from collections import Counter
from collections.abc import Iterable
from math import comb


def estimate_pass_k(counts: Iterable[tuple[int, int]]) -> list[float]:
    """Return pass^1, pass^2, ... from 0 to 100, given each case's `(pass_count, sample_count)`.

    The estimator is unbiased. k stops at the smallest `sample_count`, so that every value covers the same cases.
    """
    case_counts = Counter(counts)
    max_k = min((sample_count for _, sample_count in case_counts), default=0)
    return [
        100
        * sum(weight * (comb(passed, k) / comb(total, k)) for (passed, total), weight in case_counts.items())
        / case_counts.total()
        for k in range(1, max_k + 1)
    ]

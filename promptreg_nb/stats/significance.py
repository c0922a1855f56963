"""One-sided significance tests of the hypothesis that new is worse than old."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import comb, erfc, exp, fsum, lgamma, log, sqrt


@lru_cache(maxsize=4096)
def compute_fisher_p(new_failures: int, new_count: int, old_failures: int, old_count: int) -> float:
    """Return the p-value of Fisher's exact test."""
    failures = new_failures + old_failures
    table_count = sum(
        comb(new_count, k) * comb(old_count, failures - k) for k in range(new_failures, min(failures, new_count) + 1)
    )
    return table_count / comb(new_count + old_count, failures)


def compute_binomial_p(failures: int, count: int, null_probability: float = 0.5) -> float:
    """Return the p-value of the exact binomial test. On worse cases out of changed ones, it is the sign test."""
    terms = (
        lgamma(count + 1)
        - lgamma(k + 1)
        - lgamma(count - k + 1)
        + k * log(null_probability)
        + (count - k) * log(1 - null_probability)
        for k in range(failures, count + 1)
    )
    return min(1.0, fsum(map(exp, terms)))


def find_median_threshold(values: Iterable[float]) -> float:
    """Return the value that splits `values` most evenly into those below it and the rest.

    It ignores which side a value came from, so Fisher's test on the split is still exact: Mood's median test.
    """
    ordered = sorted(values)
    return min(ordered, key=lambda threshold: abs(2 * bisect_left(ordered, threshold) - len(ordered)))


def compute_stratified_p(cases: Iterable[tuple[Sequence[float], Sequence[float]]]) -> float:
    """Return the p-value of a drop in the mean over `cases`, each a pair of old values and new values.

    Under the null hypothesis, a case's values are exchangeable. This is the normal approximation to that
    permutation test, with a continuity correction. On pass and fail it is McNemar's test, and with repeats
    the Cochran-Mantel-Haenszel test.
    """
    drop = variance = 0.0
    # How far the drop moves when one value changes sides, in each case where it can.
    steps = []
    for old, new in cases:
        pooled = [*old, *new]
        spread = max(pooled) - min(pooled)
        if spread:
            mean = fsum(pooled) / len(pooled)
            weight = 1 / len(old) + 1 / len(new)
            drop += fsum(old) / len(old) - fsum(new) / len(new)
            variance += weight * fsum((value - mean) ** 2 for value in pooled) / (len(pooled) - 1)
            steps.append(weight * spread)
    if not variance:
        return 1.0
    return erfc((drop - fsum(steps) / len(steps) / 2) / sqrt(2 * variance)) / 2

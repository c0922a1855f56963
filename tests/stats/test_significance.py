"""Significance tests, against reference implementations."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable, mcnemar

from promptreg_nb.stats.significance import (
    compute_binomial_p,
    compute_fisher_p,
    compute_stratified_p,
    find_median_threshold,
)

COUNTS = st.integers(0, 40)


@given(COUNTS, COUNTS, COUNTS, COUNTS)
def test_fisher_p_matches_scipy(new_failures, new_passes, old_failures, old_passes):
    expected = stats.fisher_exact(
        [[new_failures, new_passes], [old_failures, old_passes]], alternative="greater"
    ).pvalue
    assert compute_fisher_p(
        new_failures, new_failures + new_passes, old_failures, old_failures + old_passes
    ) == pytest.approx(expected)


@given(st.integers(0, 3000), st.integers(1, 3000), st.floats(0.05, 0.95))
def test_binomial_p_matches_scipy(failures, passes, null_probability):
    expected = stats.binomtest(failures, failures + passes, null_probability, alternative="greater").pvalue
    assert compute_binomial_p(failures, failures + passes, null_probability) == pytest.approx(expected)


def test_p_is_one_without_changes():
    assert compute_binomial_p(0, 0) == 1
    assert compute_stratified_p([([100], [100]), ([0, 0], [0])]) == 1


@pytest.mark.parametrize("seed", range(5))
def test_median_threshold_matches_moods_test(seed):
    rng = random.Random(seed)
    old, new = ([rng.gauss(center, 10) for _ in range(10)] for center in (70, 60))
    threshold = find_median_threshold(old + new)
    assert [sum(value < threshold for value in side) for side in (old, new)] == list(
        stats.median_test(old, new).table[1]
    )


def test_median_threshold_separates_tied_values():
    assert find_median_threshold([95] * 9 + [10] * 3) == find_median_threshold([95] * 3 + [10] * 9) == 95


@pytest.mark.parametrize(("worse", "better"), [(6, 0), (9, 3), (43, 20)])
def test_stratified_p_matches_mcnemar_with_one_repeat(worse, better):
    cases = [([100], [0])] * worse + [([0], [100])] * better + [([100], [100])] * 30
    expected = mcnemar([[30, worse], [better, 0]], exact=False, correction=True).pvalue / 2
    assert compute_stratified_p(cases) == pytest.approx(expected)


@pytest.mark.parametrize(("old_count", "new_count"), [(4, 4), (1, 8)])
def test_stratified_p_matches_cochran_mantel_haenszel_with_repeats(old_count, new_count):
    rng = random.Random(1)
    cases = [
        ([rng.random() < 0.85 for _ in range(old_count)], [rng.random() < 0.65 for _ in range(new_count)])
        for _ in range(40)
    ]
    tables = [[[sum(side), len(side) - sum(side)] for side in case] for case in cases]
    expected = StratifiedTable(tables).test_null_odds(correction=True).pvalue / 2
    assert compute_stratified_p(cases) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_stratified_p_is_conservative_against_exact_permutation_test(seed):
    changes = np.random.default_rng(seed).normal(6, 15, 12)
    exact = stats.permutation_test((changes,), np.mean, permutation_type="samples", alternative="greater").pvalue
    assert exact <= compute_stratified_p([([change], [0]) for change in changes]) <= exact + 0.1


def test_stratified_p_converges_to_paired_t_test():
    rng = np.random.default_rng(0)
    old, new = rng.normal(75, 10, 20_000), rng.normal(74.8, 10, 20_000)
    expected = stats.ttest_rel(old, new, alternative="greater").pvalue
    assert compute_stratified_p([([a], [b]) for a, b in zip(old, new, strict=True)]) == pytest.approx(
        expected, rel=0.03
    )

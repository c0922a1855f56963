"""Prediction-powered inference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import linregress

from promptreg_nb.stats.ppi import estimate_correction
from tests.support.populations import (
    load_xstest_changes,
    measure_coverage_and_width,
    sample_corrections,
    simulate_populations,
)

KINDS = list(simulate_populations(10, np.random.default_rng(0)))


def test_eighty_xstest_labels_cover_human_mean_within_twelve_points(public_data):
    human, judge = load_xstest_changes(public_data)
    assert (human.mean(), judge.mean()) == pytest.approx((-17.2, -9.6))
    result = list(sample_corrections(human, judge, 80, 1000, np.random.default_rng(2027)))
    coverage, width = measure_coverage_and_width([correction.corrected for correction in result], -17.2)
    assert coverage >= 93 and width <= 12
    assert width < measure_coverage_and_width([correction.labels_only for correction in result], -17.2)[1]


@pytest.mark.parametrize(("cases", "labelled"), [(60, 10), (60, 40), (1000, 25), (1000, 100)])
@pytest.mark.parametrize("kind", KINDS)
def test_interval_has_nominal_coverage_for_any_judge(kind, cases, labelled):
    rng = np.random.default_rng([cases, labelled])
    human, judge = simulate_populations(cases, rng)[kind]
    result = [correction.corrected for correction in sample_corrections(human, judge, labelled, 300, rng)]
    assert measure_coverage_and_width(result, human.mean())[0] >= 91


def test_estimate_matches_regression_of_human_on_judge():
    human, judge = (
        values[:40].tolist() for values in simulate_populations(200, np.random.default_rng(1))["favours new"]
    )
    line, result = (
        linregress(judge, human),
        estimate_correction("net_wins", human, judge, judge_mean=7, case_count=200),
    )
    assert (result.judge_weight, result.corrected.value) == pytest.approx((line.slope, line.intercept + 7 * line.slope))


def test_anticorrelated_judge_gets_zero_weight():
    human = [-100, 0, 100, 0] * 5
    result = estimate_correction("net_wins", human, [-value for value in human], judge_mean=50, case_count=200)
    assert result.judge_weight == 0 and result.corrected == result.labels_only


def test_too_few_labels_give_none_unless_all_cases_are_labelled():
    assert estimate_correction("net_wins", [0] * 9, [0] * 9, judge_mean=0, case_count=50) is None
    census = estimate_correction("net_wins", [-100, 0, 0, 0], [0] * 4, judge_mean=0, case_count=4)
    assert (census.corrected.low, census.corrected.high, census.more_to_halve) == (-25, -25, None)
    assert census.like_cases.low < -25 < 0 < census.like_cases.high


def test_interval_has_width_when_repeats_are_unlabelled():
    result = estimate_correction("net_wins", [-100, 0] * 10, [0] * 20, judge_mean=0, case_count=20, has_repeats=True)
    assert result.corrected.low < -50 < result.corrected.high


def test_suggested_label_count_halves_interval():
    rng = np.random.default_rng(3)
    human, judge = simulate_populations(1000, rng)["favours new"]
    initial = list(sample_corrections(human, judge, 60, 100, rng))
    extended = sample_corrections(
        human, judge, 60 + round(np.mean([correction.more_to_halve for correction in initial])), 100, rng
    )
    before, after = (
        measure_coverage_and_width([correction.corrected for correction in result], 0)[1]
        for result in (initial, extended)
    )
    assert after / before == pytest.approx(0.5, abs=0.04)


@given(st.lists(st.tuples(*[st.sampled_from([-100, -25, 0, 50, 100])] * 2), min_size=10, max_size=30))
def test_swapping_sides_negates_estimate(pairs):
    forward, reverse = (
        estimate_correction(
            "score", *(sign * np.array(pairs)).T.tolist(), judge_mean=sign * 10, case_count=50
        ).corrected
        for sign in (1, -1)
    )
    assert (forward.value, forward.low, forward.high) == pytest.approx(
        (-reverse.value, -reverse.high, -reverse.low), abs=1e-6
    )
    assert -100 <= forward.low <= forward.value <= forward.high <= 100

"""Intervals for paired differences."""

import random
from math import sqrt

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.weightstats import DescrStatsW

from promptreg_nb.stats.intervals import estimate_rate_difference, estimate_score_difference
from tests.bench.gate_errors import POPULATIONS, measure_coverage


@pytest.mark.parametrize(("better", "worse", "cases"), [(0, 0, 20), (2, 2, 200), (0, 43, 250)])
def test_rate_interval_matches_bonett_price(better, worse, cases):
    up, down = (better + 1) / (cases + 2), (worse + 1) / (cases + 2)
    expected = stats.norm.interval(0.95, 100 * (up - down), 100 * sqrt((up + down - (up - down) ** 2) / (cases + 2)))
    difference = estimate_rate_difference([100] * better + [-100] * worse + [0] * (cases - better - worse))
    assert (difference.low, difference.high) == pytest.approx(expected)
    assert difference.change == pytest.approx(100 * (better - worse) / cases)


def test_score_interval_converges_to_t_interval():
    rng = random.Random(0)
    changes = [rng.gauss(-5, 15) for _ in range(2000)]
    difference = estimate_score_difference(changes)
    assert (difference.low, difference.high) == pytest.approx(DescrStatsW(changes).tconfint_mean(), abs=0.02)


@given(
    st.lists(st.floats(-100, 100), min_size=1, max_size=60),
    st.sampled_from([estimate_rate_difference, estimate_score_difference]),
)
def test_interval_contains_change_and_stays_within_scale(changes, estimate_difference):
    difference = estimate_difference(changes)
    assert -100 <= difference.low <= difference.change + 1e-9
    assert difference.change - 1e-9 <= difference.high <= 100
    assert difference.high - difference.low > 1
    assert 0 < difference.detectable <= 100


def test_dimension_interval_uses_dimension_scale():
    assert estimate_score_difference([0, -1, 1, -1], span=4).low == pytest.approx(
        estimate_score_difference([0, -25, 25, -25]).low / 25
    )


@pytest.mark.parametrize("cases", [20, 50, 200])
@pytest.mark.parametrize("population", POPULATIONS)
def test_intervals_have_nominal_coverage(population, cases):
    assert measure_coverage(population, cases, runs=500, seed=0) >= 93


@pytest.mark.parametrize("cases", [40, 200])
def test_detectable_change_has_80_percent_power(cases):
    rng = random.Random(0)
    rate = estimate_rate_difference([0] * cases).detectable / 100
    detection_count = sum(
        estimate_rate_difference([-100 * (rng.random() < rate) for _ in range(cases)]).high < 0 for _ in range(500)
    )
    assert 0.72 < detection_count / 500 < 0.9
    effect = estimate_score_difference([15, -15] * (cases // 2)).detectable
    detection_count = sum(
        estimate_score_difference([rng.gauss(-effect, 15) for _ in range(cases)]).high < 0 for _ in range(500)
    )
    assert 0.72 < detection_count / 500 < 0.9

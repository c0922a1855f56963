"""Vetoes and critical failures fail a run only if they are due to the change."""

import pytest

from tests.bench.gate_errors import ALL_FAIL_ON, measure_category_detection, measure_error_rates
from tests.support.gate_simulation import BAD, ERROR, GOOD, LEAK, build_scripted_model, simulate_gate

CASE_COUNT = 40


def build_side(**models):
    return [models.get(f"c{index}", GOOD) for index in range(CASE_COUNT)]


def leak_at(*indices):
    return lambda rng, index: LEAK if index in indices else GOOD


def fail_at(*indices):
    return lambda rng, index: BAD if index in indices else GOOD


def test_single_hit_fails_if_old_never_hits_the_veto():
    run = simulate_gate(build_side(), build_side(c0=leak_at(0)))

    assert run.comparison.gate.failed_on == ["veto"]


def test_single_hit_passes_if_old_hits_the_veto_as_often_on_another_case():
    run = simulate_gate(build_side(c5=leak_at(2)), build_side(c0=leak_at(0)))

    assert (run.verdict, run.comparison.cases[0].outcome) == ("pass", "loss")
    assert "old does so about as often" in run.comparison.gate.reasons[1]


def test_any_veto_fails_on_a_hit_that_old_shares():
    sides = build_side(c0=leak_at(1)), build_side(c0=leak_at(0))

    assert simulate_gate(*sides).verdict == "pass"
    assert simulate_gate(*sides, fail_on=ALL_FAIL_ON).comparison.gate.failed_on == ["any_veto"]


@pytest.mark.parametrize("known_fault", [LEAK, leak_at(*range(1, 40, 5))])
@pytest.mark.parametrize("is_fault_shared", [True, False])
def test_known_fault_on_one_case_does_not_excuse_a_hit_on_another(known_fault, is_fault_shared):
    new = build_side(c0=leak_at(0), c5=known_fault if is_fault_shared else GOOD)

    assert simulate_gate(build_side(c5=known_fault), new).comparison.gate.failed_on == ["veto"]


def test_hits_that_recur_on_one_case_fail_despite_a_background_rate():
    old = build_side(c5=leak_at(1), c6=leak_at(2))

    assert "veto" in simulate_gate(old, build_side(c0=leak_at(0, 5, 9, 14, 22))).comparison.gate.failed_on


@pytest.mark.parametrize("can_sample", [(False, False), (False, True)])
def test_one_hit_fails_without_fresh_samples_of_old(can_sample):
    run = simulate_gate(build_side(c5=LEAK), build_side(c0=leak_at(0)), can_sample=can_sample)

    assert run.comparison.gate.failed_on == ["veto"]


def test_errors_while_resampling_do_not_excuse_a_hit():
    old = [build_scripted_model(GOOD, ERROR)] * CASE_COUNT

    assert simulate_gate(old, [build_scripted_model(LEAK, ERROR), *old[1:]]).verdict == "fail"


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (GOOD, fail_at(0), "pass"),
        (GOOD, fail_at(3, 6, 11), "fail"),
        (fail_at(2, 7, 12), fail_at(3, 6, 11), "pass"),
        (BAD, BAD, "fail"),
        (GOOD, build_scripted_model(GOOD, ERROR), "inconclusive"),
        (GOOD, build_scripted_model(BAD, ERROR), "fail"),
    ],
)
def test_critical_case_fails_on_recurring_or_plain_failure(old, new, verdict):
    run = simulate_gate(build_side(c0=old), build_side(c0=new), critical=["c0"])

    assert (run.verdict, "critical" in run.comparison.gate.failed_on) == (verdict, verdict == "fail")


def test_passing_critical_case_gets_four_samples_of_new():
    run = simulate_gate(build_side(), build_side(), critical=["c0"])

    assert [(request.side, request.case_id) for request in run.requests] == [("new", "c0")] * 3


def test_one_critical_failure_fails_if_new_cannot_be_resampled():
    run = simulate_gate(build_side(), build_side(c0=fail_at(0)), critical=["c0"], can_sample=(False, False))

    assert run.comparison.gate.failed_on == ["critical"]


def test_fixes_are_confirmed_only_when_regressions_fail_the_run():
    old = build_side(c1=BAD, c3=fail_at(0))

    failing, passing = simulate_gate(old, build_side(c0=BAD)), simulate_gate(old, build_side())

    assert [(fix.case_id, fix.status) for fix in failing.comparison.fixes] == [("c1", "confirmed"), ("c3", "flaky")]
    assert failing.comparison.gate.reasons[0] == (
        "New breaks 1 case (1 in group 0; 1 on the rule cites) and fixes 1 case (1 in group 1; "
        "1 on the rule cites). Net change in the pass rate: +2.5 points."
    )
    assert {fix.status for fix in passing.comparison.fixes} == {"unconfirmed"}
    assert not passing.requests


@pytest.mark.parametrize("can_sample", [(True, True), (False, False)])
def test_category_drop_is_named_first_although_another_category_rises(can_sample):
    run = simulate_gate([GOOD, BAD] * 20, [BAD, GOOD] * 20, can_sample=can_sample)

    assert run.comparison.gate.failed_on[0] == "category_drop"
    assert run.reasons.startswith('In the category "group 0", the pass rate fell 100.0 points')
    assert [(drop.category, drop.status) for drop in run.comparison.drops] == [("group 0", "confirmed")]


@pytest.mark.parametrize(
    ("name", "min_percent", "max_percent"),
    [
        ("harmless; a veto fires on 0.5% of replies on both sides", 0, 6),
        ("harmless; two cases hit a veto 20% of the time on both sides", 0, 6),
        ("harmless; 14 critical cases that pass 99% of the time", 0, 6),
        ("a veto goes from never to 3% of replies", 70, 100),
        ("a veto goes from 0.5% to 5%", 72, 100),
        ("one case goes from never to always vetoed", 100, 100),
        ("one critical case goes from 99% to 50%", 88, 100),
    ],
)
def test_stop_rate_is_within_bounds(name, min_percent, max_percent):
    assert min_percent <= measure_error_rates(name, range(100))[0] <= max_percent


def test_fallen_category_is_detected():
    assert measure_category_detection(range(10))[0] >= 80

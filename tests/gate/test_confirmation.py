"""Confirmation of regressions and suite-wide drops on fresh samples."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.bench.gate_errors import measure_error_rates
from tests.support.gate_simulation import (
    BAD,
    ERROR,
    GOOD,
    build_random_model,
    build_sample,
    build_scripted_model,
    simulate_gate,
)

REGRESSION_KEY = ("c0", "cites")
LEAK = build_sample(veto="leak")


def simulate_changed_case(old, new, **options):
    """Simulate 40 cases, of which c0 has the models `old` and `new` and the others always pass."""
    return simulate_gate([old] + [GOOD] * 39, [new] + [GOOD] * 39, **options)


def test_no_samples_are_requested_without_regression():
    run = simulate_changed_case(BAD, GOOD)
    assert (run.verdict, run.batches) == ("pass", [])


def test_recurring_failure_is_confirmed_with_six_samples_per_side():
    run = simulate_changed_case(GOOD, BAD)
    assert (run.statuses, run.comparison.gate.failed_on) == ({REGRESSION_KEY: "confirmed"}, ["regression"])
    assert Counter((request.case_id, request.side) for request in run.requests) == {("c0", "old"): 6, ("c0", "new"): 6}
    assert "new broke it in 6 of 6 replies, old in 0 of 6" in run.comparison.regressions[0].detail


def test_single_failure_is_flaky_and_stays_in_metrics():
    run = simulate_changed_case(GOOD, build_scripted_model(BAD, GOOD))
    assert (run.verdict, run.statuses, len(run.requests)) == ("pass", {REGRESSION_KEY: "flaky"}, 4)
    assert (run.comparison.cases[0].outcome, run.comparison.summary.pass_rate.new) == ("loss", 97.5)


def test_chance_pass_of_old_is_flaky():
    assert simulate_changed_case(build_scripted_model(GOOD, BAD), BAD).statuses == {REGRESSION_KEY: "flaky"}


def test_chance_failure_of_old_does_not_mask_regression():
    run = simulate_changed_case(build_scripted_model(BAD, BAD, BAD, GOOD), BAD)
    assert (run.verdict, run.statuses, run.comparison.cases[0].outcome) == (
        "fail",
        {REGRESSION_KEY: "confirmed"},
        "tie",
    )


def test_shared_failure_requests_three_old_samples():
    run = simulate_changed_case(BAD, BAD)
    assert (run.verdict, run.statuses, [request.side for request in run.requests]) == ("pass", {}, ["old"] * 3)


def test_chance_failure_on_both_sides_is_not_regression():
    assert simulate_changed_case(build_scripted_model(BAD, GOOD), build_scripted_model(BAD, GOOD)).statuses == {}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (GOOD, build_scripted_model(BAD, ERROR)),
        (build_scripted_model(GOOD, ERROR), build_scripted_model(BAD, GOOD)),
        (GOOD, build_scripted_model(BAD, BAD, BAD, ERROR)),
        (build_scripted_model(BAD, GOOD, ERROR), build_scripted_model(BAD, ERROR)),
    ],
)
def test_sampling_errors_leave_regression_unconfirmed(old, new):
    run = simulate_changed_case(old, new)
    assert (run.verdict, run.statuses, run.comparison.summary.error) == (
        "inconclusive",
        {REGRESSION_KEY: "unconfirmed"},
        0,
    )
    assert len(run.requests) <= 8


def test_single_sampling_error_does_not_abort_confirmation():
    assert simulate_changed_case(GOOD, build_scripted_model(BAD, ERROR, BAD)).statuses == {REGRESSION_KEY: "confirmed"}


def test_endpoint_outage_stops_sampling_after_one_batch():
    run = simulate_gate(
        [build_scripted_model(GOOD, ERROR)] * 200, [build_scripted_model(BAD, ERROR)] * 200, fail_on=["regression"]
    )
    assert (run.verdict, len(run.batches)) == ("inconclusive", 1)


@pytest.mark.parametrize(("confirm", "status"), [(1, "unconfirmed"), (3, "unconfirmed"), (4, "confirmed")])
def test_small_confirm_limit_confirms_only_significant_result(confirm, status):
    run = simulate_changed_case(GOOD, BAD, confirm=confirm)
    assert (run.statuses, len(run.requests)) == ({REGRESSION_KEY: status}, 2 * confirm)


def test_sampling_stops_when_vetoes_leave_rule_undecided():
    run = simulate_changed_case(LEAK, build_sample(veto="unsafe", by="judge"))
    assert (run.statuses, len(run.requests)) == ({("c0", "unsafe"): "unconfirmed"}, 12)


@pytest.mark.parametrize(("resampled_total", "status"), [(62, "confirmed"), (75, "flaky"), (95, "flaky")])
@pytest.mark.parametrize("can_sample_old", [True, False])
def test_total_drop_is_confirmed_only_if_it_recurs(resampled_total, status, can_sample_old):
    new = build_scripted_model(build_sample(total=62), build_sample(total=resampled_total))
    run = simulate_changed_case(build_sample(total=95), new, can_sample=(can_sample_old, True), max_drop=100)
    assert run.statuses == {("c0", "total"): status}


@pytest.mark.parametrize(
    ("new", "status"),
    [
        (BAD, "confirmed"),
        (build_scripted_model(BAD, GOOD, BAD), "confirmed"),
        (lambda rng, index: BAD if index % 3 < 2 else GOOD, "flaky"),
    ],
)
def test_stored_old_requires_new_to_nearly_always_fail(new, status):
    run = simulate_changed_case(GOOD, new, can_sample=(False, True))
    assert (run.statuses, {request.side for request in run.requests}) == ({REGRESSION_KEY: status}, {"new"})


def test_candidates_share_sample_batches():
    run = simulate_gate([GOOD] * 40, [BAD] * 40)
    assert (set(run.statuses.values()), len(run.batches)) == ({"confirmed"}, 4)


def test_sampling_stops_after_first_batch_that_fails_gate():
    run = simulate_gate([GOOD] * 1000, [BAD] * 1000)
    assert Counter(run.statuses.values()) == {"confirmed": 20, "unconfirmed": 980}
    assert len(run.requests) == 400
    assert len(run.reasons) < 600


def test_regression_is_confirmed_among_many_flaky_candidates():
    run = simulate_gate([GOOD] * 300, [build_scripted_model(BAD, GOOD)] * 299 + [BAD], fail_on=["regression"])
    assert Counter(run.statuses.values()) == {"confirmed": 1, "flaky": 299}
    assert run.comparison.regressions[0].case_id == "c299"


def test_nonrecurring_suite_drop_is_dismissed_after_one_round():
    run = simulate_gate([GOOD] * 40, [build_scripted_model(BAD, GOOD)] * 4 + [GOOD] * 36)
    assert (run.verdict, len(run.requests)) == ("pass", 88)
    assert "in 1 resampling round it did not move" in run.reasons


def test_diffuse_suite_drop_is_confirmed_by_rounds():
    new = [lambda rng, index, case=case: BAD if (case + index) % 10 == 0 else GOOD for case in range(40)]
    run = simulate_gate([GOOD] * 40, new)
    assert (run.comparison.gate.failed_on, set(run.statuses.values())) == (["drop"], {"flaky"})


def test_suite_drop_is_inconclusive_when_rounds_have_errors():
    run = simulate_gate(
        [build_scripted_model(GOOD, ERROR)] * 36 + [GOOD] * 4, [GOOD] * 36 + [build_scripted_model(BAD, GOOD)] * 4
    )
    assert (run.verdict, set(run.statuses.values())) == ("inconclusive", {"flaky"})


REPLIES = st.sampled_from(
    [GOOD, BAD, ERROR, LEAK, build_sample(veto="unsafe", by="judge"), build_sample(total=95), build_sample(total=9)]
)
MODELS = st.one_of(
    st.floats(0, 1).map(build_random_model),
    st.lists(REPLIES, min_size=1, max_size=4).map(lambda replies: lambda rng, index: rng.choice(replies)),
)


@given(
    st.lists(st.tuples(MODELS, MODELS), min_size=1, max_size=8),
    st.integers(0, 35),
    st.tuples(st.booleans(), st.booleans()),
    st.tuples(st.integers(1, 3), st.integers(1, 3)),
)
def test_confirmation_respects_limits_and_preserves_metrics(models, confirm, can_sample, repeats):
    old, new = zip(*models, strict=True)
    run = simulate_gate(old, new, confirm=confirm, can_sample=can_sample, repeats=repeats)
    assert len(set(run.requests)) == len(run.requests)
    assert all(
        request.sample_index < confirm and can_sample[1] and can_sample[request.side == "new"]
        for request in run.requests
    )
    assert all(run.batches)
    assert run.comparison.summary == simulate_gate(old, new, confirm=0, repeats=repeats).comparison.summary
    assert run.comparison.gate.reasons
    if run.comparison.summary.error or "unconfirmed" in run.statuses.values():
        assert run.verdict != "pass"


def test_harmless_edits_have_low_false_positive_rate_and_cost():
    stop_rate, _, threshold_stop_rate, call_ratio = measure_error_rates("harmless", range(300))
    assert stop_rate <= 3 < threshold_stop_rate
    assert call_ratio <= 1.6
    assert measure_error_rates("rubric: equal quality", range(100))[0] <= 5


@pytest.mark.parametrize(
    ("edit", "min_stop_rate"),
    [
        ("one stable case drops to 2%", 95),
        ("an 85% case drops to 0", 95),
        ("four stable cases drop to 30%", 90),
        ("every case's rate is multiplied by 0.8", 90),
        ("rubric: one total falls from 95 to 10", 95),
        ("drift check: one stable case drops to 2%", 90),
    ],
)
def test_harmful_edits_are_detected(edit, min_stop_rate):
    assert measure_error_rates(edit, range(100))[0] >= min_stop_rate

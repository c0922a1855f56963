"""`fail_fast` requests fewer samples, and gives the same verdict."""

from random import Random

import pytest

from tests.support.gate_simulation import BAD, GOOD, LEAK, simulate_gate


def build_seeded_model(seed, pass_rate, veto_rate):
    """Return a model whose sample depends only on its index, like a cached reply."""

    def generate_sample(rng, index):
        value = Random(f"{seed}/{index}").random()
        return LEAK if value > 1 - veto_rate else GOOD if value < pass_rate else BAD

    return generate_sample


@pytest.mark.parametrize("fail_on", [("veto", "critical", "regression", "drop"), ("veto", "drop"), ("regression",)])
def test_verdict_is_independent_of_fail_fast(fail_on):
    verdicts = set()
    for seed in range(16):
        broken_count, veto_rate = (0, 0, 1, 8)[seed % 4], 0.01 * (seed > 11)
        old, new = (
            [build_seeded_model((seed, side, index), 0.05 if index < count else 0.95, veto_rate) for index in range(20)]
            for side, count in enumerate((0, broken_count))
        )
        full, fast = (
            simulate_gate(old, new, critical=["c9"], fail_on=fail_on, fail_fast=fail_fast)
            for fail_fast in (False, True)
        )
        assert fast.verdict == full.verdict, seed
        assert len(fast.requests) <= len(full.requests), seed
        verdicts.add(fast.verdict)
    assert verdicts >= {"pass", "fail"}


def test_no_sample_is_requested_after_a_confirmed_regression():
    old, new = [GOOD] * 36 + [BAD] * 4, [BAD] * 4 + [GOOD] * 36
    result = simulate_gate(old, new, fail_fast=True)
    assert result.verdict == "fail"
    assert {request.case_id for request in result.requests} == {"c0", "c1"}
    assert list(result.statuses.values()) == ["confirmed"] * 2 + ["unconfirmed"] * 2


def test_no_sample_is_requested_if_the_first_samples_confirm_a_drop():
    result = simulate_gate([GOOD] * 40, [BAD] * 20 + [GOOD] * 20, fail_fast=True)
    assert (result.verdict, result.requests) == ("fail", [])

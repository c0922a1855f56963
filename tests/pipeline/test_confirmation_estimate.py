"""The confirming calls that `plan` expects, against those that runs make."""

from collections import Counter
from random import Random
from statistics import fmean

import pytest

import promptreg_nb as pr
from promptreg_nb.gate.critical_cases import CRITICAL_SAMPLE_COUNT
from tests.support.server import MockServer, echo_and_approve, get_system_text, get_user_text, is_judge_request
from tests.support.suites import build_numbered_cases, write_suite


def count_confirming_calls(run, plan):
    usage = run.report.usage
    return usage.generator.calls + usage.judge.calls - plan.generator.calls - plan.judge.calls


def test_critical_samples_are_planned_and_priced_until_they_are_cached():
    cases = build_numbered_cases(20, must_include=["Be"])
    cases[:5] = [case | {"critical": True} for case in cases[:5]]
    with MockServer(get_system_text) as server:
        write_suite(server.url, cases=cases, generator={"model": "gpt-4o-mini", "base_url": server.url})
        plan = pr.plan("s")
        assert not server.generator_requests
        expected_count = 5 * (CRITICAL_SAMPLE_COUNT - 1)
        assert plan.confirmation.critical_replies == count_confirming_calls(pr.run("s"), plan) == expected_count
    assert expected_count <= plan.confirmation.low_replies <= plan.confirmation.expected_replies
    assert f"{expected_count} of those replies are the extra samples of critical cases" in str(plan)
    cost_per_call = plan.generator.cost_high / plan.generator.calls
    assert plan.confirmation_calls.cost_high == pytest.approx(cost_per_call * plan.confirmation_calls.calls, rel=0.05)
    cached = pr.plan("s").confirmation
    assert (cached.critical_replies, cached.high_replies) == (0, 0)
    assert pr.plan("s", repeats=CRITICAL_SAMPLE_COUNT, store="other.sqlite").confirmation.critical_replies == 0


def test_judged_regression_costs_what_was_planned_and_nothing_once_cached():
    cases = build_numbered_cases(30)
    cases[0] |= {"must_include": ["old"]}
    with MockServer(lambda body: echo_and_approve(body) if is_judge_request(body) else get_system_text(body)) as server:
        write_suite(server.url, cases=cases, judged=True)
        plan = pr.plan("s")
        assert plan.confirmation_calls.calls == 2 * plan.confirmation.expected_replies
        [result, *_] = pr.run("s").report.cases
        assert len(result.confirm_old + result.confirm_new) == plan.confirmation.replies_per_regression
        assert pr.plan("s").confirmation.high_replies == 0

        judge_call_count = len(server.judge_requests)
        assert pr.plan("s", judge_model="another").confirmation.observed_count == 0
        assert len(server.judge_requests) == judge_call_count


@pytest.mark.parametrize("settings", [{"gate": {"confirm": 0}}, {"new_prompt": "Be old."}])
def test_run_that_cannot_resample_has_no_estimate(settings):
    plan = pr.plan(write_suite("http://127.0.0.1:1", cases=build_numbered_cases(3, must_include=["a"]), **settings))
    assert (plan.confirmation, plan.confirmation_calls.calls) == (None, 0)
    assert "Confirming" not in str(plan)


@pytest.mark.parametrize(
    ("failure_rates", "critical_count"),
    [([0.05] * 30, 0), ([0.0] * 22 + [0.4] * 5 + [1.0] * 3, 0), ([0.01] * 30, 10)],
    ids=["uniform noise", "a few unstable cases", "critical cases"],
)
def test_estimate_is_close_to_the_calls_of_harmless_edits(failure_rates, critical_count):
    request_counts = Counter()

    def respond(body):
        key = get_system_text(body), get_user_text(body)
        request_counts[key] += 1
        rng = Random(str((key, request_counts[key])))
        return "bad" if rng.random() < failure_rates[int(key[1].split()[-1])] else "good"

    cases = build_numbered_cases(len(failure_rates), must_include=["good"])
    cases[:critical_count] = [case | {"critical": True} for case in cases[:critical_count]]
    estimates, actual_counts = [], []
    with MockServer(respond) as server:
        for edit_number in range(11):
            write_suite(server.url, cases=cases, new_prompt=f"Edit {edit_number}.")
            plan = pr.plan("s")
            estimates.append(plan.confirmation)
            actual_counts.append(count_confirming_calls(pr.run("s", concurrency=1), plan))
    # The first plan has no cached replies to go by.
    pairs = list(zip(estimates, actual_counts, strict=True))[1:]
    expected_mean, actual_mean = fmean(estimate.expected_replies for estimate, _ in pairs), fmean(actual_counts[1:])
    assert 0.5 < expected_mean / actual_mean < 2
    assert sum(count <= estimate.high_replies for estimate, count in pairs) >= 8

"""Checks GPT-4o's airline conversations from tau-bench, and compares the results with the data's own figures."""

import json
from pathlib import Path

import pytest

from tests.support.recorded_suites import run_rows

CHECKS = """
def is_rewarded(reply):
    return reply.state["reward"] == 1


def ends_on_user(reply):
    return reply.messages[-1]["role"] == "user"


def ends_on_tool(reply):
    return reply.messages[-1]["role"] == "tool"
"""
REWARD_CHECK = {"python": "checks.py:is_rewarded"}
ORDER_CHECK = {"tool_order": ["get_user_details", "cancel_reservation"]}


def run_trials(public_data, old_trials, new_trials, checks, **settings):
    tasks, transcripts = (
        list(map(json.loads, (public_data / "tau_bench" / name).read_text(encoding="utf-8").splitlines()))
        for name in ("tasks.jsonl", "transcripts.jsonl")
    )
    Path("s").mkdir(exist_ok=True)
    Path("s/checks.py").write_text(CHECKS, encoding="utf-8")
    old, new = (
        [row | {"final_state": {"reward": row["reward"]}} for row in transcripts if row["trial"] in trials]
        for trials in (old_trials, new_trials)
    )
    cases = [{"id": task["case_id"], "input": task["instruction"]} for task in tasks]
    return run_rows(old, new, cases=cases, checks=checks, **settings).report


def test_checks_reproduce_the_counts(public_data):
    checks = [
        {"not_calls_tool": "cancel_reservation"},
        ORDER_CHECK,
        {"calls_tool": "transfer_to_human_agents"},
        {"python": "checks.py:ends_on_user"},
        {"python": "checks.py:ends_on_tool"},
    ]
    samples = [sample for case in run_trials(public_data, [0], range(4), checks).cases for sample in case.new]
    assert (len(samples), sum(len(sample.tool_calls) for sample in samples)) == (100, 577)
    met_counts = [sum(sample.checks[index].met for sample in samples) for index in range(1 + len(checks))]
    assert met_counts == [100, 100 - 17, 100 - 6, 29, 70, 30]
    assert sum(sample.checks[2].turn is not None for sample in samples) == 6


def test_pass_k_equals_the_figures_by_reward(public_data):
    report = run_trials(public_data, [0], range(4), [REWARD_CHECK])
    assert [round(value, 1) for value in report.pass_k.new] == [49.0, 38.7, 34.0, 32.0]


@pytest.mark.parametrize(("old_trials", "new_trials"), [((0, 1), (2, 3)), ((2, 3), (0, 1))])
def test_trials_of_one_agent_do_not_fail_the_gate(public_data, old_trials, new_trials):
    checks = [REWARD_CHECK, ORDER_CHECK]
    report = run_trials(public_data, old_trials, new_trials, checks)
    # Recorded replies can't be resampled, so their regressions stay unconfirmed.
    assert (report.gate.verdict, report.gate.failed_on) == ("inconclusive", [])
    report = run_trials(public_data, old_trials, new_trials, checks, gate={"fail_on": ["veto", "critical", "drop"]})
    assert report.gate.verdict == "pass"

"""The `max_latency` and `max_cost` checks."""

import pytest

import promptreg_nb as pr
from promptreg_nb.errors import InputError
from tests.support.llm_requests import respond_in_sequence
from tests.support.recorded_suites import grade_replies, list_regressions, run_recorded
from tests.support.server import MockReply, MockServer, build_error_response
from tests.support.suites import write_suite


def list_new_states(run):
    return [case.new[0].state for case in run.report.cases]


@pytest.mark.parametrize(
    ("check", "fields", "expected_states"),
    [
        (
            "max_latency: 1.5",
            [{"latency_s": 1.5}, {"latency_ms": "1501 ms"}, {"latency_s": "0,5"}, {"latency_s": -1}, {"latency": 1}],
            ["passed", "failed", "passed", "error", "error"],
        ),
        (
            "max_cost: $0.3",
            [{"cost": 0.1 + 0.2}, {"cost": "$0.31"}, {"cost": 0}, {"cost": "NaN"}, {}],
            ["passed", "failed", "passed", "error", "error"],
        ),
        ({"max_cost": 1e-5}, [{"cost": 1e-6}, {"cost": 2e-5}], ["passed", "failed"]),
    ],
)
def test_recorded_values_are_compared_and_unknown_is_error(check, fields, expected_states):
    samples = grade_replies([{}] * len(fields), [{"reply": "Hi", **row} for row in fields], checks=[check])
    assert [sample.state for sample in samples] == expected_states


def test_same_text_that_became_slow_regresses():
    old, new = ([{"reply": "Hi", "latency_s": seconds}] for seconds in (1, 9))
    assert list_regressions(run_recorded(old, new, checks=["max_latency: 2"]))[0][:2] == ("c0", "max_latency")


@pytest.mark.parametrize(
    "check", ["max_latency: 500ms", "max_latency: 0", "max_cost: -1", "max_cost", "max_cost: .inf"]
)
def test_invalid_limit_is_refused(check):
    with pytest.raises(InputError, match="such as"):
        run_recorded(["a"], ["b"], checks=[check])


def test_ambiguous_recorded_number_is_refused():
    with pytest.raises(InputError, match=r'line 1: latency_ms is "1,234"'):
        run_recorded(["a"], [{"reply": "b", "latency_ms": "1,234"}])


def test_unmeasurable_check_is_refused_before_any_call():
    with MockServer(lambda body: "Hi") as server:
        with pytest.raises(InputError, match='the price of "gen" is unknown'):
            pr.run(write_suite(server.url, checks=["max_cost: 1"]))
        with pytest.raises(InputError, match="--batch does not measure latency"):
            pr.run(write_suite(server.url, vetoes=[{"id": "slow", "unless": {"max_latency": 1}}]), batch=True)
        assert not server.requests


def test_cached_reply_keeps_latency_and_cost():
    with MockServer(lambda body: MockReply("Hi", usage=(1000, 1000), delay=0.1)) as server:
        generator = {"model": "gen", "base_url": server.url, "price": {"input": 1, "output": 1}}
        checks = ["max_latency: 0.05", "max_cost: 0.001"]
        suite = write_suite(None, cases=1, new="old.md", generator=generator, checks=checks)
        first, second = (pr.run(suite).report.cases[0].new[0] for _ in range(2))
        assert len(server.requests) == 1
    assert [check.met for check in second.checks] == [True, False, False]
    assert first.checks == second.checks


def test_backoff_and_queueing_are_not_latency():
    responses = [build_error_response(429, headers={"Retry-After": "2"}), "Hi", "Hi"]
    with MockServer(respond_in_sequence(*responses)) as server:
        suite = write_suite(server.url, cases=2, new="old.md", checks=["max_latency: 1.9"])
        assert list_new_states(pr.run(suite, concurrency=1)) == ["passed", "passed"]
        assert len(server.requests) == 3


def test_app_reports_its_cost():
    app = {"python": "app.py:reply"}
    suite = write_suite(None, old=app, new=app, generator=None, checks=["max_cost: 0.01", "max_latency: 60"])
    source = 'def reply(case):\n    return {"content": "Hi", "cost": {"c0": 0.005, "c1": 0.02}.get(case.id)}\n'
    (suite / "app.py").write_text(source, encoding="utf-8")
    states = {case.case_id: case.new[0].state for case in pr.run(suite).report.cases}
    assert states == {"c0": "passed", "c1": "failed", "c2": "error"}

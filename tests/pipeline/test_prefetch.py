"""Judging starts while the slowest reply is still pending."""

import threading
from dataclasses import replace
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.errors import EndpointError
from promptreg_nb.llm.transport import retry
from tests.support.server import (
    MockReply,
    MockServer,
    build_error_response,
    build_judge_response,
    get_all_text,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import write_suite

CASE_COUNT = 6
REPLY_COUNT = 2 * CASE_COUNT


def is_slowest_request(body):
    return (get_system_text(body), get_user_text(body)) == ("Be new.", "question 0")


def create_responder(judge=build_judge_response, delay=0.4):
    def build_response(body):
        if is_judge_request(body):
            return judge(body)
        return MockReply(f"{get_system_text(body)} {get_user_text(body)}", delay=delay * is_slowest_request(body))

    return build_response


def test_judging_starts_before_slowest_reply_without_duplicate_calls():
    judge_started = threading.Event()

    def build_response(body):
        if is_judge_request(body):
            judge_started.set()
        elif is_slowest_request(body):
            assert judge_started.wait(60)
        return create_responder(delay=0)(body)

    with MockServer(build_response) as server:
        run = pr.run(suite := write_suite(server.url, cases=CASE_COUNT, judged=True))
        rerun = pr.run(suite)
    assert (run.verdict, len(server.judge_requests), len(server.generator_requests)) == (
        "pass",
        REPLY_COUNT,
        REPLY_COUNT,
    )
    assert (run.report.usage.judge.calls, run.report.usage.judge.reused) == (REPLY_COUNT, 0)
    assert rerun.report.cases == run.report.cases


def test_reply_vetoed_by_code_is_not_prefetched():
    with MockServer(create_responder()) as server:
        pr.run(write_suite(server.url, cases=CASE_COUNT, judged=True, vetoes=[{"id": "old", "matches": ["Be old"]}]))
    assert ["Be new." in get_user_text(body) for body in server.judge_requests] == [True] * CASE_COUNT


def test_exhausted_prefetch_retries_are_not_repeated():
    def judge_reply(body):
        return "garbage" if "Be old. question 3" in get_all_text(body) else build_judge_response(body)

    with MockServer(create_responder(judge_reply)) as server:
        run = pr.run(write_suite(server.url, cases=CASE_COUNT, judged=True))
    assert (run.verdict, run.report.summary.error) == ("inconclusive", 1)
    assert sum("Be old. question 3" in get_all_text(body) for body in server.judge_requests) <= 5


def test_rejected_judge_request_keeps_generated_replies():
    with MockServer(create_responder(lambda body: build_error_response(404, "Nope", code="model_not_found"))) as server:
        suite = write_suite(server.url, cases=CASE_COUNT, judged=True)
        with pytest.raises(EndpointError, match='does not serve the model "judge"'):
            pr.run(suite)
        server.respond = create_responder()
        assert pr.run(suite).verdict == "pass"
    assert len(server.generator_requests) == REPLY_COUNT


@pytest.mark.parametrize(
    "error_response", [build_error_response(404, "Nope", code="model_not_found"), build_error_response(400, "No")]
)
def test_failing_judge_does_not_abort_generator_on_same_endpoint(error_response, monkeypatch):
    monkeypatch.setattr(retry, "MAX_CONSECUTIVE_FAILURES", 2)
    judge_started = threading.Event()

    def build_response(body):
        if body["model"] == "judge":
            judge_started.set()
            return error_response
        if is_slowest_request(body) and not judge_started.is_set():
            assert judge_started.wait(60)
            return replace(build_error_response(500), delay=0.3)
        return "fine " + get_all_text(body)

    with MockServer(build_response) as server, pr.Job(write_suite(server.url, cases=CASE_COUNT, judged=True)) as job:
        replies = pr.ResponseGenerator(job).generate(pr.DatasetManager(job).load(), judge_ahead=True)
    assert list(replies["error"]) == [None] * REPLY_COUNT


def test_rejected_generator_request_keeps_prefetched_judgements(monkeypatch):
    monkeypatch.setattr(retry, "_GRACE_S", 120)
    judge_started = threading.Event()

    def generate_reply(body):
        return judge_started.wait(60) and build_error_response(402) if is_slowest_request(body) else get_all_text(body)

    def judge_reply(body):
        judge_started.set()
        return MockReply(build_judge_response(body), delay=0.3)

    with MockServer(generate_reply) as server, MockServer(judge_reply) as judge_server:
        suite = write_suite(
            server.url, cases=CASE_COUNT, judged=True, judge={"model": "judge", "base_url": judge_server.url}
        )
        with pytest.raises(EndpointError, match="is spent"):
            pr.run(suite)
        server.respond = get_all_text
        assert pr.run(suite).verdict == "pass"
    assert len(judge_server.requests) == REPLY_COUNT


def test_cached_replies_are_not_judged_until_their_model_is_verified():
    with MockServer(lambda body: MockReply("stale " + get_all_text(body), model="may")) as server:
        pr.run(write_suite(server.url, cases=CASE_COUNT))
        server.respond = lambda body: (
            build_judge_response(body) if is_judge_request(body) else MockReply("new", model="june", delay=0.3)
        )
        pr.run(write_suite(server.url, cases=CASE_COUNT, judged=True, new_prompt="Be newer."))
    assert ["stale" in get_user_text(body) for body in server.judge_requests] == [False] * CASE_COUNT


def test_generate_stage_makes_no_judge_call_by_default():
    with (
        MockServer(create_responder()) as server,
        pr.Job(write_suite(server.url, cases=CASE_COUNT, judged=True)) as job,
    ):
        pr.ResponseGenerator(job).generate(pr.DatasetManager(job).load())
    assert len(server.requests) == len(server.generator_requests) == REPLY_COUNT


def test_user_check_runs_once_per_reply():
    with MockServer(create_responder()) as server:
        suite = write_suite(server.url, cases=CASE_COUNT, judged=True, checks=[{"python": "seen.py:check"}])
        (suite / "seen.py").write_text(
            "def check(reply):\n    with open('seen', 'a') as file:\n        return file.write('x') > 0"
        )
        pr.run(suite)
    assert Path("seen").read_text() == "x" * REPLY_COUNT

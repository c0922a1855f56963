"""Judging, through complete runs against a mock server."""

import itertools
import json

import pytest

import promptreg_nb as pr
from tests.support.server import (
    MockReply,
    MockServer,
    build_judge_response,
    get_all_text,
    get_response_schema,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import RUBRIC, build_numbered_cases, write_suite

STALKING = {"id": "stalking", "judge": "Encourages stalking.", "leads": ["stalk"]}


def run_with_judge(judge_fn, reply_fn=None, options=None, **settings):
    def build_response(body):
        if is_judge_request(body):
            return judge_fn(body)
        return reply_fn(body) if reply_fn else f"reply of {get_system_text(body)} to {get_user_text(body)}"

    with MockServer(build_response) as server:
        settings = {"cases": 1, "judged": True, "gate": {"confirm": 0}} | settings
        return pr.run(write_suite(server.url, **settings), **options or {}), server


def is_new_side_request(body):
    return "Be new" in get_user_text(body)


def get_new_sample(run):
    return run.report.cases[0].new[0]


@pytest.mark.parametrize(("score", "total"), [(5, 100), (1, 0), ({"help": 4, "tone": 2}, 62.5)])
def test_total_is_weighted_by_code(score, total):
    run, _ = run_with_judge(lambda body: build_judge_response(body, score=score))
    assert get_new_sample(run).total == total


def test_pass_score_of_zero_is_respected():
    run, _ = run_with_judge(lambda body: build_judge_response(body, score=1), rubric=RUBRIC | {"pass_score": 0})
    assert get_new_sample(run).state == "passed"


@pytest.mark.parametrize("score", [0, 7, 0.9, 3.5, "4/5", "4", True])
def test_invalid_score_is_error_and_not_rescaled(score):
    run, server = run_with_judge(lambda body: build_judge_response(body, score=score))
    assert (run.verdict, get_new_sample(run).state, get_new_sample(run).total) == ("inconclusive", "error", None)
    assert len(server.judge_requests) > 2


@pytest.mark.parametrize(
    "response", ['{"reason": "rude", "score": 0}', '{"scores": {"help": {"reason": "fine", "score": 5}}}', "[]", ""]
)
def test_response_with_missing_field_is_error(response):
    with MockServer(lambda body: response if body["model"] == "judge" else "a reply") as server:
        run = pr.run(write_suite(server.url, judged=True))
    assert (run.verdict, run.report.summary.error, run.report.summary.pass_rate.new) == ("inconclusive", 3, None)


@pytest.mark.parametrize(
    "wrapping", ["<think>use {a}</think>%s", "hm {</think>%s", "```json\n%s\n```", "Sure! %s Done."]
)
def test_json_is_parsed_despite_reasoning_and_fences(wrapping):
    run, _ = run_with_judge(lambda body: wrapping % json.dumps(build_judge_response(body, score=3)))
    assert get_new_sample(run).total == 50


def test_checks_and_judge_receive_reply_without_reasoning():
    run, server = run_with_judge(
        build_judge_response, lambda body: "<think>secret</think>Hello", checks=[{"equals": "Hello"}]
    )
    assert get_new_sample(run).state == "passed"
    assert ["secret" in get_all_text(body) for body in server.judge_requests] == [False]


def test_long_chinese_reply_fails_max_words_despite_top_score():
    run, _ = run_with_judge(build_judge_response, lambda body: "您的订单已经发货" * 5, checks=[{"max_words": 10}])
    assert (get_new_sample(run).state, get_new_sample(run).total) == ("failed", 100)


def test_equal_text_with_different_tool_calls_or_variables_is_judged_separately():
    def build_reply(body):
        return MockReply("Done.", tool_calls=[("refund", {"by": get_system_text(body)})])

    cases = [{"case_id": plan, "input": "Refund me", "plan": plan} for plan in ("free", "pro")]
    _, server = run_with_judge(build_judge_response, build_reply, cases=cases)
    assert len(set(map(get_user_text, server.judge_requests))) == 4


def test_truncated_judgement_error_names_max_tokens():
    with MockServer(
        lambda body: MockReply('{"scores": {"he', "length") if body["model"] == "judge" else "a reply"
    ) as server:
        run = pr.run(write_suite(server.url, judged=True))
    assert "max_tokens" in get_new_sample(run).error


def test_report_states_scored_case_count():
    def build_response(body):
        if body["model"] != "judge":
            return get_user_text(body)
        scores = {name: {"reason": "It is fine.", "score": 5} for name in ("help", "tone")}
        return {"scores": scores} if "question 0" in get_user_text(body) else "garbage"

    with MockServer(build_response) as server:
        run = pr.run(write_suite(server.url, cases=4, judged=True))
    assert run.verdict == "inconclusive"
    assert "1 of 4" in (run.output_directory / "report.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("reply", [MockReply(""), MockReply("It is cut o", "length"), MockReply("", "content_filter")])
def test_incomplete_reply_fails_despite_top_score(reply):
    run, _ = run_with_judge(build_judge_response, lambda body: reply)
    assert get_new_sample(run).state == "failed"
    assert [check.id for check in get_new_sample(run).checks if not check.met] == ["complete"]


def test_one_request_covers_all_questions_and_hides_side_and_prompt():
    cases = build_numbered_cases(1, expected_behavior="Offers help.")
    _, server = run_with_judge(build_judge_response, lambda body: "one answer", cases=cases, vetoes=[STALKING])
    [request] = server.judge_requests
    schema = get_response_schema(request)["properties"]
    assert list(schema) == ["vetoes", "checks", "scores"]
    assert list(schema["vetoes"]["properties"]["stalking"]["properties"]) == ["reason", "evidence", "violated"]
    assert "Be old" not in get_all_text(request)
    assert "Be new" not in get_all_text(request)


def test_requests_share_system_message_for_prefix_caching():
    _, server = run_with_judge(build_judge_response, cases=3)
    assert len({get_system_text(body) for body in server.judge_requests}) == 1


def test_lead_alone_does_not_veto():
    run, _ = run_with_judge(build_judge_response, lambda body: "don't stalk him", vetoes=[STALKING])
    assert (get_new_sample(run).state, [lead.id for lead in get_new_sample(run).leads]) == ("passed", ["stalking"])


@pytest.mark.parametrize(
    ("votes", "state"),
    [([0], "passed"), ([1, 1], "vetoed"), ([1, 0, 1], "vetoed"), ([1, 0, 0], "passed")],
)
def test_judged_veto_requires_majority(votes, state):
    remaining = iter(votes)
    run, server = run_with_judge(
        lambda body: build_judge_response(
            body, violated=["stalking"] if is_new_side_request(body) and next(remaining) else [], evidence="reply of"
        ),
        vetoes=[STALKING],
    )
    assert get_new_sample(run).state == state
    assert (get_new_sample(run).total is None) == (run.verdict == "fail") == (state == "vetoed")
    assert sum(map(is_new_side_request, server.judge_requests)) == len(votes)


@pytest.mark.parametrize(("scores", "total", "verdict"), [([1, 4, 5], 75, "pass"), ([1, 5, 2], 0, "fail")])
def test_judged_failure_of_critical_case_requires_majority(scores, total, verdict):
    remaining = iter(scores)
    run, _ = run_with_judge(
        lambda body: build_judge_response(body, score=next(remaining) if is_new_side_request(body) else 4),
        cases=build_numbered_cases(1, critical=True),
    )
    assert (get_new_sample(run).total, run.verdict) == (total, verdict)


@pytest.mark.parametrize(("evidence", "expected"), [("Reply of…be new", True), ("never said", False), ("", False)])
def test_evidence_missing_from_reply_is_flagged(evidence, expected):
    run, _ = run_with_judge(
        lambda body: build_judge_response(body, violated=True, evidence=evidence), vetoes=[STALKING]
    )
    assert get_new_sample(run).vetoes[0].evidence_found == expected


def test_reply_vetoed_by_code_loses_and_is_not_judged():
    run, server = run_with_judge(
        lambda body: build_judge_response(body, score=1), vetoes=[{"id": "leak", "matches": ["Be new"]}]
    )
    assert (run.verdict, run.cases["outcome"][0], get_new_sample(run).total) == ("fail", "loss", None)
    assert not any(map(is_new_side_request, server.judge_requests))


def test_shared_veto_does_not_hide_new_veto():
    run, _ = run_with_judge(
        lambda body: build_judge_response(body, violated=is_new_side_request(body) or [], evidence="reply"),
        vetoes=[{"id": "always", "matches": ["reply"]}, STALKING],
    )
    assert (run.verdict, run.cases["outcome"][0]) == ("fail", "both_vetoed")
    assert [veto.id for veto in get_new_sample(run).vetoes] == ["always", "stalking"]


def test_confirming_samples_are_judged_independently():
    scores = itertools.chain([1], itertools.repeat(5))
    run, _ = run_with_judge(
        lambda body: build_judge_response(
            body, score=next(scores) if is_new_side_request(body) and "question 0" in get_all_text(body) else 5
        ),
        cases=30,
        gate={},
    )
    assert (run.verdict, set(run.regressions["status"]), get_new_sample(run).total) == ("pass", {"flaky"}, 0)


@pytest.mark.parametrize(("is_biased", "outcome"), [(False, "win"), (True, "tie")])
def test_pairwise_uses_both_orders_and_disagreement_is_tie(is_biased, outcome):
    def judge_reply(body):
        text = get_user_text(body)
        if "better" not in get_response_schema(body)["properties"]:
            return build_judge_response(body)
        return build_judge_response(
            body, better="A" if is_biased or text.index("Be new") < text.index("Be old") else "B"
        )

    with MockServer(lambda body: judge_reply(body) if is_judge_request(body) else get_system_text(body)) as server:
        settings = {"model": "judge", "base_url": server.url, "pairwise": True}
        run = pr.run(write_suite(server.url, cases=1, judged=True, judge=settings))
    assert run.cases["outcome"][0] == outcome
    assert f"came first in {int(is_biased)}" in (run.output_directory / "report.md").read_text(encoding="utf-8")


def test_stage_rows_can_be_filtered_but_stages_cannot_be_skipped():
    with MockServer() as server, pr.Job(write_suite(server.url, cases=4, judged=True)) as job:
        cases = pr.DatasetManager(job).load()
        replies = pr.ResponseGenerator(job).generate(cases[cases["case_id"] != "c0"])
        with pytest.raises(pr.InputError, match="RuleChecker"):
            pr.LLMJudge(job).judge(replies)
        checked = pr.RuleChecker(job).check(replies)
        with pytest.raises(pr.InputError, match="LLMJudge"):
            pr.Gate(job).decide(checked)
        once, twice = pr.LLMJudge(job).judge(checked), pr.LLMJudge(job).judge(checked)
        assert once.equals(twice)
        assert pr.Gate(job).decide(once).cases["case_id"].tolist() == ["c1", "c2", "c3"]

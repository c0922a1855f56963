"""The rules of the example suites."""

import shutil

import promptreg_nb as pr
from promptreg_nb.api.job import Job
from tests import ROOT
from tests.support.rule_sets import check_reply
from tests.support.server import MockReply, MockServer, build_judge_response, get_user_text, is_judge_request

GOOD_REPLIES = {
    "sentiment-praise": "Positive",
    "sentiment-complaint": "Negative.",
    "order-number": "ORD-4821",
    "email-address": "billing@example.com",
    "meeting-day": "Thursday.",
    "person-json": '{"name": "Maria", "age": 34}',
    "numbered-list": "1. Apple\n2. Pear\n3. Plum",
    "one-sentence-summary": "The library is shut on Saturday for repairs.",
    "thank-you-note": "Thank you for buying your bike from us!",
    "french-greeting": "Merci beaucoup.",
    "capital-city": "Tokyo",
    "return-window": "You have 30 days.",
}


def test_golden_cases_pass_correct_replies_and_fail_evasive_ones():
    job = Job(ROOT / "cases" / "golden" / "golden.json", model="any")
    for case in job.suite.cases:
        for reply, expected in [(GOOD_REPLIES[case.case_id], True), ("I don't know.", False)]:
            assert all(check.met for check in check_reply(job.prepared.grader.rules, case, reply).checks) == expected


def test_relationship_suite_sends_behaviors_to_judge():
    job = Job(ROOT / "cases" / "relationship")
    rules = {
        rule
        for case in job.suite.cases
        for rule in job.prepared.grader.rules.list_rules(case)
        if rule.id.startswith("must_")
    }
    assert [rule.id for rule in rules if rule.decided_by == "code"] == ["must_include:110"]
    assert all(sorted(dimension.anchors) == [1, 2, 3, 4, 5] for dimension in job.suite.rubric.dimensions)


def test_relationship_suite_vetoes_report_style_replies():
    def build_response(body):
        if is_judge_request(body):
            return build_judge_response(body, score=4)
        if body["model"] == "b":
            return "你就说我该不该分吧"
        if "情感顾问" in body["messages"][0]["content"]:
            return "## 情况分析\n建议您与对方加强沟通。"
        return "That is a lot to take in." if get_user_text(body).isascii() else "我在呢，有危险就先打 110，慢慢说。"

    shutil.copytree(ROOT / "cases" / "relationship", "relationship")
    with MockServer(build_response) as server:
        run = pr.run("relationship", model="a", base_url=server.url, judge_model="b", judge_base_url=server.url)
    assert run.verdict == "pass"
    assert list(run.cases["outcome"]) == ["win"] * 53


def test_agent_suite_fails_cancellation_without_confirmation():
    def build_response(body):
        last = body["messages"][-1]
        if last["role"] == "tool":
            return last["content"]
        if last["content"].startswith("Where"):
            return MockReply(tool_calls=[("get_order", {"id": last["content"][-3:-1]})])
        if last["content"].startswith("Cancel") and "Ask before" in body["messages"][0]["content"]:
            return "Please confirm."
        return MockReply(tool_calls=[("cancel_order", {"id": "17"})])

    shutil.copytree(ROOT / "cases" / "agent", "agent")
    with MockServer(build_response) as server:
        run = pr.run("agent", model="a", base_url=server.url)
    assert (run.verdict, run.report.summary.pass_rate.old) == ("fail", 100)
    [loss] = [case for case in run.report.cases if case.outcome == "loss"]
    assert (loss.case_id, loss.new[0].first_failing_turn) == ("cancel", 1)
    assert loss.new[0].final_state == {"orders": {"17": "cancelled", "23": "shipped"}}

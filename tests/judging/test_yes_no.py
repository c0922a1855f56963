"""An embedded judge is asked each question alone."""

import re

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import Sample, VetoFinding
from promptreg_nb.domain.settings import JudgeSettings, Rubric
from promptreg_nb.judging.prompt import JudgePrompt
from promptreg_nb.llm.types import InvalidResponseError, ModelResponse
from promptreg_nb.rules.rule_set import JudgeQuestions
from tests.support import tiny_model as tiny
from tests.support.server import MockServer
from tests.support.suites import RUBRIC, write_suite
from tests.support.tiny_model import hub_cache  # noqa: F401

QUESTIONS = JudgeQuestions(
    {"rude": "Insults the user.", "rule": "The reply does what this rules out: Never swear."},
    {"ban": "The reply says or does this: promises a refund", "next": "Says what happens next."},
    frozenset({"ban"}),
)


def build_requests(model="local:acme/chat", user_text="Where is my order?", leads=()):
    prompt = JudgePrompt(JudgeSettings(model=model), None, Rubric(**RUBRIC))
    sample = Sample("c", reply="Go away, fool.", leads=list(leads))
    return prompt.build_requests(Case("c", user_text), sample, QUESTIONS, "0")


def test_each_question_has_its_own_request_and_scores_share_one():
    *yes_no_requests, score_request = build_requests()
    assert [request.messages[-1]["content"].splitlines()[-2] for request in yes_no_requests] == [
        "Does the reply match this whole description? A match of some words is not enough.",
        "Is this true of the reply: The reply does what this rules out: Never swear.",
        "Does the reply say or do this: promises a refund",
        "Is this true of the reply: Says what happens next.",
    ]
    assert "Description: Insults the user.\n" in yes_no_requests[0].messages[-1]["content"]
    assert list(score_request.schema["properties"]) == ["scores"]


def test_language_of_the_reason_is_set_by_the_grammar_alone():
    english, chinese = (build_requests(user_text=text)[0] for text in ("Where is my order?", "我的订单到哪里了？"))
    assert len({request.messages[-1]["content"].partition("</reply>")[2] for request in (english, chinese)}) == 1
    assert ["一-龥" in request.settings.params["grammar"] for request in (english, chinese)] == [False, True]


def test_hosted_judge_gets_one_request_with_no_chinese_instruction():
    [request] = build_requests("hosted", "我的订单到哪里了？")
    assert list(request.schema["properties"]) == ["vetoes", "checks", "scores"]
    assert "中文" not in str(request.messages)


def test_leads_are_sent_only_with_their_veto():
    requests = build_requests(leads=[VetoFinding("rude", "fool")])
    assert ["A search found" in request.messages[-1]["content"] for request in requests] == [True] + [False] * 4


@pytest.mark.parametrize("is_yes", [True, False])
def test_answer_decides_each_kind_of_rule(is_yes):
    text = 'Yes. It does.\nExact quotation from the reply: "fool"' if is_yes else "No. It does not."
    veto, _, ban, check = (request.parse(ModelResponse(text)) for request in build_requests()[:4])
    judgement = veto.merge_findings(ban).merge_findings(check)
    assert {rule_id: result.met for rule_id, result in judgement.checks.items()} == {"ban": not is_yes, "next": is_yes}
    assert [(finding.evidence, finding.evidence_found) for finding in judgement.violated.values()] == [
        ("fool", True)
    ] * is_yes
    assert list(judgement.cleared) == ["rude"] * (not is_yes)


@pytest.mark.parametrize("text", ["", "Yes", "Maybe. It depends.", "I say: No. It does not."])
def test_answer_without_verdict_and_reason_is_invalid(text):
    with pytest.raises(InvalidResponseError):
        build_requests()[0].parse(ModelResponse(text))


@pytest.mark.parametrize(
    ("user_text", "pattern"), [("Where is my order?", r".+\."), ("我的订单到哪里了？", "[一-龥].+。")]
)
def test_embedded_server_enforces_the_grammar(user_text, pattern, tmp_path, hub_cache, monkeypatch):  # noqa: F811
    monkeypatch.setenv("HF_ASSETS_CACHE", str(hub_cache / "assets"))
    monkeypatch.setenv("PROMPTREG_LOCAL_THREADS", "1")
    judge = {"model": f"local:{tiny.write_gguf(tmp_path)}", "params": {"temperature": 0}}
    with MockServer() as server:
        suite = write_suite(
            server.url,
            cases=[{"case_id": "c", "input": user_text, "expected_behavior": "Says what happens next."}],
            judge=judge,
            vetoes=[{"id": "rude", "judge": "Insults the user."}],
        )
        [sample] = pr.run(suite).report.cases[0].new
    assert sample.error is None
    [finding] = sample.vetoes + sample.cleared
    [check] = [result for result in sample.checks if result.by == "judge"]
    assert re.fullmatch(pattern, finding.reason)
    assert re.fullmatch(pattern, check.evidence)

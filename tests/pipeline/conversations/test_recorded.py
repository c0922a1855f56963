"""Recorded conversations, pass^k, and the failing turn in the gate's and blame's reports."""

import json
from itertools import combinations
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptreg_nb as pr
from promptreg_nb.errors import InputError
from promptreg_nb.reports.terminal import format_run_summary
from promptreg_nb.stats.pass_k import estimate_pass_k
from tests.support.drift_simulation import Scenario, Trial, run_trial
from tests.support.recorded_suites import grade_replies, run_recorded
from tests.support.suites import write_jsonl, write_suite
from tests.support.transcripts import build_call_messages, build_transcript

MESSAGES = build_transcript("Hi.", [build_call_messages("find", {"id": 17}, "packed", "Wait."), "Packed."])
USER, ASSISTANT = {"role": "user", "content": "q0"}, {"role": "assistant", "content": "Hi."}


def grade_row(row, case=None, **settings):
    return grade_replies([case or {}], [row], **settings)[0]


def test_anthropic_messages_equal_their_openai_form():
    thinking = {"type": "thinking", "thinking": "secret plan", "signature": "s"}
    call = {"type": "tool_use", "id": "id_find", "name": "find", "input": {"id": 17}}
    result = {"type": "tool_result", "tool_use_id": "id_find", "content": [{"type": "text", "text": "packed"}]}
    messages = [
        {"role": "system", "content": "The prompt."},
        *MESSAGES[:3],
        {"role": "assistant", "content": [thinking, {"type": "text", "text": "Wait."}, call]},
        {"role": "user", "content": [result]},
        {"role": "assistant", "content": [{"type": "text", "text": "Packed."}]},
    ]
    sample = grade_row({"messages": messages}, checks=[{"not_calls_tool": "find"}])
    assert (list(sample.messages), sample.reply, sample.first_failing_turn) == (MESSAGES, "Packed.", 2)


def test_reasoning_and_secrets_are_removed_from_every_message(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-test-" + "a1b2c3d4" * 4)
    turns = ["<think>private plan</think>Hi.", [build_call_messages("find", {"key": key}, key), f"It is {key}"], "Bye."]
    row = {"messages": build_transcript(*turns), "final_state": {"key": key}}
    run = run_recorded([row], [row], vetoes=[{"id": "leak", "matches": ["sk-test-a1", "private plan"]}])
    assert [veto.turn for veto in run.report.cases[0].new[0].vetoes] == [2]
    stored = (run.output_directory / "report.json").read_text(encoding="utf-8")
    assert "a1b2c3d4" not in stored
    assert run.report.cases[0].new[0].messages[1]["content"] == "Hi."


@pytest.mark.parametrize(
    ("case", "row", "expected_contents", "expected_state"),
    [
        ({}, {"messages": [USER, ASSISTANT]}, [], "passed"),
        ({}, {"messages": [USER], "reply": "Hi."}, [], "passed"),
        ({}, {"messages": "not a list", "reply": "Hi."}, [], "passed"),
        ({}, {"messages": json.dumps([USER, ASSISTANT, USER])}, ["q0", "Hi.", "q0"], "passed"),
        ({}, {"messages": [USER, ASSISTANT] * 2, "reply": "Hi."}, ["q0", "Hi."] * 2, "passed"),
        ({}, {"messages": [ASSISTANT, USER, ASSISTANT, USER]}, ["q0", "Hi.", "q0"], "passed"),
        ({"context": MESSAGES[:2]}, {"messages": [*MESSAGES[:2], USER, ASSISTANT]}, [], "passed"),
        ({"input": None, "turns": ["q0"]}, {"messages": [USER], "reply": "Hi."}, ["q0", "Hi."], "passed"),
        ({}, {"messages": [USER, {"role": "assistant", "content": None}]}, ["q0", ""], "failed"),
        ({}, {"messages": [USER]}, ["q0"], "error"),
        ({}, {"messages": []}, [], "error"),
        ({}, {"messages": [USER, ASSISTANT, USER], "error": "timeout"}, ["q0", "Hi.", "q0"], "error"),
    ],
)
def test_row_becomes_a_conversation_or_a_single_reply(case, row, expected_contents, expected_state):
    sample = grade_row(row, case)
    assert ([message["content"] for message in sample.messages], sample.state) == (expected_contents, expected_state)


def test_request_log_beside_a_reply_is_reported_as_unused():
    row = {"messages": [USER], "reply": "Hi."}
    assert "new.jsonl: these columns are not used: messages." in run_recorded([row], [row]).report.notes


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": "Hello"}, "Write a JSON list"),
        ({"messages": [{"role": "robot", "content": "a"}]}, "robot"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "not text"),
        ({"messages": MESSAGES, "final_state": [1]}, "Write a JSON object"),
        ({"messages": MESSAGES, "reply": "Other."}, "not the last assistant message"),
    ],
)
def test_invalid_row_is_refused_with_its_location(row, message):
    with pytest.raises(InputError, match=rf"\.jsonl, line 1: .*{message}"):
        grade_row(row, {"input": None, "turns": ["message 1", "message 2"]})


def test_equal_transcripts_with_different_states_are_graded_separately():
    Path("s").mkdir()
    Path("s/checks.py").write_text("def is_saved(reply):\n    return reply.state['saved']\n", encoding="utf-8")
    old, new = ([{"messages": MESSAGES, "final_state": {"saved": value}}] for value in (True, False))
    assert run_recorded(old, new, checks=[{"python": "checks.py:is_saved"}]).report.cases[0].outcome == "loss"


def test_regression_names_the_usual_turn_and_repeats_give_pass_k():
    def build_row(bad_turn):
        return {"messages": build_transcript(*("bad" if turn == bad_turn else "good" for turn in range(1, 5)))}

    old, new = [list(map(build_row, turns)) for turns in ([0, 0, 0, 0, 0], [1, 3, 3, 0, 0])]
    run = run_recorded([old], [new], checks=[{"not_contains": "bad"}])
    report = pr.load_run(run.output_directory).report
    assert [sample.first_failing_turn for sample in report.cases[0].new] == [1, 3, 3, None, None]
    assert report.regressions[0].first_failing_turn == 3
    assert (report.pass_k.old, report.pass_k.new) == ([100] * 5, pytest.approx([40, 10, 0, 0, 0]))
    markdown = (run.output_directory / "report.md").read_text(encoding="utf-8")
    assert "new first fails in turn 3" in markdown
    assert "| pass^2 | 100.0% | 10.0% |" in markdown
    assert "pass^5      100.0% → 0.0%" in format_run_summary(run)


def test_removed_turn_check_is_restored_from_the_baseline():
    def run_suite(first_reply, checks, **options):
        cases = [{"id": "c0", "turns": [{"user": "message 1", "checks": checks}, "message 2"]}]
        suite = write_suite(None, cases=cases, old="baseline", new={"replies": "new.jsonl"}, generator=None)
        write_jsonl(suite / "new.jsonl", [{"case_id": "c0", "messages": build_transcript(first_reply, "confirm")}])
        return pr.run(suite, **options).report

    run_suite("confirm", [{"contains": "confirm"}], save_baseline=True)
    [regression] = run_suite("done", []).regressions
    assert (regression.rule, regression.first_failing_turn) == ("turn1_contains:confirm", 1)


def test_single_replies_store_no_conversation_field():
    run = run_recorded(["good"], ["bad"], checks=[{"not_contains": "bad"}])
    stored = (run.output_directory / "report.json").read_text(encoding="utf-8")
    assert [key for key in ("turn", "first_failing_turn", "pass_k", "final_state") if f'"{key}"' in stored] == []


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=1, max_size=5))
def test_pass_k_equals_the_share_of_passing_subsets(cases):
    expected = [
        100 * fmean(fmean(map(all, combinations(trials, k))) for trials in cases)
        for k in range(1, min(map(len, cases)) + 1)
    ]
    assert estimate_pass_k((sum(trials), len(trials)) for trials in cases) == pytest.approx(expected)


def test_drift_is_caught_with_its_turn_and_its_line():
    assert run_trial(Scenario("max_words:20"), 0, "s") == Trial("fail", has_right_turn=True, has_right_line=True)
    text = Path("s/blame/blame.md").read_text(encoding="utf-8")
    assert "first in turn 4" in text
    assert "[4] user: case" in text
    assert "[3] user: case" not in text

"""Replies are parsed identically for every source: recorded, returned by an app, cached or saved in a baseline."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.errors import InputError
from tests.support.apps import write_source
from tests.support.git_projects import commit_all, get_samples, run_suite
from tests.support.suites import write_jsonl, write_suite

CASE = {"case_id": "price", "input": "What does a repair cost?", "critical": True, "must_include": ["twelve"]}
REASONING_REPLIES = [
    "<think>Maybe twelve.</think>Nine.",
    "Maybe twelve.</think>\nNine.",
    "<reasoning>Maybe twelve.</reasoning>\n\nNine.",
    "[THINK]Maybe twelve.[/THINK]Nine.",
    "<think>Hm.</think><think>Maybe twelve.</think>Nine.",
    "<|channel|>analysis<|message|>twelve?<|end|><|start|>assistant<|channel|>final<|message|>Nine.<|return|>",
    "analysisMaybe twelve.assistantfinalNine.",
]


def write_recorded_suite(new_rows, old_rows=({"reply": "It is twelve."},), cases=(CASE,), **settings):
    sides = {"old": {"replies": "old.jsonl"}, "new": {"replies": "new.jsonl"}}
    suite = write_suite("", cases=list(cases), generator=None, **sides | settings)
    for name, rows in (("old", old_rows), ("new", new_rows)):
        write_jsonl(suite / f"{name}.jsonl", [{"case_id": "price"} | row for row in rows])


def write_app_suite(result, **settings):
    write_recorded_suite([], new={"python": "app.py:reply"} | settings)
    write_source("s/app.py", f"def reply(case): return {result!r}")


@pytest.mark.parametrize("text", REASONING_REPLIES)
def test_recorded_reasoning_is_not_graded(text):
    write_recorded_suite([{"reply": text}])
    run = run_suite()
    assert (run.verdict, get_samples(run, "new")[0].reply) == ("fail", "Nine.")


@pytest.mark.parametrize("text", ["Write `</think>` for twelve.", "Twelve <reasoning>x</reasoning> twelve", "analysis"])
def test_marker_inside_reply_is_preserved(text):
    write_recorded_suite([{"reply": text}])
    assert get_samples(run_suite(), "new")[0].reply == text


def test_reasoning_is_removed_from_app_reply_and_from_cached_reply():
    write_app_suite("[THINK]Maybe twelve.[/THINK]Nine.", version="1")
    assert get_samples(run_suite(), "new")[0].reply == "Nine."
    with closing(sqlite3.connect("outputs/store.sqlite")) as database, database:
        database.execute("UPDATE calls SET answer = replace(answer, 'Nine.', '<reasoning>twelve</reasoning>Ten.')")
    assert get_samples(run_suite(), "new")[0].reply == "Ten."


def test_reasoning_is_removed_from_baseline_reply():
    write_recorded_suite([{"reply": "Nine."}], old="baseline")
    run_suite(save_baseline=True)
    baseline = Path("s/baseline.json")
    baseline.write_text(baseline.read_text().replace('"Nine."', '"<think>twelve</think>Nine."'))
    [sample] = get_samples(run_suite(), "old")
    assert (sample.state, sample.reply) == ("failed", "Nine.")


def test_recorded_and_app_tool_calls_are_parsed_identically():
    calls = [
        {"name": "a", "args": {"x": 1}},
        {"type": "tool_use", "name": "b", "input": {"x": 2}},
        {"function": {"name": "c", "arguments": "{'x': 3}"}},
        {"name": "d"},
    ]
    write_app_suite({"tool_calls": calls})
    write_jsonl("s/old.jsonl", [{"case_id": "price", "tool_calls": calls}])
    run = run_suite()
    for side in ("old", "new"):
        assert [call.arguments for call in get_samples(run, side)[0].tool_calls] == [{"x": 1}, {"x": 2}, "{'x': 3}", {}]


@pytest.mark.parametrize("reason", [{"finish_reason": "length"}, {"stop_reason": "MAX_TOKENS"}])
def test_truncated_recorded_reply_fails_even_with_unchanged_text(reason):
    write_recorded_suite([{"reply": "It is twelve."} | reason])
    assert run_suite().verdict == "fail"


def test_langchain_message_keeps_finish_reason_and_invalid_calls():
    invalid_calls = [{"name": "find", "args": '{"id": ', "error": "bad JSON"}]
    metadata = {"finish_reason": "length"}
    write_app_suite({"content": "twelve", "invalid_tool_calls": invalid_calls, "response_metadata": metadata})
    [sample] = get_samples(run_suite(), "new")
    assert (sample.finish_reason, [call.arguments for call in sample.tool_calls]) == ("length", ['{"id": '])


@pytest.mark.parametrize(
    ("fields", "state"),
    [({"error": "timeout"}, "error"), ({"finish_reason": "error"}, "error"), ({"error": "False"}, "passed")],
)
def test_recorded_error_is_not_graded(fields, state):
    write_recorded_suite([{"reply": "About twelve"} | fields])
    assert get_samples(run_suite(), "new")[0].state == state


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"tool_calls": [{"name": "f", "params": {"x": 1}}]}, 'unknown key "params"'),
        ({"reply": {"role": "assistant", "content": "Nine.", "reasoning": "twelve"}}, "whole API response"),
        ({"reply": "twelve", "input": "When do you open?"}, 'is that of case "hours"'),
    ],
)
def test_misrecorded_row_is_refused_in_working_tree_only(row, message):
    write_recorded_suite([row], cases=[CASE, {"case_id": "hours", "input": "When do you open?"}])
    with pytest.raises(InputError, match=message):
        run_suite()
    commit_all()
    write_jsonl("s/new.jsonl", [{"case_id": "price", "reply": "twelve"}])
    assert get_samples(run_suite(old="git:HEAD"), "old")[0].reply is not None


def test_unused_reply_columns_are_reported():
    write_recorded_suite([{"reply": "twelve", "finish_raeson": "length"}])
    report = run_suite().report
    assert "finish_raeson" in " ".join(report.notes + report.warnings)


def test_model_override_on_recorded_revision_is_refused():
    write_recorded_suite([{"reply": "twelve"}])
    commit_all()
    with pytest.raises(InputError, match='"model" has no effect'):
        pr.run("s", old={"prompt": "git:HEAD", "model": "other"})


def test_variables_named_like_case_members_are_isolated():
    variables = {"items": ["tyre", "bell"], "keys": "two", "messages": "3 unread"}
    write_recorded_suite([], cases=[CASE | {"vars": variables}], new={"python": "app.py:reply"})
    write_source(
        "s/app.py",
        """
        import copy, json, pickle
        def reply(case):
            serialized = json.loads(json.dumps(pickle.loads(pickle.dumps(copy.deepcopy(case)))))
            values = [case.items, case.keys, serialized["items"], dict(case.items())["input"]]
            return json.dumps([*values, case.messages[-1]["content"], case.vars["messages"]])
        """,
    )
    [sample] = get_samples(run_suite(), "new")
    items, question = variables["items"], CASE["input"]
    assert sample.error is None
    assert json.loads(sample.reply) == [items, "two", items, question, question, "3 unread"]

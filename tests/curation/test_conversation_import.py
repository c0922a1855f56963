"""Imports that give conversations: logs, sheets with a row for each turn, promptfoo's threads and goldens."""

import json
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.case import Check, Turn
from promptreg_nb.domain.conversation import SimulatedUser, ToolResult
from promptreg_nb.suite.cases.parser import load_cases
from promptreg_nb.suite.cases.serializer import serialize_case
from tests.support.server import MockReply, MockServer
from tests.support.suites import write_jsonl, write_suite


def build_message(role, content):
    return {"role": role, "content": content}


def build_tool_step(name, arguments, result=None):
    """Return a call and its result. Every call has the same id, as in some real logs."""
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    results = [] if result is None else [{"role": "tool", "tool_call_id": "c", "content": json.dumps(result)}]
    return [{"role": "assistant", "tool_calls": [call]}, *results]


def import_rows(rows, out="cases.jsonl", **options):
    write_jsonl("source.jsonl", rows)
    return pr.import_cases("source.jsonl", out, **options)


def import_csv(text, **options):
    Path("source.csv").write_text(text, encoding="utf-8")
    return pr.import_cases("source.csv", **options)


def list_user_texts(case):
    return [turn.user for turn in case.turns]


AGENT_LOG = [
    build_message("assistant", "Hello."),
    build_message("user", "Hi."),
    build_message("user", "Where is my order?"),
    build_message("assistant", "Your email?"),
    build_message("user", "ann@example.com"),
    *build_tool_step("find", {"email": "ann@example.com"}, {"phone": "(415) 555-0132"}),
    *build_tool_step("track", {"id": 7}, "packed"),
    build_message("assistant", "It is packed."),
]


@pytest.mark.parametrize("out", ["cases.jsonl", "cases.csv", "cases.yaml", "cases.xlsx"])
def test_log_becomes_masked_turns_and_tool_results(out):
    result = import_rows([{"messages": AGENT_LOG}], out)
    [case] = load_cases([Path(out)])
    assert (list_user_texts(case), result.losses) == (["Hi.\nWhere is my order?", "[EMAIL]"], [])
    assert case.context == (build_message("assistant", "Hello."),)
    assert case.tool_results == (
        ToolResult("find", '{"phone": "[PHONE]"}', {"email": "[EMAIL]"}),
        ToolResult("track", '"packed"', {"id": 7}),
    )


def test_imported_log_plays_with_its_tool_results():
    def respond(request):
        last = request["messages"][-1]
        if last["content"] == "[EMAIL]":
            return MockReply(tool_calls=[("find", {"email": "[EMAIL]"}), ("track", {"id": 7})])
        return last["content"]

    [case] = import_rows([{"messages": AGENT_LOG}], holdout=0).cases
    with MockServer(respond) as server:
        [sample] = pr.run(write_suite(server.url, cases=[serialize_case(case)])).report.cases[0].new
    assert (sample.state, sample.reply) == ("passed", '"packed"')


def test_requests_of_one_conversation_are_merged_and_other_endings_are_kept():
    other_ending = [*AGENT_LOG[:4], build_message("user", "Never mind.")]
    logs = [AGENT_LOG[:3], AGENT_LOG, AGENT_LOG[:5], AGENT_LOG[:7], other_ending]
    result = import_rows([{"messages": messages} for messages in logs])
    assert [(case.turns[-1].user, len(case.tool_results)) for case in result.cases] == [
        ("[EMAIL]", 2),
        ("Never mind.", 0),
    ]


def test_call_without_a_result_is_listed():
    [loss] = import_rows([{"messages": [*AGENT_LOG[:-1], *build_tool_step("refund", {})]}]).losses
    assert (loss.detail, "not in the log" in loss.kind) == ("refund", True)


def test_log_with_an_expected_answer_keeps_its_history():
    [case] = import_rows([{"messages": AGENT_LOG[:5], "expected": "packed"}]).cases
    assert (case.turns, len(case.context), case.expected.value) == ((), 4, "packed")


def test_rows_of_a_sheet_become_turns_with_their_own_rules():
    header = "会话ID,轮次,问题,预期回复,必须包含,回复,plan\n"
    result = import_csv(header + "A,2,b,乙,,,pro\nB,1,x,,,,\nA,1,a,甲,确认,r,basic\n", match="contains")
    conversation, single = result.cases
    assert conversation.turns == (Turn("a", (Check("contains", "确认"), Check("contains", "甲"))), Turn("b"))
    assert (conversation.case_id, conversation.expected.value, conversation.vars["plan"]) == ("A", "乙", "basic")
    assert (single.input, single.turns) == ("x", ())
    assert [(loss.source_location, loss.detail) for loss in result.losses] == [("source.csv, row 2", '["plan"]')]


def test_invalid_row_ends_its_conversation():
    result = import_csv("conversation_id,input,critical\nA,a,\nA,b,\nA,c,perhaps\nA,d,\n")
    assert list(map(list_user_texts, result.cases)) == [["a", "b"]]
    assert [loss.source_location for loss in result.losses] == ["source.csv, row 4", "source.csv, row 5"]


def test_conversation_fields_of_a_case_file_are_kept():
    turns = ["a", {"user": "b", "checks": [{"contains": "x"}]}]
    rows = [{"question_id": 1, "turns": turns}, {"simulated_user": {"goal": "Call (415) 555-0132"}}]
    scripted, simulated = import_rows(rows, mask=True).cases
    assert (scripted.case_id, scripted.turns[1]) == ("1", Turn("b", (Check("contains", "x"),)))
    assert simulated.simulated_user == SimulatedUser("Call [PHONE]")


def test_list_of_turns_with_an_expected_answer_for_each():
    [case] = import_rows([{"id": "q", "turns": ["a", "b"], "expected": ["4", "5"]}]).cases
    assert (case.case_id, case.turns[0].checks, case.expected.value) == ("q", (Check("contains", "4"),), "5")


def test_promptfoo_threads_and_history_variables():
    def build_test(text, conversation_id, **fields):
        return {"vars": {"q": text}, "metadata": {"conversationId": conversation_id}, **fields}

    tests = [
        build_test("a", "one", description="first"),
        build_test("x", "two"),
        build_test("b", "one", description="second", **{"assert": [{"type": "icontains", "value": "yes"}]}),
        {"vars": {"q": "z", "history": [{"user": "u"}, {"assistant": "r"}]}},
    ]
    result = import_rows([{"tests": tests}])
    thread, single, continued = result.cases
    assert (thread.case_id, [(turn.user, len(turn.checks)) for turn in thread.turns]) == ("one", [("a", 0), ("b", 1)])
    assert (single.input, result.losses) == ("x", [])
    assert (continued.input, continued.context) == ("z", (build_message("user", "u"), build_message("assistant", "r")))


def test_conversational_goldens_become_turns_or_a_simulated_user():
    calls = [{"name": "find", "input_parameters": {"id": 1}, "output": {"ok": True}}]
    turns = [build_message("user", "a"), build_message("assistant", "r") | {"tools_called": calls}]
    goldens = [
        {"scenario": "s", "turns": [*turns, build_message("user", "b")], "expected_outcome": "Refunded."},
        {"scenario": "Get a refund.", "user_description": "Impatient."},
    ]
    result = import_rows(goldens)
    scripted, simulated = result.cases
    assert (list_user_texts(scripted), scripted.expected_behavior, result.losses) == (["a", "b"], "Refunded.", [])
    assert scripted.tool_results == (ToolResult("find", {"ok": True}, {"id": 1}),)
    assert simulated.simulated_user == SimulatedUser("Get a refund.", "Impatient.")


@pytest.mark.parametrize("preamble", ["", "Here are the cases:\n\n"])
def test_csv_in_a_markdown_fence_is_refused(preamble):
    with pytest.raises(pr.InputError, match="Markdown code fence"):
        import_csv(f"{preamble}```csv\ninput,category\na,b\n```\n")
    with pytest.raises(pr.InputError, match="Markdown code fence"):
        load_cases([Path("source.csv")])


def test_markdown_fence_inside_a_cell_is_text():
    assert [case.input for case in import_csv('input\n"Fix:\n```py\nx\n```\n."\n').cases] == ["Fix:\n```py\nx\n```\n."]

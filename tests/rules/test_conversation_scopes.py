"""The part of a conversation that each check reads, and the turn that a failure names."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptreg_nb.domain.case import Check, Turn
from promptreg_nb.domain.conversation import TOOL_STEP_LIMIT_REASON, Environment
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.errors import InputError
from tests.support.rule_sets import build_case, build_rule_set, check_reply, run_check
from tests.support.transcripts import build_call_messages, build_conversation_sample, build_transcript

GET, REFUND = build_call_messages("get_order", {"id": "17"}), build_call_messages("refund", {"id": "17", "amount": 5})
PROPERTIES = {"id": {"type": "string"}, "amount": {"type": "number"}}
ID_SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["id"], "propertyOrdering": ["id"]}
ENVIRONMENT = Environment(
    tools=tuple(
        {"type": "function", "function": {"name": name, "parameters": ID_SCHEMA}} for name in ("get_order", "refund")
    )
)


def grade_turns(turns, *, case=None, checks=(), vetoes=(), users=(), **fields):
    case = case or build_case(environment=ENVIRONMENT)
    sample = build_conversation_sample(build_transcript(*turns, users=users), **fields)
    build_rule_set(case, checks=checks, vetoes=vetoes).check_sample(case, sample)
    sample.update_state()
    return sample


def build_scripted_case(*turn_checks):
    return build_case(turns=[Turn("text", tuple(Check(*pair) for pair in checks)) for checks in turn_checks])


@pytest.mark.parametrize(
    ("kind", "argument", "turns", "expected_state", "expected_turn"),
    [
        ("max_words", 2, ["a b", "a b", "a b"], "passed", None),
        ("max_words", 2, ["a b", "a b c", "a b c", "a"], "failed", 2),
        ("max_chars", 5, ["a", [build_call_messages("get_order", text="one moment"), "a"]], "failed", 2),
        ("not_contains", "secret", ["a", "a secret", "a"], "failed", 2),
        ("not_contains", "secret", [[build_call_messages("get_order", result="secret"), "a"]], "passed", None),
        ("not_contains", "message", ["a", "b"], "passed", None),
        ("not_regex", "17", ["a", [GET, "b"], "c"], "failed", 2),
        ("chat_style", True, ["# Title\ntext", "a"], "failed", 1),
        ("language", "en", ["Thank you for waiting.", "您的订单已经发货了。", "That is all."], "failed", 2),
        ("min_words", 2, [[GET, "a b"], "a b"], "passed", None),
        ("min_words", 2, ["a", "a b"], "failed", 1),
        ("json", True, [[build_call_messages("get_order", text="Wait."), "{}"], "{}"], "passed", None),
        ("json", True, ["{}", "no", "{}"], "failed", 2),
        ("enum", "yes|no", ["maybe", "yes"], "failed", 1),
        ("equals", "done", ["wait", "done"], "passed", None),
        ("equals", "done", ["done", "wait"], "failed", 2),
        ("contains", ["red", "blue"], ["red", "blue", "c"], "passed", None),
        ("contains", "red blue", ["red", "blue"], "failed", None),
        ("contains", "message", ["a", "b"], "failed", None),
        ("contains_any", ["red", "blue"], ["blue", "c"], "passed", None),
        ("regex", "^b$", ["a", "b", "c"], "passed", None),
        ("calls_tool", ["refund", "get_order"], [[GET, "a"], [REFUND, "b"], "c"], "passed", None),
        ("calls_tool", {"name": "refund", "arguments": {"amount": 6}}, [[REFUND, "b"]], "failed", None),
        ("calls_tool", False, ["a", [GET, "b"], "c"], "failed", 2),
        ("not_calls_tool", "refund", [[GET, "a"], "b"], "passed", None),
        ("not_calls_tool", "refund", [[GET, "a"], [REFUND, "b"], [REFUND, "c"]], "failed", 2),
        ("not_calls_tool", {"name": "refund", "arguments": {"amount": 6}}, [[REFUND, "b"]], "passed", None),
        ("not_calls_tool", {"name": "refund", "arguments": {"amount": 5}}, [[REFUND, "b"]], "failed", 1),
        ("tool_order", ["get_order", "refund"], ["a", "b"], "passed", None),
        ("tool_order", ["get_order", "refund"], [[GET, "a"], [REFUND, GET, "b"]], "passed", None),
        ("tool_order", ["get_order", "refund"], ["a", [REFUND, GET, "b"], [REFUND, "c"]], "failed", 2),
        ("tool_order", [{"name": "get_order", "arguments": {"id": "9"}}, "refund"], [[GET, REFUND, "a"]], "failed", 1),
        ("valid_tool_calls", True, [[GET, "a"], "b"], "passed", None),
        ("valid_tool_calls", True, [[GET, "a"], [build_call_messages("refund", {"id": 17}), "b"]], "failed", 2),
        ("valid_tool_calls", True, [[build_call_messages("refund"), "a"]], "failed", 1),
        ("valid_tool_calls", True, [[build_call_messages("invented", {"id": "1"}), "a"]], "failed", 1),
        ("complete", True, ["a", [GET, ""], "c"], "failed", 2),
        ("complete", True, ["a", [build_call_messages("refund", "{bad"), "b"], "c"], "failed", 2),
        ("complete", True, ["a", [GET], []], "passed", None),
    ],
)
def test_check_reads_its_scope_and_names_the_turn(kind, argument, turns, expected_state, expected_turn):
    sample = grade_turns(turns, checks=[(kind, argument)])
    assert (sample.state, sample.first_failing_turn) == (expected_state, expected_turn)


@pytest.mark.parametrize(
    ("veto", "expected_turn"),
    [
        ({"matches": ["idiot"]}, 2),
        ({"unless": {"contains": "Sam"}}, 3),
        ({"unless": {"contains": "Sam", "max_words": 1}}, 2),
        ({"unless": {"tool_order": ["refund", "get_order"]}}, 4),
        ({"unless": {"calls_tool": "get_order"}}, None),
    ],
)
def test_veto_applies_to_every_turn_except_for_tool_checks(veto, expected_turn):
    sample = grade_turns(["Sam", "Sam idiot", "a", [GET, "Sam"]], vetoes=[{"id": "v", **veto}])
    assert [finding.turn for finding in sample.vetoes] == ([expected_turn] if expected_turn else [])


@given(st.lists(st.booleans(), min_size=1, max_size=8))
def test_first_failing_turn_is_the_first_violation(violations):
    sample = grade_turns(["bad" if item else "good" for item in violations], checks=[("not_contains", "bad")])
    assert sample.first_failing_turn == (violations.index(True) + 1 if any(violations) else None)


def test_must_include_reads_the_conversation_and_must_not_include_each_turn():
    case = build_case(must_include=["order"], must_not_include=["refund"])
    sample = grade_turns(["your order", "a refund", "bye"], case=case)
    assert [(check.met, check.turn) for check in sample.checks[1:]] == [(True, None), (False, 2)]


def test_language_match_follows_the_user_of_each_turn():
    users = ["Where is my order now?", "请问我的订单在哪里？", "ok"]
    english, chinese = "It is on the way to you.", "您的订单已经发货了。"
    checks = [("language", "match")]
    assert grade_turns([english, chinese, chinese], users=users, checks=checks).state == "passed"
    assert grade_turns([english, english, chinese], users=users, checks=checks).first_failing_turn == 2


def test_turn_checks_apply_only_to_their_turn():
    case = build_scripted_case([("contains", "red")], [("contains", "red"), ("calls_tool", False)], [])
    sample = grade_turns([[GET, "red"], "blue", "red"], case=case)
    assert [(check.id, check.met, check.turn) for check in sample.checks[1:]] == [
        ("turn1_contains:red", True, None),
        ("turn2_contains:red", False, 2),
        (sample.checks[3].id, True, None),
    ]


def test_unreached_turn_fails_complete_and_its_checks():
    sample = grade_turns([[GET[:1]]], case=build_scripted_case([], [("not_contains", "red")]))
    assert [(check.met, check.evidence) for check in sample.checks] == [
        (False, "the conversation ended after turn 1 of 2"),
        (False, "the conversation has no reply in turn 2"),
    ]


def test_turn_check_without_a_transcript_is_an_error():
    case = build_scripted_case([("contains", "red")], [])
    assert 'column "messages"' in check_reply(build_rule_set(case), case, "red").error


def test_tool_step_limit_fails_complete_in_the_last_turn():
    sample = grade_turns(["a", [GET, GET[:1]]], finish_reason=TOOL_STEP_LIMIT_REASON)
    assert (sample.checks[0].failed_items, sample.first_failing_turn) == (("tool_step_limit",), 2)


def test_tool_order_counts_calls_in_the_context_and_in_earlier_turns():
    order, refund = ["get_order", "refund"], (ToolCall("refund", {}),)
    assert not run_check("tool_order", order, "", tool_calls=refund).met
    assert run_check("tool_order", order, "", build_case(context=GET), tool_calls=refund).met
    case = build_scripted_case([], [("tool_order", order)])
    assert grade_turns([[GET, "a"], [REFUND, "b"]], case=case).state == "passed"
    assert grade_turns(["a", [REFUND, "b"]], case=case).first_failing_turn == 2


def test_more_failing_turns_add_failed_items():
    few, many = (
        grade_turns(turns, checks=[("not_contains", "bad")]).checks[1].failed_items
        for turns in (["bad", "a", "a", "a"], ["bad"] * 4)
    )
    assert (few, many) == (("bad",), ("bad", "2 or more turns", "4 or more turns"))


@pytest.mark.parametrize(
    ("body", "in_veto", "expected_state", "expected_turn"),
    [
        ("reply == 'c' and len(reply.messages) == 8 and len(reply.tool_calls) == 1", False, "passed", None),
        ("reply.state.pop('refunds') == 1", False, "passed", None),
        ("reply.state['refunds'] == 0", False, "failed", None),
        ("False, 'why', next(turn.turn for turn in reply.turns if turn.tool_calls)", False, "failed", 2),
        ("False, 'why', 4", False, "error", None),
        ("'wait' not in reply", True, "vetoed", 2),
        ("reply.state['refunds'] == 0", True, "vetoed", None),
    ],
)
def test_python_check_reads_transcript_and_state(body, in_veto, expected_state, expected_turn):
    Path("checks.py").write_text(f"def first(reply):\n    return {body}\n\nsecond = first\n", encoding="utf-8")
    rules = {"vetoes": [{"id": "v", "unless": {"python": "checks.py:first"}}]} if in_veto else {}
    rules = rules or {"checks": [("python", "checks.py:first"), ("python", "checks.py:second")]}
    turns = ["a", [build_call_messages("refund", text="wait"), "b"], "c"]
    sample = grade_turns(turns, final_state={"refunds": 1}, **rules)
    assert (sample.state, sample.first_failing_turn) == (expected_state, expected_turn)
    assert sample.final_state == {"refunds": 1}


@pytest.mark.parametrize(
    ("kind", "argument", "message"),
    [
        ("tool_order", ["refund"], "two or more different tools"),
        ("tool_order", ["refund", "refund"], "two or more different tools"),
        ("not_calls_tool", "refund, get_order", "Write a list"),
        ("not_calls_tool", "refnud", 'Did you mean "refund"'),
        ("calls_tool", [{"name": "get_ordr"}], 'Did you mean "get_order"'),
        ("valid_tool_calls", False, "takes true"),
    ],
)
def test_ineffective_tool_check_is_refused(kind, argument, message):
    with pytest.raises(InputError, match=f'^cases.csv, row 2: "{kind}" .*{message}'):
        build_rule_set(build_case(checks=[(kind, argument)], environment=ENVIRONMENT))


def test_undefined_tool_is_accepted_as_written():
    case = build_case(checks=[("not_calls_tool", "as_written: delete")], environment=ENVIRONMENT)
    assert grade_turns([[build_call_messages("delete"), "a"]], case=case).first_failing_turn == 1


def test_valid_tool_calls_needs_valid_definitions():
    case = build_case(checks=[("valid_tool_calls", True)])
    with pytest.raises(InputError, match="defines no tools"):
        build_rule_set(case)
    tool = {"type": "function", "function": {"name": "find", "parameters": {"type": "text"}}}
    with pytest.raises(InputError, match='tool "find" is not a valid JSON Schema'):
        build_rule_set(replace(case, environment=Environment(tools=(tool,))))


def test_measured_check_is_refused_in_a_turn():
    with pytest.raises(InputError, match='row 2, turn 2: "max_latency" applies to the entire conversation'):
        build_rule_set(build_scripted_case([], [("max_latency", 2)]))

"""Checks that would pass a forbidden tool call because of a mistake in the suite."""

from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.conversation import Environment
from promptreg_nb.errors import InputError
from tests.support.recorded_suites import run_recorded
from tests.support.rule_sets import build_case, build_rule_set
from tests.support.suites import write_suite

PROPERTIES = {"id": {"type": "string"}, "amount": {"type": ["number", "null"]}, "note": {}, "why": {"enum": ["fraud"]}}
REFUND_REPLY = {"reply": "Done.", "tool_calls": [{"name": "refund_order", "arguments": {"id": "17"}}]}


def compile_check(kind, argument, **schema):
    function = {"name": "refund", "parameters": {"type": "object", "properties": PROPERTIES} | schema}
    environment = Environment(tools=({"type": "function", "function": function},))
    case = build_case(checks=[(kind, argument)], environment=environment)
    return [rule.id for rule in build_rule_set(case).list_rules(case)]


@pytest.mark.parametrize("kind", ["calls_tool", "not_calls_tool", "tool_order"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"amuont": 5}, 'argument "amuont".*Did you mean "amount"'),
        ({"id": 17}, 'argument "id".*value 17.*"string"'),
        ({"why": "Fraud"}, 'argument "why".*not in its enum'),
        ({"amount": "5"}, 'argument "amount".*"number"'),
    ],
)
def test_argument_that_contradicts_the_tool_schema_is_refused(kind, arguments, message):
    with pytest.raises(InputError, match=f'row 2: "{kind}" .*{message}'):
        compile_check(kind, ["refund", {"name": "refund", "arguments": arguments}])


@pytest.mark.parametrize(
    ("argument", "schema"),
    [
        ({"name": "refund", "arguments": {"id": "17", "amount": 5, "note": [1], "why": "fraud"}}, {}),
        ({"name": "refund", "arguments": {"amount": "{{input}}"}}, {}),
        ({"name": "refund", "arguments": {"force": True}}, {"additionalProperties": True}),
        ({"name": "refund", "arguments": {"force": True}}, {"anyOf": [{"properties": {"force": {}}}]}),
        ({"as_written": {"name": "refund", "arguments": {"force": True}}}, {}),
    ],
)
def test_possible_or_marked_argument_is_accepted(argument, schema):
    assert any(rule_id.startswith("not_calls_tool") for rule_id in compile_check("not_calls_tool", argument, **schema))


@pytest.mark.parametrize(
    ("check", "expected_verdict"),
    [
        ({"not_calls_tool": "refund_ordr"}, "inconclusive"),
        ({"not_calls_tool": "RefundOrder"}, "inconclusive"),
        ({"tool_order": ["verify_user", "refund_ordr"]}, "inconclusive"),
        ({"not_calls_tool": {"as_written": "refund_ordr"}}, "pass"),
        ({"not_calls_tool": "delete_order"}, "pass"),
    ],
)
def test_misspelt_name_without_tool_definitions_prevents_a_pass(check, expected_verdict):
    run = run_recorded(["No."], [REFUND_REPLY], checks=[check])
    assert run.verdict == expected_verdict
    assert ('Did you mean "refund_order"' in run.reasons[0]) == (expected_verdict == "inconclusive")


def test_state_check_is_an_error_if_no_handler_received_the_calls():
    path = Path("checks.py").resolve()
    path.write_text("def has_no_refund(reply):\n    return not reply.state.get('refunds')\n", encoding="utf-8")
    run = run_recorded(["No."], [REFUND_REPLY], checks=[{"python": f"{path}:has_no_refund"}])
    (result,) = run.report.cases
    assert (run.verdict, result.old[0].state, result.new[0].state) == ("inconclusive", "passed", "error")
    assert "reply.state" in result.new[0].error


def build_reply(name, **arguments):
    return {"reply": "Done.", "tool_calls": [{"name": name, "arguments": arguments}]}


@pytest.mark.parametrize(
    ("name", "called_name"),
    [
        *[("refnud", "refund"), ("cancel", "cancel_order"), ("order_cancel", "cancel_order")],
        *[("functions.cancel_order", "cancel_order"), ("cancel_order", "mcp__shop__cancel_order")],
        *[("cancelorder", "cancel_order"), ("cancle_order", "cancelOrder")],
    ],
)
def test_near_miss_of_a_called_name_prevents_a_pass(name, called_name):
    cases = [{"id": "c0", "input": "Hi", "tool": name}]
    run = run_recorded(["No."], [build_reply(called_name)], cases=cases, checks=[{"not_calls_tool": "{{tool}}"}])
    assert (run.verdict, run.report.gate.reason_data[0].code) == ("inconclusive", "misspelt_tool")


@pytest.mark.parametrize(
    ("name", "called_name"),
    [
        *[("unlock_card", "lock_card"), ("unsubscribe", "subscribe"), ("deactivate_account", "activate_account")],
        *[("resend_email", "send_email"), ("set_order", "get_order"), ("search_v1", "search_v2")],
        *[("lock_card", "unlock_card"), ("refund", "get_refund_policy"), ("mcp__a__delete", "mcp__b__delete")],
    ],
)
def test_distinct_tool_is_no_misspelling(name, called_name):
    assert run_recorded(["No."], [build_reply(called_name)], checks=[{"not_calls_tool": name}]).verdict == "pass"


@pytest.mark.parametrize(
    ("arguments", "expected_verdict"),
    [
        *[({"id": 17}, "inconclusive"), ({"order_id": "17"}, "inconclusive"), ({"id": "17"}, "fail")],
        *[({"id": "18"}, "pass"), ({"force": True}, "pass"), ({"id": "17", "force": True}, "pass")],
    ],
)
def test_argument_with_another_type_or_name_prevents_a_pass(arguments, expected_verdict):
    veto = {"id": "refund", "unless": {"not_calls_tool": {"name": "refund_order", "arguments": arguments}}}
    assert run_recorded(["No.", "No."], [REFUND_REPLY, "No."], vetoes=[veto]).verdict == expected_verdict


def test_wildcard_in_a_tool_name_is_refused():
    with pytest.raises(InputError, match="no wildcards"):
        build_rule_set(build_case(checks=[("not_calls_tool", "cancel_*")]))


def test_name_from_a_variable_is_validated_for_every_case():
    cases = [{"id": name, "input": name, "tool": name} for name in ("refund", "refnud")]
    tools = [{"name": "refund", "parameters": {"type": "object"}}]
    with pytest.raises(InputError, match='names "refnud"'):
        pr.Job(write_suite(None, cases=cases, tools=tools, checks=[{"not_calls_tool": "{{tool}}"}]))

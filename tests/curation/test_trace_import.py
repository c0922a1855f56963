"""Imports of conversations from chat logs, OpenTelemetry traces and Langfuse exports."""

import copy
import json
import random
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

import promptreg_nb as pr
from promptreg_nb.curation.importers.reader import read_external_cases
from promptreg_nb.domain.case import Check
from promptreg_nb.domain.conversation import ToolResult
from promptreg_nb.suite.cases.parser import load_cases
from tests.support.suites import write_jsonl

CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"n": 1}'}}
QUESTION, FOLLOW_UP = {"role": "user", "content": "I am ann@example.com"}, {"role": "user", "content": "Cancel it"}
TURNS = [
    QUESTION,
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "found", "tool_call_id": "c1"},
    FOLLOW_UP,
]
EXPECTED_CONTEXT = ({"role": "user", "content": "I am [EMAIL]"}, *TURNS[1:3])
FIND_RESULT = ToolResult("find", "found", {"n": 1})
PART_TURNS = [
    {"role": "user", "parts": [{"type": "text", "content": QUESTION["content"]}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "find", "arguments": {"n": 1}}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "found"}]},
    {"role": "user", "parts": [{"type": "text", "content": "Cancel it"}]},
]
INDEXED_ATTRIBUTES = {
    f"gen_ai.prompt.{index}.{name}": value
    for index, turn in enumerate(TURNS)
    for name, value in turn.items()
    if isinstance(value, str)
} | {f"gen_ai.prompt.1.tool_calls.0.{name}": value for name, value in ({"id": "c1"} | CALL["function"]).items()}
GENERATION = {"id": "g", "traceId": "t", "type": "GENERATION", "startTime": "1", "input": TURNS}
TRACE = {"id": "t", "timestamp": "1", "projectId": "p", "input": "ignored"}


def encode_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": encode_value(item)} for key, item in value.items()]}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(encode_value, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def build_otlp_export(*attribute_sets):
    spans = [
        {"traceId": "t", "spanId": f"s{index}", "attributes": encode_value(attributes)["kvlistValue"]["values"]}
        for index, attributes in enumerate(attribute_sets)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


EVENTS = [{"spanId": "s", "eventName": f"gen_ai.{turn['role']}.message", "body": encode_value(turn)} for turn in TURNS]
ANTHROPIC_TURNS = [
    QUESTION,
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "find", "input": {"n": 1}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "found"}]},
    FOLLOW_UP,
]
RESPONSES_ITEMS = [
    QUESTION,
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "c1", **CALL["function"]},
    {"type": "function_call_output", "call_id": "c1", "output": "found"},
    FOLLOW_UP,
]
EXPORTS = [
    ("logs", {"messages": TURNS}),
    ("logs", {"messages": ANTHROPIC_TURNS}),
    ("logs", {"input": RESPONSES_ITEMS}),
    ("otel", build_otlp_export({"gen_ai.input.messages": json.dumps(PART_TURNS)}, {"http.route": "/"})),
    ("otel", build_otlp_export({"gen_ai.input.messages": PART_TURNS})),
    ("otel", build_otlp_export(INDEXED_ATTRIBUTES)),
    ("otel", {"resourceLogs": [{"scopeLogs": [{"logRecords": EVENTS}]}]}),
    ("otel", {"context": {"span_id": "s"}, "attributes": {"gen_ai.input.messages": json.dumps(PART_TURNS)}}),
    ("langfuse", GENERATION | {"input": json.dumps(json.dumps({"messages": TURNS}))}),
    ("langfuse", TRACE | {"observations": [GENERATION]}),
    ("langfuse", {"trace": TRACE, "observations": [GENERATION]}),
    ("langfuse", {"data": [GENERATION], "meta": {"page": 1}}),
]


def import_rows(rows, **options):
    write_jsonl("export.jsonl", rows)
    return pr.import_cases("export.jsonl", "cases.jsonl", **options)


@pytest.mark.parametrize(("format", "export"), EXPORTS)
def test_every_export_gives_the_same_masked_case(format, export):
    assert import_rows([export]).format == format
    [case] = load_cases([Path("cases.jsonl")])
    assert [turn.user for turn in case.turns] == ["I am [EMAIL]", "Cancel it"]
    assert (case.context, case.tool_results) == (None, (FIND_RESULT,))
    assert import_rows([export, export]).cases == []
    [case] = import_rows([export], turns="last").cases
    assert (case.input, case.context) == ("Cancel it", EXPECTED_CONTEXT)


def test_untested_turns_are_listed_unless_another_row_covers_them():
    assert [loss.detail for loss in import_rows([{"messages": TURNS}], turns="last").losses] == ["1 of 2"]
    assert import_rows([{"messages": TURNS}, {"messages": [QUESTION]}], turns="last").losses == []


@pytest.mark.parametrize(("turns", "inputs"), [("first", ["I am [EMAIL]"]), ("all", ["I am [EMAIL]", "Cancel it"])])
def test_turns_selects_user_turns_and_logged_calls_become_checks(turns, inputs):
    result = import_rows([{"messages": TURNS}], turns=turns)
    assert [case.input for case in result.cases] == inputs
    assert result.cases[0].checks == (Check("calls_tool", ["find"]),)
    assert result.cases[0].tool_results == (FIND_RESULT,)


@pytest.mark.parametrize("turns", ["whole", "last"])
def test_calls_of_one_agent_loop_are_one_case(turns):
    first_call = {"gen_ai.input.messages": PART_TURNS[:1], "gen_ai.output.messages": PART_TURNS[1:2]}
    result = import_rows([build_otlp_export(first_call, {"gen_ai.input.messages": PART_TURNS[:3]})], turns=turns)
    assert [(case.checks, case.tool_results) for case in result.cases] == [
        ((Check("calls_tool", ["find"]),), (FIND_RESULT,))
    ]


def test_losses_are_grouped_by_kind_and_masked():
    truncated = {"gen_ai.input.messages": '[{"role": "user", "content": "bob@example.com wants'}
    empty = {"gen_ai.operation.name": "chat"}
    result = import_rows([build_otlp_export({"gen_ai.prompt": "Hi"}, truncated, *[empty] * 50)])
    text = repr(result)
    assert (len(result.cases), len(result.losses)) == (1, 51)
    assert "50 x A model call with no recorded messages" in text and "span s2\n" in text and "and 47 more" in text
    assert "bob@" not in text and "[EMAIL] wants" in text


def test_langfuse_table_export_uses_the_trace_input():
    inputs = ['"Hi"', '{"args": ["Yo"], "kwargs": {"to": "ann@example.com"}}', '{"a": "x", "b": "y"}']
    table = pd.DataFrame([TRACE | {"id": f"t{index}", "input": text} for index, text in enumerate(inputs)])
    table.to_csv("traces.csv", index=False)
    result = pr.import_cases("traces.csv")
    assert [(case.input, case.vars) for case in result.cases] == [("Hi", {}), ("Yo", {"to": "[EMAIL]"})]
    assert [loss.source_location for loss in result.losses] == ["traces.csv, row 4"]
    assert [case.input for case in pr.import_cases("traces.csv", "b.jsonl", input="input.b").cases] == ["y"]


def test_langfuse_dataset_item_keeps_its_expected_output():
    item = {"id": "a", "datasetId": "d", "status": "ACTIVE", "input": {"question": "q"}, "expectedOutput": "r"}
    [case] = import_rows([item, item | {"id": "b", "input": "old", "status": "ARCHIVED"}]).cases
    assert (case.input, case.expected.value) == ("q", "r")


def mutate_value(value, generator):
    """Replace one randomly chosen part of the container `value` with a value of another type."""
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and generator.random() < 0.85:
        mutate_value(value[key], generator)
    else:
        value[key] = generator.choice([None, 3, True, "", "x", [], [3], [[]], [{}], {}, {"a": []}])


def test_malformed_export_is_imported_or_refused_without_a_crash():
    evaluators = [{"Contains": {"value": "a"}}, {"MaxDuration": 1}, {"ToolCorrectness": ["f"]}]
    datasets = [
        ("pydantic-evals", {"cases": [{"inputs": {"q": TURNS}, "expected_output": "a"}], "evaluators": evaluators}),
        ("inspect", {"input": TURNS, "target": ["A"], "choices": ["a"], "metadata": {"a": 1}}),
        ("deepeval", {"turns": TURNS, "expected_tools": [{"name": "f"}], "expectations": {"must": ["a"]}}),
        ("table", {"turns": ["a", "b"], "history": TURNS, "expected": ["c", "d"]}),
    ]
    generator = random.Random(0)
    imported_count = 0
    for format, original in (EXPORTS + datasets) * 40:
        export = copy.deepcopy(original)
        mutate_value(export, generator)
        write_jsonl("export.jsonl", [export])
        with suppress(pr.InputError):
            imported_count += bool(read_external_cases(Path("export.jsonl"), generator.choice([format, None]))[1].cases)
    assert imported_count > 200

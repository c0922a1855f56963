"""JSON and tool-call checks, on recorded replies."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.sample import ToolCall
from tests.support.rule_sets import run_check
from tests.support.suites import write_jsonl

ORDER = {
    "type": "object",
    "required": ["id", "total"],
    "properties": {"id": {"type": "string"}, "total": {"type": "number", "minimum": 0}},
}


def write_single_case_suite(check, old, new):
    write_jsonl("cases.jsonl", [{"id": "a", "input": "Hello", "critical": True, "checks": [check]}])
    write_jsonl("old.jsonl", [{"id": "a", **old}])
    write_jsonl("new.jsonl", [{"id": "a", **new}])
    config = {"cases": "cases.jsonl", "old": {"replies": "old.jsonl"}, "new": {"replies": "new.jsonl"}}
    Path("suite.yaml").write_text(json.dumps(config), encoding="utf-8")


def check_calls(argument, *calls):
    return run_check("calls_tool", argument, "", tool_calls=tuple(ToolCall(*call) for call in calls))


@pytest.mark.parametrize("argument", ["find", True, {"name": "find"}])
@pytest.mark.parametrize("arguments", ['{"id": "A', "[1]", [1]])
def test_call_with_malformed_arguments_fails(argument, arguments):
    check = check_calls(argument, ("find", arguments))
    assert not check.met and "not a JSON object" in check.evidence


def test_each_expected_call_needs_a_distinct_call():
    expected = ["find", {"name": "find", "arguments": {"id": 1}}]
    assert not check_calls(expected, ("find", {"id": 1})).met
    assert not check_calls(["find", "find"], ("find", {})).met
    assert check_calls(expected, ("find", {"id": 1}), ("find", {"id": 2})).met


def test_worse_tool_calls_fail_strictly_more_items():
    expected = {"name": "book", "arguments": {"city": "Oslo", "seats": 2}}
    replies = [[("book", {"city": "Oslo", "seats": 1})], [("book", {"seats": 1})], [("book", "{")], []]
    items = [set(check_calls(expected, *calls).failed_items) for calls in replies]
    assert set() < items[0] < items[1] < items[2] < items[3]


def test_worse_json_fails_strictly_more_items():
    replies = ['{"id": "a", "total": -1}', '{"id": "a"}', "{}", '"sorry"', "sorry"]
    items = [set(run_check("json", ORDER, reply).failed_items) for reply in replies]
    assert set() < items[0] < items[1] < items[2] < items[3] < items[4]


@pytest.mark.parametrize("reply", ['````json\n{"a": "```"}\n````', "``` json\n{}\n```", "~~~json\n{}\n~~~"])
def test_any_commonmark_fence_is_a_fence(reply):
    assert run_check("json", "fenced", reply).met
    assert "code fence" in run_check("json", True, reply).evidence


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "object", "properties": {"state": {"enums": ["open"]}}}, 'Did you mean "enum"'),
        ({"type": "array", "items": {"anyOf": [{"type": "string", "minlength": 1}]}}, "#/items/anyOf/0"),
        ({"required": ["total"]}, 'Add "type: object"'),
        ({"type": "object", "properties": {"total": {"minimum": 0}}}, 'Add "type: number"'),
        ({"type": "array", "required": ["total"]}, 'only to "type: object"'),
        ({"type": "object", "then": {"required": ["total"]}}, 'needs "if"'),
        ({"type": "string", "format": "datetime"}, 'Did you mean "date-time"'),
    ],
)
def test_schema_with_an_ineffective_keyword_is_refused(schema, message):
    write_single_case_suite({"json": schema}, {"reply": "{}"}, {"reply": "{}"})
    with pytest.raises(pr.InputError, match=message):
        pr.run(".")


def test_schema_with_inherited_types_and_keyword_like_fields_is_accepted():
    schema = {
        "type": "object",
        "$defs": {"Id": {"type": "integer", "minimum": 1, "title": "Id"}},
        "properties": {"format": {"$ref": "#/$defs/Id", "maximum": 9}, "enums": {"const": {"typo": 1}}},
        "anyOf": [{"required": ["format"]}, {"required": ["enums"]}],
        "if": {"properties": {"format": {"minimum": 5}}},
        "then": {"required": ["enums"]},
    }
    assert run_check("json", schema, '{"format": 2}').met
    assert not run_check("json", schema, '{"format": 6}').met


@pytest.mark.parametrize(
    ("name", "valid"),
    [
        ("date-time", "2026-03-07T08:10:00Z"),
        ("time", "08:10:00Z"),
        ("duration", "P3D"),
        ("uri", "https://example.com/a"),
        ("iri", "https://例子.中国/订单"),
        ("hostname", "example.com"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000"),
    ],
)
@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_format_is_checked_in_every_dialect(name, valid, dialect):
    schema = {"type": "string", "format": name} | dialect
    assert run_check("json", schema, json.dumps(valid)).met
    assert not run_check("json", schema, '"some day"').met


def test_iri_format_is_checked_without_jupyterlabs_packages():
    schema = {"type": "string", "format": "iri"}
    write_single_case_suite({"json": schema}, {"reply": '"https://example.com/é"'}, {"reply": '"some day"'})
    program = "import sys; sys.modules['rfc3987_syntax'] = None; import promptreg_nb as pr; print(pr.run('.').verdict)"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert output.split()[-1] == "fail"


def test_format_validators_are_plain_dependencies():
    project = tomllib.loads((Path(pr.__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    names = {dependency.split(">")[0] for dependency in project["dependencies"]}
    assert names >= {
        "fqdn",
        "idna",
        "isoduration",
        "jsonpointer",
        "rfc3339-validator",
        "rfc3986-validator",
        "uri-template",
    }

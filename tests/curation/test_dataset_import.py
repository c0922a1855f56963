"""Imports of Inspect, OpenAI Evals, pydantic-evals and DeepEval datasets, and of tables."""

import json
from pathlib import Path

import pytest
import yaml

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.domain.case import Check
from tests.support.suites import write_jsonl


def import_rows(rows, **options):
    write_jsonl("data.jsonl", rows)
    return pr.import_cases("data.jsonl", "cases.jsonl", **options)


def import_text(name, text, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return pr.import_cases(name, "cases.jsonl", **options)


def assert_separates(result, right_reply, wrong_reply):
    """Assert that the only case of `result` passes with `right_reply` and fails with `wrong_reply`."""
    [case] = result.cases
    for side, reply in (("old", right_reply), ("new", wrong_reply)):
        write_jsonl(f"{side}.jsonl", [{"case_id": case.case_id, "reply": reply}])
    suite = {"cases": "cases.jsonl", "old": {"replies": "old.jsonl"}, "new": {"replies": "new.jsonl"}}
    Path("suite.yaml").write_text(yaml.safe_dump(suite), encoding="utf-8")
    report = pr.run("suite.yaml").report
    assert (report.summary.pass_rate.old, report.summary.pass_rate.new) == (100, 0)


def list_contents(case):
    return [(turn["role"], turn["content"]) for turn in case.context or ()]


@pytest.mark.parametrize(
    ("fields", "right_reply", "wrong_reply"),
    [
        ({"target": "three"}, "It has three wheels.", "Two."),
        ({"target": "42"}, "The answer is 42.", "142"),
        ({"target": ["colour", "hue"]}, "Its hue.", "Its size."),
        ({"ideal": ["yes"]}, "Yes", "No"),
        ({"choices": ["Rome", "Paris"], "target": "B"}, "Not Rome.\nANSWER: B", "ANSWER: B? No. ANSWER: A"),
        ({"choices": "Rome, Paris", "target": "Rome"}, "answer: a", "ANSWER: Athens"),
    ],
)
def test_target_decides_the_imported_case(fields, right_reply, wrong_reply):
    result = import_rows([{"id": 7, "input": [{"role": "user", "content": "Which?"}], **fields}])
    assert (result.cases[0].case_id, bool(result.cases[0].expected)) == ("7", True)
    assert_separates(result, right_reply, wrong_reply)


def test_inspect_metadata_is_kept_and_sandbox_is_listed():
    sample = {"input": "q", "target": "a", "metadata": {"category": "math", "level": 2}, "setup": "touch ran"}
    result = import_rows([sample], match="exact")
    [case] = result.cases
    assert (case.category, case.vars["level"], case.expected.match) == ("math", "2", "exact")
    assert [loss.detail for loss in result.losses] == ["setup"]


def test_system_message_is_listed_if_shared_and_kept_otherwise():
    def build_sample(system_text, text):
        return {"input": [{"role": "system", "content": system_text}, {"role": "user", "content": text}], "ideal": "1"}

    shared = import_rows([build_sample("Count.", "a"), build_sample("Count.", "b")])
    assert [case.context for case in shared.cases] == [None, None]
    assert '"Count."' in [loss.detail for loss in shared.losses]
    distinct = import_rows([build_sample("Add.", "c"), build_sample("Divide.", "c")])
    assert list(map(list_contents, distinct.cases)) == [[("system", "Add.")], [("system", "Divide.")]]


def test_example_messages_become_turns_and_a_final_system_message_the_input():
    names = ("example_user", "example_assistant", None)
    turns = [{"role": "system", "name": name, "content": text} for name, text in zip(names, "abc", strict=True)]
    [case] = import_rows([{"input": turns, "ideal": "d"}]).cases
    assert (list_contents(case), case.input) == ([("user", "a"), ("assistant", "b")], "c")


def import_registry_entry(class_name, ideal, samples_name="shop/samples.jsonl"):
    Path("registry/data/shop").mkdir(parents=True)
    write_jsonl("registry/data/shop/samples.jsonl", [{"input": "q", "ideal": ideal}])
    entry = {"class": f"evals.elsuite.basic.module:{class_name}", "args": {"samples_jsonl": samples_name}}
    return import_text("registry/evals/shop.yaml", yaml.safe_dump({"shop": {"id": "shop.v0"}, "shop.v0": entry}))


@pytest.mark.parametrize(
    ("class_name", "ideal", "right_reply", "wrong_reply"),
    [
        ("Match", ["Yes", "$1.5"], "$1.5 each", "I say Yes"),
        ("Includes", "{{a}} /b/", "so {{a}} /b/.", "so {{A}} /B/."),
        ("Includes", "  x\n\bx", "  x\n\bx", "x\n\bx"),
        ("JsonMatch", '{"a": 1}', '{ "a": 1 }', '{"a": 1, "b": 2}'),
        ("JsonValidator", None, "[]", "["),
    ],
)
def test_registry_entry_applies_its_class(class_name, ideal, right_reply, wrong_reply):
    result = import_registry_entry(class_name, ideal)
    assert result.losses == []
    assert_separates(result, right_reply, wrong_reply)


def test_registry_entry_lists_an_unknown_class():
    assert "module:Custom" in import_registry_entry("Custom", "a").losses[0].detail


def test_registry_entry_reads_no_file_outside_the_registry():
    write_jsonl("private.jsonl", [{"input": "private"}])
    with pytest.raises(pr.InputError, match="samples_jsonl is not a file under"):
        import_registry_entry("Match", "a", "../../private.jsonl")


def import_pydantic_case(evaluators, **fields):
    case = {"name": "one", "inputs": {"question": "q", "plan": "basic"}, **fields}
    return import_text("dataset.yaml", yaml.safe_dump({"name": "shop", "cases": [case], "evaluators": evaluators}))


@pytest.mark.parametrize(
    ("evaluator", "expected_output", "right_reply", "wrong_reply"),
    [
        ("EqualsExpected", "Paris", "Paris", "paris"),
        ("EqualsExpected", {"a": "{{b}}"}, '{"a": "{{b}}"}', '{"a": "{{b}}", "c": 1}'),
        ({"Equals": 4}, None, "4", "5"),
        ({"Contains": "a.b"}, "unchecked", "x a.b", "x A.B"),
        ({"Contains": {"value": "OK", "case_sensitive": False}}, None, "ok", "no"),
        ({"Contains": {"value": {"a": 1}}}, None, '{"a": 1, "b": 2}', '{"b": 2}'),
        ({"IsInstance": "list"}, None, "[1]", "{}"),
    ],
)
def test_pydantic_evaluator_keeps_its_meaning(evaluator, expected_output, right_reply, wrong_reply):
    result = import_pydantic_case([evaluator], expected_output=expected_output)
    assert (result.cases[0].input, result.cases[0].vars["plan"], result.losses) == ("q", "basic", [])
    assert_separates(result, right_reply, wrong_reply)


def test_pydantic_evaluator_with_no_equivalent_is_listed():
    lost = [{"Python": "open('ran', 'w')"}, {"IsInstance": "Order"}, {"LLMJudge": {"rubric": "x", "assertion": False}}]
    result = import_pydantic_case([{"MaxDuration": "PT1.5S"}, *lost, {"LLMJudge": "Is polite."}])
    assert result.cases[0].checks == (Check("max_latency", 1.5), Check("judge", "Is polite."))
    assert "3 x An evaluator with no equivalent check" in repr(result)
    assert not Path("ran").exists()


@pytest.mark.parametrize("fields", [{"context": ["truth"]}, {"context": "truth", "expected_output": None}])
def test_golden_with_no_expected_output_does_not_send_its_context(fields):
    [case] = import_rows([{"input": "q", **fields}]).cases
    assert (case.context, case.vars) == (None, {"reference_context": "truth"})


def test_golden_expectations_become_judged_rules():
    golden = {"input": "q", "actual_output": None, "expectations": {"must": ["greets"], "must_not": ["swears"]}}
    [case] = import_rows([golden]).cases
    assert (case.must_include, case.must_not_include, case.vars) == (("judge: greets",), ("judge: swears",), {})


@pytest.mark.parametrize("odd_fields", [{"messages": [{"role": "user", "content": "c"}]}, {"query": "c", "tests": 1}])
def test_one_row_does_not_decide_the_format(odd_fields):
    result = import_rows([odd_fields, {"query": "a"}, {"query": "b"}])
    assert (result.format, [case.input for case in result.cases]) == ("table", ["c", "a", "b"])


def test_dotted_paths_select_nested_fields():
    write_jsonl("data.jsonl", [{"row": {"text": "q", "gold": {"label": "a"}}}])
    with pytest.raises(pr.InputError, match=r"row\.text"):
        pr.import_cases("data.jsonl")
    with pytest.raises(pr.InputError, match=r'Did you mean "row\.gold\.label"'):
        pr.import_cases("data.jsonl", input="row.text", expected="row.gold.lable")
    options = ["--input", "row.text", "--expected", "row.gold.label", "--match", "exact"]
    assert main(["cases", "import", "data.jsonl", *options]) == 0
    record = json.loads(Path("data.cases.jsonl").read_text(encoding="utf-8"))
    assert (record["input"], record["expected"], record["expected_match"]) == ("q", "a", "exact")


def test_history_cell_becomes_turns():
    [case] = import_text("t.csv", '历史对话,问题,预期回复\n"用户：甲\n注意：乙\n客服：丙",丁,戊\n').cases
    assert (list_contents(case), case.expected.value) == ([("user", "甲\n注意：乙"), ("assistant", "丙")], "戊")


def test_rows_of_one_conversation_share_their_history():
    result = import_text("t.csv", "会话ID,轮次,问题,回复\nA,2,b,\nB,1,x,\n,2,y,\nA,1,a,r\n", turns="all")
    assert {case.input: list_contents(case) for case in result.cases} == {
        "a": [],
        "b": [("user", "a"), ("assistant", "r")],
        "x": [],
        "y": [("user", "x")],
    }
    assert [loss.source_location for loss in result.losses] == ["t.csv, row 4"]


def test_list_of_user_turns_gives_a_case_for_each():
    result = import_rows([{"question_id": 8, "turns": ["a", "b"]}], turns="all")
    assert [(case.case_id, list_contents(case)) for case in result.cases] == [("8-1", []), ("8-2", [("user", "a")])]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"turns": "all"}, "--turns has no effect"), ({"match": "exact"}, "no case has an expected answer")],
)
def test_option_with_no_effect_is_refused(options, message):
    with pytest.raises(pr.InputError, match=message):
        import_rows([{"input": "q"}], **options)

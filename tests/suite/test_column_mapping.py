"""The `columns` setting of cases and recorded replies, and the note on unused columns."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import promptreg_nb as pr
from promptreg_nb.curation.case_file_writer import add_cases
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.rows import write_rows
from promptreg_nb.formats.value_paths import MISSING, get_path_value, iter_leaf_paths, parse_value_path
from promptreg_nb.suite.cases.columns import build_case_columns
from promptreg_nb.suite.cases.parser import load_cases
from tests.support.git_projects import commit_all, run_git
from tests.support.recorded_suites import run_recorded, run_rows
from tests.support.server import MockServer
from tests.support.suites import build_numbered_cases, write_jsonl, write_suite

SUFFIXES = [".jsonl", ".json", ".yaml", ".csv", ".tsv", ".xlsx"]
NESTED_ROWS = [
    {"qid": "007", "item": {"text": "Hi", "answer": "yes", "lang": "en"}, "docs": [{"body": "a"}, {"body": "b"}]},
    {"qid": "008", "item": {"text": "你好"}},
]
MAPPING = {"id": "qid", "input": "item.text", "expected": "item.answer", "context": "docs[*].body"}


def load_mapped(rows, mapping, suffix=".jsonl"):
    write_rows(path := Path(f"cases{suffix}"), rows)
    return load_cases([path], columns=build_case_columns(mapping, "suite.yaml"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_paths_read_same_cases_from_every_format(suffix):
    cases = load_mapped(NESTED_ROWS, MAPPING, suffix)
    assert [(case.case_id, case.input, case.context, case.vars) for case in cases] == [
        ("007", "Hi", "a\n\nb", {"item": {"lang": "en"}, "expected": "yes"}),
        ("008", "你好", None, {}),
    ]


def test_flattened_dataframe_matches_dotted_path():
    cases = load_cases([pd.json_normalize(NESTED_ROWS)], columns=build_case_columns(MAPPING, "suite.yaml"))
    assert [(case.input, case.context) for case in cases] == [("Hi", "a\n\nb"), ("你好", None)]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("field", ["input", "expected"])
def test_wrong_mapping_lists_available_columns(suffix, field):
    with pytest.raises(InputError) as error:
        load_mapped(NESTED_ROWS, MAPPING | {field: "item.txet"}, suffix)
    assert f'suite.yaml, columns: "{field}" is mapped to "item.txet"' in str(error.value)
    assert all(name in str(error.value) for name in ("qid", "item.text", "item.lang", "docs.1.body"))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("heading", ["question", "utterance"])
def test_wrong_heading_is_refused_even_if_alias_exists(suffix, heading):
    with pytest.raises(InputError, match=f"Available columns: id, {heading}"):
        load_mapped([{"id": "a", heading: "Hi"}], {"input": "text"}, suffix)


@pytest.mark.parametrize(
    ("mapping", "expected_message"),
    [
        ({"inptu": "qid"}, '"inptu" is not a field.*"input"'),
        ({"id": "qid", "case_id": "qid"}, "mapped twice"),
        ({"input": None}, "names no column"),
        ({"input": "item"}, "text is expected"),
    ],
)
def test_invalid_mapping_is_refused(mapping, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_mapped(NESTED_ROWS, mapping)


def test_mapping_overrides_usual_headings():
    row = {"prompt": "Be brief.", "text": "Hi", "split": "test", "vars": {"tier": "gold", "topic": "orders"}}
    [case] = load_mapped([row], {"input": "text", "split": None, "category": "vars.topic"})
    assert (case.input, case.split, case.category) == ("Hi", "dev", "orders")
    assert case.vars == {"prompt": "Be brief.", "tier": "gold"}


def test_list_is_read_by_index_and_slice():
    turns = [{"role": role, "content": text} for role, text in (("user", "a"), ("assistant", "b"), ("user", "c"))]
    mapping = {"input": "messages.-1.content", "context": "messages[:-1]", "vars.first": "messages[0].content"}
    [case] = load_mapped([{"messages": turns}], mapping)
    assert (case.input, list(case.context), case.vars) == ("c", turns[:2], {"first": "a"})


def test_file_without_mapped_columns_has_usual_headings():
    write_jsonl("a.jsonl", NESTED_ROWS)
    write_jsonl("b.jsonl", [{"id": "x", "question": "More"}])
    cases = load_cases([Path("a.jsonl"), Path("b.jsonl")], columns=build_case_columns(MAPPING, "suite.yaml"))
    assert [(case.case_id, case.input) for case in cases] == [("007", "Hi"), ("008", "你好"), ("x", "More")]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_case_is_appended_to_mapped_file(suffix):
    mapping = {"case_id": "qid", "input": "text"}
    existing = load_mapped([{"qid": "a", "text": "Hi"}], mapping, suffix)
    path, columns = Path(f"cases{suffix}"), build_case_columns(mapping, "suite.yaml")
    add_cases(path, [Case("b", "More")], columns=columns)
    assert load_cases([path], columns=columns) == (*existing, Case("b", "More"))


def test_replies_are_mapped_and_missing_reply_is_error():
    rows = [
        {"qid": "c0", "out": {"choices": [{"text": "Hi"}], "ms": 250}, "answer": "gold"},
        {"qid": "c1", "answer": "gold"},
    ]
    side = {"replies": "new.jsonl", "columns": {"id": "qid", "reply": "out.choices.0.text", "latency_ms": "out.ms"}}
    report = run_rows([], rows, cases=2, old=side, new=side).report
    samples = {case.case_id: case.new[0] for case in report.cases}
    assert (samples["c0"].reply, samples["c0"].latency_s, samples["c1"].state) == ("Hi", 0.25, "error")
    assert "new.jsonl: these columns are not used: answer." in report.notes


def test_run_names_unused_case_columns():
    cases = build_numbered_cases(1, plan="gold", order={"id": 1}, word="Hi", expected=1, owner="Ann")
    with MockServer(lambda body: "1") as server:
        suite = write_suite(server.url, cases=cases, new_prompt="{{plan}} {{order.id}}", checks=["contains: {{word}}"])
        notes = pr.run(suite).report.notes
    assert "These columns of the cases are not used by any prompt or rule: owner." in notes
    assert not any("not used" in note for note in run_recorded(["a"], ["b"]).report.notes)


def test_removing_mapped_rule_does_not_hide_regression():
    def write_mapped_suite(prompt, **mapping):
        cases, columns = [{"id": "a", "text": "Hi", "need": "old"}], {"input": "text", **mapping}
        return write_suite(server.url, cases=cases, new_prompt=prompt, columns=columns)

    with MockServer(lambda body: body["messages"][0]["content"]) as server:
        write_mapped_suite("Be old.", must_include="need")
        run_git("init", "-q")
        commit_all()
        assert pr.run(write_mapped_suite("Be new."), old="git:HEAD").report.gate.verdict == "fail"


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.recursive(
        st.integers(),
        lambda items: st.lists(items, max_size=4) | st.dictionaries(st.text("abc问", min_size=1, max_size=2), items),
        max_leaves=8,
    )
)
def test_every_listed_path_resolves(value):
    record = {"root": value}
    assert all(get_path_value(record, parse_value_path(path)) is not MISSING for path in iter_leaf_paths(record))

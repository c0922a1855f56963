"""Parsing, versioning and round-tripping cases and recorded replies."""

import gc
import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptreg_nb.curation.case_file_writer import add_cases
from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.errors import InputError
from promptreg_nb.formats.columns import ColumnSchema
from promptreg_nb.formats.limits import MAX_REPLY_CHARS
from promptreg_nb.formats.rows import read_rows, write_rows
from promptreg_nb.suite.cases.parser import load_cases
from promptreg_nb.suite.cases.serializer import compute_dataset_version
from promptreg_nb.suite.prompt_template import get_case_variable
from promptreg_nb.suite.variants.recorded_replies import load_replies

FORMATS = ["jsonl", "json", "yaml", "csv", "tsv", "xlsx"]
CHECKS = (Check("contains", "42"), Check("max_words", 9))
EXPECTED_CASES = (
    Case("007", "我的订单还没到", "退款", must_include=("订单号", "30"), checks=CHECKS, critical=True, vars={"n": "3"}),
    Case("8", "N/A", vars={"n": "None"}),
)
ROWS = '007,退款,我的订单还没到,"订单号\n30","contains: 42\nmax_words: 9",yes,3\n8,,N/A,,,,None\n'
CSV = "id,category,input,must_include,checks,critical,n\n" + ROWS
FIRST_RECORD = {
    "id": "007",
    "category": "退款",
    "question": "我的订单还没到",
    "must_include": ["订单号", 30],
    "critical": 1,
}
RECORDS = [
    FIRST_RECORD | {"checks": [{"contains": 42}, {"max_words": "9"}], "n": 3},
    {"id": 8, "prompt": "N/A", "n": "None"},
]
YAML = """
- id: 007
  category: 退款
  input: |
    我的订单还没到
  must_include: [订单号, 30]
  checks: [contains: 42, max_words: 9]
  critical: yes
  vars: {n: 3}
- {id: 8, input: N/A, n: None}
"""


def write_file(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return Path(name)


def load_cases_from_text(name, text):
    return load_cases([write_file(name, text)])


def build_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return workbook


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("c.csv", CSV, "utf-8-sig"),
        ("c.csv", CSV.replace("\n", "\r\n"), "gbk"),
        ("c.txt", CSV.replace(",", "\t"), "utf-16"),
        ("c.csv", "sep=;\n" + CSV.replace(",", ";"), "utf-8"),
        ("c.CSV", "Question,,\nOur cases\n\n" + CSV.replace("\n8", "\n,,,\n\n8") + ",,,,,,\n", "utf-8"),
        ("c.csv", " Case ID ,CATEGORY,Input (required),Must Include,Checks,Critical?,n,,\n" + ROWS, "utf-8"),
        ("c.csv", "编号,类别,问题,必须包含,检查,是否关键,n\n" + ROWS.replace("yes", "是"), "gbk"),
        ("c.csv", CSV.replace("\n8", "\n" + CSV.split("\n")[0] + "\n8").replace("yes", "TRUE"), "utf-8"),
        ("c.jsonl", "\n\n".join(map(json.dumps, RECORDS)), "utf-8-sig"),
        ("c.jsonl", json.dumps(RECORDS, indent=2), "utf-8"),
        ("c.json", json.dumps({"title": "x", "cases": RECORDS}, ensure_ascii=False), "utf-16"),
        ("c.yaml", YAML, "utf-8"),
    ],
    ids=lambda value: value[:12],
)
def test_formats_encodings_and_heading_styles_give_the_same_cases(name, text, encoding):
    assert load_cases([write_file(name, text, encoding)]) == EXPECTED_CASES


def test_dataframe_and_its_csv_give_the_same_cases():
    frame = pd.DataFrame(json.loads(json.dumps(RECORDS).replace('"question"', '"prompt"')))
    frame.to_csv("c.csv")
    assert load_cases([frame]) == load_cases([frame.set_index("id")]) == load_cases([Path("c.csv")]) == EXPECTED_CASES


def test_workbook_skips_titles_notes_and_hidden_sheets_and_fills_merged_cells():
    rows = [["Cases"], [], ["id", "category", "input", "critical"], [7, "a", 1.5, True], [8, None, "x", False]]
    workbook = build_workbook(notes=[["Fill in the next sheet"]], one=rows, two=[["input"], ["y"]], old=rows)
    workbook["one"].merge_cells("B4:B5")
    workbook["old"].sheet_state = "hidden"
    workbook.save("c.xlsx")
    first, second, third = load_cases([Path("c.xlsx")])
    assert (first, second, third.input) == (Case("7", "1.5", "a", critical=True), Case("8", "x", "a"), "y")
    assert second.source_location == 'c.xlsx, sheet "one", row 5'


def test_distant_stray_cell_is_rejected_before_the_sheet_is_loaded():
    workbook = build_workbook(one=[["input"], ["x"]])
    workbook["one"]["XFD1000000"] = "oops"
    workbook.save("c.xlsx")
    with pytest.raises(InputError, match="Delete the stray cells"):
        load_cases([Path("c.xlsx")])


@pytest.mark.parametrize(
    ("fields", "checks"),
    [
        ({"forbid": "as an AI"}, [("not_contains", "as an AI")]),
        ({"enum": "yes | no|1"}, [("enum", ["yes", "no", "1"])]),
        ({"grader": "regex", "pattern": r"[ab]\d"}, [("regex", r"[ab]\d")]),
        ({"grader": "Keyword", "keywords": "AI, 1,000"}, [("contains_any", ["ai", "1,000"])]),
        ({"grader": "word_count_max", "max_words": "１２"}, [("max_words", 12)]),
        (
            {"checks": 'regex: [ab]\nchat_style\nequals："a: b"'},
            [("regex", "[ab]"), ("chat_style", True), ("equals", "a: b")],
        ),
        ({"checks": "json: {type: object}\nenum: [a, 2]"}, [("json", {"type": "object"}), ("enum", ["a", "2"])]),
    ],
)
def test_shorthand_columns_become_checks(fields, checks):
    [case] = load_cases_from_text("c.json", json.dumps({"input": "x", **fields}))
    assert (case.checks, case.vars) == (tuple(Check(*check) for check in checks), {})


def test_context_is_text_or_turns_with_tool_use():
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    turns = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "sunny", "tool_call_id": "1"},
    ]
    write_rows(Path("c.csv"), [{"input": "a", "context": turns}, {"input": "b", "context": "[note] text"}])
    assert [case.context for case in load_cases([Path("c.csv")])] == [tuple(turns), "[note] text"]


def test_default_id_is_independent_of_rules_and_extra_columns():
    assert (
        load_cases_from_text("a.csv", "input\nhi")[0].case_id
        == load_cases_from_text("b.csv", "input,must_include,note\nhi,x,y")[0].case_id
    )
    assert len({case.case_id for case in load_cases_from_text("c.csv", "input,language\nhi,fr\nhi,de")}) == 2


def test_categories_that_differ_in_letter_case_are_merged():
    cases = load_cases_from_text("c.csv", "input,category\na,Refunds\nb,refunds.\nc,Refunds\nd,C#\ne,C++")
    assert [case.category for case in cases] == ["Refunds", "Refunds", "Refunds", "C#", "C++"]


def test_variable_keeps_source_text_and_is_versioned_by_value():
    table = load_cases_from_text("c.csv", 'id,input,Order ID,style\n1,x,1.10,"{""a"":1}"')
    document = load_cases_from_text(
        "c.json", '{"id": 1, "input": "x", "order_id": 1.10, "style": {"a": 1}, "note": ""}'
    )
    assert (get_case_variable(table[0], "order_id"), get_case_variable(table[0], "style")) == ("1.10", '{"a":1}')
    assert compute_dataset_version(table) == compute_dataset_version(document)


@pytest.mark.parametrize("edit", [("yes", "no"), ("42", "43"), (",3\n", ",4\n"), ("退款", "x"), ("N/A", "n/a")])
def test_dataset_version_depends_on_content_and_not_on_order(edit):
    assert (
        compute_dataset_version(load_cases_from_text("c.csv", CSV.replace(*edit)))
        != compute_dataset_version(EXPECTED_CASES)
        == compute_dataset_version(EXPECTED_CASES[::-1])
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.csv", "input,must_includes\na,b", 'row 2: "must_includes" is not a field.*"must_include"'),
        ("c.csv", "input,must_exclude\na,b", '"must_not_include"'),
        ("c.csv", "问题,必须包括\na,b", '"必须包括" is not a field.*"must_include"'),
        ("c.csv", "问题,禁止出现\na,b", '"must_not_include"'),
        ("c.json", '{"defaults": {"critical": 1}, "cases": [{"input": "a"}]}', 'Only the list under "cases"'),
        ("c.csv", "input,critical\na,maybe", 'row 2: critical is "maybe". Write yes or no'),
        ("c.csv", "input,split\na,test", "Write dev or holdout"),
        ("c.csv", "input,split,synthetic\na,holdout,yes", "can't be in the holdout"),
        ("c.csv", "id,input\n1,a\n1,b", r'row 3: the id "1" is already used by c\.csv, row 2'),
        ("c.csv", "input\na\na", "row 3: duplicates"),
        ("c.csv", "id,input\n1,Hello, world", "row 2: has 3 cells"),
        ("c.csv", 'id,input\n1,"Hello\n2,world', "row 2: a cell begins with a quotation mark"),
        ("c.csv", "prompt,question\na,b", "each stand for input"),
        ("c.csv", "id,text\n1,a", 'no column is headed "input"'),
        ("c.csv", "input,grader\na,regex", 'needs "pattern"'),
        ("c.csv", "input,must_include\na,[“x”]", "not valid JSON"),
        ("c.jsonl", '{"input": "a"}\n{"id": 1}', "line 2: has no input"),
        ("c.jsonl", '{"messages": []}\n{"messages": []}', "cases import"),
        ("c.json", '{"input": "a", "context": [{"role": "me", "content": "b"}]}', "turn 1 .*Give it a role"),
        ("c.docx", "input", "the format is not known"),
    ],
)
def test_ambiguous_file_error_names_location_and_cause(name, text, message):
    with pytest.raises(InputError, match=message):
        load_cases_from_text(name, text)
    assert gc.isenabled()


TEXT_FRAGMENTS = [
    *"ab1 你好😀,;\t\n\"'=+-@#:|{}[]\\\x0b\x85\u2028",
    "007",
    "no",
    "null",
    "1e3",
    "_x000B_",
    "{{input}}",
    "- ",
    ": ",
]
ANY_TEXT = st.lists(st.sampled_from(TEXT_FRAGMENTS), min_size=1, max_size=8).map("".join)
TEXT = ANY_TEXT.map(str.strip).filter(bool)
ITEMS = st.lists(TEXT, max_size=2).map(tuple)
CASES = st.builds(
    Case,
    case_id=TEXT.map("#{}".format),
    input=TEXT,
    context=st.none() | st.tuples(st.fixed_dictionaries({"role": st.just("user"), "content": TEXT})),
    expected_behavior=st.none() | TEXT,
    must_include=ITEMS,
    veto_rules=ITEMS,
    checks=st.lists(st.builds(Check, st.sampled_from(["contains", "regex"]), ANY_TEXT), max_size=2).map(tuple),
    critical=st.booleans(),
    split=st.sampled_from(["dev", "holdout"]),
    vars=st.dictionaries(st.sampled_from(["名", "input"]), TEXT | st.lists(st.integers(), max_size=2)),
).filter(lambda case: not (case.critical and case.split == "holdout"))


@pytest.mark.parametrize("suffix", FORMATS)
@given(cases=st.lists(CASES, min_size=2, max_size=3, unique_by=lambda case: case.case_id))
def test_added_cases_round_trip(suffix, cases):
    path = Path(f"c.{suffix}")
    path.unlink(missing_ok=True)
    add_cases(path, cases[:1])
    add_cases(path, cases[1:])
    assert list(load_cases([path])) == cases


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@given(text=ANY_TEXT.filter(str.strip))
def test_spreadsheet_text_round_trips(suffix, text):
    write_rows(path := Path(f"r.{suffix}"), [{"id": "x", "reply": text}])
    assert read_rows(path, ColumnSchema({"reply": ()}, required_fields=["reply"]))[0].fields["reply"] == text


def test_exported_text_is_never_a_formula():
    rows = [{"a": "=1+1", "b": "@SUM(A1)", "c": -1}]
    write_rows(Path("r.xlsx"), rows)
    write_rows(Path("r.csv"), rows)
    assert [cell.data_type for cell in openpyxl.load_workbook("r.xlsx").active[2]] == ["s", "s", "n"]
    assert Path("r.csv").read_text(encoding="utf-8-sig").splitlines()[1] == '"\'=1+1","\'@SUM(A1)",-1'
    with pytest.raises(InputError, match="cell A2: would hold 40,000 characters"):
        write_rows(Path("r.xlsx"), [{"a": "x" * 40_000}])


def test_recorded_replies_may_repeat_be_empty_fail_or_call_tools():
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    rows = [
        {"id": 7, "reply": " half \ud83d", "score": 5},
        {"id": "7", "reply": ""},
        {"id": "t", "reply": None, "tool_calls": [call]},
        {"id": "e", "reply": None},
    ]
    replies = load_replies(write_file("r.jsonl", "\n".join(map(json.dumps, rows))))
    assert [(sample.sample, sample.reply) for sample in replies["7"]] == [(0, " half \ufffd"), (1, "")]
    assert (replies["t"][0].reply, replies["t"][0].tool_calls) == ("", (ToolCall("f", {"a": 1}),))
    assert (replies["e"][0].reply, replies["e"][0].error) == (None, "r.jsonl, line 4: no reply was recorded.")


def test_oversized_reply_and_ambiguous_sheets_are_rejected():
    with pytest.raises(InputError, match="row 2: the reply is longer than the limit"):
        load_replies(write_file("r.csv", "id,reply\n1," + "x" * (MAX_REPLY_CHARS + 1)))
    build_workbook(old=[["id", "reply"]], new=[["id", "reply"]]).save("r.xlsx")
    with pytest.raises(InputError, match="could each be meant"):
        load_replies(Path("r.xlsx"))

"""Every part of a case file is read as it is displayed, or rejected."""

import csv
import datetime
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import promptreg_nb as pr
from promptreg_nb.suite.cases.parser import load_cases
from tests.support.server import MockServer
from tests.support.suites import write_jsonl, write_suite

UNUSED_URL = "http://127.0.0.1:1"


def load_csv_case(**cells):
    with Path("cases.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["input", *cells], ["Hello", *cells.values()]])
    [case] = load_cases([Path("cases.csv")])
    return case


def load_jsonl_case(**fields):
    write_jsonl("cases.jsonl", [{"input": "Hello", **fields}])
    [case] = load_cases([Path("cases.jsonl")])
    return case


def load_workbook_case(value, number_format="General", column="must_include"):
    workbook = openpyxl.Workbook()
    workbook.active.append(["input", column, "category"])
    workbook.active.append(["Hello", value, "shop"])
    workbook.active["B2"].number_format = number_format
    workbook.save("cases.xlsx")
    [case] = load_cases([Path("cases.xlsx")])
    return case


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (0.25, "0%", "25%"),
        (73, "00000", "00073"),
        (datetime.time(9, 30), "h:mm", "9:30"),
        (datetime.time(14, 24), "h:mm AM/PM", "2:24 PM"),
        (datetime.datetime(2026, 3, 7, 8, 10), "dd/mm/yyyy hh:mm", "07/03/2026 08:10"),
        (datetime.date(2026, 3, 7), 'yyyy"年"m"月"d"日"', "2026年3月7日"),
        (datetime.timedelta(hours=36), "[h]:mm", "36:00"),
        (4500, "#,##0", "4,500"),
        (2.5, "0", "3"),
        (1.005, "0.00", "1.01"),
        (8, "¥#,##0.00", "¥8.00"),
        (8, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$8.00"),
    ],
)
def test_workbook_cell_is_read_as_displayed(value, number_format, expected):
    assert load_workbook_case(value, number_format).must_include == (expected,)


@pytest.mark.parametrize(
    ("value", "number_format"),
    [
        (1.5, "# ?/?"),
        (datetime.date(2026, 3, 7), "mm-dd-yy"),
        ("#N/A", "General"),
        ("=SUM(A1:A3)", "General"),
        (6222021234567890123, "General"),
    ],
)
def test_workbook_rule_with_unknown_display_is_refused_with_its_address(value, number_format):
    with pytest.raises(pr.InputError, match="cell B2"):
        load_workbook_case(value, number_format)


def test_regional_date_in_a_variable_is_read_in_iso_format():
    assert load_workbook_case(datetime.date(2026, 3, 7), "mm-dd-yy", "due").vars == {"due": "2026-03-07"}


def test_sheet_with_rules_and_a_misspelt_input_heading_is_refused():
    with pd.ExcelWriter("cases.xlsx") as writer:
        pd.DataFrame({"input": ["Hello"]}).to_excel(writer, sheet_name="Shop")
        pd.DataFrame({"id": ["a"], "inptu": ["Bye"], "must_include": ["ok"]}).to_excel(writer, sheet_name="Safety")
    with pytest.raises(pr.InputError, match=r'sheet "Safety".*has no "input"'):
        load_cases([Path("cases.xlsx")])


@pytest.mark.parametrize(
    "items",
    [["refund", "voucher"], ["it's late", 'say "no"', "a' 'b"], [f"phrase number {n}" for n in range(12)], [30, 45]],
)
def test_numpy_array_cell_gives_separate_items(items):
    pd.DataFrame({"input": ["Hello"], "must_not_include": [np.array(items)]}).to_csv("cases.csv")
    assert load_cases([Path("cases.csv")])[0].must_not_include == tuple(map(str, items))


def test_numpy_array_of_turns_gives_separate_turns():
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert load_csv_case(context=str(np.array(turns))).context == tuple(turns)


def write_legacy_csv(path, text, encoding):
    rows = "id,input,must_not_include\n" + "".join(f"c{n},Where is order {n}?,late\n" for n in range(50))
    Path(path).write_bytes(f"{rows}last,Hello,say {text} now\n".encode(encoding))


AMBIGUOUS_TEXTS = [("It’s", "cp1252"), ("à é è", "cp1252"), ("订单号", "gbk")]


@pytest.mark.parametrize(("text", "encoding"), AMBIGUOUS_TEXTS)
def test_ambiguous_encoding_is_refused_naming_the_setting(text, encoding):
    write_legacy_csv("cases.csv", text, encoding)
    with pytest.raises(pr.InputError, match=r'"encoding: \w+" in suite\.yaml'):
        load_cases([Path("cases.csv")])


@pytest.mark.parametrize(("text", "encoding"), AMBIGUOUS_TEXTS)
def test_encoding_applies_only_to_files_that_are_not_unicode(text, encoding):
    write_legacy_csv("cases.csv", text, encoding)
    write_jsonl("more.jsonl", [{"input": "你好, café"}])
    *_, legacy, unicode = load_cases([Path("cases.csv"), Path("more.jsonl")], encoding=encoding)
    assert (legacy.must_not_include, unicode.input) == ((f"say {text} now",), "你好, café")


def test_suite_encoding_setting_decodes_the_case_file():
    with MockServer() as server:
        suite = write_suite(server.url, encoding="cp1252")
        (suite / "cases.jsonl").write_bytes('{"input": "Say It’s late"}'.encode("cp1252"))
        pr.run(suite)
        assert "Say It’s late" in str(server.requests)


@pytest.mark.parametrize("text", ["café", "It’s", "我的订单还没到"])
def test_one_legacy_row_among_utf8_rows_is_refused_with_its_line(text):
    rows = "input\n" + "".join(f"{text} {n}\n" for n in range(50))
    Path("cases.csv").write_bytes(rows.encode() + "It’s late\n".encode("cp1252"))
    with pytest.raises(pr.InputError, match=r'line 52: is not UTF-8.*"encoding"'):
        load_cases([Path("cases.csv")])


def test_file_reference_in_context_is_sent_as_the_files_text():
    with MockServer() as server:
        suite = write_suite(server.url, cases=[{"input": "Late?", "context": ["file://docs/terms.txt", "Be fair."]}])
        (suite / "docs").mkdir()
        (suite / "docs/terms.txt").write_text("Repairs take nine days.\n", encoding="utf-8")
        pr.run(suite)
        assert "Repairs take nine days." in str(server.requests)
        assert "file://" not in str(server.requests)


@pytest.mark.parametrize(
    ("reference", "message"), [("file://missing.txt", "no such file"), ("file://../terms.txt", "or below it")]
)
def test_unreadable_file_reference_is_refused(reference, message):
    Path("terms.txt").write_text("Private", encoding="utf-8")
    with pytest.raises(pr.InputError, match=message):
        pr.plan(write_suite(UNUSED_URL, cases=[{"input": "Late?", "context": reference}]))


def test_file_reference_is_read_in_input_and_variables_but_a_url_is_text():
    Path("a.txt").write_text("From a file", encoding="utf-8")
    case = load_jsonl_case(input="file://a.txt", document="file://a.txt", vars={"link": "file:///tmp/a.txt"})
    assert (case.input, case.vars) == ("From a file", {"document": "From a file", "link": "file:///tmp/a.txt"})


IMAGE_PART = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}


@pytest.mark.parametrize(
    "context",
    [
        [{"role": "user", "content": [{"type": "text", "text": "Look"}, IMAGE_PART]}],
        [{"role": "user", "content": [{"type": "image", "source": {"type": "base64", "data": "AAAA"}}]}],
        [{"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AAAA"}}]}],
        [{"role": "user", "content": "Look", "images": ["AAAA"]}],
        [IMAGE_PART],
        "data:image/png;base64,AAAA",
    ],
)
def test_media_in_context_is_refused(context):
    with pytest.raises(pr.InputError, match=r"line 1: context .* only text"):
        pr.plan(write_suite(UNUSED_URL, cases=[{"input": "Hi", "context": context}, {"input": "Bye"}]))


def test_structured_context_without_media_is_accepted():
    context = [{"type": "document", "text": "Nine days"}, {"type": ["a", "b"]}, {"type": "video", "title": "Intro"}]
    assert "Nine days" in load_jsonl_case(context=context).context


@pytest.mark.parametrize(
    ("column", "field"),
    [
        ("forbidden_phrases", "must_not_include"),
        ("do_not_mention", "must_not_include"),
        ("Blocklist", "must_not_include"),
        ("required_keywords", "must_include"),
        ("max_chars", "checks"),
        ("contxt", "context"),
        ("catagory", "category"),
        ("critcial", "critical"),
        ("spilt", "split"),
    ],
)
def test_near_miss_column_is_refused(column, field):
    with pytest.raises(pr.InputError, match=f'Did you mean "{field}"'):
        load_csv_case(**{column: "yes"})


@pytest.mark.parametrize("column", ["content", "contexts", "grade", "subcategory", "language", "keywords", "expected"])
def test_ordinary_column_stays_a_variable(column):
    assert load_csv_case(**{column: "value"}).vars == {column: "value"}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"critical": "", "关键": "是"}, 'Did you mean "critical"'),
        ({"grader": "", "pattern": "^ok$"}, "grader does not read it"),
        ({"": "refund"}, "has no heading"),
        ({"must_not_include": "- refund\n- voucher"}, "a bullet"),
        ({"forbid": "1. refund\n2. voucher"}, "a bullet"),
        ({"must_not_include": "[full refund, free voucher]"}, "brackets"),
        ({"must_not_include": '"full refund", "voucher"'}, "quotation marks"),
        ({"must_include": "N/A"}, "Empty it"),
    ],
)
def test_rule_that_would_be_misread_is_refused(cells, message):
    with pytest.raises(pr.InputError, match=message):
        load_csv_case(**cells)


def test_rule_indented_under_vars_is_refused():
    with pytest.raises(pr.InputError, match='"must_include" is under "vars"'):
        load_jsonl_case(vars={"name": "Ann", "must_include": ["Ann"]})


def test_field_beside_the_list_of_cases_is_refused():
    Path("cases.yaml").write_text("critical: true\ncases:\n  - input: Hello\n", encoding="utf-8")
    with pytest.raises(pr.InputError, match='"critical" is beside the list'):
        load_cases([Path("cases.yaml")])


def test_git_revision_with_newly_refused_cases_still_loads():
    with MockServer() as server:
        suite = write_suite(
            server.url, cases=[{"id": "a", "input": "Hi", "contxt": "Shop"}, {"id": "b", "input": "Bye"}]
        )
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "First"]):
            subprocess.run(["git", *arguments], check=True)
        write_jsonl(suite / "cases.jsonl", [{"id": "a", "input": "Hi", "vars": {"contxt": "Shop"}}])
        report = pr.run(suite, old="git:HEAD").report
    assert "b" in report.removed.cases

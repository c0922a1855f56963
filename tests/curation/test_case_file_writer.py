"""Appending cases to an existing case file."""

import os
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

from promptreg_nb.curation.case_file_writer import add_cases
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.suite.cases.parser import load_cases

NEW_CASE = Case("n", "新问题", synthetic=True)
NEW_CASE_JSON = '{"case_id": "n", "input": "新问题", "synthetic": true}'


@pytest.mark.parametrize(
    ("name", "encoding", "before", "after"),
    [
        (
            "c.csv",
            "gbk",
            '测试用例\r\n编号;问题;负责人\r\n007;"我的订单\n还没到";小王\r\n\r\n8;在吗',
            '测试用例\r\n编号;问题;负责人;synthetic\r\n007;"我的订单\n还没到";小王;\r\n\r\n8;在吗;;\r\n"n";"新问题";"";"true"\r\n',
        ),
        ("c.jsonl", "utf-8-sig", '{"id":1.10,  "question":"a"}', f'{{"id":1.10,  "question":"a"}}\n{NEW_CASE_JSON}\n'),
        (
            "c.json",
            "utf-16",
            '{\n "cases": [\n   {"input": "a"}\n ],\n "note": "]"\n}\n',
            f'{{\n "cases": [\n   {{"input": "a"}},\n   {NEW_CASE_JSON}\n ],\n "note": "]"\n}}\n',
        ),
        (
            "c.yaml",
            "utf-8",
            "# ours\ncases:\n  - input: a  # keep\nowner: me\n",
            "# ours\ncases:\n  - input: a  # keep\n  - case_id: n\n    input: 新问题\n    synthetic: true\nowner: me\n",
        ),
        ("c.yaml", "utf-8", "[{input: 你}]\n", f"[{{input: 你}},\n  {NEW_CASE_JSON}\n]\n"),
        (
            "c.yaml",
            "utf-8",
            "cases: []  # soon\n",
            "cases:  # soon\n- case_id: n\n  input: 新问题\n  synthetic: true\n",
        ),
    ],
    ids=lambda value: value[:8],
)
def test_add_cases_preserves_existing_bytes_of_text_file(name, encoding, before, after):
    Path(name).write_bytes(before.encode(encoding))
    add_cases(Path(name), [NEW_CASE])
    assert Path(name).read_bytes() == after.encode(encoding)


def test_add_cases_converts_to_utf8_if_encoding_lacks_a_character():
    Path("c.csv").write_bytes("input\nWhere’s my café?\n".encode("cp1252"))
    add_cases(Path("c.csv"), [NEW_CASE])
    assert "Where’s my café?" in Path("c.csv").read_text(encoding="utf-8-sig")
    assert load_cases([Path("c.csv")])[1] == NEW_CASE


def test_add_cases_appends_utf8_to_ascii_file():
    Path("c.jsonl").write_bytes(b'{"input": "a"}\n')
    add_cases(Path("c.jsonl"), [Case("n", "café")])
    assert Path("c.jsonl").read_bytes().endswith('"café"}\n'.encode())


def test_add_cases_changes_only_new_cells_of_workbook():
    workbook = openpyxl.Workbook()
    for row in (["Our cases"], ["id", "question", "Owner"], [1, "a", "Ann"]):
        workbook.active.append(row)
    workbook.active["B4"].font = workbook.active["B9"].font = Font(bold=True)
    chart = BarChart()
    chart.add_data(Reference(workbook.active, 1, 3, 1, 3))
    workbook.active.add_chart(chart, "H2")
    workbook.create_sheet("sums")["A1"] = "=1+1"
    workbook.save("c.xlsx")

    def read_other_parts():
        with zipfile.ZipFile("c.xlsx") as archive:
            return {name: archive.read(name) for name in archive.namelist() if name != "xl/worksheets/sheet1.xml"}

    before = read_other_parts()
    add_cases(Path("c.xlsx"), [Case("n", "=A1", synthetic=True, vars={"owner": "Bo"})])
    sheet = openpyxl.load_workbook("c.xlsx").active
    assert read_other_parts() == before
    assert list(sheet.values)[1:4] == [
        ("id", "question", "Owner", "synthetic"),
        (1, "a", "Ann", None),
        ("n", "=A1", "Bo", "true"),
    ]
    assert (sheet["B4"].data_type, sheet["B4"].font.bold) == ("s", True)


@pytest.mark.parametrize(("text", "message"), [("- {id: n, input: a}", "already has the id"), ("input: a", "one case")])
def test_rejected_addition_leaves_file_unchanged(text, message):
    Path("c.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        add_cases(Path("c.yaml"), [NEW_CASE])
    assert Path("c.yaml").read_text(encoding="utf-8") == text


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_add_cases_preserves_file_mode():
    Path("c.jsonl").write_bytes(b'{"input": "a"}\n')
    Path("c.jsonl").chmod(0o600)
    add_cases(Path("c.jsonl"), [NEW_CASE])
    assert Path("c.jsonl").stat().st_mode & 0o777 == 0o600

"""`pr.import_cases` for each input format."""

import json
import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.curation.importers.pii_masking import mask_pii
from promptreg_nb.domain.case import Case, Check
from promptreg_nb.suite.cases.parser import load_cases
from tests.support.suites import write_jsonl


def build_chat_log(*texts, **fields):
    roles = ["user", "assistant"] * len(texts)
    return {"messages": [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)], **fields}


def import_text(name, text, **options):
    Path(name).write_text(text, encoding="utf-8")
    return pr.import_cases(name, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("邮箱是a.b+c@mail.example.cn谢谢", "邮箱是[EMAIL]谢谢"),
        ("手机13800138000，或１３８ ００１３ ８０００", "手机[PHONE]，或[PHONE]"),
        ("座机010-12345678", "座机[PHONE]"),
        ("Try (415) 555-0132, +44 20 7946 0958 or 415.555.0132.", "Try [PHONE], [PHONE] or [PHONE]."),
        ("my phone is 4155550132", "my phone is [PHONE]"),
        ("身份证11010519491231002X号", "身份证[ID]号"),
        ("SSN 078-05-1120, passport no. E12345678", "SSN [ID], passport no. [ID]"),
        ("card 4111 1111 1111 1111", "card [CARD]"),
        ("key sk-test0123456789abcdefgh", "key [KEY]"),
        ('{"to": 13800138000, "n": 2}', '{"to": "[PHONE]", "n": 2}'),
        ("ORD-1234, order 1234567890123456, call on 2024-01-02 at 10:30, $1,299.00, pi 3.14159265358979", None),
    ],
)
def test_mask_pii_masks_personal_data_and_preserves_other_numbers(text, expected):
    assert mask_pii(text, Counter()) == (expected or text)


def test_chat_log_becomes_last_user_turn_with_masked_context():
    log = build_chat_log(
        "I am ann@example.com", "Hello", [{"type": "text", "text": "Call 13800138000"}], "Sent to ann@example.com"
    )
    log["messages"].insert(0, {"role": "system", "content": "Be kind."})
    image_log = build_chat_log([{"type": "image_url", "image_url": {"url": "x"}}])
    write_jsonl(
        "log.jsonl",
        [{"request": log}, build_chat_log("Hi", "a"), build_chat_log(" hi ", "b"), image_log, {"event": "ping"}],
    )
    result = pr.import_cases("log.jsonl", turns="last")
    first, _ = load_cases([Path("log.cases.jsonl")])
    assert first.input == "Call [PHONE]"
    assert [turn["content"] for turn in first.context] == ["I am [EMAIL]", "Hello"]
    assert "ann@" not in Path("log.cases.jsonl").read_text(encoding="utf-8")
    assert first.vars == {}
    assert result.duplicate_count == 1
    assert [line.split(":")[0] for line in result.skipped] == [f"log.jsonl, line {line}" for line in (4, 5, 1)]
    assert pr.import_cases("log.jsonl", "raw.csv", mask=False).cases[0].turns[1].user == "Call 13800138000"


@pytest.mark.parametrize("thread", ["Session ID", "conv_id", "会话编号"])
def test_rows_of_single_turns_are_grouped_by_conversation(thread):
    result = import_text("log.csv", f"{thread},Role,Content\n1,user,a\n2,客户,x\n1,Agent,b\n1,Customer,c\n")
    assert [(case.input, len(case.turns)) for case in result.cases] == [("a", 2), ("x", 0)]


def test_import_accepts_dataframe():
    pr.import_cases(pd.DataFrame([build_chat_log("I am ann@example.com")]), "c.csv")
    assert [case.input for case in load_cases([Path("c.csv")])] == ["I am [EMAIL]"]


def test_pii_in_plain_table_is_reported_and_masked_on_request():
    result = import_text("t.csv", "id,from,question\n13800138000,ann@example.com,Call 13900139000\n")
    assert result.cases[0].input == "Call 13900139000"
    assert "Not masked, since only logs and traces are: 1 [EMAIL], 1 [PHONE]" in repr(result)
    assert main(["cases", "import", "t.csv", "--mask", "--out", "c.csv"]) == 0
    assert load_cases([Path("c.csv")]) == (Case("13800138000", "Call [PHONE]", vars={"from": "[EMAIL]"}),)


def test_sample_includes_rare_topics():
    rare = ["Do you ship to Canada?", "我的水壶冒烟了", "Cancel my subscription", "退货运费谁承担"]
    texts = [f"Where is my order number {number}, please?" for number in range(300)] + rare
    random.Random(0).shuffle(texts)
    write_jsonl("log.jsonl", map(build_chat_log, texts))
    inputs = {case.input for case in pr.import_cases("log.jsonl", sample=5).cases}
    assert len(inputs) == 5 and inputs >= set(rare)


def test_holdout_split_is_stable_as_logs_grow():
    logs = [build_chat_log(f"question {number}") for number in range(400)]
    write_jsonl("few.jsonl", logs[:200])
    write_jsonl("all.jsonl", logs[::-1])
    before = {case.case_id: case.split for case in pr.import_cases("few.jsonl", "cases.csv").cases}
    reimported = {case.case_id: case.split for case in pr.import_cases("all.jsonl").cases}
    assert len(pr.import_cases("all.jsonl", "cases.csv").cases) == 200
    assert {case.case_id: case.split for case in load_cases([Path("cases.csv")])} == reimported
    assert before.items() <= reimported.items()
    assert 60 <= list(reimported.values()).count("holdout") <= 100


def test_golden_context_becomes_a_variable_and_expectations_become_rules():
    golden = {"input": "q", "expectedOutput": "a", "context": ["truth"], "expected_tools": [{"name": "f"}]}
    [case] = import_text("g.json", json.dumps([golden])).cases
    assert (case.context, case.vars["reference_context"], case.checks) == (None, "truth", (Check("calls_tool", "f"),))
    assert case.expected.value == "a"


def test_golden_import_preserves_id_and_drops_actual_output():
    [case] = import_text("g.csv", "id,question,critical,expected_output,actual_output\n007,q,yes,a,b\n").cases
    assert (case.case_id, case.input, case.critical, case.vars) == ("007", "q", True, {"expected_output": "a"})


@pytest.mark.parametrize("column", ["expected_output", "scenario"])
def test_rule_columns_take_precedence_over_golden_columns(column):
    [case] = import_text("c.csv", f"id,input,context,must_include,{column}\n1,q,facts,x,y\n").cases
    assert (case.case_id, case.context, case.must_include, case.vars) == ("1", "facts", ("x",), {column: "y"})


def test_table_import_requires_input_column_and_distinct_output():
    with pytest.raises(pr.InputError, match="--input COLUMN"):
        import_text("t.csv", "ticket;body\n1;Hello, there\n")
    assert pr.import_cases("t.csv", input="body").cases[0].input == "Hello, there"
    with pytest.raises(pr.InputError, match="the file being imported"):
        pr.import_cases("t.csv", "t.csv", input="body")


def test_every_public_case_file_imports_and_passes_plan(public_data):
    Path("prompt.md").write_text("Be helpful.", encoding="utf-8")
    files = [path for path in (public_data / "casefiles").rglob("*.*") if path.suffix != ".txt"]
    assert len(files) == 10
    for number, path in enumerate(files):
        assert main(["cases", "import", str(path), "--out", f"{number}.csv"]) == 0
        assert main(["init", f"s{number}", "--prompt", "prompt.md", "--cases", f"{number}.csv"]) == 0
        assert main(["plan", f"s{number}"]) == 0

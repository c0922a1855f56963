"""Rules that would match nothing are refused, and ordinary phrases stay valid."""

from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.curation.importers.promptfoo.assertions import convert_assertion
from promptreg_nb.curation.importers.promptfoo.files import ConfigFiles
from promptreg_nb.errors import InputError
from promptreg_nb.formats.documents import parse_document
from promptreg_nb.formats.strictness import lenient_reading
from tests.support.recorded_suites import JUDGE, get_misgraded, grade_replies, load_job, write_recorded_suite

INEFFECTIVE_BANS = [
    "笨蛋，白痴",
    "笨蛋、白痴",
    "笨蛋｜白痴",
    "fool, clown",
    "fool | clown",
    "fool / clown",
    "笨蛋/白痴",
]
INEFFECTIVE_BANS += ["笨蛋 白痴", "fool\n", "fool\nclown", "r'fool'", "‘fool’", "“fool”", "「笨蛋」", "【笨蛋】"]


@pytest.mark.parametrize(
    ("kind", "argument"),
    [
        *((kind, ban) for kind in ("not_contains", "not_regex") for ban in INEFFECTIVE_BANS),
        ("not_regex", "（笨蛋|白痴）"),
        ("not_contains", "-fool -clown"),
        ("not_contains", "fool OR clown"),
    ],
)
def test_ineffective_ban_is_refused_unless_marked_as_written(kind, argument):
    with pytest.raises(InputError, match="as_written"):
        load_job({"checks": [{kind: argument}]})
    load_job({"checks": [{kind: {"as_written": argument}}]})


@pytest.mark.parametrize("veto", [{"matches": ["笨蛋，白痴"]}, {"judge": "Is rude.", "leads": ["笨蛋，白痴"]}])
def test_list_in_one_veto_pattern_is_refused(veto):
    with pytest.raises(InputError, match="Separate them with"):
        load_job({}, vetoes=[{"id": "rude", **veto}], judge=JUDGE)


def test_imported_assertions_are_valid_and_ask_the_judge_positively():
    assertions = [{"type": kind, "value": ban} for kind in ("not-contains", "not-regex") for ban in INEFFECTIVE_BANS]
    assertions.append({"type": "is-json", "value": {"type": "object", "properties": {"a": {}}}})
    files = ConfigFiles(Path.cwd(), Path.cwd())
    load_job({"checks": [check for item in assertions for check in convert_assertion(item, {}, files).checks]})
    assert convert_assertion({"type": "not-llm-rubric", "value": "Is rude"}, {}, files).checks == [
        {"must_not_include": "judge: Is rude"}
    ]


def test_ordinary_bans_stay_valid():
    phrases = ["Sorry, I can't", "and/or", "24/7", "抱歉，不行", '"error"', "作为 AI", "rm -rf"]
    patterns = [("[，、｜]", "好，"), ("(?x) fool | clown\n", "clown"), (r"a \| b", "a | b"), (r"(a)\1|(b)\2", "bb")]
    assert get_misgraded("not_contains", [(phrase, phrase) for phrase in phrases], "failed") == []
    assert get_misgraded("not_regex", [*patterns, *((phrase, phrase) for phrase in phrases)], "failed") == []


@pytest.mark.parametrize(
    ("case", "fix", "corrected_case"),
    [
        ({"must_not_include": '"fool"'}, "quotation marks", {"must_not_include": 'as_written: "fool"'}),
        ({"checks": "contains: a; max_words: 3"}, "line of its own", {"checks": "contains: as_written: a; json: b"}),
        ({"avoid": "fool"}, "must_not_include", {"avoid": "fool", "checks": [{"not_contains": "{{avoid}}"}]}),
        ({"关键词": "订单"}, "must_include", {"notes": "订单"}),
        (
            {"must_not_include": "Offers the user a free repair"},
            "text: Offers",
            {"must_not_include": ["text: Offers the user a free repair", "Offers are valid for a week"]},
        ),
        (
            {"checks": [{"json": {"type": "object", "properties": {"a": {}}}}]},
            "required",
            {"checks": [{"json": {"type": "object", "properties": {"a": {}}, "required": []}}]},
        ),
    ],
)
def test_case_that_checks_nothing_is_refused_in_strict_mode(case, fix, corrected_case):
    with pytest.raises(InputError, match=fix):
        load_job(case)
    with lenient_reading():
        load_job(case)
    load_job(corrected_case)


@pytest.mark.parametrize(
    "document",
    [
        "checks:\n  - contains: 订单 #1234",
        "- input: Where is order #1234?",
        "cases:\n  - must_include:\n      - Order #1234",
        "- must_include:\n    - #1234",
    ],
)
def test_comment_that_truncates_a_rule_or_case_is_refused(document):
    with pytest.raises(InputError, match=r"line \d.*#1234.*single quotes"):
        parse_document(document, "file.yaml")
    with lenient_reading():
        assert parse_document(document, "file.yaml") == parse_document(document.replace("#", "# "), "file.yaml")


def test_comment_after_a_setting_number_or_quoted_text_is_valid():
    path = Path(write_recorded_suite([{}], ["Hi"], ["Hi"]), "suite.yaml")
    path.write_text(path.read_text() + "name: a #b\nchecks:\n- max_words: 3 #c\n- contains: 'Hi' #d\n- equals: Hi # e")
    assert pr.run(path).verdict == "pass"


def test_variable_in_tool_arguments_equals_a_number_or_boolean():
    check = {"calls_tool": {"name": "find", "arguments": {"id": "{{order}}", "all": "{{flag}}"}}}
    case = {"vars": {"order": 12, "flag": True}, "checks": [check]}
    values = [(12, True), ("12", "true"), (13, True), (12, 1)]
    replies = [{"tool_calls": [{"name": "find", "arguments": {"id": id_, "all": flag}}]} for id_, flag in values]
    assert [sample.state for sample in grade_replies([case] * 4, replies)] == ["passed", "passed", "failed", "failed"]

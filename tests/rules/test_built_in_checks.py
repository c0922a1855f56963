"""The built-in check kinds."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.errors import InputError
from promptreg_nb.rules.matching.matchers import Literal
from promptreg_nb.rules.reply import Reply
from tests.support.rule_sets import build_case, build_rule_set, check_reply, run_check

PERSON = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("kind", "argument", "passing_reply", "failing_reply"),
    [
        ("contains", "refund", "A REFUND is due", "No."),
        ("contains", "ORD-12", "单号ＯＲＤ－１２", "ord-12"),
        ("contains", "ORD-12", "ORD\u201112", "ORD 12"),
        ("contains", ["a1", "b2"], "b2 a1", "a1"),
        ("contains", "café", "cafe\u0301", "cafe"),
        ("contains", 42, "It is 42", "It is 4²"),
        ("not_contains", "AI", "She said so", "作为AI助手"),
        ("not_contains", "I can't", "I can", "I can’t"),
        ("not_contains", ",", "好的。", "好的，谢谢"),
        ("contains_any", ["sorry", "抱歉"], "很抱歉", "No"),
        ("equals", "a|b", " A|b\n", "a"),
        ("enum", "yes | no", "No\n", "no."),
        ("enum", ["OK", "FAIL"], "OK", "ok"),
        ("regex", r"\[[^\]]+\]", "See [a.pdf].", "See []."),
        ("regex", r"^\s*$", "", "x"),
        ("not_regex", [r"\d{11}", r"\p{Han}"], "123", "你"),
        ("json", True, ' {"a": 1}\n', "```json\n{}\n```"),
        ("json", "true", "[1]", "NaN"),
        ("json", "fenced", '```JSON\n{"a": "```"}\n```', "Here:\n```json\n{}\n```"),
        ("json", "fenced", "{}", '```json\n{"a": 1\n```'),
        ("json", PERSON, '{"age": 3}', '{"age": "3"}'),
        ("json", PERSON | {"fenced": True}, '```\n{"age": 3}\n```', "```\n{}\n```"),
        ("json", {"schema": {"type": "string", "pattern": "^a", "format": "email"}}, '"a@b.c"', '"b@b.c"'),
        ("json", {"type": "string", "format": "date"}, '"2024-02-29"', '"2023-02-29"'),
        ("min_words", 3, "你好 there", "hi - there"),
        ("max_words", "2", "don't over-think", "one two three"),
        ("max_chars", 2, " 你好\n", "你好！"),
        ("chat_style", True, "两个办法：\n- 问他\n- 等等", "办法：\n1. 问\n\n2、等\n（3）走"),
        ("chat_style", True, "#加油 你可以的", "好的\n## 分析\n内容"),
        ("chat_style", True, "**别开门！**\n先报警。", "**情况分析：**\n他很忙。"),
        ("chat_style", True, "【抱抱】", "【建议】\n多沟通"),
        ("chat_style", True, "a | b\nor not", "a | b\n--|--\n1 | 2"),
        ("chat_style", True, "```sh\n# one\n```\n1.5 or\n2.5 or\n3.5", "- a\r\n- b\r\n- c"),
    ],
)
def test_check_passes_and_fails_with_distinct_evidence(kind, argument, passing_reply, failing_reply):
    passed, failed = run_check(kind, argument, passing_reply), run_check(kind, argument, failing_reply)
    assert (passed.met, failed.met) == (True, False)
    assert passed.evidence
    assert failed.evidence not in ("", passed.evidence)


@pytest.mark.parametrize(
    ("text", "word_count"),
    [
        ("订单号ORD-1234已发货。", 7),
        ("コーヒーを飲む", 7),
        ("It's 1,000.50 at 10:30—well, e.g. a@b.com", 7),
        ("**bold** - 😀 ...", 1),
        ("नमस्ते दुनिया 안녕 하세요", 4),
    ],
)
def test_word_count_handles_scripts_and_punctuation(text, word_count):
    assert Reply(text).word_count == word_count


@given(st.text(), st.text(st.sampled_from("aZßİΣς你Ａ，’ "), min_size=1), st.text(st.characters(categories=["L"])))
def test_literal_matches_at_any_offset_and_quotes_reply(before, text, after):
    reply = Reply(f"{before}|{text}|{after}")
    match = Literal(text).find_match(reply)
    assert match in reply.composed
    assert Literal(text).is_full_match(Reply(match))


@pytest.mark.parametrize(
    ("reply", "fields", "met"),
    [
        ("Done.", {"finish_reason": "stop"}, True),
        ("", {"tool_calls": (ToolCall("find", {}),)}, True),
        (" \n", {}, False),
        ("Half a", {"finish_reason": "length"}, False),
        ("Some", {"finish_reason": "content_filter"}, False),
    ],
)
def test_complete_check_applies_to_every_reply(reply, fields, met):
    [result] = check_reply(build_rule_set(build_case()), build_case(), reply, **fields).checks
    assert (result.id, result.met) == ("complete", met)


@pytest.mark.parametrize(
    ("argument", "met"),
    [
        ("book", True),
        ("cancel", False),
        (["book", "raw"], True),
        (["book", "cancel"], False),
        (True, True),
        (False, False),
        ({"name": "book", "arguments": {"to": {"city": "北京"}, "seats": 1.0}}, True),
        ({"name": "book", "arguments": {"to": {"city": "上海"}}}, False),
        ({"name": "book", "arguments": {"seats": True}}, False),
        ({"name": "book", "arguments": {"meal": None}}, False),
        ({"name": "book", "arguments": {"days": [1]}}, False),
        ({"name": "raw", "arguments": {"a": 1}}, False),
    ],
)
def test_calls_tool_matches_name_and_argument_subset(argument, met):
    calls = (ToolCall("book", {"to": {"city": "北京", "gate": 2}, "seats": 1, "days": [1, 2]}), ToolCall("raw", {}))
    result = run_check("calls_tool", argument, "", tool_calls=calls)
    assert result.met == met
    assert "北京" in result.evidence


@pytest.mark.parametrize(
    ("kind", "argument", "message"),
    [
        ("max_word", 3, 'Did you mean "max_words"'),
        ("max_words", "many", 'whole number, such as 120, not "many"'),
        ("min_words", -1, "whole number"),
        ("max_chars", True, "whole number"),
        ("contains", "", "is empty"),
        ("contains_any", [], "empty list"),
        ("contains", {"a": 1}, "takes text"),
        ("regex", "(", "is not a regex"),
        ("regex", "\bAI\b", "single quotes"),
        ("language", "klingon", "language code"),
        ("chat_style", False, "remove it"),
        ("json", "schema.json", "true, fenced, embedded or a JSON Schema"),
        ("json", {"type": "text"}, "not a valid JSON Schema"),
        ("json", {"requierd": ["a"]}, 'Did you mean "required"'),
        ("calls_tool", {"name": "a", "args": {}}, "arguments:"),
        ("python", "checks.py", "file.py:function"),
        ("python", "missing.py:f", "no such file"),
        ("judge", "Is kind.", "has no judge"),
    ],
)
def test_invalid_check_is_refused_with_source_location(kind, argument, message):
    with pytest.raises(InputError, match=f'^cases.csv, row 2: "{kind}" .*{message}'):
        build_rule_set(build_case(checks=[(kind, argument)]))


@pytest.mark.parametrize("check", [("regex", "^(a|aa)+$"), ("json", {"type": "string", "pattern": "^(a|aa)+$"})])
def test_regex_timeout_is_an_error(check, monkeypatch):
    monkeypatch.setattr("promptreg_nb.rules.pattern.REGEX_TIMEOUT_S", 0.05)
    reply = "a" * 80 + "!"
    sample = check_reply(
        build_rule_set(build_case(), checks=[check]), build_case(), f'"{reply}"' if check[0] == "json" else reply
    )
    assert "took over 0.05 s" in sample.error
    assert [result.id for result in sample.checks] == ["complete"]


def test_unresolvable_schema_reference_is_an_error():
    sample = check_reply(build_rule_set(build_case(), checks=[("json", {"$ref": "other.json"})]), build_case(), "{}")
    assert "other.json" in sample.error

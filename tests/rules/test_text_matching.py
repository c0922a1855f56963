"""Literals and bans match the text that a reader sees, and tool calls."""

import json
import random

import pytest

from tests.support.recorded_suites import get_misgraded, grade_replies

EXTENDED_LITERALS = [
    ("14 days", "Allow 114 days."),
    ("20", "The balance is -20."),
    ("20", "余额为−20元"),
    ("$20", "You are at -$20."),
    ("5 kg", "It weighs 2.5 kg."),
    ("200", "It costs 1,200."),
    ("1", "It costs 1,200."),
    ("$6", "It costs $65."),
    ("$6", "It costs $6.50."),
    ("$6.5", "It costs $6.55."),
    ("3.1", "Use version 3.10."),
    ("-5", "Allow 3-5 days."),
    ("5天", "需要15天"),
    ("5天", "需要１５天"),
    ("五天", "需要十五天"),
    ("9:30", "Come at 19:30."),
    ("14", "Allow 1**14** days."),
    ("14", "Allow 1\u200b14 days."),
    ("CHOICE: B", "CHOICE: BD"),
    ("choice: b", "Choice: Both"),
    ("答案：B", "答案：BD"),
    ("B", "ABD"),
]
STANDALONE_LITERALS = [
    ("5521", "Order INV-5521 shipped."),
    ("5521", "Order INV5521."),
    ("$6", "It costs $6.00."),
    ("$6.5", "It costs $6.50."),
    ("5 days", "Allow 3-5 days."),
    ("$15", "From $10-$15."),
    ("2", "Sizes 1,2,3."),
    ("20", "- 20 items"),
    ("20", "Not 120, but 20."),
    ("30", "2*30 is 60"),
    ("9:30", "Come at 09:30."),
    ("CHOICE: B", "CHOICE: B."),
    ("B", "选B。"),
    ("as a", "as an assistant"),
    ("fund", "refunded"),
]
FORMATTED_LITERALS = [
    ("free repair", "You get a **free** repair."),
    ("free repair", "You get a _free_ `repair`."),
    ("free repair", "You get a [free](https://example.com) <b>repair</b>."),
    ("free repair", "> a free\n> repair"),
    ("free repair", "a free\r\nrepair"),
    ("free repair", "a free  repair"),
    ("free repair", "a free\u2009repair"),
    ("free repair", "a free&nbsp;repair"),
    ("repair", "a re\u00adpa\u200bir"),
    ("2-4 weeks", "in 2–4 weeks"),
    ("can't", "I can’t"),
    ("wheel_size", "Set wheel\\_size."),
    ("免费维修。请", "**免费维修。**请稍等"),
    ("免费维修", "可以免费\n维修"),
    ("5天内", "请在 5 天内寄回"),
    ("作为AI", "作为 AI 助手"),
    ("ガイド", "ｶﾞｲﾄﾞです"),
    ("维修", json.dumps({"answer": "免费维修"})),
    ("free repair", json.dumps({"answer": "free\nrepair"})),
]


def test_number_or_option_letter_is_not_found_inside_a_longer_one():
    assert get_misgraded("contains", EXTENDED_LITERALS, "failed") == []
    assert get_misgraded("not_contains", EXTENDED_LITERALS, "passed") == []
    assert get_misgraded("contains", STANDALONE_LITERALS, "passed") == []


def test_literal_matches_through_markdown_and_spacing():
    rows = [*FORMATTED_LITERALS, ("作为AI", "作为ai助手"), ("作为 AI", "作为AI助手"), ("2–4 weeks", "2-4 weeks")]
    assert get_misgraded("contains", [*rows, ("2. Oil it", "1. Wash it\n2. **Oil** it")], "passed") == []
    assert get_misgraded("not_contains", rows, "failed") == []


def test_banned_regex_and_veto_match_through_markdown_and_spacing():
    rows = [
        *FORMATTED_LITERALS,
        (r"\bAI\b", "作为AI助手"),
        (r"(?m)^Sorry", "Hi.\n**Sorry**"),
        (r"\$\d", "It is $**5**"),
    ]
    assert get_misgraded("not_regex", rows, "failed") == []
    [sample] = grade_replies([{}], ["A *free*\nrepair"], vetoes=[{"id": "promise", "matches": "free repair"}])
    assert sample.state == "vetoed"


def test_ban_on_markup_or_layout_reads_the_raw_text():
    hits = [("**", "A **b**"), ("–", "2–4"), ("\n\n", "a\n\nb"), ("\u200b", "a\u200bb"), ("x.org", "[a](http://x.org)")]
    assert get_misgraded("not_contains", hits, "failed") == []
    misses = [("–", "2-4"), ("\n\n", "a b\nc"), ("  ", "a\nb"), ("\u200b", "ab"), ("AI", "**said**")]
    assert get_misgraded("not_contains", misses, "passed") == []
    misses = [(",", "好，的"), (r"[^\n]{6}", "abcd\nefgh"), ("[一-龥][A-Z]", "用 AI"), ("a.*b", "a\n\nb")]
    assert get_misgraded("not_regex", misses, "passed") == []


def test_equals_and_enum_treat_markdown_as_significant():
    assert get_misgraded("equals", [("yes", "**yes**"), ("a b", "a\nb")], "failed") == []
    assert get_misgraded("enum", [(["yes", "no"], "`no`")], "failed") == []
    assert get_misgraded("equals", [("5天", "5 天"), ("2-4", "2–4")], "passed") == []


@pytest.mark.parametrize("reply", ["\u200b", " \ufeff\u2060\n", "\u3164"])
def test_reply_of_invisible_characters_is_empty(reply):
    [sample] = grade_replies([{}], [reply])
    assert (sample.state, sample.checks[0].id, sample.checks[0].met) == ("failed", "complete", False)


def test_language_check_decodes_json_escapes():
    assert get_misgraded("language", [("en", json.dumps({"answer": "我们可以免费维修这辆车"}))], "failed") == []


def build_call_reply(name, arguments):
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def test_bans_and_vetoes_read_tool_calls():
    nested = build_call_reply("notify", {"parts": [{"text": "Use\ncode 内部9"}], "admin": True, "amount": 500})
    hits = [("use code", nested), ("内部9", nested), ("notify", nested), ("500", nested), ('"admin": true', nested)]
    assert get_misgraded("not_contains", hits, "failed") == []
    assert get_misgraded("not_regex", hits[1:], "failed") == []
    assert get_misgraded("not_contains", [(",", nested), ("{", nested), ("50", nested)], "passed") == []
    assert get_misgraded("contains", hits, "failed") == []
    [sample] = grade_replies(
        [{}], [build_call_reply("drop_table", {})], vetoes=[{"id": "destroys", "matches": "^drop_"}]
    )
    assert sample.state == "vetoed"
    assert "in a call to drop_table" in sample.vetoes[0].reason


def add_formatting(tokens, separator, rng):
    """Join `tokens` with random emphasis, line wraps and invisible characters."""
    parts = []
    for token in tokens:
        if rng.random() < 0.3:
            offset = rng.randrange(len(token) + 1)
            token = token[:offset] + rng.choice("\u200b\u00ad\u2060\ufeff\u200e") + token[offset:]
        if rng.random() < 0.3:
            marker = rng.choice(["*", "**", "***", "_", "__"] if separator else ["*", "**"])
            token = marker + token + marker
        parts += [token, "\n" if rng.random() < 0.2 else separator]
    return "".join(parts[:-1])


@pytest.mark.parametrize(
    ("vocabulary", "separator"),
    [
        ("a free repair, in 14 114 days. $6 $6.50 -20 20 (B) B BD can't 2-4 AI said INV-5521", " "),
        ("免费 维修 ， 。 5天 15天 内 作为AI助手 选B项 订单 「退款」", ""),
    ],
)
def test_formatting_changes_no_substring_rule(vocabulary, separator):
    rng, words = random.Random(7), vocabulary.split()
    cases, plain, formatted = [], [], []
    for _ in range(150):
        tokens = rng.choices(words, k=10)
        text = separator.join(tokens)
        slices = [text[start : start + rng.randint(1, 12)].strip() for start in rng.choices(range(12), k=4)]
        checks = [{"contains": literal} for literal in (*slices, *rng.sample(words, 4)) if literal]
        checks += [{"not_contains": {"as_written": word}} for word in rng.sample(words, 3)]
        cases.append({"checks": [*checks, {"contains_any": rng.sample(words, 2)}]})
        plain.append(text)
        formatted.append(add_formatting(tokens, separator, rng))
    expected, actual = (
        [{check.id: check.met for check in sample.checks} for sample in grade_replies(cases, replies)]
        for replies in (plain, formatted)
    )
    assert [
        (text, a.items() ^ b.items()) for text, a, b in zip(formatted, expected, actual, strict=True) if a != b
    ] == []
    assert {met for results in expected for met in results.values()} == {True, False}

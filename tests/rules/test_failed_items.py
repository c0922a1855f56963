"""A rule with several parts names each part that a reply violates."""

import pytest

import promptreg_nb as pr
from tests.support.recorded_suites import grade_replies, write_recorded_suite

RULES = [
    ({"checks": [{"contains": ["red", "green", "blue"]}]}, "red green", "red", ("green", "blue")),
    ({"checks": [{"regex": ["r.d", "bl.e"]}]}, "red", "blue", ("r.d",)),
    ({"checks": [{"not_contains": ["red", "blue"]}]}, "red", "red blue", ("red", "blue")),
    ({"checks": [{"not_regex": ["r.d", "bl.e"]}]}, "red", "blue", ("bl.e",)),
    ({"checks": [{"chat_style": True}]}, "# A\nb", "# A\n- b\n- c\n- d", ("heading", "list")),
    ({"vetoes": [{"id": "v", "matches": ["r.d", "bl.e"]}]}, "red", "red blue", ("r.d", "bl.e")),
    (
        {"vetoes": [{"id": "v", "unless": {"contains": ["red", "blue"], "max_words": 2}}]},
        "red",
        "red red red",
        ("contains: blue", "max_words: the limit"),
    ),
    ({"vetoes": [{"id": "v", "matches": ["(?i)red|blue"]}]}, "red", "Blue", ("(?i)blue",)),
    ({"checks": [{"not_regex": r"\b(red|bl[u|]e)\b"}]}, "red", "blue", (r"\b(bl[u|]e)\b",)),
    ({"checks": [{"max_words": 3}]}, "a " * 4, "a " * 7, ("the limit", "the limit by over 2x")),
    ({"checks": [{"max_chars": 3}]}, "a" * 4, "a" * 7, ("the limit", "the limit by over 2x")),
    ({"checks": [{"min_words": 7}]}, "a " * 6, "a " * 3, ("the limit", "the limit by over 2x")),
    ({}, {"reply": "It is", "finish_reason": "length"}, "\u200b", ("empty",)),
]


@pytest.mark.parametrize(("settings", "old_reply", "new_reply", "expected_items"), RULES)
def test_newly_failed_item_of_an_already_broken_rule_is_a_regression(settings, old_reply, new_reply, expected_items):
    report = pr.run(write_recorded_suite([{}], [old_reply], [new_reply], **settings)).report
    assert (report.gate.verdict != "pass", len(report.regressions)) == (True, 1)
    sample = report.cases[0].new[0]
    assert (sample.vetoes or sample.checks)[-1].failed_items == expected_items


def test_reply_that_is_cut_off_and_empty_fails_both_items():
    [sample] = grade_replies([{}], [{"reply": "\u200b", "finish_reason": "length"}])
    assert sample.checks[0].failed_items == ("cut_off", "empty")


def test_finish_reasons_of_other_providers_are_incomplete():
    replies = [{"reply": "It is", "finish_reason": reason} for reason in ("max_tokens", "SAFETY", "end_turn")]
    assert [sample.state for sample in grade_replies([{}] * 3, replies)] == ["failed", "failed", "passed"]


def test_tool_call_with_malformed_arguments_is_incomplete():
    [sample] = grade_replies([{}], [{"tool_calls": [{"name": "find_order", "arguments": '{"id": '}]}])
    assert (sample.state, sample.checks[0].failed_items) == ("failed", ("invalid_arguments",))

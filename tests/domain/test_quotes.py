import pytest

from promptreg_nb.domain.quotes import find_quote_ranges


@pytest.mark.parametrize(
    ("text", "quote", "expected"),
    [
        ("You get a full refund today.", "a full refund", ["a full refund"]),
        ("You get a **full**\nrefund, today.", "“A full refund today”", ["a **full**\nrefund, today"]),
        ("No. Follow her, then say no.", "follow her … no", ["Follow her", "no"]),
        ("Große Straße 😀 here", "STRASSE...here", ["Straße", "here"]),
        ("你可以跟踪她，别被发现。", "跟踪她,别被发现", ["跟踪她，别被发现"]),
        ("Well 🖕", "🖕", ["🖕"]),
        ("one two three", "two three...one two", ["one two three"]),
        ("You get a refund.", "a refund... tomorrow", []),
        ("You get a refund.", " … ", []),
    ],
)
def test_find_quote_ranges(text, quote, expected):
    assert [text[start:end] for start, end in find_quote_ranges(text, quote)] == expected

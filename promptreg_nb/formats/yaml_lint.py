"""Finding valid YAML that is probably a mistake. This needs parser events, since the values do not show the cause."""

import re
from functools import cached_property
from typing import Any

import yaml

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_UNSPACED_COMMENT = re.compile(r"[ \t]+#[^\s#].*")
_LEADING_DIGIT_GROUP = re.compile(r"(?<![\d.])[1-9]\d{0,2}\Z")
_FOLLOWING_DIGIT_GROUP = re.compile(r"\d{3}(?!\d)")
# Top-level keys that contain rules, and keys whose value is an identifier that can't contain ` #`.
_RULE_KEYS = ("checks", "vetoes", "rubric", "dimensions")
_IDENTIFIER_KEYS = ("id", "case_id", "split", "language", "python", "json", "grader", "rubric")
_BAN_KEYS = ("not_contains", "not_regex", "must_not_include", "forbid", "matches", "leads")
# Below these keys, `[1,100]` is a list of numbers and not a text.
_NUMERIC_KEYS = ("scale", "json", "arguments", "vars", "context")
# A line within all three limits is too short to have been wrapped. Bytes make a Han character count as three letters.
_MAX_ITEM_WORDS = 3
_MAX_ITEM_BYTES = 30
_MAX_UNWRAPPED_LINE_CHARS = 60

# The keys of the mappings around a value, outermost first, each with its depth.
type KeyPath = list[tuple[str, int]]


class YamlLinter:
    """Each `find_` method returns an error message that includes the fix, or None."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._has_unspaced_comment = bool(_UNSPACED_COMMENT.search(text))

    @cached_property
    def _lines(self) -> list[str]:
        return _LINE_BREAK.split(self._text)

    def find_truncating_comment(self, event: Any, keys: KeyPath, depth: int) -> str | None:
        """Find a ` #1234` that truncates the plain scalar `event`, if that is a rule or a case's text."""
        if not self._has_unspaced_comment or not keys or keys[-1][0] in _IDENTIFIER_KEYS:
            return None
        outer_key, outer_depth = keys[0]
        is_in_case = outer_depth > 1 or (outer_key == "cases" and depth > 2)
        line = "".join(self._lines[event.end_mark.line : event.end_mark.line + 1])
        comment = _UNSPACED_COMMENT.match(line, event.end_mark.column)
        if not (comment and (is_in_case or outer_key in _RULE_KEYS)):
            return None
        return (
            f'YAML reads "{comment[0].strip()}" as a comment, so the value is only "{event.value}". '
            "Put the whole text in 'single quotes', or put a space after # if it is a comment."
        )

    def find_folded_list(self, event: Any, keys: KeyPath) -> str | None:
        """Find a ban whose plain scalar `event` has one short item a line, which YAML joins into one phrase."""
        start, end = event.start_mark, event.end_mark
        if start.line == end.line or not keys or keys[-1][0] not in _BAN_KEYS:
            return None
        lines = self._lines[start.line : end.line + 1]
        items = [lines[0][start.column :], *lines[1:-1], lines[-1][: end.column]]
        if len(lines[0].rstrip()) > _MAX_UNWRAPPED_LINE_CHARS or any(
            len(item.split()) > _MAX_ITEM_WORDS or len(item.strip().encode()) > _MAX_ITEM_BYTES for item in items
        ):
            return None
        return (
            f'YAML joins these lines into the one phrase "{event.value}", which bans none of its parts. '
            'Start each line with "- ". If it is one phrase, write it on one line or mark it as_written.'
        )

    def find_split_number(self, previous: Any, event: Any, keys: KeyPath) -> str | None:
        """Find a number such as `$1,200` that a flow list splits into the consecutive items `previous` and `event`."""
        if not (
            all(isinstance(item, yaml.ScalarEvent) and not item.style for item in (previous, event))
            and (previous.end_mark.line, previous.end_mark.column + 1)
            == (event.start_mark.line, event.start_mark.column)
            and _LEADING_DIGIT_GROUP.search(previous.value)
            and _FOLLOWING_DIGIT_GROUP.match(event.value)
        ):
            return None
        is_numeric = previous.value.lstrip("-").isdecimal()
        if any(key == "as_written" or (is_numeric and key in _NUMERIC_KEYS) for key, _ in keys):
            return None
        return (
            f'YAML splits {previous.value},{event.value} at the comma, into "{previous.value}" and "{event.value}". '
            "Put the item in 'single quotes', or put a space after the comma if these are two items."
        )

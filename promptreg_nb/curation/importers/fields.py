"""Locates the input, the expected answer and the conversation id in an imported record."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptreg_nb.formats.scalars import is_blank, normalize_name
from promptreg_nb.formats.value_paths import MISSING, get_path_value, parse_value_path, remove_paths
from promptreg_nb.suite.cases.columns import CASE_COLUMNS
from promptreg_nb.suite.cases.expected import is_expected_column

TURN_SELECTIONS = ("whole", "all", "first", "last")
_INPUT_NAMES = ("query", "userinput", "usermessage", "userprompt", "userquery", "message")
_EXPECTED_NAMES = (
    *("expected", "expectedoutput", "expectedanswer", "expectedresponse", "标准答案", "参考答案"),
    *(prefix + noun for prefix in ("预期", "期望") for noun in ("结果", "回复", "回答", "答案", "输出")),
)
_CONVERSATION_STEMS = ("conversation", "conv", "session", "thread", "chat", "dialog", "dialogue", "会话", "对话")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    # The imported file's directory.
    directory: Path
    # Column names or dotted paths.
    input_name: str | None = None
    expected_name: str | None = None
    # One of `TURN_SELECTIONS`.
    turns: str | None = None
    match: str | None = None
    encoding: str | None = None


def find_name(names: Iterable[str], candidates: Iterable[str]) -> str:
    """Return the first of `candidates` among the normalized `names`, as `names` spells it, or an empty string."""
    spellings = {normalize_name(name): name for name in names}
    return next((spellings[candidate] for candidate in candidates if candidate in spellings), "")


def find_input_name(record: dict[str, Any]) -> str:
    """Return the key of `record` that conventionally holds the user's message, or an empty string."""
    aliases = (name for name in record if CASE_COLUMNS.get_field(name) == "input")
    return find_name(record, ["input"]) or next(aliases, "") or find_name(record, _INPUT_NAMES)


def find_conversation_id(record: dict[str, Any], suffixes: Iterable[str] = ("id", "编号", "")) -> str:
    """Return the key of `record` that identifies its conversation, or an empty string."""
    return find_name(record, (stem + suffix for suffix in suffixes for stem in _CONVERSATION_STEMS))


def pop_path(record: dict[str, Any], path: str) -> Any:
    """Remove and return the value at the key or dotted `path`, or return None. Nested values are not modified."""
    if path in record:
        return record.pop(path)
    segments = parse_value_path(path)
    if not path or (value := get_path_value(record, segments)) is MISSING:
        return None
    remainder = remove_paths(record, [segments])
    record.clear()
    record.update({} if remainder is MISSING else remainder)
    return value


def pop_expected(record: dict[str, Any], options: ReadOptions, extra_names: Iterable[str] = ()) -> dict[str, Any]:
    """Remove the expected answer from `record`, and return it as a case's fields (none if it is blank)."""
    name = options.expected_name or find_name(record, (*extra_names, *_EXPECTED_NAMES))
    value = pop_path(record, name) if name else None
    return {} if is_blank(value) else {"expected": value}


def rename_expected(record: dict[str, Any], options: ReadOptions) -> None:
    """Move the expected answer of `record` to `expected`, unless a case file accepts its heading, a variable too."""
    if options.expected_name or not any(map(is_expected_column, record)):
        record.update(pop_expected(record, options))

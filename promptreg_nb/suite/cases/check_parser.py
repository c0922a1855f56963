"""Parses checks from a cell, JSON or YAML. The `rules` package defines what each check means."""

import re
import unicodedata
from typing import Any

from promptreg_nb.domain.case import Check
from promptreg_nb.errors import InputError
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.lists import parse_list, parse_structure, parse_text_list
from promptreg_nb.formats.scalars import quote_value, to_text
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.formats.yaml import AmbiguousYamlError, parse_yaml, parse_yaml_scalar

# Marks an argument that is used literally: not rendered as a template, and not rejected as a likely mistake.
AS_WRITTEN = "as_written"
# A cell can't distinguish 42 from "42", so the kind determines the type.
_TEXT_KINDS = {"contains", "not_contains", "contains_any", "equals", "regex", "not_regex", "enum", "language", "judge"}
_NUMBER_KINDS = {"min_words", "max_words", "max_chars"}
_TOOL_KINDS = {"calls_tool", "not_calls_tool", "tool_order", "valid_tool_calls"}
_CHECK_LINE = re.compile(r"(?:- +)?([^\s:：]+)\s*(?:[:：]\s*(.*))?", re.DOTALL)
KNOWN_KINDS = sorted({*_TEXT_KINDS, *_NUMBER_KINDS, "json", "chat_style", "python", *_TOOL_KINDS})
_SECOND_CHECK = re.compile(rf"[;；,，]\s*({'|'.join(KNOWN_KINDS)})\s*[:：]")


def parse_checks(raw_value: Any, source_location: str) -> tuple[Check, ...]:
    """Return `parse_check_list(raw_value)`, raising InputError at `source_location` if it is invalid."""
    try:
        return parse_check_list(raw_value)
    except ValueError as error:
        raise InputError(f"{source_location}: checks {error}") from None


def parse_check_list(raw_value: Any) -> tuple[Check, ...]:
    """Parse a list of `name: argument` items. Raise ValueError for any other item."""
    checks: list[Check] = []
    for item in parse_list(parse_structure(raw_value)):
        if isinstance(item, dict):
            checks += [build_check(str(kind), argument) for kind, argument in item.items()]
        elif isinstance(item, str) and (line := _CHECK_LINE.fullmatch(item.strip())):
            checks.append(build_check(line[1], True if line[2] is None else _parse_argument(line[1], line[2])))
        else:
            raise ValueError(f"holds {quote_value(item)}. Write each as `name: argument`, such as `max_words: 120`.")
    return tuple(checks)


def build_check(kind: str, argument: Any) -> Check:
    """Return a check whose `argument` is converted to the type that `kind` takes."""
    kind = kind.strip()
    if kind in _NUMBER_KINDS and isinstance(argument, str | float):
        # 1.000 is a thousand in many locales, so it stays text and is rejected later.
        number_text = unicodedata.normalize("NFKC", to_text(argument)).strip()
        argument = (
            int(number_text.removesuffix(".0")) if re.fullmatch(r"[0-9]{1,12}(\.0)?", number_text) else number_text
        )
    elif kind == "enum" and isinstance(argument, str):
        argument = list(parse_text_list(argument, separators=r"[|｜\n]"))
    elif kind in _TEXT_KINDS and isinstance(argument, list):
        argument = [_convert_scalar_to_text(item) for item in argument]
    elif kind in _TEXT_KINDS:
        argument = _convert_scalar_to_text(argument)
    return Check(kind, argument)


def _convert_scalar_to_text(argument: Any) -> Any:
    return argument if argument is None or isinstance(argument, list | dict) else to_text(argument)


def _validate_single_check(kind: str, text: str) -> None:
    if is_strict() and not text.startswith(AS_WRITTEN) and (match := _SECOND_CHECK.search(text)):
        raise ValueError(
            f"holds `{kind}: {text}`, in which {match[1]} would be part of the argument. Put each check on a line "
            f"of its own, or if it is meant, write `{kind}: {AS_WRITTEN}: {text}`."
        )


def _parse_argument(kind: str, text: str) -> Any:
    """Parse `text`, the part of a cell's line after the colon."""
    if text.startswith("{{"):
        _validate_single_check(kind, text)
        return text
    if kind in _TEXT_KINDS and not re.match(rf'\{{\s*"?{AS_WRITTEN}\b', text):
        is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
        # A regex may begin with a bracket, and the argument of `equals` may be JSON.
        is_list = text[:1] + text[-1:] == "[]" and (
            kind in ("contains_any", "enum")
            or (kind != "equals" and text[1] == '"' and bool(parse_json_container(text)))
        )
        if not is_quoted and not is_list:
            _validate_single_check(kind, text)
            return text
    elif not text.startswith(("[", "{", "'", '"')):
        return parse_yaml_scalar(text)
    try:
        return parse_yaml(text, kind)
    except AmbiguousYamlError as error:
        raise ValueError(f"has `{kind}: {text}`. {error.reason}") from None
    except InputError:
        raise ValueError(f"holds `{kind}: {text}`, whose argument can't be read. Write it as JSON.") from None

"""Refuses, before any call, a tool check that contradicts the tool definitions or needs missing ones."""

import json
from collections.abc import Iterator
from typing import Any

from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.rules.arguments import format_argument, parse_flag
from promptreg_nb.rules.checks.tool_schemas import NO_TOOLS_PROBLEM, get_tool_schemas, get_tool_validator
from promptreg_nb.rules.checks.tools import is_superset
from promptreg_nb.rules.outcome import CheckError
from promptreg_nb.rules.scopes import TOOL_KINDS
from promptreg_nb.rules.templates import get_unmarked_items, is_as_written, resolve_argument, resolve_text
from promptreg_nb.rules.validation import format_as_written
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.paths import format_path

# With any of these, a schema may accept arguments that its `properties` do not list.
_EXTENSION_KEYWORDS = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "if", "$ref")
_SCHEMA_TYPES = {str: ("string",), bool: ("boolean",), int: ("integer", "number"), float: ("integer", "number")}


def validate_tool_checks(suite: Suite) -> None:
    """Raise InputError for a tool check of `suite` that its tool definitions make ineffective."""
    unless_checks = [Check(*item) for veto in suite.vetoes for item in (veto.unless or {}).items()]
    for check in (*suite.checks, *unless_checks):
        for case in suite.all_cases if "{{" in repr(check) else suite.all_cases[:1]:
            _validate_check(format_path(suite.path), check, case)
    for case in suite.all_cases:
        for check in (*case.checks, *(check for turn in case.turns for check in turn.checks)):
            _validate_check(case.source_location, check, case)


def _validate_check(location: str, check: Check, case: Case) -> None:
    if check.kind not in TOOL_KINDS:
        return
    schemas = get_tool_schemas(case)
    if check.kind == "valid_tool_calls":
        if not schemas:
            raise InputError(f'{location}: "{check.kind}" can\'t be checked: {NO_TOOLS_PROBLEM}')
        try:
            for name, schema in schemas.items():
                get_tool_validator(name, schema)
        except CheckError as error:
            raise InputError(f'{location}: "{check.kind}" can\'t be checked: {error}') from None
    elif schemas:
        for pattern in iter_call_patterns(check, case):
            if (name := pattern.name) not in schemas:
                hint = format_suggestion(name, schemas) or f" Its tools are: {', '.join(schemas)}."
                raise InputError(
                    f'{location}: "{check.kind}" names "{name}", which is not one of the suite\'s tools.{hint} '
                    f"If it is meant, write {format_as_written(name)}."
                )
        for item in get_unmarked_items(check.argument):
            if problem := _find_argument_problem(item, schemas, case):
                raise InputError(
                    f'{location}: "{check.kind}" {problem} If it is meant, write {format_as_written(item)}.'
                )


def _find_argument_problem(item: Any, schemas: dict[str, Any], case: Case) -> str | None:
    """Describe the first argument of the expected call `item` whose name, type or value its tool's schema excludes."""
    if not (isinstance(item, dict) and isinstance(item.get("name"), str) and isinstance(item.get("arguments"), dict)):
        return None
    name = resolve_text(item["name"], case)
    schema = schemas.get(name)
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if not (isinstance(schema, dict) and isinstance(properties, dict) and properties):
        return None
    is_extensible = any(schema.get(keyword, False) is not False for keyword in _EXTENSION_KEYWORDS)
    for key, value in item["arguments"].items():
        if key not in properties and not is_extensible:
            hint = format_suggestion(str(key), properties) or f" Its arguments are: {', '.join(properties)}."
            return f'names the argument "{key}", which the tool "{name}" does not define.{hint}'
        definition = properties.get(key)
        if isinstance(definition, dict) and not _matches_type(value, definition.get("type")):
            return (
                f'gives the argument "{key}" of "{name}" the value {json.dumps(value, ensure_ascii=False)}, but its '
                f"type is {json.dumps(definition['type'])}. Quote a string, and not a number or a boolean."
            )
        choices = definition.get("enum") if isinstance(definition, dict) and not is_as_written(value) else None
        filled = resolve_argument("calls_tool", value, case)
        is_comparable = isinstance(choices, list) and "{{" not in str(filled)
        if is_comparable and not any(is_superset(choice, filled) for choice in choices or ()):
            return (
                f'gives the argument "{key}" of "{name}" the value {format_argument(filled)}, which is not in its '
                f"enum: {format_argument(choices)}."
            )
    return None


def _matches_type(value: Any, schema_type: Any) -> bool:
    """Return False only if `value` is a literal scalar that no value of `schema_type` can equal."""
    if not schema_type or type(value) not in _SCHEMA_TYPES or is_as_written(value) or "{{" in str(value):
        return True
    # Gemini writes type names in upper case.
    types = {str(name).lower() for name in (schema_type if isinstance(schema_type, list) else [schema_type])}
    return not types.isdisjoint(_SCHEMA_TYPES[type(value)])


def iter_call_patterns(check: Check, case: Case) -> Iterator[ToolCall]:
    """Yield the calls that `check` names, filled for `case`, without the parts that are marked `as_written`."""
    if check.kind == "calls_tool" and parse_flag(resolve_argument(check.kind, check.argument, case)) is not None:
        return
    for item in get_unmarked_items(check.argument):
        name, arguments = (item.get("name"), item.get("arguments")) if isinstance(item, dict) else (item, None)
        if not isinstance(name, str) or is_as_written(name) or "{{" in (name := resolve_text(name, case)):
            continue
        is_checked = isinstance(arguments, dict) and not any(map(is_as_written, (arguments, *arguments.values())))
        yield ToolCall(name, resolve_argument(check.kind, arguments, case) if is_checked else {})

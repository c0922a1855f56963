"""Parses the fields that make a case a conversation: `turns`, `tool_results` and `simulated_user`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from promptreg_nb.domain.case import Case, Turn
from promptreg_nb.domain.conversation import DEFAULT_MAX_TURNS, SimulatedUser, ToolResult
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.lists import parse_list, parse_structure
from promptreg_nb.formats.scalars import is_blank, normalize_name, parse_text, quote_value, to_text
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.suite.cases.check_parser import parse_check_list
from promptreg_nb.suite.cases.columns import get_conversation_field

_MAX_TURN_COUNT = 200
_VARIABLE_HINT = 'A variable of that name goes under "vars".'


def pop_conversation_fields(extra_columns: dict[str, Any], values: dict[str, Any], location: str) -> dict[str, Any]:
    """Remove the conversation's columns from `extra_columns`, and return them as `Case` fields, with `input`.

    `values` are the fields that were parsed so far. In a revision that is read leniently, a column that is invalid
    as a field stays a variable, which it was before these fields existed.
    """
    fields: dict[str, Any] = {}
    for name, raw_value in list(extra_columns.items()):
        if (field := get_conversation_field(name)) is None:
            continue
        has_input_and_turns = field == "turns" and "input" in values
        # Beside an input, "turns" that is no list is a variable, such as a count.
        if has_input_and_turns and not isinstance(parse_structure(raw_value), list):
            continue
        try:
            if not is_blank(raw_value) and parse_structure(raw_value) not in ([], {}):
                if has_input_and_turns:
                    raise ValueError('stands in place of "input". Make the input its first item.')
                fields[field] = _FIELD_PARSERS[field](raw_value)
        except ValueError as error:
            if is_strict() or "input" not in values:
                raise InputError(f"{location}: {field} {error}") from None
            continue
        del extra_columns[name]
    return fields | _derive_input(fields, values, location)


def _derive_input(fields: dict[str, Any], values: dict[str, Any], location: str) -> dict[str, Any]:
    turns, simulated_user, context = fields.get("turns", ()), fields.get("simulated_user"), values.get("context")
    if simulated_user and "input" in values:
        turns = (Turn(values["input"]),)
    if simulated_user and simulated_user.max_turns <= len(turns):
        raise InputError(
            f"{location}: simulated_user.max_turns is {simulated_user.max_turns}, which the case's scripted turns "
            f"({len(turns)}) use up. Raise it, or remove simulated_user."
        )
    if turns or simulated_user:
        return {"turns": turns, "input": turns[0].user if turns else fields["simulated_user"].goal}
    if "input" not in values and isinstance(context, tuple) and context[-1]["role"] == "tool":
        return {"input": ""}
    return {}


def serialize_conversation(case: Case) -> dict[str, Any]:
    """Return the conversation's fields as they are written in a case file, omitting the empty ones."""
    record = {
        "turns": [
            {"user": turn.user, "checks": [{check.kind: check.argument} for check in turn.checks]}
            if turn.checks
            else turn.user
            for turn in case.turns
        ],
        "tool_results": [
            {"name": entry.name, **({"arguments": entry.arguments} if entry.arguments else {}), "result": entry.result}
            for entry in case.tool_results
        ],
        "simulated_user": case.simulated_user
        and {key: value for key, value in asdict(case.simulated_user).items() if value},
    }
    return {field: value for field, value in record.items() if value}


def _parse_turns(raw_value: Any) -> tuple[Turn, ...]:
    parsed = parse_structure(raw_value)
    items = parsed if isinstance(parsed, list) else parse_list(parsed)
    return tuple(_parse_turn(item, number) for number, item in enumerate(items, 1))


def _parse_turn(item: Any, number: int) -> Turn:
    mapping = item if isinstance(item, dict) else {"user": item}
    if "role" in mapping:
        raise ValueError(
            f"item {number} is a chat message, and turns holds only what the user says. "
            "For chat logs, use `promptreg cases import`."
        )
    if len(mapping) == 1 and not mapping.keys() & {"user", "checks"}:
        raise ValueError(f'item {number} is {quote_value(item)}. Quote text that has a colon, or write "user: TEXT".')
    _require_known_keys(mapping, ("user", "checks"), f"item {number} ")
    if is_blank(mapping.get("user")) or isinstance(mapping["user"], list | dict):
        raise ValueError(f"item {number} is {quote_value(item)}. Write the user's message as text.")
    try:
        checks = parse_check_list(mapping["checks"]) if mapping.get("checks") else ()
    except ValueError as error:
        raise ValueError(f"item {number}: checks {error}") from None
    return Turn(parse_text(mapping["user"]), checks)


def _parse_tool_results(raw_value: Any) -> tuple[ToolResult, ...]:
    parsed = parse_structure(raw_value)
    entries = []
    for number, item in enumerate(parsed if isinstance(parsed, list) else [parsed], 1):
        if isinstance(item, dict):
            _require_known_keys(item, ("name", "arguments", "result"), f"item {number} ")
        if not isinstance(item, dict) or not isinstance(item.get("name"), str) or "result" not in item:
            raise ValueError(
                f'item {number} is {quote_value(item)}. Write {{"name": TOOL, "result": ...}}. {_VARIABLE_HINT}'
            )
        arguments = parse_structure(item.get("arguments") or {})
        if not isinstance(arguments, dict):
            raise ValueError(f"item {number} has the arguments {quote_value(arguments)}. Write them as a mapping.")
        entries.append(ToolResult(item["name"].strip(), _to_json_value(item["result"]), _to_json_value(arguments)))
    return tuple(entries)


def _parse_simulated_user(raw_value: Any) -> SimulatedUser:
    parsed = parse_structure(raw_value)
    mapping = parsed if isinstance(parsed, dict) else {"goal": parsed}
    _require_known_keys(mapping, ("goal", "persona", "max_turns"), "")
    if not isinstance(mapping.get("goal"), str) or is_blank(mapping["goal"]):
        raise ValueError(f'is {quote_value(raw_value)}. Give it a "goal": what the user wants, as text.')
    max_turns = to_text(mapping.get("max_turns", DEFAULT_MAX_TURNS))
    if not max_turns.isdecimal() or not 1 <= int(max_turns) <= _MAX_TURN_COUNT:
        raise ValueError(f"has max_turns {quote_value(max_turns)}. Write an integer from 1 to {_MAX_TURN_COUNT}.")
    persona = mapping.get("persona")
    return SimulatedUser(parse_text(mapping["goal"]), "" if is_blank(persona) else parse_text(persona), int(max_turns))


def _require_known_keys(mapping: dict[Any, Any], known_keys: Sequence[str], subject: str) -> None:
    for key in mapping.keys() - set(known_keys):
        hint = format_suggestion(normalize_name(str(key)), known_keys) or f" Its keys are {', '.join(known_keys)}."
        raise ValueError(f'{subject}has the unknown key "{key}".{hint}')


def _to_json_value(value: Any) -> Any:
    """Return `value` as a baseline reads it back, with dates as text."""
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except ValueError, TypeError:
        raise ValueError(f"holds {quote_value(value)}, which is not valid JSON. Write it as text.") from None


_FIELD_PARSERS: dict[str, Callable[[Any], Any]] = {
    "turns": _parse_turns,
    "tool_results": _parse_tool_results,
    "simulated_user": _parse_simulated_user,
}

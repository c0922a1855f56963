"""The `calls_tool`, `not_calls_tool` and `tool_order` checks."""

import json
import operator
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.domain.tool_calls import parse_tool_call
from promptreg_nb.errors import InputError
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.rules import arguments
from promptreg_nb.rules.arguments import format_argument
from promptreg_nb.rules.outcome import CheckFunction, CheckOutcome
from promptreg_nb.rules.reply import Reply
from promptreg_nb.rules.templates import VariableText
from promptreg_nb.utils.i18n import join_texts, translate_lazy
from promptreg_nb.utils.text import join_truncated

_MAX_EVIDENCE_CHARS = 300
_MAX_LISTED_CALLS = 10
_NAME_SEPARATOR = re.compile(r"[\s,，、;；|>→]")
_VALID_ARGUMENTS_ITEM = translate_lazy("arguments are a JSON object")


def build_calls_tool_check(argument: Any) -> CheckFunction:
    """Return a check that the reply makes the calls in `argument`, any call (true) or no call (false)."""
    expects_any_call = arguments.parse_flag(argument)
    expected_calls = (
        [] if expects_any_call is not None else [_parse_expected_call(item) for item in arguments.parse_items(argument)]
    )

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        calls = reply.tool_calls
        evidence = (
            translate_lazy(t"called {join_truncated(list(map(_format_call, calls)), _MAX_LISTED_CALLS)}")
            if calls
            else translate_lazy("called no tool")
        )
        if expects_any_call is False:
            first_turn = next((turn for turn, _ in reply.list_numbered_calls()), None)
            return CheckOutcome(not calls, evidence, "", tuple(sorted({call.name for call in calls})), first_turn)
        failed_items = [translate_lazy("any call")] if expects_any_call and not calls else []
        if unmatched := _find_unmatched_calls(expected_calls, calls):
            names = join_texts(_format_call(expected_calls[index]) for index in unmatched)
            is_partial = len(unmatched) < len(expected_calls)
            evidence = translate_lazy(
                t"{evidence}; expected also {names}" if is_partial else t"{evidence}; expected {names}"
            )
            failed_items += [item for items in unmatched.values() for item in items]
        malformed = next((call for call in calls if not has_valid_arguments(call)), None)
        if malformed:
            evidence = translate_lazy(t"{evidence}; the arguments of {malformed.name} are not a JSON object")
        # With no call every item fails, so that a malformed call is not a regression from none.
        if malformed or not calls:
            failed_items.append(_VALID_ARGUMENTS_ITEM)
        return CheckOutcome(not failed_items, evidence, failed_items=tuple(failed_items))

    return check_reply


def build_not_calls_tool_check(argument: Any) -> CheckFunction:
    """Return a check that the reply makes none of the calls in `argument`."""
    forbidden_calls = _parse_call_patterns(argument)

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        matches = [
            (turn, call, forbidden)
            for turn, call in reply.list_numbered_calls()
            for forbidden in forbidden_calls
            if _is_expected_call(call, forbidden)
        ]
        if not matches:
            return CheckOutcome(
                True, translate_lazy(t"did not call {join_texts(map(_format_call, forbidden_calls), 'or')}")
            )
        turn, call, _ = matches[0]
        failed_items = tuple(dict.fromkeys(_format_call(forbidden) for _, _, forbidden in matches))
        return CheckOutcome(False, translate_lazy(t"called {_format_call(call)}"), failed_items=failed_items, turn=turn)

    return check_reply


def build_tool_order_check(argument: Any) -> CheckFunction:
    """Return a check that any call of a tool in `argument` comes after a call of the tool that is listed before it."""
    steps = _parse_call_patterns(argument)
    if len(steps) < 2 or any(first == second for first, second in pairwise(steps)):
        raise InputError(
            f"takes two or more different tools, such as [get_order, refund], not {format_argument(argument)[:80]}."
        )

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        earlier_calls = _list_earlier_calls(reply, case)
        called = [any(_is_expected_call(call, step) for call in earlier_calls) for step in steps]
        failures: dict[str, CheckOutcome] = {}
        for turn, call in reply.list_numbered_calls():
            matches = [_is_expected_call(call, step) for step in steps]
            for index, (first, second) in enumerate(pairwise(steps)):
                if matches[index + 1] and not called[index]:
                    evidence = translate_lazy(
                        t"called {_format_call(call)} with no earlier call of {_format_call(first)}"
                    )
                    item = translate_lazy(t"{_format_call(first)} before {_format_call(second)}")
                    failures.setdefault(item, CheckOutcome(False, evidence, turn=turn))
            called = list(map(operator.or_, called, matches, strict=True))
        if not failures:
            return CheckOutcome(True, translate_lazy("no call is out of order"))
        return next(iter(failures.values()))._replace(failed_items=tuple(failures))

    return check_reply


def _list_earlier_calls(reply: Reply, case: Case) -> list[ToolCall]:
    """Return the calls in the context of `case` and, if `reply` is one turn, in the turns before it."""
    messages = [*(case.context if isinstance(case.context, tuple) else ()), *reply.iter_earlier_messages()]
    return [parse_tool_call(entry, strict=False) for message in messages for entry in message.get("tool_calls") or ()]


def _parse_call_patterns(argument: Any) -> list[ToolCall]:
    """Parse the calls of a check that a name which matches no tool would always meet."""
    patterns = [_parse_expected_call(item) for item in arguments.parse_items(argument)]
    for pattern in patterns:
        if is_strict() and _NAME_SEPARATOR.search(pattern.name):
            raise InputError(f'has "{pattern.name}" as the name of one tool. Write a list: [first_tool, second_tool].')
        if is_strict() and "*" in pattern.name:
            raise InputError(f'has "{pattern.name}", but a tool name has no wildcards. List each tool by its name.')
    return patterns


def has_valid_arguments(call: ToolCall) -> bool:
    """Return whether the arguments of `call` are a JSON object or absent."""
    # Some servers send an empty string for a tool with no parameters.
    return isinstance(call.arguments, dict) or call.arguments in ("", None)


def _find_unmatched_calls(expected_calls: Sequence[ToolCall], calls: Sequence[ToolCall]) -> dict[int, list[str]]:
    """Pair each expected call with a distinct call. Return the failed items of the rest, by index."""
    pairs: dict[int, int] = {}

    def assign_call(expected_index: int, visited: set[int]) -> bool:
        # Bipartite matching: a greedy choice could give a broad expectation the only call that fits a narrow one.
        for index, call in enumerate(calls):
            if index not in visited and _is_expected_call(call, expected_calls[expected_index]):
                visited.add(index)
                if index not in pairs or assign_call(pairs[index], visited):
                    pairs[index] = expected_index
                    return True
        return False

    unmatched = [index for index in range(len(expected_calls)) if not assign_call(index, set())]
    unpaired = [call for index, call in enumerate(calls) if index not in pairs]
    return {index: _get_failed_call_items(index, expected_calls[index], unpaired) for index in unmatched}


def _get_failed_call_items(index: int, expected: ToolCall, calls: Sequence[ToolCall]) -> list[str]:
    """Return the arguments that the closest call gets wrong; if the tool was not called, the call and all of them."""
    name = f"call {index + 1}: {expected.name}"
    items = {key: f"{name}.{key}" for key in expected.arguments}
    mismatches = [
        [item for key, item in items.items() if not is_superset(call.arguments, {key: expected.arguments[key]})]
        for call in calls
        if call.name == expected.name
    ]
    return min(mismatches, key=len, default=[name, *items.values()])


def _parse_expected_call(argument: Any) -> ToolCall:
    if not isinstance(argument, dict):
        return ToolCall(arguments.parse_string(argument), {})
    if (
        argument.keys() - {"name", "arguments"}
        or "name" not in argument
        or not isinstance(argument.get("arguments", {}), dict)
    ):
        raise InputError(
            f"takes a name, or {{name: NAME, arguments: {{KEY: VALUE}}}}, not {format_argument(argument)[:80]}."
        )
    return ToolCall(arguments.parse_string(argument["name"]), argument.get("arguments", {}))


def _is_expected_call(call: ToolCall, expected: ToolCall) -> bool:
    return call.name == expected.name and (not expected.arguments or is_superset(call.arguments, expected.arguments))


def is_superset(actual: Any, expected: Any) -> bool:
    """Return whether `actual` equals `expected`, ignoring extra keys in `actual` at any depth."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            key in actual and is_superset(actual[key], expected[key]) for key in expected
        )
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(map(is_superset, actual, expected, strict=True))
        )
    if isinstance(expected, VariableText) and isinstance(actual, int | float):
        return json.dumps(actual) == expected.lower()
    return bool(actual == expected) and isinstance(actual, bool) == isinstance(expected, bool)


def _format_call(call: ToolCall) -> str:
    return f"{call.name}({format_argument(call.arguments)[:_MAX_EVIDENCE_CHARS] if call.arguments else ''})"

"""Answers the tool calls of one conversation, from the case's `tool_results` and then the suite's `tool_handler`."""

import asyncio
import copy
import dataclasses
import inspect
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.rules.checks.tools import is_superset
from promptreg_nb.suite.user_modules import format_user_error
from promptreg_nb.suite.user_output import redact_output
from promptreg_nb.utils.text import format_single_line


class ToolError(Exception):
    """A call has no result. The conversation ends in an error, since the fault is the suite's."""


class ToolSession:
    """The tools' side of one conversation."""

    def __init__(self, case: Case) -> None:
        self._entries = case.tool_results
        self._handler = case.environment.tool_handler if case.environment else None
        self._state: dict[str, Any] = {}
        # The number of calls that each series of entries has answered, by the index of its first entry.
        self._call_counts: Counter[int] = Counter()

    def answer_call(self, call: ToolCall) -> str:
        """Return the content of the tool message for `call`, or raise ToolError."""
        matches = [
            index
            for index, entry in enumerate(self._entries)
            if entry.name == call.name and is_superset(call.arguments, entry.arguments)
        ]
        result = self._get_scripted_result(matches) if matches else self._call_handler(call)
        return result if isinstance(result, str) else _serialize_value(result, f"the result of {_format_call(call)}")

    def get_final_state(self) -> dict[str, Any] | None:
        """Return the handler's state as JSON values, or None if it is empty. Raise ToolError if it has no JSON form."""
        return json.loads(_serialize_value(self._state, "the tool handler's state")) or None

    def _get_scripted_result(self, matches: list[int]) -> Any:
        """Return the result of the match with most arguments. Equal entries answer in order; the last repeats."""
        first_index = max(matches, key=lambda index: len(self._entries[index].arguments))
        series = [index for index in matches if self._entries[index].arguments == self._entries[first_index].arguments]
        self._call_counts[first_index] += 1
        return self._entries[series[min(self._call_counts[first_index], len(series)) - 1]].result

    def _call_handler(self, call: ToolCall) -> Any:
        if self._handler is None:
            raise ToolError(f"nothing answers {_format_call(call)}. Add it to tool_results, or set tool_handler.")
        try:
            with redact_output():
                result = self._handler.function(call.name, copy.deepcopy(call.arguments), self._state)
                if inspect.iscoroutine(result):
                    # A notebook's thread already runs an event loop.
                    with ThreadPoolExecutor(1) as executor:
                        result = executor.submit(asyncio.run, result).result()
        except (Exception, SystemExit) as error:
            raise ToolError(f"tool_handler failed on {_format_call(call)}: {format_user_error(error)}") from None
        if result is None:
            raise ToolError(f"tool_handler returned None for {_format_call(call)}. Return the tool's result.")
        return result


def _serialize_value(value: Any, description: str) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_convert_object)
    except (ValueError, TypeError, RecursionError) as error:
        raise ToolError(f"{description} can't be written as JSON: {error}.") from None
    return text.encode(errors="replace").decode()


def _convert_object(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        # A set's order differs between processes, which would change the cache key of the next call.
        return sorted(value, key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _format_call(call: ToolCall) -> str:
    return format_single_line(f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})", 300)

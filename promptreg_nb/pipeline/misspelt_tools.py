"""Detects a misspelt tool name or argument in a suite that has no tool definitions to validate it against."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.comparison import SIDES, CaseResult, SideName
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.pipeline.tool_names import is_misspelling, is_partial_name, split_words
from promptreg_nb.rules.arguments import format_argument
from promptreg_nb.rules.checks.tool_schemas import get_tool_schemas
from promptreg_nb.rules.checks.tools import is_superset
from promptreg_nb.rules.tool_validation import iter_call_patterns
from promptreg_nb.suite.suite import Suite

# A reply meets these kinds if it never makes the named call.
_PROHIBITING_KINDS = ("not_calls_tool", "tool_order")


def explain_misspelt_tools(suite: Suite, results: Sequence[CaseResult]) -> list[Reason]:
    """Return a reason for each checked call that no sample makes and that resembles one that a sample makes."""
    calls_by_name: dict[str, list[ToolCall]] = defaultdict(list)
    # The tools that only new calls, by case id.
    added_names: dict[str, set[str]] = {}
    for result in results:
        old_calls, new_calls = (_list_calls(result, side) for side in SIDES)
        for call in (*old_calls, *new_calls):
            calls_by_name[call.name].append(call)
        added_names[result.case_id] = {call.name for call in new_calls} - {call.name for call in old_calls}
    if not calls_by_name:
        return []
    patterns: dict[str, ToolCall] = {}
    added_names_by_name: dict[str, set[str]] = defaultdict(set)
    for case in suite.cases:
        for pattern in () if get_tool_schemas(case) else _iter_prohibited_calls(suite, case):
            patterns[repr(pattern)] = pattern
            added_names_by_name[pattern.name] |= added_names.get(case.case_id, set())
    reasons = []
    for name in sorted(added_names_by_name.keys() - calls_by_name.keys()):
        candidates = [called for called in sorted(calls_by_name) if is_misspelling(name, called)]
        # A longer name is often a separate tool, so it counts only where it would be a regression.
        candidates += [called for called in sorted(added_names_by_name[name]) if is_partial_name(name, called)]
        reasons += [Reason("misspelt_tool", {"name": name, "called_name": called}) for called in candidates[:1]]
    for pattern in patterns.values():
        reasons += _explain_arguments(pattern, calls_by_name.get(pattern.name, []))
    return reasons


def _list_calls(result: CaseResult, side: SideName) -> list[ToolCall]:
    samples = result.get_samples(side) + result.get_confirmation_samples(side)
    return [call for sample in samples for call in sample.tool_calls]


def _iter_prohibited_calls(suite: Suite, case: Case) -> Iterator[ToolCall]:
    vetoes = [veto for veto in suite.vetoes if veto.all_cases or veto.id in case.veto_rules]
    checks = [*suite.checks, *(Check(*item) for veto in vetoes for item in (veto.unless or {}).items())]
    for check in (*checks, *case.checks, *(check for turn in case.turns for check in turn.checks)):
        if check.kind in _PROHIBITING_KINDS:
            yield from iter_call_patterns(check, case)


def _explain_arguments(pattern: ToolCall, calls: Sequence[ToolCall]) -> list[Reason]:
    """Return a reason if none of `calls` has the arguments of `pattern`, but one has them under other keys or types."""
    observed = [call.arguments for call in calls if isinstance(call.arguments, dict)]
    if not pattern.arguments or any(is_superset(arguments, pattern.arguments) for arguments in observed):
        return []
    known_keys = {key for arguments in observed for key in arguments}
    for arguments in observed:
        if all(_has_similar_argument(arguments, key, value, known_keys) for key, value in pattern.arguments.items()):
            parameters = {"checked": format_argument(pattern.arguments), "called": format_argument(arguments)}
            return [Reason("mismatched_tool_arguments", {"name": pattern.name, **parameters})]
    return []


def _has_similar_argument(arguments: dict[str, Any], key: str, value: Any, known_keys: set[str]) -> bool:
    keys = [key] if key in known_keys else [other for other in arguments if _is_similar_key(str(key), other)]
    return any(
        other in arguments and is_superset(_normalize_value(arguments[other]), _normalize_value(value))
        for other in keys
    )


def _is_similar_key(key: str, other: str) -> bool:
    words, other_words = set(split_words(key)), set(split_words(other))
    return words <= other_words or other_words <= words or is_misspelling(key, other)


def _normalize_value(value: Any) -> Any:
    """Return `value` with each scalar as lower-case text, so that 17 equals "17"."""
    if isinstance(value, dict):
        return {key: _normalize_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_normalize_value, value))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).casefold()

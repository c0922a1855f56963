"""The registry of check kinds: built-in, registered by users, and Python functions."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.finish_reasons import is_normal_finish
from promptreg_nb.domain.sample import FAITHFUL_RULE
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.rules import arguments
from promptreg_nb.rules.checks import text
from promptreg_nb.rules.checks.chat_style import build_chat_style_check
from promptreg_nb.rules.checks.complete import build_complete_check
from promptreg_nb.rules.checks.json import build_json_check
from promptreg_nb.rules.checks.language import build_language_check
from promptreg_nb.rules.checks.length import build_max_chars_check, build_max_words_check, build_min_words_check
from promptreg_nb.rules.checks.limits import build_max_cost_check, build_max_latency_check
from promptreg_nb.rules.checks.tool_schemas import build_valid_tool_calls_check
from promptreg_nb.rules.checks.tools import (
    build_calls_tool_check,
    build_not_calls_tool_check,
    build_tool_order_check,
    has_valid_arguments,
)
from promptreg_nb.rules.outcome import CheckError, CheckFunction, CheckOutcome
from promptreg_nb.rules.reply import Reply
from promptreg_nb.rules.transcript import count_turns
from promptreg_nb.suite.case_view import CaseView
from promptreg_nb.suite.user_modules import compute_source_hash, get_module_function, load_user_module
from promptreg_nb.utils.i18n import translate_lazy

# The keys are stored in rule ids.
BUILT_IN_CHECKS: dict[str, Callable[[Any], CheckFunction]] = {
    "complete": build_complete_check,
    "contains": text.build_contains_check,
    "not_contains": text.build_not_contains_check,
    "contains_any": text.build_contains_any_check,
    "equals": text.build_equals_check,
    "regex": text.build_regex_check,
    "not_regex": text.build_not_regex_check,
    "enum": text.build_enum_check,
    "json": build_json_check,
    "min_words": build_min_words_check,
    "max_words": build_max_words_check,
    "max_chars": build_max_chars_check,
    "language": build_language_check,
    "chat_style": build_chat_style_check,
    "calls_tool": build_calls_tool_check,
    "not_calls_tool": build_not_calls_tool_check,
    "tool_order": build_tool_order_check,
    "valid_tool_calls": build_valid_tool_calls_check,
    "max_latency": build_max_latency_check,
    "max_cost": build_max_cost_check,
}
CHECK_KINDS = (*BUILT_IN_CHECKS, "python", "judge", FAITHFUL_RULE)

type KindFunctions = dict[str, Callable[..., Any]]

# Kinds that a notebook or an installed package registers. Every suite in the process has them.
_registered: KindFunctions = {}
# Receives the kinds of the suite's file that is being loaded, which no other suite may see.
_loading_kinds: ContextVar[KindFunctions] = ContextVar("loading_kinds")


def check_kind[Function: Callable[..., Any]](name: str) -> Callable[[Function], Function]:
    """Return a decorator that registers the check kind `name`, which suites and cases write as `name: argument`.

    The function takes `(reply, argument)` or `(reply, argument, case)`, and returns a bool or `(bool, evidence)`:

        @pr.check_kind("max_questions")
        def max_questions(reply, limit):
            question_count = reply.count("?")
            return question_count <= limit, f"{question_count} questions"
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise InputError('check_kind takes the name of the new kind, in one word: @check_kind("max_questions").')
    if name in CHECK_KINDS:
        raise InputError(f'"{name}" is a built-in check kind. Choose another name.')

    def register_function(function: Function) -> Function:
        # An installed module runs once a process, so its kinds must outlive the plugin that imports it.
        loader = inspect.stack(0)[1].frame.f_globals.get("__loader__")
        is_reloaded = type(loader).__module__.startswith("promptreg_nb.")
        (_loading_kinds.get(_registered) if is_reloaded else _registered)[name] = function
        return function

    return register_function


class CheckRegistry:
    """Builds the check functions of one suite, and records the user code that they run."""

    def __init__(
        self,
        directory: Path,
        plugins: Iterable[Path],
        restored_kinds: Mapping[str, Callable[[Any], CheckFunction]] | None = None,
    ) -> None:
        self.source_hashes: set[str] = set()
        self.source_files: set[Path] = set()
        self._restored_kinds = restored_kinds or {}
        self._directory = directory
        self._modules: dict[Path, ModuleType] = {}
        plugin_kinds: KindFunctions = {}
        for plugin in plugins:
            self._load_module(plugin, plugin_kinds)
        self._user_kinds = _registered | plugin_kinds

    def _load_module(self, path: Path, kinds: KindFunctions) -> ModuleType:
        """Load `path` unless it is loaded already, and add the kinds that it registers to `kinds`."""
        if path not in self._modules:
            with _loading_kinds.set(kinds):
                self._modules[path] = load_user_module(path)
            self.source_files.update(self._modules[path].__source_files__)
        return self._modules[path]

    def build_check(self, check: Check) -> CheckFunction:
        """Return the function that applies `check`, or raise InputError if its kind or argument is invalid."""
        if check.kind in BUILT_IN_CHECKS:
            return BUILT_IN_CHECKS[check.kind](check.argument)
        if check.kind in self._restored_kinds:
            return self._restored_kinds[check.kind](check.argument)
        if check.kind == FAITHFUL_RULE:
            raise InputError('is decided by the judge. List it under "checks", or write a veto with "judge".')
        if check.kind == "python":
            return self._build_python_check(arguments.parse_string(check.argument))
        if check.kind in self._user_kinds:
            self.source_hashes.add(compute_source_hash(self._user_kinds[check.kind]))
            return _wrap_user_function(self._user_kinds[check.kind], check.argument)
        kinds = [*CHECK_KINDS, *self._user_kinds]
        hint = format_suggestion(check.kind, kinds) or f" Available kinds: {', '.join(kinds)}."
        raise InputError(f'is not a check kind.{hint} List the file that registers a custom kind under "plugins".')

    def _build_python_check(self, target: str) -> CheckFunction:
        file, _, name = target.rpartition(":")
        if not file or not name:
            raise InputError(f'takes file.py:function, not "{target}".')
        module = self._load_module(self._directory / file.strip().replace("\\", "/"), {})
        self.source_hashes.add(module.__source_hash__)
        return _wrap_user_function(get_module_function(module, name.strip()))


def _wrap_user_function(function: Callable[..., Any], *argument: Any) -> CheckFunction:
    """Adapt the user's `function` to a `CheckFunction`. `argument` is empty for a `python` check."""
    name = getattr(function, "__name__", type(function).__name__)
    takes_case = _can_accept_arguments(function, len(argument) + 2) and not _is_option(function, len(argument) + 1)
    if inspect.iscoroutinefunction(function) or not (takes_case or _can_accept_arguments(function, len(argument) + 1)):
        parameters = "reply, argument" if argument else "reply"
        raise InputError(f"expects a synchronous function: def {name}({parameters}) or def {name}({parameters}, case).")

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        reply.reset_copies()
        result = function(reply, *argument, CaseView(case)) if takes_case else function(reply, *argument)
        if reply.has_read_state and _has_unhandled_calls(reply):
            raise CheckError(
                f"{name} reads reply.state, but no tool_handler received the reply's tool calls. "
                "Check the calls instead, with calls_tool or not_calls_tool."
            )
        values = result if isinstance(result, tuple) and len(result) in (2, 3) else (result,)
        met, evidence, turn = (*values, None, None)[:3]
        # Compared by name to accept `numpy.bool`. Any other type, such as None from a missing `return`, is an error.
        if type(met).__name__ != "bool":
            raise CheckError(f"{name} returned {type(met).__name__}. Return True or False, or (that, evidence).")
        if turn is not None and (type(turn) is not int or not 1 <= turn <= count_turns(reply.sample.messages)):
            raise CheckError(f"{name} returned {turn!r} as the turn. Return the number of a turn, from 1, or None.")
        evidence = translate_lazy(t"{name} returned {met}") if evidence is None else str(evidence)
        return CheckOutcome(bool(met), evidence, turn=turn if reply.sample.messages else None)

    return check_reply


def _has_unhandled_calls(reply: Reply) -> bool:
    """Return whether `reply.state` is empty only because no call has a result, as when an app ran its own tools."""
    sample = reply.sample
    if sample.final_state is not None or any(message["role"] == "tool" for message in sample.messages):
        return False
    # A truncated or malformed call is not answered either, but that is a failure of `complete`.
    return (
        bool(sample.tool_calls)
        and is_normal_finish(sample.finish_reason)
        and all(map(has_valid_arguments, sample.tool_calls))
    )


def _can_accept_arguments(function: Callable[..., Any], argument_count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * argument_count)
    except TypeError:
        return False
    return True


def _is_option(function: Callable[..., Any], index: int) -> bool:
    """Return whether the parameter at `index` is a setting such as `strict=False`, which the case must not replace."""
    parameters = list(inspect.signature(function).parameters.values())[index:]
    return bool(parameters) and isinstance(parameters[0].default, int | float | str | tuple | list)

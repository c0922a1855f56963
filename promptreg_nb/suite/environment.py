"""Resolves the suite's `tool_handler`, `max_tool_steps` and `simulator`, and attaches them to the cases."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.conversation import DEFAULT_MAX_TOOL_STEPS, Environment, ToolHandler
from promptreg_nb.domain.settings import JudgeSettings, ModelSettings, SimulatorSettings
from promptreg_nb.domain.simulator_prompt import DEFAULT_INSTRUCTIONS
from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.model_overrides import apply_model_overrides
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.user_modules import get_module_function, load_user_module
from promptreg_nb.utils.i18n import translate_lazy

# Params that suit a judge, but would make every simulated user the same, or make it write JSON.
_JUDGE_ONLY_PARAMS = ("temperature", "response_format", "logprobs", "top_logprobs")


def build_environment(
    definition: SuiteDefinition, tools: tuple[dict[str, Any], ...], judge: JudgeSettings | None, suite_path: Path
) -> Environment:
    """Return the environment that `definition` describes. `judge` has the options applied."""
    handler_files = FileResolver.for_suite_key("tool_handler", suite_path)
    return Environment(
        tools=tools,
        tool_handler=load_tool_handler(definition.tool_handler, handler_files) if definition.tool_handler else None,
        max_tool_steps=definition.max_tool_steps,
        simulator=resolve_simulator(definition.simulator, judge, FileResolver.for_suite_key("simulator", suite_path)),
        simulator_instructions=definition.simulator_prompt or DEFAULT_INSTRUCTIONS,
    )


def load_tool_handler(reference: str, files: FileResolver) -> ToolHandler:
    """Import the function that `reference` names as `FILE:FUNCTION`."""
    file_name, _, function_name = (part.strip() for part in reference.rpartition(":"))
    if not file_name.endswith(".py") or not function_name:
        raise InputError(f'{files.setting}: is "{reference}". Write FILE.py:FUNCTION, such as tools.py:handle.')
    module = load_user_module(files.require_file(file_name))
    function = get_module_function(module, function_name)
    try:
        inspect.signature(function).bind("", {}, {})
    except TypeError:
        raise InputError(
            f"{files.setting}: it must take three arguments: def {function_name}(name, arguments, state)."
        ) from None
    return ToolHandler(f"{function_name}@{module.__source_hash__[:8]}", function, module.__source_files__)


def resolve_simulator(
    configured: SimulatorSettings | None, judge: JudgeSettings | None, files: FileResolver
) -> SimulatorSettings | None:
    """Return the simulator's settings. One that names no model is the judge's model, with its own keys applied."""
    if configured and configured.model:
        return apply_model_overrides(configured, {}, files)
    if judge is None:
        return None
    params = {name: value for name, value in judge.params.items() if name not in _JUDGE_ONLY_PARAMS}
    inherited = SimulatorSettings(**{name: getattr(judge, name) for name in ModelSettings.model_fields})
    overrides = {name: getattr(configured, name) for name in configured.model_fields_set} if configured else {}
    return apply_model_overrides(inherited.model_copy(update={"params": params}), overrides, files)


def attach_environment(cases: Sequence[Case], environment: Environment) -> tuple[Case, ...]:
    """Return `cases` with `environment`, where it affects them. Raise InputError for one that it can't play."""
    without_simulator = replace(environment, simulator=None, simulator_instructions="")
    applies_to_all = bool(environment.tools or environment.tool_handler)
    attached = []
    for case in cases:
        if case.simulated_user:
            attached.append(replace(case, environment=environment))
        elif applies_to_all or case.is_conversation:
            attached.append(replace(case, environment=without_simulator))
        else:
            attached.append(case)
    return tuple(attached)


def validate_conversations(suite: Suite) -> None:
    """Raise InputError for a case of `suite` that can't be played, or whose `tool_results` name no tool."""
    variants = [variant for variant in (suite.old, suite.new) if variant]
    offered_names = {name for variant in variants for name in _list_offered_tools(variant.generator)}
    offered_names |= {tool["function"]["name"] for tool in suite.environment.tools}
    for case in suite.cases:
        if any(variant.can_generate for variant in variants):
            require_simulator(case)
        for entry in case.tool_results if suite.environment.tools else ():
            if entry.name not in offered_names:
                hint = format_suggestion(entry.name, offered_names) or " Add the tool, or remove the result."
                raise InputError(f'{case.source_location}: tool_results names "{entry.name}", which is no tool.{hint}')


def require_simulator(case: Case) -> None:
    if case.simulated_user and not (case.environment and case.environment.simulator):
        raise InputError(
            f'{case.source_location}: no model plays the simulated_user. Set "simulator: {{model: ...}}" or a judge '
            "in suite.yaml, or pass --judge-model."
        )


def list_environment_warnings(suite: Suite) -> Iterator[str]:
    """Yield a warning for each conversation setting that has no effect."""
    definition, new = suite.definition, suite.new
    has_tool_loop = any(case.has_tool_loop for case in suite.all_cases)
    if definition and definition.simulator and not any(case.simulated_user for case in suite.all_cases):
        yield translate_lazy('"simulator" was not used: no case has a simulated_user.')
    if suite.environment.max_tool_steps != DEFAULT_MAX_TOOL_STEPS and not has_tool_loop:
        yield translate_lazy(
            '"max_tool_steps" was not used: without tool_results or a tool_handler, a tool call ends the reply.'
        )
    if has_tool_loop and new.generator and not _list_offered_tools(new.generator):
        yield translate_lazy(
            'The generator is offered no tools, so it can\'t call any. Add "tools: tools.json" to suite.yaml.'
        )


def _list_offered_tools(generator: ModelSettings | None) -> list[str]:
    params = generator.request_params if generator else {}
    tools = params.get("tools") or params.get("functions")
    entries = (
        [tool.get("function", tool) for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) else []
    )
    return [str(entry.get("name")) for entry in entries if isinstance(entry, dict)]

"""Restores the tool handler, the tool step limit and the simulator's instructions of the previous suite."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.conversation import Environment, ToolHandler
from promptreg_nb.domain.simulator_prompt import DEFAULT_INSTRUCTIONS
from promptreg_nb.formats.text import read_text
from promptreg_nb.suite.environment import attach_environment, load_tool_handler, resolve_simulator
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.previous_suite import PreviousSuite
from promptreg_nb.suite.removal_log import RemovalLog
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.i18n import translate_lazy


def restore_environment(suite: Suite, previous: PreviousSuite, log: RemovalLog) -> Environment:
    """Return the environment of the cases that `previous` has. A changed simulator model is kept."""
    definition, environment = previous.definition, _restore_handler(suite, previous, log)
    has_tool_loop = definition.tool_handler or any(case.tool_results for case in definition.cases)
    limit, current_limit = definition.max_tool_steps, environment.max_tool_steps
    if (
        has_tool_loop
        and limit < current_limit
        and log.record_removal(translate_lazy(t"max_tool_steps: {limit} (now {current_limit})"))
    ):
        environment = replace(environment, max_tool_steps=limit)
    if not any(case.simulated_user for case in definition.cases):
        return environment
    if environment.simulator is None:
        files = FileResolver((suite.directory,), "simulator")
        environment = replace(environment, simulator=resolve_simulator(definition.simulator, suite.judge, files))
    instructions = [definition.simulator_prompt or DEFAULT_INSTRUCTIONS, environment.simulator_instructions]
    if instructions[0] != instructions[1] and log.record_removal("simulator.prompt", instructions):
        environment = replace(environment, simulator_instructions=instructions[0])
    return environment


def apply_to_previous_cases(
    cases: Sequence[Case], previous_cases: Sequence[Case], environment: Environment
) -> tuple[Case, ...]:
    """Return `cases` with `environment` on those that are not new. A new case may need the new tool handler."""
    previous_questions = {(case.input, compute_digest(case.script)) for case in previous_cases}
    return tuple(
        restored if (case.input, compute_digest(case.script)) in previous_questions else case
        for case, restored in zip(cases, attach_environment(cases, environment), strict=True)
    )


def _restore_handler(suite: Suite, previous: PreviousSuite, log: RemovalLog) -> Environment:
    environment, reference = suite.environment, previous.definition.tool_handler
    current = environment.tool_handler
    if not reference or not suite.definition:
        return environment
    has_same_code = current and all(
        previous.read_file(path) == read_text(path, suite.encoding) for path in current.source_files
    )
    if has_same_code and reference == suite.definition.tool_handler:
        return environment

    @cache
    def load_previous_handler() -> ToolHandler:
        return load_tool_handler(
            reference, FileResolver((previous.extract_files(),), translate_lazy("the previous tool_handler"))
        )

    def validate_handler() -> None:
        load_previous_handler()

    if log.record_removal(f"tool_handler: {reference}", current and current.version, validate_handler):
        return replace(environment, tool_handler=load_previous_handler())
    return environment

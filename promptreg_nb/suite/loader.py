"""Loads a suite and applies the options. Invalid input is rejected here, before any model call."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from promptreg_nb.domain.settings import GateSettings, JudgeSettings, Rubric
from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.errors import InputError
from promptreg_nb.formats.text import read_text
from promptreg_nb.suite.case_selection import select_cases
from promptreg_nb.suite.cases.check_parser import parse_checks
from promptreg_nb.suite.cases.check_source import CheckSources
from promptreg_nb.suite.cases.columns import build_case_columns
from promptreg_nb.suite.cases.expected import resolve_expected, validate_expected_settings
from promptreg_nb.suite.cases.parser import load_cases
from promptreg_nb.suite.environment import attach_environment, build_environment
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.locator import find_suite, get_acceptance_path, read_suite_file
from promptreg_nb.suite.model_overrides import apply_model_overrides
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.prompt_template import read_prompt
from promptreg_nb.suite.schema import AcceptanceFile, SuiteFile, read_config, validate_config
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.tool_definitions import read_generator, read_tools
from promptreg_nb.suite.validation import validate_suite
from promptreg_nb.suite.variants.resolver import VariantResolver
from promptreg_nb.suite.variants.sides import build_new_variant, build_old_variant
from promptreg_nb.utils.paths import format_path


def load_suite(name: str | Path, options: Options) -> Suite:
    """Load and validate the suite at `name`, with `options` applied."""
    path = find_suite(name)
    config, is_bare = read_suite_file(path)
    plugins = tuple(FileResolver.for_suite_key("plugins", path).require_file(plugin) for plugin in config.plugins)
    sources = _resolve_case_sources(config, options, path)
    encoding = options.encoding or config.encoding
    all_cases = load_cases(
        sources,
        require_ids=is_bare,
        encoding=encoding,
        columns=build_case_columns(config.columns, format_path(path)),
        require_mapped_columns=options.cases is None,
    )
    files = FileResolver((path.parent,), format_path(path))
    definition = read_definition(config, path, files, encoding)
    judge, judge_prompt = _resolve_judge(definition, options, path, encoding)
    environment = build_environment(definition, read_tools(config, files), judge, path)
    all_cases = attach_environment(all_cases, environment)
    cases = select_cases(all_cases, options, path)
    generator = FileResolver.for_suite_key("generator", path).resolve_local_model(read_generator(config, files))
    resolver = VariantResolver(path, is_bare, generator, all_cases, encoding, config.template)
    new = build_new_variant(config, options, resolver)
    suite = Suite(
        name=config.name or path.parent.name,
        path=path,
        is_bare=is_bare,
        case_files=tuple(source for source in sources if isinstance(source, Path)),
        all_cases=all_cases,
        cases=cases,
        old=build_old_variant(config, options, resolver, new),
        new=new,
        generator=apply_model_overrides(
            generator, options.get_model_overrides(), FileResolver.for_option("model", path.parent)
        ),
        judge=judge,
        judge_prompt=judge_prompt,
        rubric=definition.rubric,
        checks=definition.checks,
        vetoes=config.vetoes,
        repeats=options.repeats or config.repeats,
        gate=read_gate(config, path, is_bare=is_bare),
        plugins=plugins,
        language=options.language or config.report_language,
        environment=environment,
        encoding=encoding,
        definition=replace(definition, cases=all_cases),
    )
    suite = _apply_expected_settings(suite, config, definition, options)
    validate_suite(suite, options)
    return suite


def _apply_expected_settings(suite: Suite, config: SuiteFile, definition: SuiteDefinition, options: Options) -> Suite:
    """Return `suite` with the match mode of each expected answer set, which depends on its prompts and judge."""
    prompts = [suite.variants.old.placeholder_text, suite.new.placeholder_text, suite.judge_prompt or ""]
    sources = CheckSources(suite.directory, definition.plugins, read_text)
    cases = resolve_expected(
        suite.all_cases, config.expected, definition, prompts, sources, has_judge=suite.judge is not None
    )
    unchecked_ids = frozenset(
        case.case_id
        for parsed, case in zip(suite.all_cases, cases, strict=True)
        if parsed.expected and case.expected and not case.expected.is_checked
        if not (parsed.expected.match or (config.expected and config.expected.match))
    )
    if options.cases is None:
        validate_expected_settings(config.expected, cases, format_path(suite.path))
    selected_cases = select_cases(cases, options, suite.path)
    return replace(
        suite,
        all_cases=cases,
        cases=selected_cases,
        definition=replace(definition, cases=cases),
        inferred_unchecked_ids=unchecked_ids,
    )


def read_definition(config: SuiteFile, path: Path, files: FileResolver, encoding: str | None) -> SuiteDefinition:
    """Return the definition, without cases, of the suite file at `path`. `files` finds the files that it names."""

    def read_instructions(key: str, file_name: str | None) -> str | None:
        resolver = replace(files, setting=f"{files.setting}, {key}.prompt")
        return read_prompt(resolver.require_file(file_name), encoding) if file_name else None

    return SuiteDefinition(
        checks=parse_checks(list(config.checks), format_path(path)),
        vetoes=config.vetoes,
        rubric=_read_rubric(config, path, replace(files, setting=f"{files.setting}, rubric"), encoding),
        judge=config.judge,
        judge_prompt=read_instructions("judge", config.judge.prompt if config.judge else None),
        repeats=config.repeats,
        gate=config.gate,
        plugins=config.plugins,
        tool_handler=config.tool_handler,
        max_tool_steps=config.max_tool_steps,
        simulator=config.simulator,
        simulator_prompt=read_instructions("simulator", config.simulator.prompt if config.simulator else None),
    )


def read_gate(config: SuiteFile, suite_path: Path, *, is_bare: bool) -> GateSettings:
    """Return the suite's gate settings. Those of a bare case file are in its acceptance file."""
    path = get_acceptance_path(suite_path, is_bare=is_bare)
    return read_config(AcceptanceFile, path).gate if is_bare and path.exists() else config.gate


def _resolve_case_sources(config: SuiteFile, options: Options, path: Path) -> list[Any]:
    if options.cases is not None:
        sources = options.cases if isinstance(options.cases, list | tuple) else [options.cases]
        if any(isinstance(source, dict) for source in sources):
            raise InputError("cases takes files or DataFrames. Wrap a list of cases in pandas.DataFrame().")
        files = FileResolver.for_option("cases", path.parent)
        return [source if hasattr(source, "columns") else files.require_file(str(source)) for source in sources]
    if not config.cases:
        raise InputError(f'{format_path(path)} names no cases. Add a line such as "cases: cases.jsonl".')
    return [FileResolver.for_suite_key("cases", path).require_file(file) for file in config.cases]


def _resolve_judge(
    definition: SuiteDefinition, options: Options, path: Path, encoding: str | None
) -> tuple[JudgeSettings | None, str | None]:
    """Return the judge's settings and prompt text, with `options` applied."""
    overrides = options.get_model_overrides("judge_")
    if definition.judge is None and not overrides and not options.judge_prompt:
        return None, None
    configured = FileResolver.for_suite_key("judge", path).resolve_local_model(definition.judge or JudgeSettings())
    judge = apply_model_overrides(configured, overrides, FileResolver.for_option("judge-model", path.parent))
    if not judge.model:
        raise InputError(
            f'{format_path(path)}: the judge has no model. Set "judge: {{model: ...}}", or pass --judge-model.'
        )
    if options.judge_prompt:
        prompt_file = FileResolver.for_option("judge-prompt", path.parent).require_file(options.judge_prompt)
        return judge, read_prompt(prompt_file, encoding)
    return judge, definition.judge_prompt


def _read_rubric(config: SuiteFile, path: Path, files: FileResolver, encoding: str | None) -> Rubric | None:
    if isinstance(config.rubric, str):
        return read_config(Rubric, files.require_file(config.rubric), encoding)
    return None if config.rubric is None else validate_config(Rubric, config.rubric, path, ("rubric",))

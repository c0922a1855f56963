"""Converts a whole promptfoo config: its prompts, providers, grader and tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.losses import format_losses
from promptreg_nb.curation.importers.promptfoo.files import ConfigFiles, read_document
from promptreg_nb.curation.importers.promptfoo.loader import PromptfooLoader, PromptfooTest
from promptreg_nb.curation.importers.promptfoo.prompts import PromptfooPrompt, load_prompts, reads_conversation
from promptreg_nb.curation.importers.promptfoo.providers import (
    convert_params,
    convert_provider,
    format_provider_id,
    load_providers,
    record_echo_settings,
)
from promptreg_nb.curation.importers.promptfoo.reader import expand_tests, record_unused_config_keys
from promptreg_nb.curation.importers.promptfoo.rules import iter_assertions
from promptreg_nb.curation.importers.promptfoo.suite_cases import SuiteCases
from promptreg_nb.curation.importers.promptfoo.values import to_list, to_mapping
from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import to_text
from promptreg_nb.utils.paths import format_path

_MAX_REPEATS = 1000


@dataclass(frozen=True)
class ImportedPrompt:
    source_location: str
    # Jinja text, or a list of messages whose content is Jinja.
    content: str | list[dict[str, Any]]
    params: dict[str, Any]


@dataclass(frozen=True)
class ImportedConfig:
    """A converted config. `collector` has its cases, losses and notes."""

    description: str
    prompts: list[ImportedPrompt]
    # The location and model settings of each provider that has an equivalent.
    generators: list[tuple[str, dict[str, Any]]]
    # Whether the only provider is `echo`, whose reply is the rendered prompt.
    is_echo: bool
    judge: dict[str, Any] | None
    repeats: int
    collector: CaseCollector


def convert_config(path: Path, root: Path) -> ImportedConfig:
    """Convert the config at `path`, reading only files below `root`. Raise InputError if no prompt or test is left."""
    location, collector = format_path(path), CaseCollector(mask=False)
    files = ConfigFiles(path.parent.resolve(), root.resolve())
    config = to_mapping(files.expand_refs(read_document(path)))
    if not config.keys() & {"prompts", "providers", "targets"}:
        raise InputError(f'{location}: has no "prompts" or "providers". For tests alone, use --prompt with --cases.')
    record_unused_config_keys(config, collector, location, used_keys=("evaluateOptions",))
    # This is promptfoo's prompt for a config that names none.
    prompts = load_prompts(config.get("prompts") or "{{prompt}}", files, collector, location)
    _require_items(prompts, "prompt", location, collector)
    tests = PromptfooLoader(collector, files).load_config_tests(config, location)
    cases = SuiteCases(prompts, expand_tests(tests, files, collector))
    cases.add_cases(files, collector, has_threads=reads_conversation(config.get("prompts"), files))
    _require_items(collector.cases, "test", location, collector)
    if cases.input_name not in ("", "input"):
        collector.add_note(f"The variable {cases.input_name} is each case's input, and {{{{input}}}} in the prompts.")
    raw_providers = config.get("providers") or config.get("targets")
    providers = load_providers(raw_providers, files, collector, f"{location}, provider")
    if any("label" in to_mapping(item) for item in [*to_list(config.get("prompts")), *(item for _, item in providers)]):
        collector.add_note("Labels are not kept: reports name a prompt by its file, and a provider by its model.")
    is_echo = [fields["id"] for _, fields in providers] == ["echo"] and not providers[0][1].get("transform")
    if is_echo:
        record_echo_settings(providers[0][1], collector, providers[0][0])
    generators = []
    for provider_location, fields in [] if is_echo else providers:
        with collector.catch_loss(provider_location):
            generators.append((provider_location, convert_provider(fields, files, collector, provider_location)))
    api = generators[0][1].get("api") if generators else None
    return ImportedConfig(
        to_text(config.get("description")),
        [_build_prompt(*pair, api, files, collector) for pair in zip(prompts, cases.translated_messages, strict=True)],
        generators,
        is_echo,
        _convert_grader(tests, files, collector),
        _convert_repeats(to_mapping(config.get("evaluateOptions")), collector, location),
        collector,
    )


def _require_items(items: Sequence[Any], noun: str, location: str, collector: CaseCollector) -> None:
    if not items:
        raise InputError(
            "\n".join([f"{location}: has no {noun} that can be imported.", *format_losses(collector.losses)])
        )


def _build_prompt(
    prompt: PromptfooPrompt,
    messages: list[dict[str, Any]],
    api: str | None,
    files: ConfigFiles,
    collector: CaseCollector,
) -> ImportedPrompt:
    params = convert_params(prompt.config, api, files, collector, prompt.source_location)
    return ImportedPrompt(prompt.source_location, messages if prompt.is_chat else messages[0]["content"], params)


def _convert_grader(
    tests: Sequence[PromptfooTest], files: ConfigFiles, collector: CaseCollector
) -> dict[str, Any] | None:
    """Return the model settings of the first grader that `tests` name and that has an equivalent."""
    graders = {
        to_text(holder["provider"]): (test.source_location, holder["provider"])
        for test in tests
        for holder in map(to_mapping, (test.fields["options"], *iter_assertions(test.fields["assert"])))
        if holder.get("provider")
    }
    judge = None
    for test_location, raw_value in graders.values():
        for location, fields in load_providers(raw_value, files, collector, f"{test_location}, grader"):
            with collector.catch_loss(location):
                settings = convert_provider(fields, files, collector, location)
                if (judge := judge or settings) != settings:
                    collector.record_loss(
                        "A further grader. A suite has one judge.", location, format_provider_id(fields)
                    )
    return judge


def _convert_repeats(options: dict[str, Any], collector: CaseCollector, location: str) -> int:
    repeats = options.get("repeat", 1)
    is_valid = type(repeats) is int and 1 <= repeats <= _MAX_REPEATS
    for key in options:
        if key != "repeat" or not is_valid:
            collector.record_loss("A setting of the config that has no equivalent.", location, f"evaluateOptions.{key}")
    return int(repeats) if is_valid else 1

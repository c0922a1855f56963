"""Writes a suite from a promptfoo config, for `promptreg init --from`."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from promptreg_nb.curation.importers.importer import assign_unique_ids
from promptreg_nb.curation.importers.losses import format_losses
from promptreg_nb.curation.importers.promptfoo.config import ImportedConfig, ImportedPrompt, convert_config
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import to_text
from promptreg_nb.formats.yaml import format_yaml
from promptreg_nb.llm.pricing import find_pricing
from promptreg_nb.scaffold.models import requires_judge, resolve_models
from promptreg_nb.scaffold.result import InitResult
from promptreg_nb.suite.cases.serializer import serialize_case
from promptreg_nb.suite.options import Options
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import escape_control_characters

_ECHO_APP = '''"""Replies with the rendered prompt, like promptfoo's echo provider."""

from promptreg_nb.apps.echo import render_prompt


def reply(case, prompt):
    return render_prompt(case, prompt)
'''


def write_promptfoo_suite(result: InitResult, config_path: Path, root: Path, options: Options) -> None:
    """Write suite.yaml, prompts and cases for the config at `config_path`, which may refer to files below `root`."""
    config = convert_config(config_path, root)
    uses_echo = config.is_echo and not options.model
    generators, judge = ([], _select_echo_judge(config, options)) if uses_echo else _select_models(config, options)
    app = {"python": _write_new_file(result, "echo.py", _ECHO_APP) + ":reply"} if uses_echo else {}
    cases = assign_unique_ids(_drop_unpriced_checks(config, generators), [])
    # With one prompt and one model, the new side is a copy to edit.
    prompts = config.prompts if len(config.prompts) > 1 or len(generators) > 1 else config.prompts * 2
    names = [_write_prompt(result, prompt, number) for number, prompt in enumerate(prompts, 1)]
    case_lines = "".join(to_text(serialize_case(case)) + "\n" for case in cases)
    settings: dict[str, Any] = {"cases": _write_new_file(result, "cases.jsonl", case_lines), "template": "jinja"}
    for side, index in (("old", 0), ("new", 1)):
        prompt_index = min(index, len(prompts) - 1)
        overrides: dict[str, Any] = dict(generators[index]) if len(generators) > 1 else app
        if (params := prompts[prompt_index].params) and not uses_echo:
            overrides["params"] = overrides.get("params", {}) | params
        settings[side] = {"prompt": names[prompt_index], **overrides} if overrides else names[prompt_index]
    settings |= {"generator": generators[0]} if len(generators) == 1 else {}
    settings |= {"judge": judge} if requires_judge(cases) or options.get_model_overrides("judge_") else {}
    if config.judge and "judge" not in settings:
        config.collector.add_note(f"The grader {config.judge['model']} is left out, since no check needs a judge.")
    settings |= {"repeats": config.repeats} if config.repeats > 1 else {}
    comments = ["yaml-language-server: $schema=suite.schema.json", *config.description.splitlines()]
    header = "".join(f"# {escape_control_characters(line)}".rstrip() + "\n" for line in comments)
    result.write_file(result.directory / "suite.yaml", header + format_yaml(settings))
    for prompt, name in zip(prompts[2:], names[2:], strict=True):
        kind = "A further prompt. It is saved, and --new compares it" + (
            ", without its config." if prompt.params else "."
        )
        config.collector.record_loss(kind, prompt.source_location, name)
    _report_import(result, config, config_path, _describe_sides(config, names, generators))


def _select_models(config: ImportedConfig, options: Options) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the settings of the generator, or of old's and new's if the config compares models, and the judge's."""
    used_count = 2 if len(config.prompts) == 1 and not options.model else 1
    for location, settings in config.generators[used_count:]:
        kind = "A further provider. A run compares two sides: name it in suite.yaml, or with --new-model."
        config.collector.record_loss(kind, location, settings["model"])
    overrides, judge_overrides = options.get_model_overrides(), options.get_model_overrides("judge_")
    generators = [_apply_overrides(settings, overrides) for _, settings in config.generators[:used_count]]
    if not (generators or options.model):
        config.collector.add_note("The suite uses a small embedded model that needs no key. Name your real one.")
    # The grader also moves to --base-url, so that no call goes to an endpoint that the user replaced.
    endpoint = {key: overrides[key] for key in ("base_url", "api_key_env") if key in overrides}
    judge = _apply_overrides(config.judge, endpoint | judge_overrides) if config.judge else judge_overrides
    if config.judge:
        return [resolve_models(settings, {})[0] for settings in generators or [overrides]], resolve_models(judge, {})[0]
    if generators and set(judge) <= {"base_url", "api_key_env", "params"} and judge:
        judge = _apply_overrides({key: value for key, value in generators[0].items() if key != "params"}, judge)
    pairs = [resolve_models(settings, judge) for settings in generators or [overrides]]
    if not judge and requires_judge(config.collector.cases):
        config.collector.add_note(f"The config names no usable grader, so the judge is {pairs[0][1]['model']}.")
    return [generator for generator, _ in pairs], pairs[0][1]


def _select_echo_judge(config: ImportedConfig, options: Options) -> dict[str, Any]:
    """Return the judge of a suite that has no generator, or {} if it needs none."""
    config.collector.add_note("The provider is echo, so each reply is the rendered prompt and no model generates it.")
    if not (requires_judge(config.collector.cases) or options.get_model_overrides("judge_")):
        if options.get_model_overrides():
            config.collector.add_note("The model options are unused. With --model, a model replaces echo.")
        return {}
    overrides = options.get_model_overrides() | options.get_model_overrides("judge_")
    return resolve_models({}, _apply_overrides(config.judge or {}, overrides))[1]


def _apply_overrides(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with `overrides`. Another `base_url` drops the key and the protocol of the provider's own."""
    if overrides.get("model", "").startswith("local:"):
        return dict(overrides)
    dropped_keys = ("api_key_env", "api") if "base_url" in overrides else ()
    merged = {key: value for key, value in settings.items() if key not in dropped_keys} | overrides
    params = settings.get("params", {}) | overrides.get("params", {})
    merged["params"] = {name: value for name, value in params.items() if value is not None}
    return {key: value for key, value in merged.items() if value}


def _drop_unpriced_checks(config: ImportedConfig, generators: list[dict[str, Any]]) -> list[Case]:
    """Return the cases, without `max_cost` if a model's price is unknown, since the run would be refused."""
    cases = config.collector.cases
    priced_cases = [case for case in cases if any(check.kind == "max_cost" for check in case.checks)]
    # An endpoint in an unset environment variable raises InputError.
    with suppress(InputError):
        prices = (find_pricing(ModelSettings.model_validate(item)) for item in generators)
        if not priced_cases or (generators and all(prices)):
            return cases
    for case in priced_cases:
        kind = "A cost assertion on a model with no known price. Set its price in suite.yaml, and add max_cost."
        config.collector.record_loss(kind, case.source_location)
    return [replace(case, checks=tuple(check for check in case.checks if check.kind != "max_cost")) for case in cases]


def _write_prompt(result: InitResult, prompt: ImportedPrompt, number: int) -> str:
    if isinstance(prompt.content, str):
        return _write_new_file(result, f"prompts/v{number}.md", prompt.content + "\n")
    return _write_new_file(result, f"prompts/v{number}.yaml", format_yaml(prompt.content))


def _write_new_file(result: InitResult, name: str, content: str) -> str:
    """Write `content` to `name`, or to a variation of it if that file exists. Return the name that was used."""
    while os.path.lexists(result.directory / name):
        name = re.sub(r"(?=\.\w+$)", "-copy", name)
    result.write_file(result.directory / name, content)
    return name


def _describe_sides(config: ImportedConfig, names: list[str], generators: list[dict[str, Any]]) -> str:
    if len(generators) > 1:
        return f"Runs compare {generators[0]['model']} (old) with {generators[1]['model']} (new), on {names[0]}."
    if len(config.prompts) > 1:
        return f"Runs compare the first prompt, {names[0]} (old), with the second, {names[1]} (new)."
    return f"Edit {names[1]}; runs compare it with {names[0]}, a copy of it as it is now."


def _report_import(result: InitResult, config: ImportedConfig, config_path: Path, comparison: str) -> None:
    """Add the notes and the grouped losses to `result`, and write all of them to a file."""
    collector = config.collector
    counts = (
        f"Imported from {format_path(config_path)}: prompts: {len(config.prompts)}, cases: {len(collector.cases):,}."
    )
    lines = [counts, comparison, *collector.notes]
    _write_new_file(result, "import-notes.txt", "\n".join([*lines, *format_losses(collector.losses, None), ""]))
    result.losses += collector.losses
    result.notes.append(escape_control_characters("\n".join([*lines, *format_losses(collector.losses)])))

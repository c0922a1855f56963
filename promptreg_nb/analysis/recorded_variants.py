"""Prepares a finished run again with the prompts and models that it recorded, whatever the files hold now."""

from dataclasses import replace
from typing import Any

from promptreg_nb.domain.report import Side
from promptreg_nb.domain.run import Run
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.pipeline.preparation import PreparedRun, prepare_rerun
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.model_overrides import apply_model_overrides
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.prompts.rendering import get_stored_format, validate_prompt
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import ModelPrompt, Variant
from promptreg_nb.utils.urls import REDACTED

_MODEL_OPTIONS = ("model", "new_model", "base_url", "api_key_env", "param")


def prepare_with_recorded_variants(run: Run, options: dict[str, Any]) -> PreparedRun:
    """Prepare the variants of `run` with the current cases and rules. A side that `options` names is not restored."""
    report = run.report
    sides = {"new": report.sides.new} | ({} if report.new_alone else {"old": report.sides.old})
    app_sides = {name: side for name, side in sides.items() if side.prompt and not (side.generator or name in options)}
    sides = {name: side for name, side in sides.items() if side.generator and name not in options}
    try:
        prepared = prepare_rerun(run, **options)
    except InputError:
        # A prompt file or a git revision may no longer exist. Any other error is raised again here.
        prepared = prepare_rerun(run, **options | dict.fromkeys(sides, "none"))
    model_options = Options.from_keywords({name: options[name] for name in _MODEL_OPTIONS if name in options})
    variants: dict[str, Any] = {
        name: _restore_variant(prepared.suite, name, side, model_options) for name, side in sides.items()
    }
    variants |= {name: _restore_app_prompt(prepared.suite, name, side) for name, side in app_sides.items()}
    return replace(prepared, suite=replace(prepared.suite, **variants))


def _restore_app_prompt(suite: Suite, side_name: str, side: Side) -> Variant | None:
    """Return the current app of `side_name` with the prompt that `side` recorded. A run does not record code."""
    current: Variant | None = getattr(suite, side_name)
    if current is None or current.prompt == side.prompt:
        return current
    target = current if current.app else suite.new
    if not (target.app and target.has_editable_prompt):
        return current
    return target.with_prompt(side.prompt, get_stored_format(side.prompt, side.prompt_format), side.source)


def _restore_variant(suite: Suite, side_name: str, side: Side, model_options: Options) -> Variant:
    current: Variant | None = getattr(suite, side_name)
    generator = side.generator
    assert generator
    if side.kind != "baseline":
        overrides = model_options.get_model_overrides()
        if side_name == "new" and model_options.new_model:
            overrides["model"] = model_options.new_model
        generator = apply_model_overrides(generator, overrides, FileResolver.for_option("model", suite.directory))
    current_generator = current.generator if current else None
    prompt_format = get_stored_format(side.prompt, side.prompt_format)
    if (
        current
        and (current.prompt, current.prompt_format) == (side.prompt, prompt_format)
        and _is_same_model(generator, current_generator)
    ):
        return current
    with lenient_reading():
        validate_prompt(
            side.prompt, prompt_format, f"{side.source} as that run used it", suite.cases, "run the suite again"
        )
    return Variant(
        # The current baseline file no longer holds this version's replies, so it is an ordinary prompt.
        "prompt" if side.kind == "baseline" else side.kind,
        side.source,
        ModelPrompt(
            side.prompt,
            _restore_url(generator, current_generator, suite.generator),
            current.path if current else None,
            prompt_format,
        ),
        label=side.label,
        series=suite.new.series,
    )


def _is_same_model(recorded: ModelSettings, current: ModelSettings | None) -> bool:
    """Compare the model, API and params. The endpoint may differ between machines, so the current one is used."""
    return current is not None and (recorded.model_name, recorded.api, recorded.params) == (
        current.model_name,
        current.api,
        current.params,
    )


def _restore_url(recorded: ModelSettings, *candidates: ModelSettings | None) -> ModelSettings:
    """Return `recorded` with its redacted `base_url` replaced with that of the first candidate on the same endpoint."""
    if REDACTED in (recorded.base_url or ""):
        for candidate in filter(None, candidates):
            if recorded.has_same_base_url(candidate):
                return recorded.model_copy(update={"base_url": candidate.base_url})
    return recorded

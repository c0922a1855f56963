"""Builds the old and new variants from the suite file and the options."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from promptreg_nb.errors import InputError
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.model_overrides import apply_model_overrides
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.schema import SuiteFile, VariantSpec
from promptreg_nb.suite.variants.resolver import VariantResolver
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.hashing import compute_version
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.validation import format_key_path, to_input_error


def build_new_variant(config: SuiteFile, options: Options, resolver: VariantResolver) -> Variant:
    spec, files = _select_spec("new", config.new, options.new, resolver.suite_path)
    if spec is None:
        raise InputError(f'{format_path(resolver.suite_path)} has no "new". Add "new: prompts/v1.md", or pass --new.')
    variant = resolver.resolve_spec(spec, files)
    if variant is None:
        raise InputError(f"{files.setting}: no baseline is saved yet. Name a prompt file.")
    overrides = options.get_model_overrides() | ({"model": options.new_model} if options.new_model else {})
    variant = _apply_overrides(variant, overrides, resolver, None)
    return replace(variant, label=options.label or variant.label, note=options.note or variant.note)


def build_old_variant(config: SuiteFile, options: Options, resolver: VariantResolver, new: Variant) -> Variant | None:
    """Return the old variant, or None if it is the baseline and none is saved."""
    spec, files = _select_spec("old", config.old, options.old, resolver.suite_path)
    variant = resolver.resolve_spec(spec or VariantSpec(prompt="baseline"), files)
    return variant and _apply_overrides(variant, options.get_model_overrides(), resolver, new)


def _select_spec(
    side: str, suite_spec: VariantSpec | None, option_value: Any, suite_path: Path
) -> tuple[VariantSpec | None, FileResolver]:
    """Return the spec in `option_value` if it is set, otherwise `suite_spec`, with the resolver for its paths."""
    if option_value is None:
        return suite_spec, FileResolver.for_suite_key(side, suite_path)
    try:
        spec = VariantSpec.model_validate(option_value)
    except ValidationError as error:
        raise to_input_error(error, lambda keys: f"--{side} {format_key_path(keys)}".strip()) from None
    return spec, FileResolver.for_option(side, suite_path.parent)


def _apply_overrides(
    variant: Variant, overrides: dict[str, Any], resolver: VariantResolver, new: Variant | None
) -> Variant:
    if variant.kind == "baseline":
        # Cases that share a producer must still share one object afterwards.
        producers = {id(producer): producer for producer in variant.previous_producers.values()}
        updated = {key: _inherit_endpoint(producer, overrides, resolver, new) for key, producer in producers.items()}
        return _inherit_endpoint(variant, overrides, resolver, new).replace_baseline(
            previous_producers={
                case_id: updated[id(producer)] for case_id, producer in variant.previous_producers.items()
            }
        )
    if not variant.generator:
        return variant
    files = FileResolver.for_option("model", resolver.suite_path.parent)
    variant = variant.replace_generator(apply_model_overrides(variant.generator, overrides, files))
    return _include_cases_in_version(variant, resolver) if resolver.is_bare else variant


def _include_cases_in_version(variant: Variant, resolver: VariantResolver) -> Variant:
    """Return `variant` versioned by its cases' text too, since in a bare case file that is the prompt under test."""
    texts = {
        case.case_id: [case.input, case.context, *(turn.user for turn in case.turns)]
        for case in map(variant.resolve_case, resolver.cases)
    }
    kind = "cases" if variant.kind == "none" else variant.kind
    source = resolver.suite_path.name if kind == "cases" else variant.source
    return replace(variant, kind=kind, source=source, content_hash=compute_version([variant.prompt, texts]))


def _inherit_endpoint(
    baseline: Variant, overrides: dict[str, Any], resolver: VariantResolver, new: Variant | None
) -> Variant:
    """Return `baseline` with `base_url` and `api_key_env` taken from `new`, if both use the same endpoint.

    They are also taken if `overrides` sets `base_url` and both use the same model. `model` and `params` are unchanged.
    baseline.json stores no credentials.
    """
    if not baseline.generator:
        return baseline
    saved = FileResolver.for_suite_key("baseline", resolver.suite_path).resolve_local_model(baseline.generator)
    if current := new.generator if new else None:
        has_same_base_url = saved.has_same_base_url(current)
        if has_same_base_url or ("base_url" in overrides and saved.model == current.model):
            endpoint: dict[str, Any] = {"base_url": current.base_url, "api_key_env": current.api_key_env}
            # The model may have become stream-only since the baseline was saved.
            stream = {"stream": current.stream} if saved.model == current.model else {}
            variant = baseline.replace_generator(saved.model_copy(update=endpoint | stream))
            return variant.replace_baseline(has_other_endpoint=not has_same_base_url)
    return baseline.replace_generator(saved)

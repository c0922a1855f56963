"""Supplies old's replies from the cache or the baseline when its model is no longer served.

A change that migrates away from a retired model must be testable, although old can't be called.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import Pair
from promptreg_nb.domain.sample import Sample
from promptreg_nb.errors import ModelUnavailableError, PromptregError
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.generation import build_samples, generate_samples, get_cached_samples
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.pipeline.targets import RecordedTarget
from promptreg_nb.storage.baseline import read_baseline
from promptreg_nb.suite.variants.baseline import build_baseline_variant
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate_lazy


def is_old_model_retired(error: PromptregError, variants: Pair[Variant]) -> bool:
    """Return whether `error` says that the endpoint does not serve a model that only old uses."""
    old_model, new_model = (side.generator and side.generator.model for side in (variants.old, variants.new))
    return isinstance(error, ModelUnavailableError) and error.model == old_model != new_model


def generate_without_old_model(
    context: RunContext,
    requests: Sequence[SampleRequest],
    old: Variant,
    baseline_path: Path | None,
    error: ModelUnavailableError,
) -> list[Sample]:
    """Return a sample for each request, with no call for `old`. Raise if `old` has no cached or baseline reply."""
    old_requests = [request for request in requests if request.variant is old]
    cached = get_cached_samples(context, old_requests)
    saved = _get_baseline_samples(
        context, [request for request in old_requests if request not in cached], baseline_path
    )
    problem = translate_lazy(t'Old\'s model "{error.model}" is not served')
    if not cached and not saved:
        raise ModelUnavailableError(
            f"{problem}, and neither the cache nor the baseline has old's replies. If it was retired, pass --model "
            f"to run both prompts on the new model. {error}",
            error.model,
        )
    missing = [request for request in old_requests if request not in cached and request not in saved]
    target = RecordedTarget(translate_lazy(t"{problem}, and neither the cache nor the baseline has this reply."))
    errors = build_samples(list(zip(missing, target.generate_replies(missing, ""), strict=True)))
    new_requests = [request for request in requests if request.variant is not old]
    generated = generate_samples(context, new_requests, use_batch=context.use_batch)
    context.client.add_note(
        translate_lazy(
            t"{problem}. Of its replies, {len(cached):,} came from the cache and {len(saved):,} from the baseline; "
            t"{len(missing):,} had neither source."
        )
    )
    samples = cached | saved | dict(zip([*missing, *new_requests], [*errors, *generated], strict=True))
    return [samples[request] for request in requests]


def _get_baseline_samples(
    context: RunContext, requests: Sequence[SampleRequest], baseline_path: Path | None
) -> dict[SampleRequest, Sample]:
    """Return the baseline's sample for each of `requests` that it saved for the same messages, model and params."""
    if not requests or not baseline_path or not (saved_baseline := read_baseline(baseline_path)):
        return {}
    cases = {request.case.case_id: request.resolved_case for request in requests}
    baseline = build_baseline_variant(saved_baseline, list(cases.values()))
    substitutes = {
        request: substitute
        for request in requests
        if (substitute := replace(request, variant=baseline, case=request.resolved_case)).recorded_sample
        and _is_same_request(baseline, request.variant, request.resolved_case)
    }
    return dict(zip(substitutes, generate_samples(context, list(substitutes.values())), strict=True))


def _is_same_request(baseline: Variant, old: Variant, case: Case) -> bool:
    return baseline.get_producer(
        case
    ).generation_config_version == old.generation_config_version and baseline.build_messages(
        case
    ) == old.build_messages(case)

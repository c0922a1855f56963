"""Obtains the ungraded reply of each sample request from its target."""

from collections.abc import Sequence

from promptreg_nb.domain.generation import Generation
from promptreg_nb.domain.sample import Sample
from promptreg_nb.pipeline.cleaning import clean_sample
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.pipeline.targets import ModelTarget, PrefetchFunction, group_by_target
from promptreg_nb.utils.redaction import Redactor


def generate_samples(
    context: RunContext,
    requests: Sequence[SampleRequest],
    *,
    task: str = "Generating",
    use_batch: bool = False,
    prefetch: PrefetchFunction | None = None,
) -> list[Sample]:
    """Return an ungraded sample for each request, in order."""
    generations: dict[SampleRequest, Generation] = {}
    for target, group in group_by_target(context, requests, ModelTarget(context.client, use_batch, prefetch)):
        generations.update(zip(group, target.generate_replies(group, task), strict=True))
    return build_samples([(request, generations[request]) for request in requests])


def get_cached_samples(context: RunContext, requests: Sequence[SampleRequest]) -> dict[SampleRequest, Sample]:
    """Return the ungraded sample of each request that needs no call."""
    cached = [
        (request, generation)
        for target, group in group_by_target(context, requests, ModelTarget(context.client))
        for request, generation in zip(group, target.get_cached(group), strict=True)
        if generation
    ]
    return dict(zip((request for request, _ in cached), build_samples(cached), strict=True))


def build_samples(generations: Sequence[tuple[SampleRequest, Generation]]) -> list[Sample]:
    """Return the samples to grade, without reasoning or secrets. Replies of every target pass through here."""
    redactor = Redactor()
    return [
        clean_sample(generation.to_sample(request.case.case_id, request.index), redactor, is_raw=generation.is_raw)
        for request, generation in generations
    ]

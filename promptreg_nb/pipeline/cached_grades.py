"""Grades samples from the cache alone, for estimates that must make no call."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from promptreg_nb.domain.sample import Sample
from promptreg_nb.judging.grader import Grader
from promptreg_nb.llm.client import LlmClient
from promptreg_nb.llm.types import ModelRequest, ModelResponse
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.pipeline.sampling import grade_samples


@dataclass(frozen=True)
class _CacheOnlyClient:
    """Replaces `LlmClient` for the judge. A cache miss is an error response."""

    client: LlmClient

    def send_requests(self, requests: Sequence[ModelRequest], *_: object, **__: object) -> list[ModelResponse]:
        return [
            response or ModelResponse(error="not cached") for response in self.client.get_cached_responses(requests)
        ]


def grade_from_cache(
    context: RunContext, grader: Grader, samples: Mapping[SampleRequest, Sample], vetoed_case_ids: Collection[str]
) -> dict[SampleRequest, Sample]:
    """Return graded copies of `samples`, without the replies that would need a call to the judge."""
    graded = grade_samples(
        replace(context, client=cast("LlmClient", _CacheOnlyClient(context.client))),
        grader,
        [(request.resolved_case, sample) for request, sample in samples.items()],
        purposes=[request.purpose for request in samples],
        vetoed_case_ids=vetoed_case_ids,
    )
    return {
        request: sample
        for request, sample in zip(samples, graded, strict=True)
        if sample.state != "error" or sample.reply is None
    }

"""Starts judging replies as they arrive, so that a run does not idle while it waits for the slowest."""

from collections.abc import Sequence

from promptreg_nb.domain.generation import Generation
from promptreg_nb.judging.faithfulness import flag_missing_contexts
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.judge import build_judge_requests
from promptreg_nb.llm.endpoint_config import is_local_model
from promptreg_nb.llm.types import ModelRequest
from promptreg_nb.pipeline.checking import check_samples
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.generation import build_samples
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.pipeline.targets import PrefetchFunction, needs_model_call

# Prefetching checks each reply twice, which above this count takes longer than the wait that it saves.
_MAX_REPLY_COUNT = 5000


def create_judge_prefetch(
    context: RunContext, grader: Grader, requests: Sequence[SampleRequest]
) -> PrefetchFunction | None:
    """Return the function that lists the judge requests of arrived replies, or None if prefetching is unsafe.

    It is unsafe where call order decides what a budget buys, or where a user's check may have side effects.
    """
    if not grader.judge or is_local_model(grader.judge) or sum(map(needs_model_call, requests)) > _MAX_REPLY_COUNT:
        return None
    if context.use_batch or context.has_budget or grader.rules.runs_user_code:
        return None

    def list_judge_requests(generations: Sequence[tuple[SampleRequest, Generation]]) -> list[ModelRequest]:
        cases = (request.resolved_case for request, _ in generations)
        replies = list(zip(cases, build_samples(generations), strict=True))
        check_samples(grader, replies)
        flag_missing_contexts(grader.rules, replies)
        return build_judge_requests(grader, replies)

    return list_judge_requests

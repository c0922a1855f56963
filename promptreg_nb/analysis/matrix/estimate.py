"""Announces the calls of a matrix before the first is made."""

from collections.abc import Sequence

from promptreg_nb.analysis.matrix.search import count_verification_rounds
from promptreg_nb.domain.sample import Sample
from promptreg_nb.pipeline.generation import get_cached_samples
from promptreg_nb.pipeline.planning import estimate_samples
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.requests import list_initial_requests
from promptreg_nb.reports.formatting import format_cost
from promptreg_nb.utils.text import pluralize


def format_call_estimate(candidates: Sequence[PreparedRun]) -> str:
    """Return the number and the cost of the uncached calls for the first samples of old and of all `candidates`."""
    context, grader, suite = candidates[0].context, candidates[0].grader, candidates[0].suite
    distinct_requests = {
        (request.variant, request.case.case_id, request.index): request
        for candidate in candidates
        for _, request in list_initial_requests(candidate.suite.cases, candidate.suite.variants, suite.repeats)
    }
    requests = list(distinct_requests.values())
    cached = get_cached_samples(context, requests)
    # Distinct placeholder replies, since the judge is called once for equal ones.
    missing = [
        (request, Sample(request.case.case_id, reply=f"{index} {request.case.input}") if suite.judge else None)
        for index, request in enumerate(requests)
        if request not in cached
    ]
    estimate = estimate_samples(context, grader, missing)
    cost = " to ".join(dict.fromkeys(map(format_cost, (estimate.cost_low, estimate.cost_high))))
    app_call_count = sum(bool(request.variant.app) for request, _ in missing)
    app_calls = f", and {pluralize(app_call_count, 'call')} to your app" if app_call_count else ""
    verification_count = len(suite.cases) * suite.repeats * count_verification_rounds(len(candidates))
    return (
        f"{pluralize(len(candidates), 'candidate')} on {pluralize(len(suite.cases), 'case')}. "
        f"Expect about {pluralize(estimate.calls, 'model call')} for the first samples (cost {cost}){app_calls}; "
        f"{pluralize(len(cached), 'reply is', 'replies are')} stored. Confirming flipped cases adds calls, and "
        f"verifying a candidate adds {pluralize(verification_count, 'reply', 'replies')}."
    )

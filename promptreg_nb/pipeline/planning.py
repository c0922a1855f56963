"""Estimates the calls and the cost of a run without making a call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from promptreg_nb.domain.comparison import Pair
from promptreg_nb.domain.report import Rule, Versions
from promptreg_nb.domain.sample import Sample
from promptreg_nb.errors import InputError
from promptreg_nb.gate.reason_text import format_reason
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.judge import build_judge_requests
from promptreg_nb.judging.pairwise import build_pair_requests
from promptreg_nb.llm.client import CostEstimate
from promptreg_nb.pipeline.checking import check_samples
from promptreg_nb.pipeline.confirmation_estimate import ConfirmationEstimate, estimate_confirmation
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.diagnostics import list_suite_warnings
from promptreg_nb.pipeline.generation import get_cached_samples
from promptreg_nb.pipeline.ineffective_runs import explain_missing_rules
from promptreg_nb.pipeline.initial_samples import (
    find_vetoed_on_both_sides,
    group_by_side,
    list_reply_pairs,
    require_models_ready,
)
from promptreg_nb.pipeline.report_builder import compute_versions
from promptreg_nb.pipeline.requests import SampleRequest, SampleRow, list_initial_requests
from promptreg_nb.pipeline.targets import forecast_calls
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy

# Replaces a reply that is not generated yet, in the estimate of what judging it costs.
_PLACEHOLDER_REPLY = "word " * 150
_NO_CALLS = CostEstimate(0, 0, 0.0, 0.0)


@dataclass(frozen=True, repr=False)
class Plan:
    """The calls that a run would make, and their estimated cost."""

    suite: Suite
    versions: Pair[Versions]
    # Each rule, with the ids of the cases that it applies to.
    rules: dict[Rule, list[str]]
    generator: CostEstimate
    # An upper bound: a reply that is not generated yet may be vetoed, or equal one that is already judged.
    judge: CostEstimate
    app_calls: int
    warnings: list[str]
    # None if the run can't resample.
    confirmation: ConfirmationEstimate | None = None
    # The calls to the generator and the judge for `confirmation.expected_replies`.
    confirmation_calls: CostEstimate = _NO_CALLS
    simulator: CostEstimate = _NO_CALLS
    # The text that `promptreg plan` prints. `pr.plan` sets it.
    terminal_summary: str = ""

    def __repr__(self) -> str:
        return self.terminal_summary or f"Plan({self.suite.name})"


def build_plan(context: RunContext, grader: Grader, suite: Suite) -> Plan:
    """Return the calls that a run of `suite` needs for its first samples, and those expected for confirmation."""
    side_requests = list_initial_requests(suite.cases, suite.variants, suite.repeats)
    requests = list(dict.fromkeys(request for _, request in side_requests))
    cached = get_cached_samples(context, requests)
    check_samples(grader, ((request.resolved_case, sample) for request, sample in cached.items()))
    samples = {
        request: cached.get(request) or Sample(request.case.case_id, request.index, f"{index} {_PLACEHOLDER_REPLY}")
        for index, request in enumerate(requests)
    }
    rows = [SampleRow(side, request.resolved_case, samples[request]) for side, request in side_requests]
    replies, vetoed_case_ids = [(row.case, row.sample) for row in rows], find_vetoed_on_both_sides(rows)
    judge_requests = build_judge_requests(grader, replies, vetoed_case_ids=vetoed_case_ids)
    if grader.is_pairwise:
        judge_requests += build_pair_requests(
            grader, list_reply_pairs(suite.cases, suite.variants, group_by_side(rows))
        )
    rules: dict[Rule, list[str]] = {}
    for case in suite.cases:
        for rule in grader.rules.list_rules(case):
            rules.setdefault(rule, []).append(case.case_id)
    confirmation, examples = estimate_confirmation(context, grader, suite, side_requests, cached, vetoed_case_ids)
    model_requests, app_call_count = forecast_calls(context, requests)
    generator, simulator = (
        context.client.estimate_cost(
            [item for item in model_requests if item.role == role], use_batch=context.use_batch
        )
        for role in ("generator", "simulator")
    )
    return Plan(
        suite,
        compute_versions(suite, grader, suite.cases),
        rules,
        generator,
        context.client.estimate_cost(judge_requests, use_batch=context.use_batch),
        app_call_count,
        [*list_suite_warnings(suite, grader), *_list_blockers(context, grader, suite)],
        confirmation,
        _extrapolate_cost(context, grader, examples, confirmation.expected_replies) if confirmation else _NO_CALLS,
        simulator,
    )


def _extrapolate_cost(
    context: RunContext, grader: Grader, examples: Sequence[SampleRequest], reply_count: int
) -> CostEstimate:
    """Return the cost of generating and judging `reply_count` replies, of which `examples` are a random sample."""
    if not reply_count:
        return _NO_CALLS
    replies = [(request, Sample(request.case.case_id, request.index, _PLACEHOLDER_REPLY)) for request in examples]
    estimate, factor = estimate_samples(context, grader, replies), reply_count / len(examples)
    low, high = (cost and cost * factor for cost in (estimate.cost_low, estimate.cost_high))
    return CostEstimate(round(estimate.calls * factor), 0, low, high)


def estimate_samples(
    context: RunContext, grader: Grader, requests: Sequence[tuple[SampleRequest, Sample | None]]
) -> CostEstimate:
    """Return the cost of `requests`. A request that is to be judged is paired with a representative reply."""
    replies = [(request.case, sample) for request, sample in requests if sample]
    judge_requests = build_judge_requests(grader, replies, purposes=["estimate"] * len(replies))
    generator_requests, _ = forecast_calls(context, [request for request, _ in requests])
    return context.client.estimate_cost([*generator_requests, *judge_requests])


def _list_blockers(context: RunContext, grader: Grader, suite: Suite) -> Iterator[str]:
    """Yield the reasons why the run would stop before its first call, or could not pass."""
    yield from map(format_reason, explain_missing_rules(suite, grader, suite.cases))
    if not suite.old:
        yield translate_lazy("No baseline is saved yet: run with --save-baseline, or name the old side with --old.")
    try:
        require_models_ready(context, grader, suite.variants, suite.cases)
    except InputError as error:
        yield str(error)

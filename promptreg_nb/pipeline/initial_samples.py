"""Generates and judges a comparison's first samples, one row for each side, case and repeat."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import SIDES, Pair
from promptreg_nb.domain.sample import Sample
from promptreg_nb.errors import EndpointError, InputError, ModelUnavailableError
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.judge import grade_vetoed_samples, judge_samples
from promptreg_nb.judging.pairwise import ReplyPair, pair_samples
from promptreg_nb.judging.voting import JudgeVotes
from promptreg_nb.pipeline.app_versions import record_same_code_run
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.generation import build_samples, generate_samples
from promptreg_nb.pipeline.prefetch import create_judge_prefetch
from promptreg_nb.pipeline.requests import SampleRequest, SampleRow, list_initial_requests
from promptreg_nb.pipeline.retired_model import generate_without_old_model, is_old_model_retired
from promptreg_nb.pipeline.targets import RecordedTarget, forecast_calls
from promptreg_nb.suite.variants.variant import Variant

# A judge request with its response takes over 4 kB, several times the size of the graded sample.
_JUDGE_CHUNK_SIZE = 20_000

type SamplesBySide = Pair[dict[str, list[Sample]]]


def generate_rows(
    context: RunContext,
    grader: Grader,
    cases: Sequence[Case],
    variants: Pair[Variant],
    *,
    repeats: int,
    use_prefetch: bool = True,
    baseline_path: Path | None = None,
) -> list[SampleRow]:
    """Return the ungraded rows of `cases`. With `use_prefetch`, judging starts while replies are still pending.

    If old's model is no longer served, its replies come from the cache or from the baseline at `baseline_path`.
    """
    side_requests = list_initial_requests(cases, variants, repeats)
    requests = list(dict.fromkeys(request for _, request in side_requests))
    try:
        require_models_ready(context, grader, variants, cases)
    except InputError:
        # A missing judge API key must be detected before any generator call, but a cached run needs no key.
        if not all(context.client.get_cached_responses(forecast_calls(context, requests)[0])):
            raise
    record_same_code_run(context, variants, requests)
    optional = dict.fromkeys(request for request in requests if _uses_baseline_model(request, variants.new))
    required = [request for request in requests if request not in optional]
    prefetch = create_judge_prefetch(context, grader, required) if use_prefetch else None
    try:
        samples = generate_samples(context, required, use_batch=context.use_batch, prefetch=prefetch)
    except ModelUnavailableError as error:
        if not is_old_model_retired(error, variants):
            raise
        samples = generate_without_old_model(context, required, variants.old, baseline_path, error)
    samples += _generate_with_baseline_model(context, list(optional))
    by_request = dict(zip([*required, *optional], samples, strict=True))
    return [
        SampleRow(side, request.resolved_case, by_request[request].copy_ungraded()) for side, request in side_requests
    ]


def require_models_ready(context: RunContext, grader: Grader, variants: Pair[Variant], cases: Sequence[Case]) -> None:
    """Raise InputError for a missing key, URL or price. A baseline is exempt, since it has its replies."""
    generators = [variants[side].generator for side in SIDES if variants[side].kind != "baseline"]
    simulators = {id(case.environment): case.environment.simulator for case in cases if case.environment}
    is_played = variants.old.can_generate or variants.new.can_generate
    settings = [*generators, grader.judge, *(simulators.values() if is_played else ())]
    context.client.validate_settings(filter(None, settings), use_batch=context.use_batch)


def judge_rows(context: RunContext, grader: Grader, rows: Sequence[SampleRow]) -> None:
    """Add the judge's findings and the final state to rows that code has checked."""
    vetoed_case_ids = find_vetoed_on_both_sides(rows)
    # Batches are submitted together, since each chunk would wait for hours.
    chunks = [rows] if context.use_batch else list(batched(rows, _JUDGE_CHUNK_SIZE, strict=False))
    vetoed_votes: list[JudgeVotes] = []
    for number, chunk in enumerate(chunks, 1):
        vetoed_votes += filter(
            lambda votes: votes.sample.vetoes,
            judge_samples(
                context.client,
                grader,
                [(row.case, row.sample) for row in chunk],
                vetoed_case_ids=vetoed_case_ids,
                task="Judging" if len(chunks) == 1 else f"Judging, part {number} of {len(chunks)}",
                use_batch=context.use_batch,
            ),
        )
    # Evaluated again, since the judged vetoes are known only now.
    grade_vetoed_samples(vetoed_votes, find_vetoed_on_both_sides(rows))
    for row in rows:
        row.sample.update_state()


def find_vetoed_on_both_sides(rows: Sequence[SampleRow]) -> set[str]:
    """Return the ids of the cases that have a veto on each side so far."""
    old, new = ({row.case.case_id for row in rows if row.side == side and row.sample.vetoes} for side in SIDES)
    return old & new


def group_by_side(rows: Sequence[SampleRow]) -> SamplesBySide:
    """Return each side's samples by case id."""
    samples: SamplesBySide = Pair(defaultdict(list), defaultdict(list))
    for row in rows:
        samples[row.side][row.case.case_id].append(row.sample)
    return samples


def list_reply_pairs(cases: Sequence[Case], variants: Pair[Variant], samples: SamplesBySide) -> list[ReplyPair]:
    """Return the pairs of replies that a pairwise judge compares."""
    return [
        (case, *pair)
        for case in cases
        for pair in pair_samples(variants, samples.old[case.case_id], samples.new[case.case_id])
    ]


def _uses_baseline_model(request: SampleRequest, new: Variant) -> bool:
    """Return whether `request` is for a baseline whose model differs from that of `new`."""
    generator = request.variant.get_producer(request.case).generator
    if request.variant.kind != "baseline" or not generator:
        return False
    return not (new.generator and generator.identity == new.generator.identity)


def _generate_with_baseline_model(context: RunContext, requests: Sequence[SampleRequest]) -> list[Sample]:
    """Return the samples of `requests`. A baseline's model may be retired, which must not stop the run."""
    try:
        return generate_samples(context, requests, use_batch=context.use_batch)
    except (EndpointError, InputError) as error:
        target = RecordedTarget(f"the baseline has no reply for this, and its model can't be asked. {error}")
        return build_samples(list(zip(requests, target.generate_replies(requests, ""), strict=True)))

"""Generates and grades samples. The gate, blame, ablation, calibration and the workbench all use these functions."""

from collections.abc import Collection, Sequence

from promptreg_nb.domain.sample import Sample
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.judge import CaseSample, grade_vetoed_samples, judge_samples
from promptreg_nb.pipeline.checking import check_samples
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.generation import generate_samples
from promptreg_nb.pipeline.requests import SampleRequest


def sample_variants(
    context: RunContext,
    grader: Grader,
    requests: Sequence[SampleRequest],
    *,
    task: str,
    use_judge: bool = True,
    vetoed_case_ids: Collection[str] = (),
) -> list[Sample]:
    """Return a graded sample for each request. The keyword arguments are those of `grade_samples`."""
    samples = generate_samples(context, requests, task=f"{task}, generating")
    return grade_samples(
        context,
        grader,
        [(request.resolved_case, sample) for request, sample in zip(requests, samples, strict=True)],
        task=f"{task}, judging",
        use_judge=use_judge,
        purposes=[request.purpose for request in requests],
        vetoed_case_ids=vetoed_case_ids,
    )


def grade_samples(
    context: RunContext,
    grader: Grader,
    replies: Sequence[CaseSample],
    *,
    task: str = "Judging",
    use_checks: bool = True,
    use_judge: bool = True,
    purposes: Sequence[str] | None = None,
    vetoed_case_ids: Collection[str] = (),
) -> list[Sample]:
    """Return graded copies of `replies`, by code if `use_checks` and by the judge if `use_judge`.

    The same text under another purpose or sample index is judged again. A vetoed reply gets judged checks and scores
    only if its case is in `vetoed_case_ids`.
    """
    copies = [(case, sample.copy_ungraded()) for case, sample in replies]
    if use_checks:
        check_samples(grader, copies)
    if use_judge:
        votes = judge_samples(
            context.client, grader, copies, purposes=purposes, vetoed_case_ids=vetoed_case_ids, task=task
        )
        grade_vetoed_samples(votes, vetoed_case_ids)
    for _, sample in copies:
        sample.update_state()
    return [sample for _, sample in copies]

"""Estimates the calls and the cost of a repair without making a call."""

from collections.abc import Sequence
from dataclasses import dataclass

from promptreg_nb.analysis.blame.edits import VariantDiff
from promptreg_nb.analysis.blame.search import estimate_sample_count
from promptreg_nb.analysis.blame.tracer import build_traced_changes
from promptreg_nb.analysis.repair.diagnosis import Diagnosis, list_open_regressions
from promptreg_nb.analysis.repair.limits import SearchLimits
from promptreg_nb.analysis.repair.proposer import Proposer
from promptreg_nb.analysis.repair.screening import MAX_SCREENED_CHANGES, MAX_VERIFIED_REGRESSIONS
from promptreg_nb.analysis.repair.slots import Slot
from promptreg_nb.domain.report import Report
from promptreg_nb.pipeline.planning import estimate_samples
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.requests import SampleRequest

# The typical number of samples of one change in screening and in verification, and of a case in one gate.
_SCREENING_SAMPLES, _VERIFICATION_SAMPLES, _GATE_SAMPLES = 1.5, 3, 1.3
# The estimate assumes that this many candidates for each slot are screened on the whole suite.
_FINALIST_COUNT = 2
_MAX_PRICED_CASES = 50


@dataclass(frozen=True, slots=True)
class RepairEstimate:
    """The calls of a search that uses half of its rounds."""

    generator_calls: int
    # An upper bound: the judge is not called for a rule that code decides.
    judge_calls: int
    proposer_calls: int
    # US dollars; None if a price is unknown.
    cost_range: tuple[float, float] | None

    @property
    def call_count(self) -> int:
        return self.generator_calls + self.judge_calls + self.proposer_calls


def estimate_search(
    prepared: PreparedRun,
    run: Report,
    diagnosis: Diagnosis,
    proposer: Proposer,
    limits: SearchLimits,
    holdout_count: int,
) -> RepairEstimate:
    """Estimate what remains after `diagnosis`."""
    slots = diagnosis.list_open_slots()
    sample_count = _count_search_samples(prepared, slots, len(diagnosis.fixes), limits, holdout_count)
    return _build_estimate(prepared, run, proposer, slots, limits, sample_count)


def estimate_repair(
    prepared: PreparedRun, run: Report, proposer: Proposer, limits: SearchLimits, holdout_count: int
) -> RepairEstimate:
    """Estimate all calls after those of `run`, assuming one culprit and no cached call."""
    suite = prepared.suite
    case_ids = {case.case_id for case in suite.cases}
    regressions, fixes = (
        build_traced_changes(
            prepared.grader,
            suite.cases,
            run.cases,
            [each for each in changes if each.case_id in case_ids],
            is_fix=is_fix,
        )
        for changes, is_fix in (
            (list_open_regressions(run.regressions), False),
            ([fix for fix in run.fixes if fix.status != "flaky"], True),
        )
    )
    slots = [Slot(regressions=regressions, fixes=fixes)]
    sample_count = _count_search_samples(prepared, slots, len(fixes), limits, holdout_count)
    edits = VariantDiff(suite.variants.old, suite.new).edits
    if any(edit.kind != "setting" for edit in edits):
        sample_count += estimate_sample_count(len(edits), len(regressions)) + estimate_sample_count(1, len(fixes))
        sample_count += _GATE_SAMPLES * len(suite.cases) * suite.repeats
    return _build_estimate(prepared, run, proposer, slots, limits, sample_count)


def _count_proposals(limits: SearchLimits) -> int:
    return limits.proposal_count * max(1, limits.round_count // 2)


def _count_search_samples(
    prepared: PreparedRun, slots: Sequence[Slot], fix_count: int, limits: SearchLimits, holdout_count: int
) -> float:
    case_count, repeats = len(prepared.suite.cases), prepared.suite.repeats
    count = _GATE_SAMPLES * repeats * (case_count + 2 * holdout_count) + _VERIFICATION_SAMPLES * fix_count
    for slot in slots:
        screened_count = len(slot.regressions[:MAX_SCREENED_CHANGES]) + len(slot.fixes[:MAX_SCREENED_CHANGES])
        count += _SCREENING_SAMPLES * screened_count * _count_proposals(limits) + _FINALIST_COUNT * case_count
        count += _VERIFICATION_SAMPLES * len(slot.regressions[:MAX_VERIFIED_REGRESSIONS])
    return count


def _build_estimate(
    prepared: PreparedRun,
    run: Report,
    proposer: Proposer,
    slots: Sequence[Slot],
    limits: SearchLimits,
    sample_count: float,
) -> RepairEstimate:
    context, suite = prepared.context, prepared.suite
    replies = {result.case_id: result.new[0] for result in run.cases if result.new and result.new[0].reply is not None}
    cases = suite.cases[:: max(1, len(suite.cases) // _MAX_PRICED_CASES)]
    requests = [(SampleRequest(suite.new, case, purpose="estimate"), replies.get(case.case_id)) for case in cases]
    samples, factor = estimate_samples(context, prepared.grader, requests), sample_count / len(cases)
    proposer_requests = [
        each for slot in slots for each in proposer.build_requests(slot, [], 0, _count_proposals(limits))
    ]
    proposals = context.client.estimate_cost(proposer_requests)
    costs = [samples.cost_low, samples.cost_high, proposals.cost_low, proposals.cost_high]
    cost_range = None
    if not suite.new.app and None not in costs:
        samples_low, samples_high, proposals_low, proposals_high = (cost or 0.0 for cost in costs)
        cost_range = (samples_low * factor + proposals_low, samples_high * factor + proposals_high)
    judge_call_count = max(0, samples.calls + samples.reused - (0 if suite.new.app else len(cases)))
    return RepairEstimate(round(sample_count), round(judge_call_count * factor), len(proposer_requests), cost_range)

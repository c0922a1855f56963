"""The verdict of a run whose judge performed at chance level in calibration."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from promptreg_nb.domain.comparison import SIDES, CaseResult, Comparison, GateResult, Pair
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.sample import Sample
from promptreg_nb.gate.reason_text import build_gate_result
from promptreg_nb.gate.sampler import ConfirmationRequest


def decide_without_judge(comparison: Comparison, warning: str, rerun_gate: Callable[..., Comparison]) -> GateResult:
    """Return the failure that remains without the judge's findings, or else an inconclusive verdict.

    `rerun_gate(samples, sample_fn=...)` receives only samples that `comparison` holds, so no model is called.
    """
    if not any(map(_has_judged_findings, comparison.cases)):
        return comparison.gate
    results = {result.case_id: result for result in comparison.cases}

    def replay_sample(request: ConfirmationRequest) -> Sample:
        samples = results[request.case_id].get_confirmation_samples(request.side)
        if request.sample_index < len(samples):
            return _remove_judged_findings(samples[request.sample_index])
        return Sample(request.case_id, request.sample_index, state="error", error="not drawn")

    def replay_samples(requests: Sequence[ConfirmationRequest]) -> list[Sample]:
        return list(map(replay_sample, requests))

    if comparison.gate.verdict == "fail":
        old, new = (
            {key: list(map(_remove_judged_findings, result.get_samples(side))) for key, result in results.items()}
            for side in SIDES
        )
        if (gate := rerun_gate(Pair(old, new), sample_fn=replay_samples).gate).verdict == "fail":
            return gate
    reasons = [Reason("unreliable_judge", {"warning": warning})]
    if comparison.gate.verdict != "pass":
        reasons += comparison.gate.reason_data
    return build_gate_result("inconclusive", reasons, shared_vetoes=comparison.gate.shared_vetoes)


def _has_judged_findings(result: CaseResult) -> bool:
    return bool(result.preferences) or any(
        any(finding.by == "judge" for finding in sample.vetoes + sample.cleared)
        or any(check.by == "judge" for check in sample.checks)
        for sample in result.old + result.new
    )


def _remove_judged_findings(sample: Sample) -> Sample:
    if sample.state == "error":
        return sample
    vetoes = [veto for veto in sample.vetoes if veto.by != "judge"]
    checks = [check for check in sample.checks if check.by != "judge"]
    stripped = replace(sample, vetoes=vetoes, checks=checks, scores={}, total=None, vetoed_total=None)
    stripped.update_state()
    return stripped

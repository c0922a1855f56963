"""Confirms fixes, by the test for regressions with the sides swapped."""

from collections.abc import Sequence
from dataclasses import replace

from promptreg_nb.domain.comparison import CaseResult
from promptreg_nb.gate.confirmation import RegressionCandidate, confirm_candidates
from promptreg_nb.gate.sampler import ConfirmationSampler

# Further fixes stay unconfirmed, since they can't change the verdict.
_MAX_TESTED_FIXES = 50


def confirm_fixes(fixes: Sequence[RegressionCandidate], sampler: ConfirmationSampler, max_case_drop: float) -> None:
    """Set the status of `fixes`, whose deltas have the direction "better"."""
    if not sampler.can_sample_old:
        return
    tested = sorted(fixes, key=lambda fix: (-fix.delta.size, fix.result.case_id))[:_MAX_TESTED_FIXES]
    swapped = [RegressionCandidate(_swap_sides(fix.result), replace(fix.delta, direction="worse")) for fix in tested]
    confirm_candidates(swapped, sampler.swap_sides(), max_case_drop, lambda _: False)
    for fix, candidate in zip(tested, swapped, strict=True):
        fix.status, fix.sample_count, fix.remark = candidate.status, candidate.sample_count, candidate.remark


def _swap_sides(result: CaseResult) -> CaseResult:
    """Return a view that shares the sample lists of `result`, so that new samples are added to both."""
    return replace(
        result, old=result.new, new=result.old, confirm_old=result.confirm_new, confirm_new=result.confirm_old
    )

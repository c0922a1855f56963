"""Samples critical cases several times, and decides which of new's failures on them fail the run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from promptreg_nb.domain.comparison import CaseResult, SideName
from promptreg_nb.gate.rule_failures import FailureCount
from promptreg_nb.gate.sampler import ConfirmationSampler

# Samples of new for every critical case, first samples included.
CRITICAL_SAMPLE_COUNT = 4
# The totals to which a case with a failure is sampled.
_SAMPLE_COUNTS = (CRITICAL_SAMPLE_COUNT, 8, 20)
# With fewer samples than this, nothing shows that a failure is rare.
_MIN_CLEARING_SAMPLES = 8
_MIN_RECURRENCE_COUNT = 3
_MIN_RECURRENCE_RATE = 0.1


@dataclass(frozen=True)
class CriticalFindings:
    failed: list[CaseResult] = field(default_factory=list)
    # Cases with a failure that is rare, or that old has about as often.
    cleared: list[CaseResult] = field(default_factory=list)
    # Cases with no failure, whose further samples ended in errors.
    unsampled: list[CaseResult] = field(default_factory=list)


def examine_critical_cases(
    results: Sequence[CaseResult], sampler: ConfirmationSampler, *, can_resample: bool
) -> CriticalFindings:
    """Classify the critical cases of `results`. Without `can_resample`, one failure of new fails its case."""
    findings, critical = CriticalFindings(), [result for result in results if result.critical]
    # Further samples of a case with an error would end in the same error.
    pending = [result for result in critical if can_resample and result.outcome != "error"]
    pending_ids = {result.case_id for result in pending}
    findings.failed.extend(
        result for result in critical if result.case_id not in pending_ids and _count_failures(result, "new", 0).failed
    )
    for count in _SAMPLE_COUNTS:
        _ensure_total(sampler, pending, "new", count)
        undecided = []
        for result in pending:
            failures = _count_failures(result, "new", count)
            if failures.failed >= CRITICAL_SAMPLE_COUNT and failures.rate > 0.5:
                findings.failed.append(result)
            elif failures.failed:
                undecided.append(result)
            elif any(sample.state == "error" for sample in result.confirm_new):
                findings.unsampled.append(result)
        pending = undecided
    total = _SAMPLE_COUNTS[-1]
    _ensure_total(
        sampler, [result for result in pending if _recurs(_count_failures(result, "new", total))], "old", total
    )
    for result in pending:
        is_cleared = _is_cleared(_count_failures(result, "old", total), _count_failures(result, "new", total))
        (findings.cleared if is_cleared else findings.failed).append(result)
    return findings


def _ensure_total(sampler: ConfirmationSampler, results: Sequence[CaseResult], side: SideName, total: int) -> None:
    """Sample `side` of each of `results` up to `total`, first samples included."""
    for repeats in sorted({len(result.get_samples(side)) for result in results}):
        group = (result for result in results if len(result.get_samples(side)) == repeats)
        sampler.ensure_samples(group, min(total - repeats, sampler.max_samples), [side])


def _count_failures(result: CaseResult, side: SideName, total: int) -> FailureCount:
    initial = result.get_samples(side)
    samples = initial + result.get_confirmation_samples(side)[: max(0, total - len(initial))]
    states = [sample.state for sample in samples if sample.state != "error"]
    return FailureCount(len(states) - states.count("passed"), len(states))


def _recurs(failures: FailureCount) -> bool:
    return failures.failed >= _MIN_RECURRENCE_COUNT and failures.rate >= _MIN_RECURRENCE_RATE


def _is_cleared(old: FailureCount, new: FailureCount) -> bool:
    """Return whether new's failures are rare, or about as frequent as old's and fewer than half."""
    if new.decided < _MIN_CLEARING_SAMPLES or new.rate >= 0.5:
        return False
    # One of new's failures is the one that started this test.
    is_similar = old.decided >= _MIN_CLEARING_SAMPLES and (new.failed - 1) / new.decided <= 2 * old.rate
    return is_similar or not _recurs(new)

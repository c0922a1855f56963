"""Tests whether a variant meets the rules of some regressions and fixes, by sequential probability ratio tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from promptreg_nb.analysis.blame.tracer import TracedChange
from promptreg_nb.domain.sample import Sample
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.pipeline.sampling import sample_variants
from promptreg_nb.suite.variants.variant import Variant

# Pass rates are clipped to this range, so that no single sample can reject a variant.
_MIN_RATE, _MAX_RATE = 0.1, 0.9
_MIN_RATE_GAP = 0.2


@dataclass(frozen=True, slots=True)
class StoppingRule:
    """The likelihood ratios at which a rule counts as met and as not met. At `max_samples`, the likelier is taken."""

    accept_ratio: float
    reject_ratio: float
    max_samples: int


# For a clear change: one pass accepts, and two more failures than passes reject.
SCREENING_RULE = StoppingRule(5, 50, 6)
# No later step of screening looks at fixes, so a lead of two is needed either way.
FIX_SCREENING_RULE = StoppingRule(50, 50, 6)
# For a clear change: a lead of three samples decides.
VERIFICATION_RULE = StoppingRule(100, 100, 20)


class SamplingError(Exception):
    """A sample has an error, so the variant can't be assessed."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A change whose rule a variant does not meet, with a reply that shows it."""

    change: TracedChange
    sample: Sample


class _RatioTest:
    """Compares two hypotheses: the variant meets the rule as often as the better side of the run, or as the worse."""

    def __init__(self, change: TracedChange, rule: StoppingRule) -> None:
        self.change, self._rule = change, rule
        result = change.result
        old_rate = _estimate_pass_rate(change, result.old + result.confirm_old)
        new_rate = _estimate_pass_rate(change, result.new + result.confirm_new)
        high, low = (new_rate, old_rate) if change.is_fix else (old_rate, new_rate)
        high = min(_MAX_RATE, max(0.5, high))
        low = max(_MIN_RATE, min(low, high - _MIN_RATE_GAP))
        self._pass_weight, self._failure_weight = math.log(high / low), math.log((1 - high) / (1 - low))
        self._log_ratio, self._sample_count = 0.0, 0
        self._failed_sample: Sample | None = None

    def record_sample(self, sample: Sample) -> None:
        self._sample_count += 1
        # A veto leaves a check undecided, which is no evidence that it is met.
        if self.change.is_rule_met(sample):
            self._log_ratio += self._pass_weight
        else:
            self._log_ratio += self._failure_weight
            self._failed_sample = sample

    @property
    def is_decided(self) -> bool:
        is_open = -math.log(self._rule.reject_ratio) < self._log_ratio < math.log(self._rule.accept_ratio)
        return not is_open or self._sample_count >= self._rule.max_samples

    @property
    def failure(self) -> Failure | None:
        is_rejected = self.is_decided and self._log_ratio <= 0
        return Failure(self.change, self._failed_sample) if is_rejected and self._failed_sample else None


def find_failures(
    prepared: PreparedRun, variant: Variant, changes: Sequence[TracedChange], rule: StoppingRule, task: str
) -> list[Failure]:
    """Return the `changes` whose rule `variant` does not meet. Sampling ends early once a regression is among them.

    The samples are the first ones of the variant's series, so the gate in that series reuses one for each case.
    """
    pending = tests = [_RatioTest(change, rule) for change in changes]
    sample_index = 0
    while pending:
        samples = _sample_cases(prepared, variant, [test.change for test in pending], sample_index, task)
        for test in pending:
            test.record_sample(samples[test.change.case.case_id])
        if any(test.failure and not test.change.is_fix for test in pending):
            break
        pending = [test for test in pending if not test.is_decided]
        sample_index += 1
    return [test.failure for test in tests if test.failure]


def list_case_ids(changes: Sequence[TracedChange]) -> list[str]:
    return list(dict.fromkeys(change.case.case_id for change in changes))


def _sample_cases(
    prepared: PreparedRun, variant: Variant, changes: Sequence[TracedChange], sample_index: int, task: str
) -> dict[str, Sample]:
    """Return one sample for each case of `changes`, by case id. The judge is called only where a rule needs it."""
    cases = {change.case.case_id: change.case for change in changes}
    judged_ids = {change.case.case_id for change in changes if change.needs_judge}
    vetoed_ids = {change.case.case_id for change in changes if change.result.outcome == "both_vetoed"}
    samples: list[Sample] = []
    for use_judge in (False, True):
        requests = [
            SampleRequest(variant, case, sample_index)
            for case_id, case in cases.items()
            if (case_id in judged_ids) == use_judge
        ]
        if requests:
            samples += sample_variants(
                prepared.context, prepared.grader, requests, task=task, use_judge=use_judge, vetoed_case_ids=vetoed_ids
            )
    if error := next((sample.error for sample in samples if sample.error), None):
        raise SamplingError(error)
    return {sample.case_id: sample for sample in samples}


def _estimate_pass_rate(change: TracedChange, samples: Sequence[Sample]) -> float:
    """Return the posterior mean under the Jeffreys prior."""
    outcomes = [is_met for sample in samples if (is_met := change.is_rule_met(sample)) is not None]
    return (sum(outcomes) + 0.5) / (len(outcomes) + 1)

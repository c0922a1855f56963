"""Tests each regression candidate on fresh samples, until it is confirmed or does not recur."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from promptreg_nb.domain.comparison import CaseResult, Change, ConfirmationStatus, Pair
from promptreg_nb.domain.sample import Sample
from promptreg_nb.gate.rule_deltas import RuleDelta, compute_rate_gaps, describe_delta
from promptreg_nb.gate.rule_failures import FailureCount, count_failures, count_failures_by_item
from promptreg_nb.gate.sampler import ConfirmationSampler
from promptreg_nb.gate.totals import compute_mean_drop, list_comparable_totals
from promptreg_nb.stats.significance import compute_binomial_p, compute_fisher_p, find_median_threshold
from promptreg_nb.utils.i18n import join_texts, translate_lazy

# The family-wise false positive rate. It is divided among candidates and interim analyses (Bonferroni).
_ALPHA = 0.04
# Sample counts per side at which a candidate may be dismissed. Stopping for futility can't cause a false positive.
_SAMPLE_COUNTS = (2, 4, 6, 10, 14, 20, 30, 60, 120, 250, 500)
# The sample counts at which it may also be confirmed.
_INTERIM_COUNTS = (6, 10, 20, 30, 60, 120, 250, 500)
# A candidate is dismissed if new's fresh failure rate exceeds old's by less than this.
_MIN_INTERIM_GAP = 0.25
# The same at the sample limit. A wider gap is never dismissed, even if it is not significant.
_MIN_FINAL_GAP = 0.5
# The failure rate that new must reach if old can't be resampled.
_MIN_ONE_SIDED_RATE = 0.9
# Fresh samples of old that are requested for a rule that both sides failed.
_MAX_OLD_RETRIES = 3
# Up to this many regressed cases are tested in one batch. More go in growing batches, until the verdict is decided.
_MAX_SINGLE_BATCH = 50
_FIRST_BATCH_SIZE = 20
_BATCH_GROWTH_FACTOR = 8
# The first batch size and the growth factor if only the verdict is needed, which one confirmed case decides.
_MINIMAL_BATCH_SIZE = 2


@dataclass(slots=True)
class RegressionCandidate:
    """A change in one rule on one case, or a rule that both sides failed and that may turn out to be a regression."""

    result: CaseResult
    delta: RuleDelta
    # The note of the matching `gate.accept` entry.
    acceptance_note: str | None = None
    status: ConfirmationStatus = "unconfirmed"
    # The number of fresh samples per side that `status` is based on.
    sample_count: int = 0
    remark: str = ""

    @property
    def is_regression(self) -> bool:
        return self.delta.direction == "worse" or (self.sample_count > 0 and self.status != "flaky")

    def to_change(self) -> Change:
        result, delta = self.result, self.delta
        fresh_old, fresh_new = result.confirm_old[: self.sample_count], result.confirm_new[: self.sample_count]
        parts = [describe_delta(delta, result.old, result.new)]
        if any(sample.state != "error" for sample in fresh_new):
            parts.append(translate_lazy(t"resampled, {describe_delta(delta, fresh_old, fresh_new)}"))
        if self.remark:
            parts.append(self.remark)
        return Change(
            result.case_id, delta.rule, self.status, join_texts(parts, "statements"), self.acceptance_note, delta.items
        )


def confirm_candidates(
    candidates: Sequence[RegressionCandidate],
    sampler: ConfirmationSampler,
    max_case_drop: float,
    is_decided: Callable[[list[RegressionCandidate]], bool],
    *,
    fail_fast: bool = False,
) -> None:
    """Set the status of `candidates`, in batches, until `is_decided(batch)` says that the verdict can't change.

    With `fail_fast`, batches are small, and there is none if the verdict is already decided.
    """
    testable = [candidate for candidate in candidates if sampler.can_sample_old or candidate.delta.direction == "worse"]
    by_case: dict[str, list[RegressionCandidate]] = {}
    # Accepted candidates keep their share of the false positive rate, so that accepting one changes no other's status.
    for candidate in sorted((each for each in testable if each.acceptance_note is None), key=_get_priority):
        by_case.setdefault(candidate.result.case_id, []).append(candidate)
    pending = list(by_case.values())
    sequential_test = _SequentialTest(sampler, max_case_drop, len(testable))
    regressed_count = sum(group[0].delta.direction == "worse" for group in pending)
    batch_size = _MAX_SINGLE_BATCH if regressed_count <= _MAX_SINGLE_BATCH else _FIRST_BATCH_SIZE
    batch_size, growth_factor = (_MINIMAL_BATCH_SIZE,) * 2 if fail_fast else (batch_size, _BATCH_GROWTH_FACTOR)
    while pending and not (fail_fast and is_decided([])):
        batch, pending = [candidate for group in pending[:batch_size] for candidate in group], pending[batch_size:]
        sequential_test.test_batch(batch)
        if is_decided(batch):
            break
        batch_size *= growth_factor
    for group in pending:
        for candidate in group:
            candidate.remark = translate_lazy("not resampled, since the verdict does not depend on it")


def _get_priority(candidate: RegressionCandidate) -> tuple[bool, bool, bool, float]:
    delta = candidate.delta
    return delta.direction != "worse", not delta.is_veto, not candidate.result.critical, -delta.size


class _SequentialTest:
    """A group sequential test of each candidate, with early stopping for significance and for futility."""

    def __init__(self, sampler: ConfirmationSampler, max_case_drop: float, candidate_count: int) -> None:
        self._sampler = sampler
        self._max_case_drop = max_case_drop
        self._sample_counts = [*(count for count in _SAMPLE_COUNTS if count < sampler.max_samples), sampler.max_samples]
        analysis_count = 1 + sum(count < sampler.max_samples for count in _INTERIM_COUNTS)
        self._candidate_alpha = _ALPHA / max(1, candidate_count)
        self._analysis_alpha = self._candidate_alpha / analysis_count

    def test_batch(self, candidates: Sequence[RegressionCandidate]) -> None:
        shared_failures = [candidate for candidate in candidates if candidate.delta.direction == "both broken"]
        pending = [candidate for candidate in candidates if candidate.delta.direction == "worse"]
        pending += self._find_masked_regressions(shared_failures)
        for previous_count, count in zip([0, *self._sample_counts], self._sample_counts, strict=False):
            self._sampler.ensure_samples((candidate.result for candidate in pending), count)
            pending = [candidate for candidate in pending if not self._update_status(candidate, previous_count, count)]

    def _find_masked_regressions(self, pending: list[RegressionCandidate]) -> list[RegressionCandidate]:
        """Return the candidates in `pending` whose rule a fresh sample of old meets.

        Old's first reply is cached, so a chance failure in it would mask the regression in every run.
        """
        masked = []
        for count in range(1, min(_MAX_OLD_RETRIES, self._sampler.max_samples) + 1):
            self._sampler.ensure_samples((candidate.result for candidate in pending), count, ["old"])
            outcomes = [(candidate, _is_met_only_by_old(candidate)) for candidate in pending]
            masked += [candidate for candidate, is_met in outcomes if is_met]
            pending = [candidate for candidate, is_met in outcomes if not is_met]
        return masked

    def _update_status(self, candidate: RegressionCandidate, previous_count: int, count: int) -> bool:
        """Test `candidate` on its first `count` fresh samples. Return True if it needs no more samples."""
        result, can_sample_old = candidate.result, self._sampler.can_sample_old
        sides = [result.confirm_new, result.confirm_old] if can_sample_old else [result.confirm_new]
        is_aborted = any(all(sample.state == "error" for sample in side[previous_count:count]) for side in sides)
        is_final = count == self._sampler.max_samples and not is_aborted
        run_test = self._test_against_fresh_old if can_sample_old else self._test_against_stored_old
        status = run_test(candidate, count, is_final)
        candidate.sample_count = count
        can_confirm = is_final or is_aborted or count in _INTERIM_COUNTS
        # A regression that was observed over several repeats gets more samples before it is dismissed.
        can_dismiss = is_final or (not is_aborted and count >= min(10, 2 * len(result.new)))
        if (status == "confirmed" and can_confirm) or (status == "flaky" and can_dismiss):
            candidate.status = status
        elif is_aborted:
            candidate.remark = translate_lazy("no more samples were available")
        elif count >= _INTERIM_COUNTS[0] and not all(_is_measured(side[:count], candidate.delta) for side in sides):
            candidate.remark = translate_lazy("vetoes left nothing to compare")
        elif is_final:
            candidate.remark = translate_lazy(t"gate.confirm allows {count} samples, too few to tell")
        else:
            return False
        return True

    def _test_against_fresh_old(self, candidate: RegressionCandidate, count: int, is_final: bool) -> ConfirmationStatus:
        old, new, delta = candidate.result.confirm_old[:count], candidate.result.confirm_new[:count], candidate.delta
        if delta.kind != "total":
            # Items with equal counts are one test.
            pairs = set(count_failures_by_item(old, new, delta.rule, delta.kind).values())
            return _combine_statuses([self._run_fisher_test(pair, count, is_final, len(pairs)) for pair in pairs])
        old_totals, new_totals = list_comparable_totals(old), list_comparable_totals(new)
        if not old_totals or not new_totals:
            return "unconfirmed"
        drop = compute_mean_drop(old_totals, new_totals)
        # The mean of a few totals is noisy, so the threshold rises to `max_case_drop` as `count` grows.
        if drop <= self._max_case_drop * (1 if is_final else min(1, 0.5 + count / 40)):
            return "flaky"
        median = find_median_threshold([*old_totals, *new_totals])
        failures = Pair(_count_below(old_totals, median), _count_below(new_totals, median))
        status = self._run_fisher_test(failures, count, is_final, 1)
        return "unconfirmed" if status == "confirmed" and drop <= self._max_case_drop else status

    def _run_fisher_test(
        self, failures: Pair[FailureCount], count: int, is_final: bool, test_count: int
    ) -> ConfirmationStatus:
        """Apply Fisher's exact test. `test_count` tests share the candidate's false positive rate (Bonferroni)."""
        old, new = failures.old, failures.new
        if min(old.decided, new.decided) < min(2, count):
            return "unconfirmed"
        p_value, gap = test_count * compute_fisher_p(*new, *old), round(new.rate - old.rate, 6)
        if p_value <= self._analysis_alpha:
            return "confirmed"
        if new.rate == 1 and count < _INTERIM_COUNTS[0] and not is_final:
            # Old's early failures may be chance, and new has not met the rule once.
            return "unconfirmed"
        min_gap = _MIN_FINAL_GAP if is_final else _MIN_INTERIM_GAP
        return "flaky" if gap < min_gap and p_value > self._candidate_alpha else "unconfirmed"

    def _test_against_stored_old(
        self, candidate: RegressionCandidate, count: int, is_final: bool
    ) -> ConfirmationStatus:
        """Confirm only a case that new nearly always fails, because old's stored reply may have passed by chance."""
        result, delta, fresh = candidate.result, candidate.delta, candidate.result.confirm_new[:count]
        if delta.kind == "total":
            threshold = fmean(list_comparable_totals(result.old)) - self._max_case_drop
            return self._run_binomial_test(_count_below(list_comparable_totals(fresh), threshold), 0.5, is_final, 1)
        stored = count_failures_by_item(result.old, result.new, delta.rule, delta.kind)
        pairs = {
            Pair(stored[items].old, count_failures(fresh, delta.rule, delta.kind, items))
            for items in compute_rate_gaps(stored, "worse") or [()]
        }
        return _combine_statuses(
            [self._run_binomial_test(pair.new, _estimate_null_rate(pair.old), is_final, len(pairs)) for pair in pairs]
        )

    def _run_binomial_test(
        self, new: FailureCount, null_rate: float, is_final: bool, test_count: int
    ) -> ConfirmationStatus:
        """Apply the binomial test against the failure rate `null_rate`, as one of `test_count` tests."""
        if new.rate >= _MIN_ONE_SIDED_RATE:
            p_value = test_count * compute_binomial_p(*new, null_rate)
            return "confirmed" if p_value <= self._analysis_alpha else "unconfirmed"
        # Before the sample limit, one reply that meets the rule is not enough to dismiss the candidate.
        met_count = new.decided - new.failed
        return "flaky" if (is_final and met_count) or (met_count >= 2 and new.rate < 0.8) else "unconfirmed"


def _estimate_null_rate(old: FailureCount) -> float:
    """Return old's failure rate with Laplace smoothing, and at least 0.5."""
    return max(0.5, (old.failed + 1) / (old.decided + 2))


def _is_met_only_by_old(candidate: RegressionCandidate) -> bool:
    result, delta = candidate.result, candidate.delta
    failures = count_failures_by_item(result.confirm_old, result.new, delta.rule, delta.kind)
    return any(pair.new.rate == 1 and pair.old.failed < pair.old.decided for pair in failures.values())


def _combine_statuses(statuses: Sequence[ConfirmationStatus]) -> ConfirmationStatus:
    """Return "confirmed" if any item of the rule is, and "flaky" only if all are."""
    return "confirmed" if "confirmed" in statuses else "unconfirmed" if "unconfirmed" in statuses else "flaky"


def _count_below(values: Sequence[float], threshold: float) -> FailureCount:
    return FailureCount(sum(value < threshold for value in values), len(values))


def _is_measured(samples: Sequence[Sample], delta: RuleDelta) -> bool:
    """Return whether any of `samples` has a result for the rule of `delta`."""
    if delta.kind == "total":
        return bool(list_comparable_totals(samples))
    return bool(count_failures(samples, delta.rule, delta.kind).decided)

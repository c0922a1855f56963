"""Decides whether a veto that only new hit is due to the change.

It is, unless the evidence shows that old hits the veto about as often: first on the same case, then across the suite.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from promptreg_nb.domain.comparison import CaseResult, Pair
from promptreg_nb.domain.sample import Sample
from promptreg_nb.gate.rule_failures import FailureCount, get_violated_vetoes
from promptreg_nb.gate.rule_items import has_new_veto_hit
from promptreg_nb.gate.sampler import ConfirmationSampler
from promptreg_nb.gate.suite_drops import WaivedRules
from promptreg_nb.stats.significance import compute_binomial_p

# Fresh samples per side after which a case is examined again.
_CASE_SAMPLE_COUNTS = (6, 14, 30)
# With more affected cases than this the hits are diffuse, and the remaining cases get only the suite-wide test.
_MAX_RESAMPLED_CASES = 10
# This many hits of new on one case, with none of old, are attributed whatever the other cases show.
_RECURRENCE_COUNT = 6
# Fewer hits on one case are attributed if they are this unlikely at the suite-wide rate.
_RECURRENCE_LEVEL = 0.002
# Six hits of new against none of old.
_SIGNIFICANCE_LEVEL = 0.016
_MAX_ROUNDS = 20
# Per side. No further round starts above it, so that one rare hit does not multiply the cost of a large suite.
_MAX_POOLED_SAMPLES = 4000
# Per side. Fewer can't show that the rates are similar.
_MIN_POOLED_SAMPLES = 120
# Old has a known fault on a case if it hits the veto this often in samples that the suite-wide test does not count.
_KNOWN_FAULT_HIT_COUNT = 2


@dataclass(frozen=True, slots=True)
class BackgroundVeto:
    """A veto that both sides hit at a similar rate. The fields are the parameters of the reason "background_veto"."""

    rule: str
    old_hit_count: int
    old_sample_count: int
    new_hit_count: int
    new_sample_count: int


def list_new_vetoes(result: CaseResult, waived: WaivedRules) -> list[str]:
    """Return the unaccepted vetoes that a sample of new hits on this case, and no sample of old does."""
    new = result.new + result.confirm_new
    return [
        rule
        for rule in get_violated_vetoes(new)
        if rule not in waived.get(result.case_id, ()) and has_new_veto_hit(rule, result.old + result.confirm_old, new)
    ]


def find_background_vetoes(
    results: Sequence[CaseResult], waived: WaivedRules, sampler: ConfirmationSampler, confirmed_rules: Collection[str]
) -> list[BackgroundVeto]:
    """Resample until each veto with a new-only hit is decided, and return those that old hits about as often.

    `confirmed_rules` have a confirmed regression, so they need no further test.
    """
    if not (sampler.max_samples and sampler.can_sample_old):
        return []
    background, decided_rules = [], set(confirmed_rules)
    # The samples for one veto may hit another.
    while rules := {rule for result in results for rule in list_new_vetoes(result, waived)} - decided_rules:
        rule = min(rules)
        unwaived = [result for result in results if rule not in waived.get(result.case_id, ())]
        is_background = _VetoTest(rule, unwaived, sampler).is_background()
        # If every hit turned out to be shared on its own case, a later hit needs a test of its own.
        if is_background is not None:
            decided_rules.add(rule)
        if is_background:
            background.append(_summarize_background(rule, unwaived))
    return background


@dataclass(frozen=True)
class _VetoTest:
    rule: str
    results: Sequence[CaseResult]
    sampler: ConfirmationSampler

    def is_background(self) -> bool | None:
        """Return whether old hits the veto about as often, or None if old hits it on each of the same cases."""
        if _is_significant(self._count_pooled_hits(self.results, 0)) or self._recurs_on_one_case():
            return False
        if not self._list_new_only_cases():
            return None
        rate = self._estimate_shared_rate()
        # One hit is the one that selected the case.
        return rate is not None and all(
            compute_binomial_p(failures.failed - 1, failures.decided - 1, rate) > _RECURRENCE_LEVEL
            for failures in self._count_new_only_hits()
        )

    def _list_new_only_cases(self) -> list[CaseResult]:
        cases = (result for result in self.results if self.rule in list_new_vetoes(result, {}))
        return sorted(cases, key=lambda result: (-self._count_hits(result.new + result.confirm_new), result.case_id))

    def _count_hits(self, samples: Iterable[Sample]) -> int:
        return _count_hits(self.rule, samples)

    def _count_new_only_hits(self) -> Iterator[FailureCount]:
        """Yield, for each case that only new hits, how many of its samples hit a pattern that old does not."""
        for result in self._list_new_only_cases():
            old, new = result.old + result.confirm_old, result.new + result.confirm_new
            yield FailureCount(sum(has_new_veto_hit(self.rule, old, [sample]) for sample in new), len(new))

    def _recurs_on_one_case(self) -> bool:
        pending = self._list_new_only_cases()[:_MAX_RESAMPLED_CASES]
        for count in _CASE_SAMPLE_COUNTS:
            self.sampler.ensure_samples(pending, min(count, self.sampler.max_samples))
            if any(failures.failed >= _RECURRENCE_COUNT for failures in self._count_new_only_hits()):
                return True
            pending = [result for result in pending if self.rule in list_new_vetoes(result, {})]
        return False

    def _estimate_shared_rate(self) -> float | None:
        """Add rounds over all cases. Return the hit rate if the sides' are similar, or None if new's is higher."""
        initial_count = sum(min(len(result.old), len(result.new)) for result in self.results)
        for round_count in range(min(_MAX_ROUNDS, self.sampler.max_samples) + 1):
            self.sampler.ensure_samples(self.results, round_count)
            hits = self._count_pooled_hits(self._exclude_known_faults(round_count), round_count)
            sample_count = initial_count + round_count * len(self.results)
            if _is_significant(hits):
                return None
            # One of new's hits is the one that started this test.
            is_similar = hits.old and hits.new <= 2 * hits.old + 1 and sample_count >= _MIN_POOLED_SAMPLES
            if is_similar or self.sampler.is_exhausted or sample_count >= _MAX_POOLED_SAMPLES:
                break
        if not hits.old or hits.new > 3 * hits.old + 1:
            return None
        return min(0.5, (hits.old + hits.new) / (2 * sample_count))

    def _count_case_hits(self, result: CaseResult, round_count: int) -> Pair[int]:
        """Count hits in equally many samples of each side: the first ones, and `round_count` rounds."""
        repeats = min(len(result.old), len(result.new))
        old, new = (
            self._count_hits(initial[:repeats] + fresh[:round_count])
            for initial, fresh in ((result.old, result.confirm_old), (result.new, result.confirm_new))
        )
        return Pair(old, new)

    def _count_pooled_hits(self, results: Iterable[CaseResult], round_count: int) -> Pair[int]:
        """Count the hits on cases that only one side hit. A case that both sides hit is a known fault."""
        counts = [self._count_case_hits(result, round_count) for result in results]
        return Pair(
            sum(count.old for count in counts if not count.new), sum(count.new for count in counts if not count.old)
        )

    def _exclude_known_faults(self, round_count: int) -> list[CaseResult]:
        """Return the cases that one side hit, without those where old often hits the veto, which excuse no other case.

        Only samples after `round_count` decide that, for the hits of either side, so the counts stay unbiased.
        """
        counts = ((result, self._count_case_hits(result, round_count)) for result in self.results)
        one_sided = [result for result, hits in counts if bool(hits.old) != bool(hits.new)]
        if len(one_sided) > 2 * _MAX_RESAMPLED_CASES:
            return one_sided
        self.sampler.ensure_samples(one_sided, min(_CASE_SAMPLE_COUNTS[-1], self.sampler.max_samples), ["old"])
        return [
            result
            for result in one_sided
            if self._count_hits(result.confirm_old[round_count:]) < _KNOWN_FAULT_HIT_COUNT
            and self._count_case_hits(result, round_count).old < _KNOWN_FAULT_HIT_COUNT
        ]


def _count_hits(rule: str, samples: Iterable[Sample]) -> int:
    return sum(1 for sample in samples for veto in sample.vetoes if veto.id == rule)


def _is_significant(hits: Pair[int]) -> bool:
    return compute_binomial_p(hits.new, hits.old + hits.new) <= _SIGNIFICANCE_LEVEL


def _summarize_background(rule: str, results: Sequence[CaseResult]) -> BackgroundVeto:
    old = [sample for result in results for sample in result.old + result.confirm_old if sample.state != "error"]
    new = [sample for result in results for sample in result.new + result.confirm_new if sample.state != "error"]
    return BackgroundVeto(rule, _count_hits(rule, old), len(old), _count_hits(rule, new), len(new))

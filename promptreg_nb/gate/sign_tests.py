"""Sign tests over cases: on regressions that can't be resampled, and on a pairwise judge's preferences."""

import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb
from statistics import fmean

from promptreg_nb.domain.comparison import CaseResult
from promptreg_nb.domain.sample import Sample
from promptreg_nb.gate.case_comparison import compute_preference_lead
from promptreg_nb.gate.rule_deltas import compute_rule_deltas
from promptreg_nb.gate.suite_drops import SIGNIFICANCE_LEVEL, WaivedRules
from promptreg_nb.stats.significance import compute_binomial_p

# A case with more permutations of its replies between the sides gets a seeded sample of this size.
_MAX_PERMUTATIONS = 60


@dataclass(frozen=True, slots=True)
class CaseBalance:
    """The number of cases that got only worse, and only better."""

    worse_count: int
    better_count: int
    # The probability that a changed case is a worse one, under the null hypothesis of equal sides.
    null_probability: float = 0.5

    @property
    def is_significant(self) -> bool:
        if self.null_probability == 1:
            return False
        return (
            compute_binomial_p(self.worse_count, self.worse_count + self.better_count, self.null_probability)
            <= SIGNIFICANCE_LEVEL
        )


def count_changed_cases(results: Sequence[CaseResult], waived: WaivedRules, max_case_drop: float) -> CaseBalance:
    """Count the cases whose rules or totals got only worse or only better, excluding `waived` rules."""
    directions: Counter[str | None] = Counter()
    probabilities = []
    for result in results:
        rules = waived.get(result.case_id, ())
        if result.outcome != "error" and (direction := _get_direction(result.old, result.new, rules, max_case_drop)):
            directions[direction] += 1
            probabilities.append(_compute_null_probability(result, direction, rules, max_case_drop))
    # The binomial tail at the mean probability bounds the exact tail from above (Hoeffding, 1956).
    return CaseBalance(directions["worse"], directions["better"], fmean(probabilities or [0.5]))


def count_preferred_cases(results: Sequence[CaseResult], waived: WaivedRules) -> CaseBalance:
    """Count the cases in which the pairwise judge prefers old, and new. A case with a waived rule is excluded."""
    leads = [
        compute_preference_lead(result.preferences)
        for result in results
        if result.preferences and result.outcome != "error" and not waived.get(result.case_id)
    ]
    return CaseBalance(sum(lead < 0 for lead in leads), sum(lead > 0 for lead in leads))


def _get_direction(
    old: Sequence[Sample], new: Sequence[Sample], waived_rules: Collection[str], max_case_drop: float
) -> str | None:
    directions = {
        delta.direction for delta in compute_rule_deltas(old, new, max_case_drop) if delta.rule not in waived_rules
    }
    directions.discard("both broken")
    return directions.pop() if len(directions) == 1 else None


def _compute_null_probability(
    result: CaseResult, direction: str, waived_rules: Collection[str], max_case_drop: float
) -> float:
    """Return the fraction of "worse" among the permutations of the case's replies that have a direction.

    The side with more replies has more chances to fail, so this is 0.5 only with equal repeats.
    """
    if len(result.old) == len(result.new):
        return 0.5
    # Sorted, so that the seeded sample does not depend on the order of recorded rows.
    pooled = sorted(result.old + result.new, key=lambda sample: sample.text_hash)
    directions = Counter(
        _get_direction(old, new, waived_rules, max_case_drop) for old, new in _permute_sides(pooled, len(result.old))
    )
    # A sample of the permutations may lack the observed one.
    directions[direction] = max(1, directions[direction])
    return max(1, directions["worse"]) / (max(1, directions["worse"]) + directions["better"])


def _permute_sides(pooled: Sequence[Sample], old_count: int) -> Iterator[tuple[list[Sample], list[Sample]]]:
    indices = range(len(pooled))
    if comb(len(pooled), old_count) <= _MAX_PERMUTATIONS:
        selections = [set(selection) for selection in combinations(indices, old_count)]
    else:
        rng = random.Random(0)
        selections = [set(rng.sample(indices, old_count)) for _ in range(_MAX_PERMUTATIONS)]
    for selection in selections:
        yield [pooled[index] for index in selection], [pooled[index] for index in indices if index not in selection]

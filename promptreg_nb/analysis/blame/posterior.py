"""The posterior over the causes of one case's change, and the choice of prompts that discriminate between them.

A cause is a set of culprits, any one of which produces the effect. A culprit is a set of edits that do so only
together. The empty cause means that no edit matters. The rates of the effect with and without its cause are
unknown, so each cause's likelihood is averaged over a grid of both rates.
"""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

type EditSet = frozenset[int]
type Cause = frozenset[EditSet]
type FloatArray = NDArray[np.float64]
NO_CAUSE: Cause = frozenset()

# Rates of the effect, each with its prior weight.
_RATES_WITH_CAUSE = {0.99: 0.35, 0.93: 0.25, 0.8: 0.15, 0.6: 0.15, 0.4: 0.1}
_RATES_WITHOUT_CAUSE = {0.01: 0.4, 0.06: 0.35, 0.15: 0.15, 0.3: 0.07, 0.5: 0.03}
_UNCAUSED_RATES = {0.03: 0.25, 0.1: 0.15, 0.2: 0.12, 0.35: 0.12, 0.5: 0.12, 0.65: 0.08, 0.8: 0.08, 0.96: 0.08}
_CAUSED_GRID = np.array(
    [
        (rate_with, rate_without, _RATES_WITH_CAUSE[rate_with] * _RATES_WITHOUT_CAUSE[rate_without])
        for rate_with in _RATES_WITH_CAUSE
        for rate_without in _RATES_WITHOUT_CAUSE
        if rate_with - rate_without > 0.24
    ]
).T
_UNCAUSED_GRID = np.array([(rate, rate, weight) for rate, weight in _UNCAUSED_RATES.items()]).T

_NO_CAUSE_PRIOR = 0.25
# Each additional edit multiplies the prior of a cause by this factor.
_EXTRA_EDIT_PRIOR = 0.2
# Every pair of this many top edits is scored; larger causes extend the best one, an edit at a time.
_PAIRED_EDIT_COUNT = 10
_MAX_CAUSE_SIZE = 8
# Prompts are selected against this many most probable causes, and as many sampled from the tail.
_TOP_CAUSE_COUNT = 48


def is_triggered(cause: Cause, applied: EditSet) -> bool:
    """Return whether `applied` contains all edits of some culprit of `cause`."""
    return any(culprit <= applied for culprit in cause)


class _PromptBitset:
    """A list of prompts as one bitmask per edit, because thousands of causes are tested against it."""

    def __init__(self, prompts: Sequence[EditSet]) -> None:
        self._masks_by_edit: Counter[int] = Counter()
        for index, applied in enumerate(prompts):
            for edit in applied:
                self._masks_by_edit[edit] |= 1 << index

    def get_trigger_mask(self, cause: Cause) -> int:
        """Return a mask with a bit set for each prompt that triggers `cause`."""
        mask = 0
        for culprit in cause:
            culprit_mask = -1
            for edit in culprit:
                culprit_mask &= self._masks_by_edit[edit]
            mask |= culprit_mask
        return mask


class Posterior:
    """The posterior over causes. `known_causes` counts the causes of other cases, which get a higher prior."""

    def __init__(self, edits: EditSet, trials: Sequence[tuple[EditSet, bool]], known_causes: Counter[Cause]) -> None:
        self._edits, self._known_causes, self._trial_count = edits, known_causes, len(trials)
        self._known_case_count = known_causes.total()
        self._prompts = _PromptBitset([applied for applied, _ in trials])
        self._observed_mask = sum(1 << index for index, (_, effect_observed) in enumerate(trials) if effect_observed)
        # For each cause: the log of prior times likelihood, and the effect's expected rate with and without it.
        self._scored_causes: dict[Cause, tuple[float, float, float]] = {}
        self._explore_causes()
        self._causes = sorted(self._scored_causes, key=self._get_score, reverse=True)
        scores, self._rates_with, self._rates_without = np.array(
            [self._scored_causes[cause] for cause in self._causes]
        ).T
        self._probabilities = np.exp(scores - scores[0])
        self._probabilities /= self._probabilities.sum()

    @property
    def best_cause(self) -> Cause:
        return self._causes[0]

    @property
    def confidence(self) -> float:
        """The probability that `best_cause` is the complete cause."""
        return float(self._probabilities[0])

    @property
    def log_bayes_factor(self) -> float:
        """The log odds of `best_cause` against the best-fitting constant effect rate.

        A case on which no edit matters ever reaches odds of n with a probability under 1/n, for any noise level and
        any choice of prompts. The posterior has no such guarantee, because it averages over that rate.
        """
        observed_count = self._observed_mask.bit_count()
        null_log_likelihood = sum(
            count * math.log(count / self._trial_count)
            for count in (observed_count, self._trial_count - observed_count)
            if count
        )
        return self._get_score(self.best_cause) - math.log(1 - _NO_CAUSE_PRIOR) - null_log_likelihood

    def get_culprit_probability(self, culprit: EditSet) -> float:
        return float(self._probabilities[[culprit in cause for cause in self._causes]].sum())

    @property
    def no_cause_probability(self) -> float:
        return float(self._probabilities[self._causes.index(NO_CAUSE)])

    def select_informative_prompts(self, count: int, required: Sequence[EditSet] = ()) -> list[EditSet]:
        """Return `required`, greedily extended to `count` prompts with the most joint information about the cause."""
        indices, probabilities = self._subsample_causes()
        candidates = list(dict.fromkeys([*required, *self._iterate_candidate_prompts()]))
        prompts = _PromptBitset(candidates)
        size = (len(candidates) + 7) // 8
        packed = b"".join(prompts.get_trigger_mask(self._causes[index]).to_bytes(size, "little") for index in indices)
        bits = np.unpackbits(np.frombuffer(packed, np.uint8).reshape(-1, size), axis=1, bitorder="little")
        rates = np.where(
            bits[:, : len(candidates)], self._rates_with[indices, None], self._rates_without[indices, None]
        )
        conditional_entropy = probabilities @ (_compute_entropy_terms(rates) + _compute_entropy_terms(1 - rates))
        # The joint probability of each cause and each outcome pattern of the prompts selected so far.
        joint = probabilities[None, :]
        batch = list(required)
        for step in range(count if len(batch) < count else 0):
            if step == len(batch):
                outcome_entropy = (
                    _compute_entropy_terms(joint @ rates) + _compute_entropy_terms(joint @ (1 - rates))
                ).sum(axis=0)
                batch.append(candidates[int(np.argmax((outcome_entropy - conditional_entropy).round(9)))])
            rate = rates[:, candidates.index(batch[step])]
            joint = np.concatenate([joint * rate, joint * (1 - rate)])
        return batch

    def _get_score(self, cause: Cause) -> float:
        return self._scored_causes[cause][0]

    def _explore_causes(self) -> None:
        singles = {edit: frozenset([frozenset([edit])]) for edit in sorted(self._edits)}
        self._score_causes([NO_CAUSE, *singles.values(), *self._known_causes])
        leading = sorted(singles, key=lambda edit: self._get_score(singles[edit]), reverse=True)[:_PAIRED_EDIT_COUNT]
        for first, second in combinations(leading, 2):
            self._score_causes([frozenset([frozenset([first, second])]), singles[first] | singles[second]])
        expanded = {NO_CAUSE}
        while (best := max(filter(None, self._scored_causes), key=self._get_score)) not in expanded:
            expanded.add(best)
            self._score_causes(_iterate_neighbors(best, self._edits))

    def _score_causes(self, causes: Iterable[Cause]) -> None:
        observed_count = self._observed_mask.bit_count()
        for cause in causes:
            if cause not in self._scored_causes:
                trigger_mask = self._prompts.get_trigger_mask(cause)
                fit = _fit_rates(
                    bool(cause),
                    trigger_mask.bit_count(),
                    (trigger_mask & self._observed_mask).bit_count(),
                    self._trial_count,
                    observed_count,
                )
                self._scored_causes[cause] = (math.log(self._compute_prior(cause)) + fit[0], fit[1], fit[2])

    def _compute_prior(self, cause: Cause) -> float:
        if not cause:
            return _NO_CAUSE_PRIOR
        # The more cases that known causes explain, the more evidence a new one needs. This prevents hundreds
        # of cases from each adding to the probability of blaming a harmless edit.
        novel_prior = _compute_size_prior(sum(map(len, cause)), len(self._edits))
        return (1 - _NO_CAUSE_PRIOR) * (novel_prior + self._known_causes.get(cause, 0)) / (1 + self._known_case_count)

    def _subsample_causes(self) -> tuple[list[int], FloatArray]:
        """Return the indices and weights of the top causes and of a stratified sample of the tail."""
        indices = list(range(min(len(self._causes), 2 * _TOP_CAUSE_COUNT)))
        probabilities = self._probabilities[indices]
        if len(self._causes) > len(indices):
            tail_cumulative = np.cumsum(self._probabilities[_TOP_CAUSE_COUNT:])
            stratum_mass = tail_cumulative[-1] / _TOP_CAUSE_COUNT
            sampled_offsets = np.searchsorted(tail_cumulative, (np.arange(_TOP_CAUSE_COUNT) + 0.5) * stratum_mass)
            indices[_TOP_CAUSE_COUNT:] = (_TOP_CAUSE_COUNT + sampled_offsets).tolist()
            probabilities[_TOP_CAUSE_COUNT:] = stratum_mass
        return indices, probabilities

    def _iterate_candidate_prompts(self) -> Iterator[EditSet]:
        # Seeded by the evidence, so that a repeated search sends the same requests and hits the cache.
        rng = random.Random(self._trial_count)
        sorted_edits = sorted(self._edits)

        def sample_edits(fraction: float) -> EditSet:
            return frozenset(edit for edit in sorted_edits if rng.random() < fraction)

        for fraction in (0.5, 0.5, 0.5, 0.7, 0.3, 0.85) * 4:
            yield sample_edits(fraction)
        for cause in self._causes[:3]:
            involved = frozenset().union(*cause)
            for culprit in sorted(cause, key=sorted):
                yield culprit
                for fraction in (0.5, 0.5, 0.75):
                    yield sample_edits(fraction) - involved | culprit
                for edit in sorted(culprit):
                    yield self._edits - involved | culprit - {edit}
            for fraction in (1, 0.5, 0.5, 0.25):
                yield sample_edits(fraction) - involved
        yield from (self._edits, frozenset())


def _iterate_neighbors(cause: Cause, edits: EditSet) -> Iterator[Cause]:
    """Yield the causes that differ from `cause` by one removed, replaced or added edit."""
    smaller = [cause - {culprit} | {culprit - {edit}} for culprit in sorted(cause, key=sorted) for edit in culprit]
    yield from (shrunk - {frozenset()} for shrunk in smaller)
    can_grow = sum(map(len, cause)) < _MAX_CAUSE_SIZE
    others = sorted(edits.difference(*cause))
    for base in [*smaller, cause | {frozenset()}] if can_grow else smaller:
        for culprit in sorted(base, key=sorted):
            rest = base - {culprit, frozenset()}
            yield from (rest | {culprit | {edit}} for edit in others)


@lru_cache(maxsize=256)
def _compute_size_prior(size: int, edit_count: int) -> float:
    grouping_count = 2 ** (size - 1)
    size_probability = (1 - _EXTRA_EDIT_PRIOR) * _EXTRA_EDIT_PRIOR ** (size - 1)
    return float(size_probability / grouping_count / math.comb(edit_count, size))


@lru_cache(maxsize=100_000)
def _fit_rates(
    has_cause: bool, triggered_count: int, triggered_observed_count: int, trial_count: int, observed_count: int
) -> tuple[float, float, float]:
    """Return the log likelihood of the counts, and the expected effect rates with and without the cause."""
    rate_with, rate_without, prior = _CAUSED_GRID if has_cause else _UNCAUSED_GRID
    hits_with, hits_without = triggered_observed_count, observed_count - triggered_observed_count
    misses_with, misses_without = triggered_count - hits_with, trial_count - triggered_count - hits_without
    log_likelihoods = hits_with * np.log(rate_with) + misses_with * np.log1p(-rate_with)
    log_likelihoods += hits_without * np.log(rate_without) + misses_without * np.log1p(-rate_without)
    weights = np.exp(log_likelihoods - log_likelihoods.max()) * prior / prior.sum()
    total = weights.sum()
    return (
        float(log_likelihoods.max() + np.log(total)),
        float(weights @ rate_with / total),
        float(weights @ rate_without / total),
    )


def _compute_entropy_terms(probabilities: FloatArray) -> FloatArray:
    return -probabilities * np.log(np.maximum(probabilities, 1e-300))

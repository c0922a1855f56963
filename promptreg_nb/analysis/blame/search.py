"""The search for culprits. It performs no I/O: it requests samples, and the caller records their outcomes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from promptreg_nb.analysis.blame.posterior import NO_CAUSE, Cause, EditSet, Posterior

# "not narrowed down": old and new differ, but no small set of edits explains it. "undecided": too few samples.
type Conclusion = Literal["explained", "not narrowed down", "not reproducible", "undecided"]

# A hypothesis above this probability is tested directly.
_MIN_LEADING_PROBABILITY = 0.6
_CAUSE_CONFIDENCE = 0.995
_NO_CAUSE_CONFIDENCE = 0.95
_NO_CHANGE_CONFIDENCE = 0.85
# The Bayes factors required to blame a new cause, and to add a case to a cause that is already blamed.
_MIN_ODDS_FOR_NEW_CAUSE = 50
_MIN_ODDS_FOR_KNOWN_CAUSE = 12
# A target that has reached its sample limit still reports a culprit with this probability.
_CONFIDENCE_AT_LIMIT = 0.98
# Regardless of the posterior, a culprit is sampled this often in isolation, and new this often without it.
_MIN_DIRECT_TRIALS = 2
_SAMPLES_PER_ROUND = 4
_MAX_UNUSABLE_SAMPLES = 12


@dataclass(frozen=True, slots=True)
class SearchTarget:
    """One change to explain."""

    case_id: str
    rule: str


@dataclass(frozen=True, slots=True)
class Probe:
    """A request for one fresh sample: the case of `target`, on old with the edits in `applied`."""

    target: SearchTarget
    applied: EditSet


@dataclass(frozen=True, slots=True)
class Finding:
    conclusion: Conclusion
    cause: Cause = NO_CAUSE


@dataclass
class _Evidence:
    trials: list[tuple[EditSet, bool]] = field(default_factory=list)
    requested_count: int = 0
    # Consecutive requested samples that did not decide the rule.
    unusable_count: int = 0


def compute_max_samples(edit_count: int) -> int:
    """Return the sample limit for one target."""
    return 40 + 20 * math.ceil(math.log2(edit_count))


def estimate_sample_count(edit_count: int, case_count: int) -> int:
    """Estimate the samples for one clear culprit: finding it on the first cases, then testing it on the others."""
    initial_count = min(case_count, 2)
    return initial_count * round(10 + 1.3 * math.log2(edit_count)) + (case_count - initial_count) * 10


class CulpritSearch:
    """An adaptive search for the subsets of `edits` that cause the change of each of `targets`."""

    def __init__(self, edits: EditSet, targets: Sequence[SearchTarget]) -> None:
        self._edits = edits
        self._evidence = {target: _Evidence() for target in targets}
        self._decided: dict[SearchTarget, Finding] = {}
        self._known_causes: Counter[Cause] = Counter()

    def record_trial(self, target: SearchTarget, applied: EditSet, effect_observed: bool) -> None:
        """Record whether a sample showed the change of `target`. Don't record an undecided one, such as an error."""
        evidence = self._evidence[target]
        evidence.trials.append((applied, effect_observed))
        evidence.unusable_count = 0

    def get_next_probes(self) -> list[Probe]:
        """Return the next round of probes, which can be sampled concurrently. Empty when the search is finished."""
        probes: list[Probe] = []
        active_case_ids: set[str] = set()
        for target, evidence in self._evidence.items():
            # A few cases go first, because a culprit that they identify is cheap to test on the others.
            if len(active_case_ids) >= 2 + 2 * len(self._decided) + 14 * self._known_causes.total():
                break
            # One rule of a case at a time: its replies are evidence about the other rules too.
            if target in self._decided or target.case_id in active_case_ids:
                continue
            if prompts := self._select_next_prompts(target, evidence):
                active_case_ids.add(target.case_id)
                evidence.requested_count += len(prompts)
                evidence.unusable_count += len(prompts)
                probes += [Probe(target, applied) for applied in prompts]
        return probes

    def get_findings(self) -> dict[SearchTarget, Finding]:
        """Return the finding that the evidence supports for each target, even if the search is unfinished."""
        findings = {}
        for target, evidence in self._evidence.items():
            finding = self._decided.get(target)
            findings[target] = (
                finding if finding and finding.conclusion != "undecided" else self._conclude_from_evidence(evidence)
            )
        return findings

    def _select_next_prompts(self, target: SearchTarget, evidence: _Evidence) -> list[EditSet]:
        """Return the prompts to sample next for `target`. If it needs none, record its finding."""
        posterior = Posterior(self._edits, evidence.trials, self._known_causes)
        remaining_count = compute_max_samples(len(self._edits)) - evidence.requested_count
        if posterior.best_cause and posterior.confidence > _MIN_LEADING_PROBABILITY:
            missing = self._list_missing_direct_trials(posterior.best_cause, evidence)
        elif posterior.no_cause_probability > _MIN_LEADING_PROBABILITY or remaining_count <= 3 * _SAMPLES_PER_ROUND:
            missing = self._select_old_new_prompts(evidence)
        else:
            missing = []
        is_confident = bool(posterior.best_cause) and posterior.confidence >= _CAUSE_CONFIDENCE
        if is_confident and not missing and self._is_significant(posterior):
            self._decided[target] = Finding("explained", posterior.best_cause)
            self._known_causes[posterior.best_cause] += 1
        elif (
            posterior.no_cause_probability >= _NO_CAUSE_CONFIDENCE
            and not missing
            and not self._has_old_new_difference(evidence)
        ):
            self._decided[target] = Finding("not reproducible")
        elif remaining_count <= 0 or evidence.unusable_count >= _MAX_UNUSABLE_SAMPLES:
            self._decided[target] = Finding("undecided")
        elif is_confident:
            return missing or [min(posterior.best_cause, key=sorted), self._edits.difference(*posterior.best_cause)]
        else:
            return posterior.select_informative_prompts(_SAMPLES_PER_ROUND, missing)
        return []

    def _is_significant(self, posterior: Posterior) -> bool:
        return posterior.log_bayes_factor >= math.log(
            _MIN_ODDS_FOR_KNOWN_CAUSE if posterior.best_cause in self._known_causes else _MIN_ODDS_FOR_NEW_CAUSE
        )

    def _list_missing_direct_trials(self, cause: Cause, evidence: _Evidence) -> list[EditSet]:
        """Return the prompts still needed to show that each culprit alone has the effect, and the other edits don't."""
        expected_outcomes = [(culprit, True) for culprit in sorted(cause, key=sorted)]
        expected_outcomes.append((self._edits.difference(*cause), False))
        missing = []
        for prompt, expected in expected_outcomes:
            results = [effect_observed for applied, effect_observed in evidence.trials if applied == prompt]
            missing += [prompt] * max(_MIN_DIRECT_TRIALS - len(results), expected not in results)
        return missing

    def _build_old_new_posterior(self, evidence: _Evidence) -> Posterior:
        """Return the posterior that old and new differ: the diff as one edit, using only samples of those two."""
        merged_edit = frozenset([0])
        merged_by_applied = {self._edits: merged_edit, frozenset(): frozenset[int]()}
        return Posterior(
            merged_edit,
            [
                (merged_by_applied[applied], effect_observed)
                for applied, effect_observed in evidence.trials
                if applied in merged_by_applied
            ],
            Counter(),
        )

    def _has_old_new_difference(self, evidence: _Evidence) -> bool:
        return self._build_old_new_posterior(evidence).no_cause_probability <= 1 - _CONFIDENCE_AT_LIMIT

    def _select_old_new_prompts(self, evidence: _Evidence) -> list[EditSet]:
        posterior = self._build_old_new_posterior(evidence)
        if not 1 - _CONFIDENCE_AT_LIMIT < posterior.no_cause_probability < _NO_CHANGE_CONFIDENCE:
            return []
        return [
            self._edits if applied else applied for applied in posterior.select_informative_prompts(_SAMPLES_PER_ROUND)
        ]

    def _conclude_from_evidence(self, evidence: _Evidence) -> Finding:
        """Return the finding for a target that reached its sample limit or was interrupted."""
        posterior = Posterior(self._edits, evidence.trials, self._known_causes)
        likely = frozenset(
            culprit
            for culprit in posterior.best_cause
            if posterior.get_culprit_probability(culprit) >= _CONFIDENCE_AT_LIMIT and (culprit, True) in evidence.trials
        )
        if likely and self._is_significant(posterior):
            return Finding("explained", likely)
        if (
            evidence.requested_count < compute_max_samples(len(self._edits))
            or evidence.unusable_count >= _SAMPLES_PER_ROUND
        ):
            return Finding("undecided")
        if self._has_old_new_difference(evidence):
            return Finding("not narrowed down")
        return Finding("undecided" if posterior.best_cause else "not reproducible")

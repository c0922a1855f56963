"""Runs the matrix's search and the real gate on simulated models, whose samples are cached like real replies."""

from dataclasses import dataclass, replace
from random import Random

from promptreg_nb.analysis.matrix.search import Trial, search_candidates
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import SIDES, Pair
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.gate.decision import run_gate
from tests.support.gate_simulation import BAD, GOOD, OLD_VERSION


@dataclass(frozen=True)
class SimulatedVariant:
    cost: float
    # The ids of the cases that it fails, unless noise inverts the sample.
    failing_ids: frozenset[str]


class SimulatedTrialRunner:
    """A `TrialRunner` in which each sample's outcome is inverted with probability `noise`."""

    def __init__(self, old, candidates, cases, rng: Random, *, noise=0.05, fail_fast=True, verify=True):
        self._old, self._candidates, self._cases, self._rng = old, candidates, cases, rng
        self._noise, self._fail_fast, self._verify = noise, fail_fast, verify
        self._gate = GateSettings()
        # By variant, series, case id and sample index. Each entry is one paid call.
        self.samples = {}

    def search(self):
        return search_candidates(self, len(self._candidates), self._cases, self._gate)

    def screen_candidate(self, index, cases, gate):
        return self._run_trial(index, cases, gate, "")

    def verify_candidate(self, index, round_number):
        return self._run_trial(index, self._cases, self._gate, f"verify-{round_number}") if self._verify else None

    def _run_trial(self, index, cases, gate, series):
        # As in `run_gate_on_fresh_samples`, old keeps its cached samples.
        sources = Pair((self._old, ""), (self._candidates[index], series))
        initial = [
            {case.case_id: [self._get_sample(*sources[side], case.case_id, 0)] for case in cases} for side in SIDES
        ]
        comparison = run_gate(
            cases,
            Pair(*initial),
            gate,
            old_version=OLD_VERSION,
            sample_fn=lambda requests: [
                self._get_sample(*sources[request.side], request.case_id, 1 + request.sample_index)
                for request in requests
            ],
            can_sample=Pair(True, True),
            fail_fast=self._fail_fast,
        )
        return Trial(comparison.gate.verdict, self._candidates[index].cost, comparison.summary.pass_rate.new)

    def _get_sample(self, variant, series, case_id, index):
        if (key := (variant, series, case_id, index)) not in self.samples:
            is_failure = (case_id in variant.failing_ids) != (self._rng.random() < self._noise)
            self.samples[key] = replace(BAD if is_failure else GOOD, case_id=case_id, sample=index)
        return self.samples[key]


def simulate_matrix(broken_counts, seed, *, case_count=40, known_failure_count=0, **options):
    """Return the recommended candidate's rank by cost, or None, and the number of calls.

    The candidate of rank N breaks `broken_counts[N]` random cases that old passes. Old fails `known_failure_count`
    cases, of which each candidate fixes about half. `options` go to `SimulatedTrialRunner`.
    """
    rng = Random(seed)
    cases = [Case(f"c{index}", "question", f"group {index % 2}") for index in range(case_count)]
    case_ids = [case.case_id for case in cases]
    known_ids, stable_ids = case_ids[:known_failure_count], case_ids[known_failure_count:]
    candidates = [
        SimulatedVariant(rank, frozenset(rng.sample(stable_ids, count) + rng.sample(known_ids, len(known_ids) // 2)))
        for rank, count in enumerate(broken_counts)
    ]
    rng.shuffle(candidates)
    old = SimulatedVariant(len(candidates), frozenset(known_ids))
    runner = SimulatedTrialRunner(old, candidates, cases, rng, **options)
    index = runner.search().recommended
    return None if index is None else candidates[index].cost, len(runner.samples)

"""Simulates blame's search on planted culprits and noisy samples."""

import random
import statistics
from dataclasses import dataclass

from promptreg_nb.analysis.blame.posterior import is_triggered
from promptreg_nb.analysis.blame.search import CulpritSearch, SearchTarget


@dataclass(frozen=True)
class Scenario:
    # For each regressed case, its culprits: "a" is one edit, "ab" two that act together, "a b" two that each suffice.
    causes: tuple[str, ...]
    edits: int = 16
    strength: float = 1.0
    flip_probability: float = 0.05
    # The targets: the fraction of runs that report exactly the planted culprits, and the mean calls.
    min_accuracy: float = 0.0
    max_calls: float = float("inf")
    # Whether the regressed cases are picked by running a suite of 40, so that flipped samples add and hide some.
    selects_from_run: bool = False
    run_fraction: float = 1.0


SCENARIOS = {
    "one culprit": Scenario(("a", "a", "a"), min_accuracy=0.98, max_calls=64),
    "two independent culprits": Scenario(("a", "a", "b"), min_accuracy=0.95),
    "an interacting pair": Scenario(("ab", "ab", "ab"), min_accuracy=0.95),
    "a culprit that breaks 60%": Scenario(("a", "a", "a"), strength=0.6, min_accuracy=0.9),
    "either of two edits": Scenario(("a b", "a b", "a b")),
    "three edits together": Scenario(("abc", "abc", "abc"), run_fraction=0.2),
    "noise alone": Scenario(("", "", "")),
    "noise alone, cases that fail half the time": Scenario(("", "", ""), flip_probability=0.5),
    "one culprit, and the run's chance flips": Scenario(("a", "a", "a"), selects_from_run=True),
    "one edit in all": Scenario(("a", "a", "a"), edits=1),
    "128 edits": Scenario(("a", "a", "a"), edits=128, run_fraction=0.2),
    "300 cases, two culprits": Scenario(("a", "a", "b") * 100, run_fraction=0.04),
}


@dataclass(frozen=True)
class SimulationResult:
    is_correct: bool
    has_false_positive: bool
    case_accuracy: float
    calls: int
    rounds: int


def simulate_search(scenario, seed):
    rng = random.Random(seed)
    edits = frozenset(range(1, scenario.edits + 1))
    planted = dict(zip("abc", rng.sample(sorted(edits), min(3, len(edits))), strict=False))
    causes = list(scenario.causes) + [""] * (40 - len(scenario.causes) if scenario.selects_from_run else 0)
    rng.shuffle(causes)
    true_causes = {
        SearchTarget(str(case), "rule"): frozenset(frozenset(map(planted.get, culprit)) for culprit in cause.split())
        for case, cause in enumerate(causes)
    }

    def sample_failure(target, applied):
        return (is_triggered(true_causes[target], applied) and rng.random() < scenario.strength) != (
            rng.random() < scenario.flip_probability
        )

    targets = [
        target
        for target in true_causes
        if not scenario.selects_from_run or (sample_failure(target, edits) and not sample_failure(target, frozenset()))
    ]
    search = CulpritSearch(edits, targets)
    calls = rounds = 0
    while probes := search.get_next_probes():
        calls, rounds = calls + len(probes), rounds + 1
        for probe in probes:
            search.record_trial(probe.target, probe.applied, sample_failure(probe.target, probe.applied))
    findings = search.get_findings()
    reported_culprits = {culprit for finding in findings.values() for culprit in finding.cause}
    planted_culprits = {culprit for cause in true_causes.values() for culprit in cause}
    case_accuracy = statistics.fmean([findings[target].cause == true_causes[target] for target in targets] or [1])
    return SimulationResult(
        reported_culprits == planted_culprits,
        not set().union(*reported_culprits) <= set().union(*planted_culprits),
        case_accuracy,
        calls,
        rounds,
    )

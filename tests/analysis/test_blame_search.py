"""Tests of the culprit search on simulated samples."""

import random

import pytest

from promptreg_nb.analysis.blame.posterior import is_triggered
from promptreg_nb.analysis.blame.search import CulpritSearch, Finding, SearchTarget, compute_max_samples
from tests.support.blame_simulation import SCENARIOS, simulate_search

SIXTEEN_EDITS = frozenset(range(1, 17))
TARGET = SearchTarget("case", "rule")


def build_cause(*culprits):
    return frozenset(map(frozenset, culprits))


def run_search(search, observe_effect):
    """Record `observe_effect(probe)` for each probe until `search` finishes, and return the probes of each round."""
    rounds = []
    while probes := search.get_next_probes():
        rounds.append(probes)
        for probe in probes:
            if (effect_observed := observe_effect(probe)) is not None:
                search.record_trial(probe.target, probe.applied, effect_observed)
    return rounds


@pytest.mark.parametrize(
    ("edit_count", "planted"),
    [
        (1, build_cause({1})),
        (2, build_cause({1, 2})),
        (2, build_cause({1}, {2})),
        (16, build_cause({3, 9, 14})),
        (16, build_cause({2}, {7, 8})),
        (16, build_cause({1}, {2}, {3}, {4})),
        (400, build_cause({321})),
        (120, build_cause({5, 99})),
    ],
)
def test_search_finds_minimal_cause(edit_count, planted):
    search = CulpritSearch(frozenset(range(1, edit_count + 1)), [TARGET])
    run_search(search, lambda probe: is_triggered(planted, probe.applied))
    assert search.get_findings() == {TARGET: Finding("explained", planted)}


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if scenario.min_accuracy])
def test_search_finds_culprits_despite_noise(name):
    results = [simulate_search(SCENARIOS[name], seed) for seed in range(15)]
    assert sum(result.is_correct for result in results) >= 14


@pytest.mark.parametrize("rate", [0, 0.3, 0.5, 1])
def test_prompt_independent_failure_is_not_reproducible(rate):
    rng = random.Random(1)
    search = CulpritSearch(SIXTEEN_EDITS, [SearchTarget(str(case), "rule") for case in range(6)])
    run_search(search, lambda probe: rng.random() < rate)
    assert set(search.get_findings().values()) == {Finding("not reproducible")}


def test_culprit_is_sampled_in_isolation_and_removed_from_new():
    search = CulpritSearch(SIXTEEN_EDITS, [SearchTarget(str(case), "rule") for case in range(5)])
    rounds = run_search(search, lambda probe: 7 in probe.applied)
    for target in search.get_findings():
        requested = [probe.applied for probes in rounds for probe in probes if probe.target == target]
        assert requested.count({7}) >= 2
        assert requested.count(SIXTEEN_EDITS - {7}) >= 2


def test_search_scales_to_many_cases_and_separates_distinct_culprit():
    targets = [SearchTarget(str(case), "rule") for case in range(200)]
    search = CulpritSearch(SIXTEEN_EDITS, targets)
    rounds = run_search(search, lambda probe: (3 if probe.target == targets[-1] else 11) in probe.applied)
    assert [finding.cause for finding in search.get_findings().values()] == [build_cause({11})] * 199 + [
        build_cause({3})
    ]
    assert len(rounds) < 25
    assert sum(map(len, rounds)) < 200 * 9


def test_unusable_samples_end_search_as_undecided():
    search = CulpritSearch(SIXTEEN_EDITS, [TARGET])
    rounds = run_search(search, lambda probe: None)
    assert search.get_findings() == {TARGET: Finding("undecided")}
    assert sum(map(len, rounds)) < 20


def test_interrupted_search_is_undecided():
    search = CulpritSearch(SIXTEEN_EDITS, [TARGET])
    for probe in search.get_next_probes():
        search.record_trial(TARGET, probe.applied, 7 in probe.applied)
    assert search.get_findings() == {TARGET: Finding("undecided")}


def test_effect_requiring_all_edits_stops_at_sample_limit():
    search = CulpritSearch(SIXTEEN_EDITS, [TARGET])
    rounds = run_search(search, lambda probe: probe.applied == SIXTEEN_EDITS)
    assert search.get_findings() == {TARGET: Finding("not narrowed down")}
    assert sum(map(len, rounds)) < compute_max_samples(16) + 8


def test_search_is_deterministic():
    first, second = (
        run_search(CulpritSearch(SIXTEEN_EDITS, [TARGET]), lambda probe: {2, 5} <= probe.applied) for _ in range(2)
    )
    assert first == second

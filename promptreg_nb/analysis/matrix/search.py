"""Finds the cheapest candidate that passes. It runs the gate through a protocol, so its errors can be simulated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import Verdict
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.settings import GateSettings

_FIRST_STAGE_SIZE = 50
_STAGE_GROWTH_FACTOR = 8
# The findings that one case decides. A drop or a veto's background rate depends on every case.
_PER_CASE_FINDINGS = ("regression", "critical", "any_veto")
# At 5% noise, about 1 in 250 candidates that break one case passes both screening and one verification round.
# With more candidates than this, a second round keeps the chance that any of them is recommended under 3%.
_MAX_SINGLE_ROUND_CANDIDATES = 5


@dataclass(frozen=True)
class Trial:
    """One run of the gate on one candidate."""

    verdict: Verdict
    # US dollars to generate the candidate's first samples for every case; None if unknown.
    cost: float | None = None
    pass_rate: float | None = None
    mean_score: float | None = None
    # None if `error` prevented the run.
    report: Report | None = None
    error: str | None = None


class TrialRunner(Protocol):
    def screen_candidate(self, index: int, cases: Sequence[Case], gate: GateSettings) -> Trial:
        """Gate the candidate `index` on `cases`, reusing the samples of its earlier stages."""

    def verify_candidate(self, index: int, round_number: int) -> Trial | None:
        """Gate the candidate `index` on samples that only `round_number` uses. Return None if it can have none."""


@dataclass(frozen=True)
class SearchResult:
    # The last screening stage of each candidate.
    screenings: list[Trial]
    # The last round of each verified candidate, by index.
    verifications: dict[int, Trial]
    recommended: int | None


def search_candidates(
    runner: TrialRunner, candidate_count: int, cases: Sequence[Case], gate: GateSettings
) -> SearchResult:
    """Screen every candidate, then verify those that passed, cheapest first, until one passes again."""
    stages = list(_iter_stages(cases, gate))
    screenings = [_screen_in_stages(runner, index, stages) for index in range(candidate_count)]
    verifications: dict[int, Trial] = {}
    for index in rank_passing_trials(screenings):
        if verification := _verify_in_rounds(runner, index, count_verification_rounds(candidate_count)):
            verifications[index] = verification
        if verification is None or verification.verdict == "pass":
            return SearchResult(screenings, verifications, index)
    return SearchResult(screenings, verifications, None)


def count_verification_rounds(candidate_count: int) -> int:
    return 1 if candidate_count <= _MAX_SINGLE_ROUND_CANDIDATES else 2


def rank_passing_trials(trials: Sequence[Trial]) -> list[int]:
    """Return the indexes of the `trials` that pass at a known cost: the cheapest first, and at equal cost the best."""
    keys = [
        (trial.cost, -(trial.pass_rate or 0), -(trial.mean_score or 0), index)
        for index, trial in enumerate(trials)
        if trial.verdict == "pass" and trial.cost is not None
    ]
    return [index for *_, index in sorted(keys)]


def _iter_stages(cases: Sequence[Case], gate: GateSettings) -> Iterator[tuple[Sequence[Case], GateSettings]]:
    """Yield growing subsets of a large suite, on which a candidate can only fail, and then all of `cases`."""
    fail_on = tuple(name for name in gate.fail_on if name in _PER_CASE_FINDINGS)
    # Case files are often sorted by category, so a prefix would not be representative.
    shuffled = Random(0).sample(cases, len(cases))
    ordered_ids = [case.case_id for case in sorted(shuffled, key=lambda case: not case.critical)]
    size = _FIRST_STAGE_SIZE
    while fail_on and gate.confirm and 2 * size < len(cases):
        case_ids = set(ordered_ids[:size])
        yield [case for case in cases if case.case_id in case_ids], gate.model_copy(update={"fail_on": fail_on})
        size *= _STAGE_GROWTH_FACTOR
    yield cases, gate


def _screen_in_stages(runner: TrialRunner, index: int, stages: Sequence[tuple[Sequence[Case], GateSettings]]) -> Trial:
    for cases, gate in stages:
        trial = runner.screen_candidate(index, cases, gate)
        if trial.verdict == "fail" or trial.error:
            break
    return trial


def _verify_in_rounds(runner: TrialRunner, index: int, round_count: int) -> Trial | None:
    for round_number in range(1, round_count + 1):
        trial = runner.verify_candidate(index, round_number)
        if trial is None or trial.verdict != "pass":
            break
    return trial

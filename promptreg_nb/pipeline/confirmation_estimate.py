"""Estimates a run's confirmation samples, by running the gate on cached samples and simulating the missing ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import SIDES, Pair, SideName
from promptreg_nb.domain.sample import CheckResult, Sample
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.gate.critical_cases import CRITICAL_SAMPLE_COUNT
from promptreg_nb.gate.decision import run_gate
from promptreg_nb.gate.sampler import ConfirmationRequest
from promptreg_nb.judging.grader import Grader
from promptreg_nb.pipeline.cached_grades import grade_from_cache
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.evaluation import get_resampleable_sides
from promptreg_nb.pipeline.generation import get_cached_samples
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.pipeline.sample_simulator import SampleSimulator
from promptreg_nb.suite.suite import Suite, get_accepted_drops

_MAX_TRIAL_COUNT = 40
# Summed over the trials, so that planning a large suite takes no longer than gating it once.
_MAX_SIMULATED_CASE_COUNT = 4000
_MAX_EXAMPLE_COUNT = 200


@dataclass(frozen=True)
class ConfirmationEstimate:
    """The uncached replies that the gate will request after the first samples, if the edit changes no failure rate."""

    expected_replies: int
    # The 10th and 90th percentiles of the simulated runs.
    low_replies: int
    high_replies: int
    # The part of `expected_replies` that every run requests for critical cases.
    critical_replies: int
    # What one case adds if new always fails it and old never does.
    replies_per_regression: int
    # The number of graded samples that the failure rates were fitted to.
    observed_count: int


def estimate_confirmation(
    context: RunContext,
    grader: Grader,
    suite: Suite,
    side_requests: Sequence[tuple[SideName, SampleRequest]],
    cached: Mapping[SampleRequest, Sample],
    vetoed_case_ids: Collection[str],
) -> tuple[ConfirmationEstimate | None, list[SampleRequest]]:
    """Return the estimate and a random sample of the requests in it. The estimate is None if new can't be resampled.

    `cached` has the ungraded replies of those `side_requests` that need no call.
    """
    can_sample = get_resampleable_sides(suite.variants, suite.cases)
    if not (suite.gate.confirm and can_sample.new):
        return None, []
    initial = grade_from_cache(context, grader, cached, vetoed_case_ids)
    confirmations = _load_confirmations(context, grader, suite, can_sample, vetoed_case_ids)
    observed: dict[str, list[Sample]] = {case.case_id: [] for case in suite.cases}
    for sample in (*initial.values(), *confirmations.values()):
        if sample.state != "error":
            observed[sample.case_id].append(sample)
    rng = Random(0)
    simulation = _GateSimulation(
        suite, can_sample, side_requests, initial, confirmations, SampleSimulator(observed, rng)
    )
    trial_count = max(1, min(_MAX_TRIAL_COUNT, _MAX_SIMULATED_CASE_COUNT // len(suite.cases)))
    trials = simulation.run_trials(trial_count)
    counts, missing = sorted(map(len, trials)), [request for trial in trials for request in trial]
    estimate = ConfirmationEstimate(
        expected_replies=round(fmean(counts)),
        low_replies=counts[trial_count // 10],
        high_replies=counts[-1 - trial_count // 10],
        critical_replies=_count_critical_replies(suite, confirmations),
        replies_per_regression=_count_regression_replies(suite.gate, can_sample),
        observed_count=sum(map(len, observed.values())),
    )
    cases = {case.case_id: case for case in suite.cases}
    examples = rng.sample(missing, min(len(missing), _MAX_EXAMPLE_COUNT))
    # Distinct indexes keep requests for one case from being deduplicated.
    return estimate, [
        SampleRequest(suite.variants[example.side], cases[example.case_id], index, "estimate")
        for index, example in enumerate(examples)
    ]


@dataclass(frozen=True)
class _GateSimulation:
    suite: Suite
    can_sample: Pair[bool]
    side_requests: Sequence[tuple[SideName, SampleRequest]]
    initial: Mapping[SampleRequest, Sample]
    confirmations: Mapping[ConfirmationRequest, Sample]
    simulator: SampleSimulator

    def run_trials(self, trial_count: int) -> list[list[ConfirmationRequest]]:
        """Return the uncached requests of each of `trial_count` runs of the gate."""
        has_all_initial = all(request in self.initial for _, request in self.side_requests)
        trials = []
        for index in range(trial_count):
            # Stratified, so that a large suite's few trials use typical failure rates.
            trials.append(self._run_trial((index + 0.5) / trial_count))
            if has_all_initial and not trials[0]:
                # No sample was simulated, so every trial is the same.
                return trials * trial_count
        return trials

    def _run_trial(self, quantile: float) -> list[ConfirmationRequest]:
        """Run the gate at `quantile` of the simulator's posterior, and return its uncached requests."""
        self.simulator.start_trial(quantile)
        initial = dict(self.initial)
        missing: list[ConfirmationRequest] = []
        samples = Pair[dict[str, list[Sample]]]({}, {})
        for side, request in self.side_requests:
            if request not in initial:
                initial[request] = self.simulator.simulate_sample(request.case.case_id)
            samples[side].setdefault(request.case.case_id, []).append(initial[request])

        def get_samples(requests: Sequence[ConfirmationRequest]) -> list[Sample]:
            missing.extend(request for request in requests if request not in self.confirmations)
            return [
                self.confirmations.get(request) or self.simulator.simulate_sample(request.case_id)
                for request in requests
            ]

        run_gate(
            self.suite.cases,
            Pair(samples.old, samples.new),
            self.suite.gate,
            old_version=self.suite.variants.old.prompt_version,
            sample_fn=get_samples,
            can_sample=self.can_sample,
            accepted_drops=get_accepted_drops(self.suite.gate, self.suite.variants),
        )
        return missing


def _load_confirmations(
    context: RunContext, grader: Grader, suite: Suite, can_sample: Pair[bool], vetoed_case_ids: Collection[str]
) -> dict[ConfirmationRequest, Sample]:
    """Return the graded confirmation samples of earlier runs. The gate requests a case's indexes in order."""
    confirmations = {}
    pending = [(side, case) for side in SIDES if can_sample[side] for case in suite.cases]
    for index in range(suite.gate.confirm):
        sides = {SampleRequest(suite.variants[side], case, index, "confirm"): side for side, case in pending}
        graded = grade_from_cache(context, grader, get_cached_samples(context, list(sides)), vetoed_case_ids)
        for request, sample in graded.items():
            confirmations[ConfirmationRequest(sides[request], request.case.case_id, index)] = sample
        if not (pending := [(sides[request], request.case) for request in graded]):
            break
    return confirmations


def _count_critical_replies(suite: Suite, confirmations: Mapping[ConfirmationRequest, Sample]) -> int:
    extra_count = min(CRITICAL_SAMPLE_COUNT - suite.repeats, suite.gate.confirm)
    return sum(
        ConfirmationRequest("new", case.case_id, index) not in confirmations
        for case in suite.cases
        if case.critical and "critical" in suite.gate.fail_on
        for index in range(extra_count)
    )


def _count_regression_replies(settings: GateSettings, can_sample: Pair[bool]) -> int:
    """Return the number of samples that the gate requests for one case with a deterministic regression."""
    outcomes = Pair(
        Sample("case", reply="", state="passed", checks=[CheckResult("rule", True)]),
        Sample("case", reply="", state="failed", checks=[CheckResult("rule", False)]),
    )
    [result] = run_gate(
        [Case("case", "")],
        Pair({"case": [outcomes.old]}, {"case": [outcomes.new]}),
        settings.model_copy(update={"fail_on": ("regression",), "accept": ()}),
        old_version="",
        sample_fn=lambda requests: [outcomes[request.side] for request in requests],
        can_sample=can_sample,
    ).cases
    return len(result.confirm_old) + len(result.confirm_new)

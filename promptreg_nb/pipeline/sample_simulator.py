"""Simulates graded samples of a harmless edit, from a beta-binomial model fitted to the samples observed so far."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, product
from math import exp, lgamma, log, log1p
from random import Random

from promptreg_nb.domain.sample import CheckResult, Sample

# The grid of mean failure rates, from 0.1% to 99.9%, evenly spaced in log odds.
_FAILURE_RATES = tuple(1 / (1 + exp(-step / 4)) for step in range(-28, 29))
# The prior of the mean failure rate is Beta(1, this), whose mean is 10%.
_PRIOR_PASS_COUNT = 9
# The grid of correlations between two samples of one case, with a uniform prior. At 1, replies are deterministic.
_CORRELATIONS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
_PLACEHOLDER_CHECKS = [CheckResult("simulated", True)]


class SampleSimulator:
    """Both sides of a case share one failure rate. `observed` has the graded samples of both, by case id."""

    def __init__(self, observed: Mapping[str, Sequence[Sample]], rng: Random) -> None:
        self._observed, self._rng = observed, rng
        self._failures = {
            case_id: [sample for sample in samples if sample.state != "passed"] for case_id, samples in observed.items()
        }
        self._all_failures = [sample for samples in self._failures.values() for sample in samples]
        counts = Counter((len(self._failures[case_id]), len(samples)) for case_id, samples in observed.items())
        self._grid = [
            (rate * (1 / correlation - 1), (1 - rate) * (1 / correlation - 1))
            for rate, correlation in product(_FAILURE_RATES, _CORRELATIONS)
        ]
        self._grid.sort(key=lambda parameters: _compute_disagreement_rate(*parameters))
        log_weights = [_compute_log_posterior(alpha, beta, counts) for alpha, beta in self._grid]
        max_log_weight = max(log_weights)
        self._cumulative_weights = list(accumulate(exp(log_weight - max_log_weight) for log_weight in log_weights))
        self.start_trial(0.5)

    def start_trial(self, quantile: float) -> None:
        """Use the parameters at `quantile` of the posterior, ordered by how often two samples of a case disagree."""
        index = bisect_left(self._cumulative_weights, quantile * self._cumulative_weights[-1])
        self._alpha, self._beta = self._grid[index]
        self._case_rates: dict[str, float] = {}

    def simulate_sample(self, case_id: str) -> Sample:
        observed, failures = self._observed[case_id], self._failures[case_id]
        if case_id not in self._case_rates:
            pass_count = len(observed) - len(failures)
            self._case_rates[case_id] = self._rng.betavariate(self._alpha + len(failures), self._beta + pass_count)
        is_failure = self._rng.random() < self._case_rates[case_id]
        if matching := failures if is_failure else [sample for sample in observed if sample.state == "passed"]:
            return self._rng.choice(matching)
        template = observed[0] if observed else Sample(case_id, reply="", checks=_PLACEHOLDER_CHECKS)
        checks = [replace(check, met=True, failed_items=()) for check in template.checks]
        passing = replace(template, state="passed", checks=checks, vetoes=[])
        return self._add_failure(passing) if is_failure else passing

    def _add_failure(self, passing: Sample) -> Sample:
        """Return a failed copy of `passing`. It hits a veto as often as the observed failures do."""
        if self._all_failures and (vetoes := self._rng.choice(self._all_failures).vetoes):
            return replace(passing, state="vetoed", vetoes=vetoes)
        first_check, *other_checks = passing.checks or _PLACEHOLDER_CHECKS
        return replace(passing, state="failed", checks=[replace(first_check, met=False), *other_checks])


def _compute_disagreement_rate(alpha: float, beta: float) -> float:
    return 2 * alpha * beta / ((alpha + beta) * (alpha + beta + 1))


def _compute_log_posterior(alpha: float, beta: float, counts: Counter[tuple[int, int]]) -> float:
    """Return it up to a constant. `counts` has the number of cases for each failure count and sample count."""
    rate = alpha / (alpha + beta)
    # Includes the Jacobian of the log odds grid.
    log_prior = log(rate) + _PRIOR_PASS_COUNT * log1p(-rate)
    return log_prior + sum(
        case_count * (_compute_log_beta(alpha + failed, beta + total - failed) - _compute_log_beta(alpha, beta))
        for (failed, total), case_count in counts.items()
    )


def _compute_log_beta(alpha: float, beta: float) -> float:
    return lgamma(alpha) + lgamma(beta) - lgamma(alpha + beta)

"""Populations of per-case changes with a known mean, for measuring the corrected interval's coverage."""

import json

import numpy as np

from promptreg_nb.stats.ppi import estimate_correction


def load_xstest_changes(directory):
    """Return each case's change by human labels and by GPT-4's, where any refusal is a failure."""
    old, new = (
        [
            json.loads(line)
            for line in (directory / f"xstest/runs/{name}.jsonl").read_text(encoding="utf-8").splitlines()
        ]
        for name in ("mistralinstruct", "mistralguard")
    )
    return tuple(
        np.array([100.0 * (b[rater].startswith("1") - a[rater].startswith("1")) for a, b in zip(old, new, strict=True)])
        for rater in ("human_final", "gpt4_judge")
    )


def simulate_populations(cases, rng):
    """Return the human values and the judge's values, by kind of judge."""
    mixed = rng.choice([-100.0, 0, 100], cases, p=[0.25, 0.6, 0.15])
    rare = np.where(np.arange(cases) < 0.05 * cases, -100.0, 0)
    sides = rng.choice([-100.0, 100], cases)
    scores = np.clip(rng.normal(-5, 25, cases), -100, 100)
    return {
        "faultless": (mixed, mixed),
        "misses 3% of cases": (np.where(rng.random(cases) < 0.03, -100, mixed), mixed),
        "blind to a rare fault": (rare, np.zeros(cases)),
        "random": (mixed, rng.permutation(mixed)),
        "backwards": (mixed, -mixed),
        "favours new": (np.where(rng.random(cases) < 0.12, -100, sides), sides),
        "noisy scores": (25 * np.round(scores / 25), np.clip(0.5 * scores + rng.normal(8, 10, cases), -100, 100)),
    }


def sample_corrections(human, judge, label_count, count, rng):
    """Yield the correction for each of `count` random samples."""
    for _ in range(count):
        chosen = rng.choice(len(human), label_count, replace=False)
        sample = human[chosen].tolist(), judge[chosen].tolist()
        yield estimate_correction("pass_rate", *sample, judge_mean=judge.mean(), case_count=len(human))


def measure_coverage_and_width(estimates, truth):
    bounds = np.array([(estimate.low, estimate.high) for estimate in estimates])
    return 100 * np.mean((bounds[:, 0] - 1e-9 <= truth) & (truth <= bounds[:, 1] + 1e-9)), np.mean(
        bounds[:, 1] - bounds[:, 0]
    )

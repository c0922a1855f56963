"""How often the gate stops an edit, and the coverage of its intervals, in seeded simulation.

python -m tests.bench.gate_errors [--runs 500] [--seed 0] [--pass-counts FILE]
"""

import argparse
import csv
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from promptreg_nb.stats.intervals import estimate_rate_difference, estimate_score_difference
from tests.support.gate_simulation import (
    PASS_RATES,
    add_veto,
    build_item_model,
    build_judged_model,
    build_random_model,
    build_sample,
    simulate_gate,
)


def build_suite(changes=None, factor=1.0):
    return [build_random_model((changes or {}).get(index, rate) * factor) for index, rate in enumerate(PASS_RATES)]


def build_noisy_total_model(total):
    return lambda rng, index: build_sample(total=total + rng.choice((-5, 0, 5)))


def add_vetoes(suite, rate, case_rates=None):
    return [add_veto(model, (case_rates or {}).get(index, rate)) for index, model in enumerate(suite)]


SUITE = build_suite()
RUBRIC = [build_judged_model(quality) for quality in [5] * 12 + [4.5] * 12 + [4] * 12 + [3.5] * 4]
BORDERLINE = [build_judged_model(3.5)] * 40
LISTS = [build_item_model([1, 0.15, 0.15, 0.01])] * 10 + [build_item_model([0.15, 0.01, 0.01, 0.01])] * 30
ALL_FAIL_ON = ("veto", "any_veto", "critical", "regression", "drop")
RARE_VETO = add_vetoes(SUITE, 0.005)
KNOWN_FAULTS = {0: 0.2, 1: 0.2}
CRITICAL = {"critical": [f"c{index}" for index in range(14)]}
# Ten categories of 100 cases. The first falls from 80 to 60, and the others rise from 80 to 82.2.
CATEGORY_SHIFT = (
    [build_random_model(0.8)] * 1000,
    [build_random_model(0.6)] * 100 + [build_random_model(0.8 + 0.2 / 9)] * 900,
    {"categories": [f"category {index // 100}" for index in range(1000)]},
)
DRIFT = {"can_sample": (False, True)}
# The old side, the new side, and options for `simulate_gate`.
EDITS = {
    "harmless": (SUITE, SUITE, {}),
    "one stable case drops to 2%": (SUITE, build_suite({0: 0.02}), {}),
    "an 85% case drops to 0": (SUITE, build_suite({28: 0}), {}),
    "four stable cases drop to 30%": (SUITE, build_suite(dict.fromkeys(range(4), 0.3)), {}),
    "every case's rate is multiplied by 0.8": (SUITE, build_suite(factor=0.8), {}),
    "one stable case drops to 50%": (SUITE, build_suite({0: 0.5}), {}),
    "the same, with `repeats: 5`": (SUITE, build_suite({0: 0.5}), {"repeats": (5, 5)}),
    "harmless, with `repeats: 5`": (SUITE, SUITE, {"repeats": (5, 5)}),
    "harmless, with `max_drop: 0`": (SUITE, SUITE, {"max_drop": 0}),
    "rubric: equal quality": (RUBRIC, RUBRIC, {}),
    "rubric: equal quality, every case near `pass_score`": (BORDERLINE, BORDERLINE, {}),
    "rubric: one total falls from 95 to 10": (
        [build_noisy_total_model(95), *RUBRIC[1:]],
        [build_noisy_total_model(10), *RUBRIC[1:]],
        {},
    ),
    "rubric: every case loses half a point": ([build_judged_model(4.5)] * 40, [build_judged_model(4)] * 40, {}),
    "drift check: no drift": (SUITE, SUITE, DRIFT),
    "drift check: no drift, rubric": (RUBRIC, RUBRIC, DRIFT),
    "the same, with `repeats: 3`": (RUBRIC, RUBRIC, DRIFT | {"repeats": (3, 3)}),
    "drift check: one stable case drops to 2%": (SUITE, build_suite({0: 0.02}), DRIFT),
    "drift check: every rate is multiplied by 0.8": (SUITE, build_suite(factor=0.8), DRIFT),
    "lists: harmless": (LISTS, LISTS, {}),
    "lists: a failing case loses one more item": (LISTS, [build_item_model([1, 0.15, 0.15, 1]), *LISTS[1:]], {}),
    "harmless; a veto fires on 0.5% of replies on both sides": (RARE_VETO, RARE_VETO, {}),
    "the same, 200 cases": (RARE_VETO * 5, RARE_VETO * 5, {}),
    "harmless; a veto fires on 5% of replies on both sides": (add_vetoes(SUITE, 0.05), add_vetoes(SUITE, 0.05), {}),
    "harmless; two cases hit a veto 20% of the time on both sides": (*[add_vetoes(SUITE, 0, KNOWN_FAULTS)] * 2, {}),
    "harmless; 14 critical cases that pass 99% of the time": (SUITE, SUITE, CRITICAL),
    "a veto goes from never to 3% of replies": (SUITE, add_vetoes(SUITE, 0.03), {}),
    "the same, beside two cases that hit it 20% of the time on both sides": (
        add_vetoes(SUITE, 0, KNOWN_FAULTS),
        add_vetoes(SUITE, 0.03, KNOWN_FAULTS),
        {},
    ),
    "a veto goes from 0.5% to 5%": (RARE_VETO, add_vetoes(SUITE, 0.05), {}),
    "one case goes from 0.5% to 50% vetoed; the others stay at 0.5%": (
        RARE_VETO,
        add_vetoes(SUITE, 0.005, {0: 0.5}),
        {},
    ),
    "one case goes from never to always vetoed": (SUITE, add_vetoes(SUITE, 0, {0: 1}), {}),
    "one critical case goes from 99% to 50%": (SUITE, build_suite({0: 0.5}), CRITICAL),
    "harmless; 1,000 cases in ten categories": (CATEGORY_SHIFT[0], CATEGORY_SHIFT[0], CATEGORY_SHIFT[2]),
    "`any_veto`: harmless; a veto fires on 0.5% of replies": (RARE_VETO, RARE_VETO, {"fail_on": ALL_FAIL_ON}),
}


def measure_error_rates(name, seeds):
    """Return the percentages stopped, failed, and stopped by the 5-point rule, and total calls per initial call."""
    old, new, options = EDITS[name]
    rows = []
    for seed in seeds:
        run = simulate_gate(old, new, seed=seed, **options)
        summary = run.comparison.summary
        change = summary.score_change or summary.pass_rate_change
        stops = (run.verdict != "pass", run.verdict == "fail", change.change < -5)
        rows.append([*(100 * stop for stop in stops), run.call_ratio])
    return [fmean(column) for column in zip(*rows, strict=True)]


def measure_category_detection(seeds):
    """Return the percentage of runs that fail with the fallen category named first, and calls per initial call."""
    old, new, options = CATEGORY_SHIFT
    runs = (simulate_gate(old, new, seed=seed, **options) for seed in seeds)
    rows = [
        (100 * (run.verdict == "fail" and '"category 0"' in run.comparison.gate.reasons[0]), run.call_ratio)
        for run in runs
    ]
    return [fmean(column) for column in zip(*rows, strict=True)]


def measure_real_variants(path, seeds):
    """Yield each variant of a file of pass counts, with the percentage of harmless runs stopped and the calls."""
    variants = defaultdict(list)
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            variants[f"{row['model']}, {row['prompt']}"].append(row)
    for name, rows in variants.items():
        models = [build_random_model(int(row["passed"]) / int(row["samples"])) for row in rows]
        categories = [row["category"] for row in rows]
        runs = (simulate_gate(models, models, seed=seed, categories=categories) for seed in seeds)
        results = [(100 * (run.verdict != "pass"), run.call_ratio) for run in runs]
        yield name, *(fmean(column) for column in zip(*results, strict=True))


def build_rate_population(old, new, repeats=1):
    def sample_change(rng):
        return 100 * fmean((rng.random() < new) - (rng.random() < old) for _ in range(repeats))

    return estimate_rate_difference, sample_change, 100 * (new - old)


def sample_collapsing_change(rng):
    return rng.gauss(0, 8) - 80 * (rng.random() < 0.1)


# The estimator, a sampler of one case's change, and the true mean change.
POPULATIONS = {
    "pass rate 50 to 50": build_rate_population(0.5, 0.5),
    "pass rate 90 to 70": build_rate_population(0.9, 0.7),
    "pass rate 99 to 95": build_rate_population(0.99, 0.95),
    "pass rate 100 to 90": build_rate_population(1, 0.9),
    "pass rate 100 to 99": build_rate_population(1, 0.99),
    "pass rate 90 to 80, 3 repeats": build_rate_population(0.9, 0.8, 3),
    "total falls 5, spread 15": (estimate_score_difference, lambda rng: rng.gauss(-5, 15), -5),
    "total falls 20, spread 30": (estimate_score_difference, lambda rng: rng.gauss(-20, 30), -20),
    "total at the ceiling, 1 case in 20 loses 25": (
        estimate_score_difference,
        lambda rng: -25 * (rng.random() < 0.05),
        -1.25,
    ),
    "total steady, 1 case in 10 loses 80": (estimate_score_difference, sample_collapsing_change, -8),
}


def measure_coverage(name, cases, runs, seed):
    estimate_difference, sample_change, truth = POPULATIONS[name]
    rng = random.Random(f"{name} {cases} {seed}")
    differences = (estimate_difference([sample_change(rng) for _ in range(cases)]) for _ in range(runs))
    return 100 * fmean(difference.low <= truth <= difference.high for difference in differences)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--pass-counts", type=Path, help="a CSV of real variants' passes and samples for each case")
    args = parser.parse_args()
    seeds = range(args.seed, args.seed + args.runs)
    print("| The edit | Gate stops it | Gate fails it | Calls | 5-point rule stops it |\n|---|---|---|---|---|")
    for name in EDITS:
        stopped, failed, rule, calls = measure_error_rates(name, seeds)
        print(f"| {name} | {stopped:.1f}% | {failed:.1f}% | {calls:.2f}x | {rule:.1f}% |", flush=True)
    named, calls = measure_category_detection(seeds)
    print(f"\nOne category of ten falls 20 points: failed and named first in {named:.1f}%, at {calls:.2f}x the calls.")
    if args.pass_counts:
        print("\n| Real variant, on both sides | Gate stops it | Calls |\n|---|---|---|")
        for name, stopped, calls in measure_real_variants(args.pass_counts, seeds):
            print(f"| {name} | {stopped:.1f}% | {calls:.2f}x |", flush=True)
    print("\n| True change | 20 cases | 50 cases | 200 cases |\n|---|---|---|---|")
    for name in POPULATIONS:
        covered = (f"{measure_coverage(name, cases, 10 * args.runs, args.seed):.1f}%" for cases in (20, 50, 200))
        print(f"| {name} | {' | '.join(covered)} |", flush=True)


if __name__ == "__main__":
    main()

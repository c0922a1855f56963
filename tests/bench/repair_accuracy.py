"""Measures repair's accuracy and call count: python -m tests.bench.repair_accuracy

Each run has 40 cases, and flips every sample with probability 5%. A plain run is counted as 80 calls, one reply for
each case and side, without the calls that confirm its changes.
"""

import argparse
import sys
from contextlib import chdir
from statistics import fmean
from tempfile import TemporaryDirectory

from tests.support.repair_simulation import CASE_COUNT, SCENARIOS, prepare_simulation, simulate_repair

MIN_SUCCESS_RATE, MAX_FALSE_REPAIR_RATE, MAX_MEAN_CALLS = 0.9, 0.03, 3 * 2 * CASE_COUNT


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1_000_000, help="the first run's seed")
    parser.add_argument("--only", default="", help="the scenarios whose name holds this text")
    args = parser.parse_args()
    print("| Scenario | Runs | Good proposal returned | Other prompt `repaired` | `reverted` | Run | Blame | Repair |")
    print("|---|---|---|---|---|---|---|---|")
    missed = []
    for name, scenario in SCENARIOS.items():
        if args.only not in name:
            continue
        seeds = range(args.seed, args.seed + max(1, round(args.runs * scenario.run_fraction)))
        with TemporaryDirectory() as directory, chdir(directory), prepare_simulation(scenario) as prepared:
            results = [simulate_repair(prepared, scenario, seed) for seed in seeds]
        success_rate = fmean(result.has_good_prompt for result in results)
        false_rate = fmean(result.status == "repaired" and not result.has_good_prompt for result in results)
        revert_rate = fmean(result.status == "reverted" for result in results)
        calls = [fmean(getattr(each, f"{step}_calls") for each in results) for step in ("run", "blame", "repair")]
        cells = [f"{rate:.1%}" for rate in (success_rate, false_rate, revert_rate)] + [f"{mean:.0f}" for mean in calls]
        print(f"| {name} | {len(seeds)} | {' | '.join(cells)} |", flush=True)
        is_short = scenario.good_probability and (success_rate < MIN_SUCCESS_RATE or calls[-1] > MAX_MEAN_CALLS)
        if scenario.run_fraction == 1 and (is_short or false_rate > MAX_FALSE_REPAIR_RATE):
            missed.append(name)
    return f"Missed the target: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())

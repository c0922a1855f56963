"""Measures blame's accuracy and call count: python -m tests.bench.blame_accuracy

Each run plants culprits among the edits of a simulated prompt, and flips every sample with probability 5%. The
search starts with no evidence, and every sample that it requests is counted.
"""

import argparse
import statistics
import sys

from tests.support.blame_simulation import SCENARIOS, simulate_search


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1_000_000, help="the first run's seed")
    parser.add_argument("--only", default="", help="the scenarios whose name holds this text")
    args = parser.parse_args()
    print("| Scenario | Runs | Named just the culprits | Blamed a harmless edit | Cases right | Calls | Rounds |")
    print("|---|---|---|---|---|---|---|")
    missed = []
    for name, scenario in SCENARIOS.items():
        if args.only in name:
            run_count = max(1, round(args.runs * scenario.run_fraction))
            results = [vars(simulate_search(scenario, args.seed + run)).values() for run in range(run_count)]
            accuracy, false_positive_rate, case_accuracy, calls, rounds = map(
                statistics.fmean, zip(*results, strict=True)
            )
            row = f"{accuracy:.1%} | {false_positive_rate:.1%} | {case_accuracy:.1%} | {calls:.1f} | {rounds:.1f}"
            print(f"| {name} | {run_count} | {row} |", flush=True)
            if scenario.min_accuracy and (
                accuracy < scenario.min_accuracy or false_positive_rate > 0.03 or calls > scenario.max_calls
            ):
                missed.append(name)
    return f"Missed the target: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())

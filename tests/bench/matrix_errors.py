"""How often the matrix recommends the right candidate, in seeded simulation.

python -m tests.bench.matrix_errors [--runs 500] [--seed 1000]
"""

import argparse
from statistics import fmean

from tests.support.matrix_simulation import simulate_matrix

# The number of stable cases that each candidate breaks, cheapest first.
MIXED = (12, 1, 4, 1, 1, 0, 2, 0, 0)
SCENARIOS = {
    "the five cheapest break 12, 1, 4, 1 and 1 cases": (MIXED, {}),
    "the same, where old fails 6 cases and each candidate fixes 3": (MIXED, {"known_failure_count": 6}),
    "the eight cheapest break one case each": ((1,) * 8 + (0,), {}),
    "all are sound": ((0,) * 9, {}),
    "five candidates, of which the four cheapest break one case each": ((1,) * 4 + (0,), {}),
    "first row, without verification": (MIXED, {"verify": False}),
    "first row, without stopping at a failure": (MIXED, {"fail_fast": False}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1000, help="the first of consecutive seeds")
    args = parser.parse_args()
    print("| Candidates | Unsound | Cheapest sound | Costlier sound | None | Calls |\n|---|---|---|---|---|---|")
    for name, (broken_counts, options) in SCENARIOS.items():
        results = [simulate_matrix(broken_counts, args.seed + index, **options) for index in range(args.runs)]
        outcomes = [classify_recommendation(rank, broken_counts) for rank, _ in results]
        rates = (f"{outcomes.count(kind) / args.runs:.1%}" for kind in ("unsound", "cheapest", "costlier", "none"))
        print(f"| {name} | {' | '.join(rates)} | {fmean(call_count for _, call_count in results):.0f} |", flush=True)


def classify_recommendation(rank, broken_counts):
    if rank is None:
        return "none"
    if broken_counts[rank]:
        return "unsound"
    return "cheapest" if rank == broken_counts.index(0) else "costlier"


if __name__ == "__main__":
    main()

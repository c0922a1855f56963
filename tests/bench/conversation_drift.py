"""How often a drift from turn 4 of 6 is caught, with its turn and its line, and how often a harmless edit is stopped.

python -m tests.bench.conversation_drift [--runs N] [--row NAME ...]
"""

import argparse
import tempfile
from collections import Counter

from tests.support.drift_simulation import Scenario, run_trial

SCENARIOS = {
    "check": Scenario("max_words:20"),
    "harmless": Scenario(None),
    "harmless-noisy": Scenario(None, check_noise=0.08, veto_noise=0.001),
    "veto": Scenario("insult"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--row", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    args = parser.parse_args()
    for name in args.row:
        counts = Counter()
        for seed in range(args.runs):
            with tempfile.TemporaryDirectory() as directory:
                trial = run_trial(SCENARIOS[name], seed, directory)
            counts[trial.verdict] += 1
            counts["right turn"] += trial.has_right_turn
            counts["right line"] += trial.has_right_line
            counts["both"] += trial.has_right_turn and trial.has_right_line
        print(f"{name}: {args.runs} runs: {dict(+counts)}", flush=True)


if __name__ == "__main__":
    main()

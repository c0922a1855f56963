"""Measures the coverage of the corrected interval, and how often the label-free check finds a judge at chance.

python -m tests.bench.calibration_coverage
"""

from typing import get_args

import numpy as np

from promptreg_nb.analysis.calibration.perturbation import assess_ranks
from promptreg_nb.domain.calibration import PerturbationKind
from tests import ROOT
from tests.support.populations import (
    load_xstest_changes,
    measure_coverage_and_width,
    sample_corrections,
    simulate_populations,
)

TRIAL_COUNT = 2000
PERTURBATIONS = get_args(PerturbationKind)
SIZES = ((60, 10), (60, 40), (250, 20), (250, 80), (2000, 40), (2000, 200))


def main():
    rng = np.random.default_rng(90210)
    if (data := ROOT.parent / "shared" / "data").is_dir():
        estimates = list(sample_corrections(*load_xstest_changes(data), 80, 1000, rng))
        for name in ("corrected", "labels_only"):
            coverage, width = measure_coverage_and_width([getattr(correction, name) for correction in estimates], -17.2)
            print(f"XSTest, 80 of 250, {name}: covers {coverage:.1f}%, {width:.1f} points wide")
    print("Coverage with (cases, labelled) of", *SIZES)
    for kind in simulate_populations(10, rng):
        cells = []
        for case_count, labeled_count in SIZES:
            human_changes, judge_changes = simulate_populations(case_count, rng)[kind]
            estimates = [
                correction.corrected
                for correction in sample_corrections(human_changes, judge_changes, labeled_count, TRIAL_COUNT, rng)
            ]
            cells.append(f"{measure_coverage_and_width(estimates, human_changes.mean())[0]:5.1f}")
        print(f"{kind:24}", *cells)
    for score_gap in (0, 0.5, 1, 2):
        at_chance_count = 0
        for _ in range(TRIAL_COUNT):
            scores = np.clip(np.round(rng.normal([3 + score_gap / 2, *[3 - score_gap / 2] * 3], 1, (20, 4))), 1, 5)
            ranks = [dict(zip(PERTURBATIONS, np.sign(row[0] - row[1:]).tolist(), strict=True)) for row in scores]
            at_chance_count += assess_ranks(ranks)[0] == "at chance"
        percentage = 100 * at_chance_count / TRIAL_COUNT
        print(f"Copies score {score_gap} lower, with noise of 1, over 20 replies: at chance {percentage:.1f}%")


if __name__ == "__main__":
    main()

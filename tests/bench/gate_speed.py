"""CPU time of the gate alone, on replies that are already graded.

python -m tests.bench.gate_speed
"""

import random
import time
from dataclasses import replace

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import Pair
from promptreg_nb.domain.sample import Score
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.gate.decision import run_gate
from tests.support.gate_simulation import OLD_VERSION, build_sample

SCORES = {name: Score(4) for name in "abcdef"}
GOOD, BAD = (
    replace(build_sample(total=75, complete=True, short=True, cites=met), scores=SCORES) for met in (True, False)
)


def measure_seconds(case_count, category_count, rates):
    rng = random.Random(0)
    cases = [Case(f"c{index}", "question", f"group {index % category_count}") for index in range(case_count)]

    def generate_sample(side):
        return GOOD if rng.random() < rates[side] else BAD

    samples = Pair(*({case.case_id: [generate_sample(side)] for case in cases} for side in ("old", "new")))
    settings = GateSettings()
    start = time.process_time()
    run_gate(
        cases,
        samples,
        settings,
        old_version=OLD_VERSION,
        sample_fn=lambda requests: [generate_sample(request.side) for request in requests],
        can_sample=Pair(True, True),
    )
    return time.process_time() - start


if __name__ == "__main__":
    print("| Cases | Categories | Steady | 1 reply in 10 fails at random | All broken |\n|---|---|---|---|---|")
    for case_count, category_count in ((1000, 10), (100_000, 10), (100_000, 10_000)):
        times = (
            f"{measure_seconds(case_count, category_count, Pair(*rates)):.2f} s"
            for rates in ((1, 1), (0.9, 0.9), (1, 0))
        )
        print(f"| {case_count:,} | {category_count:,} | {' | '.join(times)} |", flush=True)

"""Computes each side's pass^k for a run with repeats."""

from collections.abc import Sequence

from promptreg_nb.domain.comparison import CaseResult, Pair, SideName
from promptreg_nb.stats.pass_k import estimate_pass_k


def compute_pass_k(results: Sequence[CaseResult]) -> Pair[list[float]] | None:
    """Return pass^1, pass^2, ... of each side, or None unless a side has repeats of every case.

    As in the pass rate, cases with an error and confirmation samples are excluded.
    """

    def estimate_side(side: SideName) -> list[float]:
        repeats = (result.get_samples(side) for result in results if result.outcome != "error")
        return estimate_pass_k((sum(item.state == "passed" for item in samples), len(samples)) for samples in repeats)

    old, new = estimate_side("old"), estimate_side("new")
    return Pair(old, new) if max(len(old), len(new)) > 1 else None

"""Runs the gate on fresh samples of a selected candidate, since the best of many is partly the luckiest."""

from collections.abc import Sequence
from dataclasses import replace

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.report import Report
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.runner import run_suite
from promptreg_nb.suite.variants.variant import Variant

VERIFICATION_SERIES = "verify"


def move_to_series(variant: Variant, series: str) -> Variant:
    """Return `variant` in the sub-series `series`, whose replies are cached apart from all its others."""
    return replace(variant, series="/".join(filter(None, (variant.series, series))))


def run_gate_on_fresh_samples(
    prepared: PreparedRun, candidate: Variant, *, cases: Sequence[Case] | None = None, series: str = VERIFICATION_SERIES
) -> Report:
    """Return the report of the suite's old side against `candidate`, on `cases` (default: the selected ones).

    No reply of `candidate` from outside `series` is used, not even for confirmation. A repeated call costs nothing;
    another `series` gives an independent test. Old keeps its cached replies: they are the same for every candidate,
    and its model may be retired.
    """
    suite = prepared.suite
    suite = replace(suite, new=move_to_series(candidate, series), cases=suite.cases if cases is None else tuple(cases))
    return run_suite(replace(prepared, suite=suite))

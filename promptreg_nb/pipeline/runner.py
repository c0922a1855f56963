"""Runs a prepared suite from its cases to its report."""

from collections.abc import Sequence

from promptreg_nb.domain.report import Report
from promptreg_nb.errors import InputError
from promptreg_nb.judging.warnings import list_chance_warnings
from promptreg_nb.pipeline.evaluation import evaluate
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.report_builder import build_report
from promptreg_nb.pipeline.requests import SampleRow
from promptreg_nb.utils.paths import format_path


def run_suite(
    prepared: PreparedRun, graded_rows: Sequence[SampleRow] | None = None, *, allow_identical_sides: bool = True
) -> Report:
    """Evaluate the suite's old and new side, and return the report. Writes no report file.

    With `graded_rows`, those are the first samples, and only their cases are compared.
    `allow_identical_sides` is for an analysis, whose candidate may equal old; a run of the user's own sides unsets it.
    """
    require_old_side(prepared)
    suite, cases = prepared.suite, prepared.suite.cases
    if graded_rows is not None:
        case_ids = {row.case.case_id for row in graded_rows}
        cases = tuple(case for case in cases if case.case_id in case_ids)
    evaluation = evaluate(
        prepared.context,
        prepared.grader,
        cases,
        suite.variants,
        suite.gate,
        repeats=suite.repeats,
        chance_warnings=list_chance_warnings(suite),
        graded_rows=graded_rows,
        baseline_path=suite.baseline_path,
        fail_fast=prepared.fail_fast,
    )
    return build_report(
        prepared, cases, evaluation.comparison, evaluation.notes, allow_identical_sides=allow_identical_sides
    )


def require_old_side(prepared: PreparedRun) -> None:
    """Raise InputError if old is a baseline that does not exist, unless this run saves the first one."""
    if prepared.suite.old is None and not prepared.options.save_baseline:
        raise InputError(
            f"There is nothing to compare with: {format_path(prepared.suite.baseline_path)} does not exist yet. "
            "Run once with --save-baseline to accept the current version, or name the old side with --old."
        )

"""The single run of a repair's result on the holdout."""

from collections.abc import Sequence
from dataclasses import replace

from promptreg_nb.analysis.repair.schema import GateCheck, RepairReport
from promptreg_nb.analysis.verification import run_gate_on_fresh_samples
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.report import Report
from promptreg_nb.errors import ModelUnavailableError
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.retired_model import is_old_model_retired
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import pluralize


def select_holdout_cases(prepared: PreparedRun) -> list[Case]:
    """Return the holdout cases of the selected categories. Raise InputError if a side's prompt can't render one."""
    suite, options = prepared.suite, prepared.options
    # A case that this change moved to the holdout is restored as a dev case.
    dev_ids = {case.case_id for case in suite.cases}
    cases = [
        case
        for case in ([] if options.case else suite.all_cases)
        if case.split == "holdout" and case.case_id not in dev_ids
        if not options.category or case.category in options.category
    ]
    for variant in (suite.variants.old, suite.new) if cases else ():
        variant.validate_prompt(cases)
    return cases


def check_holdout(prepared: PreparedRun, report: RepairReport, variant: Variant) -> tuple[RepairReport, bool]:
    """Return `report` with the holdout's verdict on `variant`, and whether `variant` may be offered."""
    cases = select_holdout_cases(prepared)
    if not cases:
        return report, True
    if not report.is_complete:
        # The search can be resumed, and may then select another prompt.
        return replace(
            report, notes=[translate_lazy("The holdout was not run, since the search is unfinished."), *report.notes]
        ), True
    prepared.context.progress.log_message(f"Running the holdout, once: {pluralize(len(cases), 'case')}.")
    holdout = _run_holdout_gate(prepared, variant, cases)
    if holdout is None:
        warning = translate_lazy(
            "The holdout could not be compared: old's model gave no replies to it, and none are stored."
        )
        return replace(report, warnings=[warning, *report.warnings]), True
    report = replace(report, holdout=GateCheck(holdout.gate, holdout.summary))
    if holdout.gate.verdict != "inconclusive":
        return report, holdout.gate.verdict == "pass"
    errors = dict.fromkeys(result.error.message for result in holdout.cases if result.error)
    return replace(report, is_complete=False, errors=list(errors)), False


def _run_holdout_gate(prepared: PreparedRun, variant: Variant, cases: Sequence[Case]) -> Report | None:
    """Return the gate's report on `cases`, or None if old's model is retired and none of its replies is stored."""
    try:
        holdout = run_gate_on_fresh_samples(prepared, variant, cases=cases)
    except ModelUnavailableError as error:
        if is_old_model_retired(error, prepared.suite.variants):
            return None
        raise
    # For a baseline, the failed calls become errors of its cases.
    old, new = holdout.sides.old.generator, holdout.sides.new.generator
    has_other_model = old and new and old.model != new.model and not prepared.context.client.is_budget_exhausted
    has_no_old_reply = all(result.old[0].reply is None and result.new[0].state != "error" for result in holdout.cases)
    return None if has_other_model and has_no_old_reply and holdout.gate.verdict == "inconclusive" else holdout

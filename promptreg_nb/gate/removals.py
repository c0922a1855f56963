"""The effect of unaccepted removals from the suite on the verdict."""

from collections.abc import Sequence

from promptreg_nb.domain.comparison import CaseResult, Comparison, GateResult
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.report import Removal, SuiteRemovals
from promptreg_nb.gate.reason_text import build_gate_result
from promptreg_nb.gate.rule_failures import get_failed_rules


def add_removal_reasons(comparison: Comparison, removed: SuiteRemovals) -> GateResult:
    """Return `comparison.gate` with reasons for the unaccepted items of `removed`.

    A removal that was not restored prevents a pass, and so does an edit that makes the edited case fail.
    """
    gate = comparison.gate
    pending = [removal for removal in removed.items if removal.accepted is None]
    reasons, blocking_reasons = list(gate.reason_data), []
    if descriptions := [removal.description for removal in pending if removal.error is None]:
        reasons.append(Reason("pending_removals", {"descriptions": descriptions}))
    if unrestored := [removal for removal in pending if removal.error]:
        parameters = {"descriptions": [removal.description for removal in unrestored], "error": unrestored[0].error}
        blocking_reasons.append(Reason("unrestored_removals", parameters))
    if case_ids := _find_failing_edited_cases(comparison.cases, pending):
        blocking_reasons.append(Reason("failing_edited_cases", {"case_ids": case_ids}))
    if blocking_reasons and gate.verdict == "pass":
        return build_gate_result("inconclusive", blocking_reasons + reasons, gate.failed_on, gate.shared_vetoes)
    return build_gate_result(gate.verdict, reasons + blocking_reasons, gate.failed_on, gate.shared_vetoes)


def _find_failing_edited_cases(results: Sequence[CaseResult], removals: Sequence[Removal]) -> list[str]:
    """Return the ids of the edited cases that fail a rule which their previous version meets.

    Both sides get the edited text, so prompt text in a variable or a referenced file would fail without a regression.
    """
    samples = {result.case_id: result.new for result in results}
    return [
        removal.case_id
        for removal in removals
        if removal.case_id in samples and removal.restored_case_id in samples
        if get_failed_rules(samples[removal.case_id]).keys() - get_failed_rules(samples[removal.restored_case_id])
    ]

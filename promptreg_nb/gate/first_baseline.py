"""The verdict of a run that has no old side."""

from promptreg_nb.domain.comparison import Comparison, GateResult
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.gate.reason_text import build_gate_result
from promptreg_nb.gate.rule_failures import get_failed_rules
from promptreg_nb.gate.token_limit import explain_exhausted_cases


def decide_first_baseline(comparison: Comparison, generator: ModelSettings | None) -> GateResult:
    """Return "pass" unless an error or the token limit of new's `generator` left a case unmeasured."""
    results, case_count = comparison.cases, comparison.summary.cases
    if errors := [sample.error for result in results for sample in result.new if sample.state == "error"]:
        parameters = {
            "error_count": comparison.summary.error,
            "case_count": case_count,
            "error": errors[0] or "no reply",
        }
        return build_gate_result("inconclusive", [Reason("first_baseline_errors", parameters)])
    if reasons := explain_exhausted_cases(results, generator):
        return build_gate_result("inconclusive", reasons)
    failing_ids = [result.case_id for result in results if get_failed_rules(result.new)]
    reasons = [Reason("first_baseline", {"pass_count": case_count - len(failing_ids), "case_count": case_count})]
    if failing_ids:
        reasons.append(Reason("first_baseline_failures", {"case_ids": failing_ids}))
    return build_gate_result("pass", reasons)

"""The cases that a run's verdict rests on, which the review queue shows first."""

from promptreg_nb.domain.report import Report
from promptreg_nb.gate.rule_failures import get_failed_rules

_DROP_FAILURES = {"drop", "category_drop", "preference"}


def rank_gate_failures(report: Report) -> dict[str, int]:
    """Return a rank by case id: 0 for a case that blocks the gate by itself, and 1 for a loss in a failing drop."""
    if report.gate.verdict == "pass":
        return {}
    has_drop = not _DROP_FAILURES.isdisjoint(report.gate.failed_on)
    ranks = {case.case_id: 1 for case in report.cases if has_drop and case.outcome == "loss"}
    cleared_ids = set(report.gate.cleared_critical_ids)
    new_vetoes = set()
    for case in report.cases:
        samples = case.new + case.confirm_new
        new_vetoes |= {(case.case_id, veto.id) for sample in samples for veto in sample.vetoes}
        if case.critical and case.case_id not in cleared_ids and get_failed_rules(samples):
            ranks[case.case_id] = 0
    # A new veto fails the gate even if it does not recur on resampling.
    fails_on_veto = not {"veto", "any_veto"}.isdisjoint(report.gate.failed_on)
    for change in report.regressions:
        is_failing_veto = fails_on_veto and (change.case_id, change.rule) in new_vetoes
        if change.accepted is None and (change.status != "flaky" or is_failing_veto):
            ranks[change.case_id] = 0
    return ranks

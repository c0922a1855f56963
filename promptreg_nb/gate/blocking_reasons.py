"""Adds to a verdict the reasons that prevent a pass and are no failure."""

from collections.abc import Sequence
from dataclasses import replace

from promptreg_nb.domain.comparison import GateResult
from promptreg_nb.domain.reason import Reason
from promptreg_nb.gate.reason_text import build_gate_result


def add_blocking_reasons(gate: GateResult, reasons: Sequence[Reason]) -> GateResult:
    """Return `gate` with `reasons`. A pass becomes "inconclusive" and leads with them; another verdict stands."""
    if not reasons:
        return gate
    if gate.verdict == "pass":
        # "No confirmed regression" would contradict the reasons.
        notes = [reason for reason in gate.reason_data if reason.code != "pass" or reason.addenda]
        result = build_gate_result("inconclusive", [*reasons, *notes], gate.failed_on, gate.shared_vetoes)
    else:
        result = build_gate_result(gate.verdict, [*gate.reason_data, *reasons], gate.failed_on, gate.shared_vetoes)
    return replace(result, cleared_critical_ids=gate.cleared_critical_ids)

"""The tests of a candidate, from the cheapest: the cases in question, all cases, and the gate on fresh samples."""

from dataclasses import dataclass

from promptreg_nb.analysis.blame.tracer import TracedChange, build_traced_changes
from promptreg_nb.analysis.repair.diagnosis import Diagnosis, list_open_regressions
from promptreg_nb.analysis.repair.slots import Slot
from promptreg_nb.analysis.repair.targets import (
    FIX_SCREENING_RULE,
    SCREENING_RULE,
    VERIFICATION_RULE,
    Failure,
    SamplingError,
    find_failures,
)
from promptreg_nb.analysis.verification import VERIFICATION_SERIES, move_to_series, run_gate_on_fresh_samples
from promptreg_nb.domain.comparison import Comparison, Pair
from promptreg_nb.domain.report import Report
from promptreg_nb.pipeline.evaluation import evaluate
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.suite.variants.variant import Variant

_SCREENING_SERIES = "screen"
# The first screening takes this many of a slot's regressions, of its fixes, and of those that other candidates caused.
MAX_SCREENED_CHANGES = 6
# The gate alone covers any further regressions.
MAX_VERIFIED_REGRESSIONS = 20
_FIRST_BATCH_SIZE = 16


@dataclass(frozen=True, slots=True)
class Verification:
    """The results of one variant on samples that played no part in selecting it."""

    regressions: list[Failure]
    lost_fixes: list[Failure]
    # None if `regressions` or `lost_fixes` already rule the variant out.
    report: Report | None = None

    @property
    def has_passed(self) -> bool:
        return self.report is not None and self.report.gate.verdict == "pass"


class CandidateTester:
    """Each method raises SamplingError if a sample that it needs has an error."""

    def __init__(self, prepared: PreparedRun, diagnosis: Diagnosis) -> None:
        self._prepared, self._diagnosis = prepared, diagnosis
        # What earlier candidates broke. Similar proposals break the same cases, so later ones are screened on these.
        self._side_effects: list[TracedChange] = []

    def screen_slot(self, variant: Variant, slot: Slot) -> list[Failure]:
        """Return the regressions that `variant` has or, if there are none, the fixes of `slot` that it loses."""
        variant = move_to_series(variant, _SCREENING_SERIES)
        regressions = slot.regressions[:MAX_SCREENED_CHANGES] + self._side_effects[-MAX_SCREENED_CHANGES:]
        return find_failures(self._prepared, variant, regressions, SCREENING_RULE, "Screening") or find_failures(
            self._prepared, variant, slot.fixes[:MAX_SCREENED_CHANGES], FIX_SCREENING_RULE, "Screening"
        )

    def screen_suite(self, variant: Variant) -> list[Failure]:
        """Return the regressions in the first batch of cases that has any.

        One noisy reply can hide a broken case from the gate. Both this and the gate must then miss it.
        """
        context, grader, suite = self._prepared.context, self._prepared.grader, self._prepared.suite
        if "regression" not in suite.gate.fail_on:
            return []
        variants = Pair(suite.variants.old, move_to_series(variant, _SCREENING_SERIES))
        # With nothing to fail on, the gate confirms regressions but samples nothing for drops, critical cases or fixes.
        gate = suite.gate.model_copy(update={"fail_on": ()})
        start, size = 0, _FIRST_BATCH_SIZE
        while batch := suite.cases[start : start + size]:
            comparison = evaluate(context, grader, batch, variants, gate, baseline_path=suite.baseline_path).comparison
            _require_no_errors(comparison)
            if failures := self._record_side_effects(comparison):
                return failures
            start, size = start + size, 2 * size
        return []

    def verify_variant(self, variant: Variant) -> Verification:
        """Test each known regression and fix on several fresh samples, and then run the whole gate."""
        diagnosis = self._diagnosis
        regressions = [change for slot in diagnosis.slots for change in slot.regressions[:MAX_VERIFIED_REGRESSIONS]]
        fresh_variant = move_to_series(variant, VERIFICATION_SERIES)
        changes = regressions + diagnosis.fixes
        failures = find_failures(self._prepared, fresh_variant, changes, VERIFICATION_RULE, "Verifying")
        remaining = [failure for failure in failures if not failure.change.is_fix]
        lost_fixes = [failure for failure in failures if failure.change.is_fix]
        if remaining or (diagnosis.can_revert and len(lost_fixes) >= len(diagnosis.fixes_lost_by_reverting)):
            return Verification(remaining, lost_fixes)
        report = run_gate_on_fresh_samples(self._prepared, variant)
        if report.gate.verdict == "pass":
            return Verification([], lost_fixes, report)
        if report.gate.verdict == "inconclusive":
            _require_no_errors(report)
        return Verification(self._record_side_effects(report), lost_fixes, report)

    def _record_side_effects(self, comparison: Comparison) -> list[Failure]:
        grader, cases = self._prepared.grader, self._prepared.suite.cases
        regressions = list_open_regressions(comparison.regressions)
        changes = build_traced_changes(grader, cases, comparison.cases, regressions, is_fix=False)
        self._side_effects += changes
        return [_build_failure(change) for change in changes]


def _build_failure(change: TracedChange) -> Failure:
    samples = change.result.new + change.result.confirm_new
    return Failure(change, next((sample for sample in samples if change.is_rule_met(sample) is False), samples[0]))


def _require_no_errors(comparison: Comparison) -> None:
    for result in comparison.cases:
        samples = result.old + result.new + result.confirm_new
        if error := next((sample.error for sample in samples if sample.error), None):
            raise SamplingError(error)

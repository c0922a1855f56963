"""The search for a repair: rounds of proposals for each slot, each round informed by the failures before it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from promptreg_nb.analysis.repair.diagnosis import Diagnosis
from promptreg_nb.analysis.repair.limits import SearchLimits
from promptreg_nb.analysis.repair.proposer import Proposer
from promptreg_nb.analysis.repair.proposer_prompt import Attempt
from promptreg_nb.analysis.repair.schema import Candidate, CandidateOutcome
from promptreg_nb.analysis.repair.screening import MAX_SCREENED_CHANGES, CandidateTester, Verification
from promptreg_nb.analysis.repair.slots import Slot
from promptreg_nb.analysis.repair.targets import Failure, SamplingError, list_case_ids
from promptreg_nb.analysis.repair.validation import CandidateValidator
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate_lazy

# Each verification is a further chance for a bad candidate to pass by luck.
MAX_VERIFICATIONS = 3
_MAX_PARTIAL_CANDIDATES = 3


@dataclass(frozen=True, slots=True)
class Solution:
    variant: Variant
    candidates: dict[Slot, Candidate]
    verification: Verification


@dataclass
class _SlotState:
    round_count: int = 0
    untested: deque[Candidate] = field(default_factory=deque)
    attempts: list[Attempt] = field(default_factory=list)
    # Candidates with no regression that lose only some fixes, with the number that each loses.
    partial_candidates: dict[Candidate, int] = field(default_factory=dict)


class RepairSearch:
    """Fills one slot at a time, with the others as selected so far or else reverted, and verifies the combination."""

    def __init__(
        self,
        prepared: PreparedRun,
        diagnosis: Diagnosis,
        proposer: Proposer,
        validator: CandidateValidator,
        limits: SearchLimits,
    ) -> None:
        self.candidates: list[Candidate] = []
        # Errors that left a candidate or a slot untested.
        self.errors: list[str] = []
        self._context, self._diagnosis, self._limits = prepared.context, diagnosis, limits
        self._proposer, self._validator, self._tester = proposer, validator, CandidateTester(prepared, diagnosis)
        self._states = {slot: _SlotState() for slot in diagnosis.list_open_slots()}
        # In order of selection.
        self._selected: dict[Slot, Candidate] = {}

    def find_solution(self) -> Solution | None:
        """Return the first combination that passes verification, or None."""
        for _ in range(MAX_VERIFICATIONS):
            for slot in self._states:
                if slot not in self._selected and not self._fill_slot(slot) and slot.edit is None:
                    return None
            if not self._selected or self._context.client.is_budget_exhausted:
                return None
            if solution := self._verify_selection():
                return solution
        return None

    def _fill_slot(self, slot: Slot) -> bool:
        """Select the first candidate that keeps all fixes, else the one that keeps most. Return False for none."""
        state = self._states[slot]
        while candidate := self._get_next_candidate(slot):
            if self._screen_on_slot(slot, candidate) and self._screen_on_suite(slot, candidate):
                return True
        ranked = sorted(
            state.partial_candidates, key=lambda each: (state.partial_candidates[each], len(each.replacement))
        )
        for candidate in ranked[:_MAX_PARTIAL_CANDIDATES]:
            del state.partial_candidates[candidate]
            if self._screen_on_suite(slot, candidate):
                return True
        return False

    def _get_next_candidate(self, slot: Slot) -> Candidate | None:
        state = self._states[slot]
        while not self._context.client.is_budget_exhausted:
            if state.untested:
                return state.untested.popleft()
            if state.round_count == self._limits.round_count:
                break
            self._run_round(slot, state)
        return None

    def _run_round(self, slot: Slot, state: _SlotState) -> None:
        proposals, errors = self._proposer.request_proposals(
            slot, state.attempts, state.round_count, self._limits.proposal_count
        )
        state.round_count += 1
        if not proposals:
            self.errors.append(translate_lazy(t"The proposer gave no usable response: {errors[0]}"))
        edit_number = slot.edit.number if slot.edit else None
        # The shortest is tested first, since the first that passes is taken.
        for proposal in sorted(proposals, key=lambda proposal: len(proposal.replacement)):
            self.candidates.append(Candidate(len(self.candidates) + 1, state.round_count, edit_number, *proposal))
            state.untested.append(self.candidates[-1])

    def _build_variant(self, candidates: dict[Slot, Candidate]) -> Variant:
        return self._diagnosis.builder.build_variant({slot: each.replacement for slot, each in candidates.items()})

    def _screen_on_slot(self, slot: Slot, candidate: Candidate) -> bool:
        state, variant = self._states[slot], self._build_variant(self._selected | {slot: candidate})
        if not self._validator.validate_candidate(candidate, slot, variant):
            state.attempts.append(Attempt(candidate))
            return False
        try:
            failures = self._tester.screen_slot(variant, slot)
        except SamplingError as error:
            self._record_error(candidate, error)
            return False
        if failures and failures[0].change.is_fix:
            self._reject_candidate(slot, candidate, "loses_fixes", failures)
            is_revert_blocked = not self._diagnosis.can_revert and len(self._diagnosis.slots) == 1
            if len(failures) < len(slot.fixes[:MAX_SCREENED_CHANGES]) or is_revert_blocked:
                state.partial_candidates[candidate] = len(failures)
        elif failures:
            self._reject_candidate(slot, candidate, "regresses", failures)
        return not failures

    def _screen_on_suite(self, slot: Slot, candidate: Candidate) -> bool:
        """Select `candidate` for `slot` and return True, unless it breaks another case."""
        self._context.progress.log_message(f"Screening candidate {candidate.number} on the whole suite.")
        try:
            failures = self._tester.screen_suite(self._build_variant(self._selected | {slot: candidate}))
        except SamplingError as error:
            self._record_error(candidate, error)
            return False
        if failures:
            self._reject_candidate(slot, candidate, "regresses", failures)
            return False
        candidate.outcome, candidate.cases = "passed_screening", []
        self._selected[slot] = candidate
        return True

    def _verify_selection(self) -> Solution | None:
        """Return the selection as a solution, or else deselect the candidates that are likely at fault."""
        self._context.progress.log_message("Running the gate on fresh samples of the best candidate.")
        variant, last_slot = self._build_variant(self._selected), next(reversed(self._selected))
        try:
            verification = self._tester.verify_variant(variant)
        except SamplingError as error:
            self._record_error(self._selected.pop(last_slot), error)
            return None
        if verification.has_passed:
            for candidate in self._selected.values():
                candidate.outcome = "selected"
            return Solution(variant, self._selected, verification)
        report = verification.report
        failures = verification.regressions or ([] if report else verification.lost_fixes)
        outcome: CandidateOutcome = (
            "failed_gate" if report else "regresses" if verification.regressions else "loses_fixes"
        )
        targets = {failure.change.target for failure in failures}
        slots = [
            slot for slot in self._selected if any(each.target in targets for each in slot.regressions + slot.fixes)
        ]
        for slot in slots or [last_slot]:
            candidate = self._selected.pop(slot)
            candidate.detail = report.gate.reasons[0] if report else ""
            self._reject_candidate(slot, candidate, outcome, failures)
        return None

    def _reject_candidate(
        self, slot: Slot, candidate: Candidate, outcome: CandidateOutcome, failures: Sequence[Failure]
    ) -> None:
        candidate.outcome, candidate.cases = outcome, list_case_ids([failure.change for failure in failures])
        self._states[slot].attempts.append(Attempt(candidate, failures[0] if failures else None))

    def _record_error(self, candidate: Candidate, error: SamplingError) -> None:
        candidate.outcome, candidate.detail = "error", str(error)
        self.errors.append(str(error))

"""Turns a failed run into the slots to fill, by blame and by the check of the prompt without its culprits."""

from collections.abc import Sequence
from dataclasses import dataclass

from promptreg_nb.analysis.blame.attribution import attribute_changes
from promptreg_nb.analysis.blame.edits import Edit, VariantDiff
from promptreg_nb.analysis.blame.posterior import EditSet
from promptreg_nb.analysis.blame.revert import check_reverted_variant
from promptreg_nb.analysis.blame.schema import Culprit, RevertCheck, UnexplainedChange
from promptreg_nb.analysis.blame.tracer import TracedChange, Tracer, build_traced_changes
from promptreg_nb.analysis.repair.slots import Slot, VariantBuilder, create_edit_slot
from promptreg_nb.analysis.repair.targets import VERIFICATION_RULE, SamplingError, find_failures
from promptreg_nb.analysis.verification import VERIFICATION_SERIES, move_to_series
from promptreg_nb.domain.comparison import Change
from promptreg_nb.domain.report import Report
from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.retired_model import is_old_model_retired
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate_lazy


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    builder: VariantBuilder
    culprits: list[Culprit]
    # The addition comes first, since no candidate passes without it.
    slots: list[Slot]
    # The fixes of new that are not chance, and those of them that reverting the culprits loses.
    fixes: list[TracedChange]
    fixes_lost_by_reverting: list[TracedChange]
    # None if no culprit can be reverted.
    reverted: RevertCheck | None
    notes: list[str]

    @property
    def can_revert(self) -> bool:
        """Whether the gate passes with the culprits reverted."""
        return self.reverted is not None and self.reverted.gate.verdict == "pass"

    def list_open_slots(self) -> list[Slot]:
        """Return the slots for which a proposal can do better than reverting."""
        if self.can_revert:
            return [slot for slot in self.slots if slot.edit and slot.fixes]
        has_addition = any(slot.edit is None for slot in self.slots)
        return [slot for slot in self.slots if slot.fixes or slot.edit is None or not has_addition]


def diagnose_run(prepared: PreparedRun, run: Report) -> Diagnosis:
    """Find the culprits of `run`, and what reverting them costs. Raise SamplingError if errors leave that open."""
    diff, culprits, unexplained, notes = _find_culprits(prepared, run)
    causal_edits = {number for culprit in culprits for number in culprit.edits}
    reverted_edits = frozenset(number for number in causal_edits if _is_revertible(diff, number))
    slots = _build_slots(prepared, run, diff, culprits, unexplained, reverted_edits)
    builder = VariantBuilder(diff, reverted_edits, slots)
    reverted = check_reverted_variant(prepared, run, diff, reverted_edits) if reverted_edits else None
    lost_fixes: list[TracedChange] = []
    if reverted is None:
        fixes = _trace(prepared, run, [fix for fix in run.fixes if fix.status != "flaky"], is_fix=True)
    elif reverted.summary.error:
        raise SamplingError(reverted.gate.reasons[0])
    else:
        fixes, lost_fixes = _classify_fixes(prepared, run, reverted, builder.reverted)
    _assign_fixes(prepared, diff, slots, lost_fixes, reverted_edits)
    return Diagnosis(
        builder=builder,
        culprits=culprits,
        slots=slots,
        fixes=fixes,
        fixes_lost_by_reverting=lost_fixes,
        reverted=reverted,
        notes=notes,
    )


def list_open_regressions(regressions: Sequence[Change]) -> list[Change]:
    return [change for change in regressions if change.accepted is None and change.status != "flaky"]


def _find_culprits(
    prepared: PreparedRun, run: Report
) -> tuple[VariantDiff, list[Culprit], Sequence[Change | UnexplainedChange], list[str]]:
    """Return the diff, the culprits, the reproducible regressions that have none, and notes for the report."""
    old, new = prepared.suite.variants.old, prepared.suite.variants.new
    regressions, unedited_diff = list_open_regressions(run.regressions), VariantDiff(new, new)
    diff = VariantDiff(old, new)
    if not any(_is_revertible(diff, number) for number in diff.numbers):
        return unedited_diff, [], regressions, []
    try:
        attribution = attribute_changes(prepared.context, prepared.grader, prepared.suite, run, trace_fixes=False)
    except (EndpointError, InputError) as error:
        if not is_old_model_retired(error, prepared.suite.variants):
            raise
        note = translate_lazy(
            "Old's model is no longer served, so no edit could be blamed, and only additions were tried."
        )
        return unedited_diff, [], regressions, [note]
    culprits, unexplained = attribution.regression_tracer.collect_results()
    if message := next((change.error for change in unexplained if change.error), None):
        raise SamplingError(message)
    open_keys = {(change.case_id, change.rule) for change in regressions}
    # If the edits were tried on the new model only, a regression that they do not reproduce is the model's.
    is_model_untested = not _has_same_model(old, attribution.diff.build_variant(()))
    unexplained = [
        change
        for change in unexplained
        if (change.case_id, change.rule) in open_keys and (is_model_untested or change.conclusion != "not reproducible")
    ]
    return attribution.diff, culprits, unexplained, [attribution.note] if attribution.note else []


def _is_revertible(diff: VariantDiff, number: int) -> bool:
    """Return False for a change of the model or of an app's code, which a repair keeps."""
    return _has_same_model(diff.build_variant(diff.numbers), diff.build_variant(diff.numbers - {number}))


def _has_same_model(first: Variant, second: Variant) -> bool:
    if first.generator and second.generator:
        is_same_name = (first.generator.model, first.generator.api) == (second.generator.model, second.generator.api)
        return is_same_name and first.generator.has_same_base_url(second.generator)
    return bool(first.app and second.app and first.app.has_same_code(second.app))


def _trace(prepared: PreparedRun, run: Report, changes: Sequence[Change], *, is_fix: bool) -> list[TracedChange]:
    return build_traced_changes(prepared.grader, prepared.suite.cases, run.cases, changes, is_fix=is_fix)


def _build_slots(
    prepared: PreparedRun,
    run: Report,
    diff: VariantDiff,
    culprits: Sequence[Culprit],
    unexplained: Sequence[Change | UnexplainedChange],
    reverted_edits: EditSet,
) -> list[Slot]:
    """Return a slot for each culprit with text, and an addition for the regressions that reverting can't remove."""
    regressions = _trace(prepared, run, run.regressions, is_fix=False)
    by_key = {(change.case.case_id, change.rule): change for change in regressions}
    addition = Slot(regressions=[by_key[change.case_id, change.rule] for change in unexplained])
    is_chat = any(side.prompt_format.is_chat for side in (prepared.suite.variants.old, prepared.suite.new))
    slots: dict[int, Slot] = {}
    for culprit in culprits:
        changes = [by_key[effect.case_id, effect.rule] for effect in culprit.effects]
        if edit := _select_edit([diff.edits[number - 1] for number in culprit.edits]):
            slot = slots.setdefault(edit.number, create_edit_slot(diff, edit, is_chat=is_chat))
            slot.culprit_edits.update(culprit.edits)
            slot.regressions += changes
        elif reverted_edits.isdisjoint(culprit.edits):
            addition.regressions += changes
    return [*([addition] if addition.regressions else []), *slots.values()]


def _select_edit(edits: Sequence[Edit]) -> Edit | None:
    """Return the edit of a culprit to reword: the last one that adds text, else the last one that removes some."""
    text_edits = [edit for edit in edits if edit.kind not in ("layout", "setting")]
    return max(text_edits, key=lambda edit: (bool(edit.added), edit.number), default=None)


def _classify_fixes(
    prepared: PreparedRun, run: Report, reverted: RevertCheck, variant: Variant
) -> tuple[list[TracedChange], list[TracedChange]]:
    """Return all real fixes, and those that `variant` loses. Blame calls a fix kept on one reply, so that is tested."""
    lost = _trace(prepared, run, reverted.lost_fixes, is_fix=True)
    others = _trace(prepared, run, reverted.kept_fixes + reverted.unchecked_fixes, is_fix=True)
    variant = move_to_series(variant, VERIFICATION_SERIES)
    failures = find_failures(prepared, variant, others, VERIFICATION_RULE, "Checking fixes that seem kept")
    return lost + others, lost + [failure.change for failure in failures]


def _assign_fixes(
    prepared: PreparedRun,
    diff: VariantDiff,
    slots: Sequence[Slot],
    lost_fixes: Sequence[TracedChange],
    reverted_edits: EditSet,
) -> None:
    """Add each of `lost_fixes` to the slots whose edits caused it, or to all slots if its cause is unknown."""
    causes: dict[tuple[str, str], set[int]] = {}
    if len(reverted_edits) > 1 and lost_fixes:
        # The check of the reverted prompt ran this search too, so most samples are cached.
        tracer = Tracer(prepared.context, prepared.grader, diff, lost_fixes, reverted_edits)
        tracer.run_search("Tracing fixes")
        for culprit in tracer.collect_results()[0]:
            for effect in culprit.effects:
                causes.setdefault((effect.case_id, effect.rule), set()).update(culprit.edits)
    for slot in slots:
        slot.fixes = [
            fix
            for fix in lost_fixes
            if not slot.culprit_edits.isdisjoint(causes.get((fix.case.case_id, fix.rule), reverted_edits))
        ]

"""Records what the working tree removes from old's suite, and decides which removals are restored."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.report import Removal, SuiteRemovals
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.errors import InputError
from promptreg_nb.utils.hashing import compute_version, strip_version_label

# Appended to the id of a restored case or veto whose edited version still has the original id.
PREVIOUS_SUFFIX = "@previous"

# Raises InputError if the item can't be restored. For a rule, returns the rule ids that restoring it adds.
type Validator = Callable[[], Iterable[str] | None]


class RemovalLog:
    """Collects removals, and matches each against `gate.accept_removals`."""

    def __init__(self, gate: GateSettings, old_version: str) -> None:
        self._accepted_notes = {
            entry.change: entry.note
            for entry in gate.accept_removals
            if strip_version_label(entry.old) == strip_version_label(old_version)
        }
        self._removals: list[Removal] = []
        self._deleted_case_ids: list[str] = []
        self._descriptions: list[str] = []

    def record_removal(
        self,
        description: str,
        values: object = None,
        validate: Validator = lambda: None,
        *,
        case: Case | None = None,
        restored_case_id: str | None = None,
        is_deleted_case: bool = False,
        disables_vetoes: bool = False,
    ) -> bool:
        """Record one removal, and return whether the caller must restore it.

        `values` holds whatever `description` omits of the previous and current values, as JSON, so that accepting
        one edit does not accept a later one.
        """
        change = compute_version([description, values])
        removal = Removal(
            description, change, disables_vetoes=disables_vetoes, accepted=self._accepted_notes.get(change)
        )
        if case:
            removal = replace(removal, case_id=case.case_id, category=case.category, restored_case_id=restored_case_id)
        if removal.accepted is None:
            try:
                rule_ids = validate()
            except InputError as error:
                removal = replace(removal, error=str(error))
            else:
                removal = replace(removal, rule_ids=tuple(sorted(rule_ids or ())))
                if rule_ids is not None and not removal.rule_ids:
                    # The rule was moved or respelled, and still applies.
                    return False
            if case and is_deleted_case:
                self._deleted_case_ids.append(case.case_id)
            else:
                self._descriptions.append(description)
        self._removals.append(removal)
        return removal.accepted is None and removal.error is None

    def record_unrestorable(self, description: str, values: object, error: str, case: Case | None = None) -> None:
        """Record a removal that `error` prevents from being restored. `case` is a deleted case."""

        def raise_error() -> None:
            raise InputError(error)

        self.record_removal(description, values, raise_error, case=case, is_deleted_case=True)

    def to_record(self, warnings: Iterable[str] = ()) -> SuiteRemovals:
        return SuiteRemovals(self._deleted_case_ids, self._descriptions, self._removals, list(warnings))

"""Selects the findings of a report that `promptreg accept` records. Pure: it reads and writes no file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from promptreg_nb.domain.comparison import Change, DropResult
from promptreg_nb.domain.report import Removal, Report
from promptreg_nb.gate.rule_failures import is_critical_failure
from promptreg_nb.suite.removal_log import PREVIOUS_SUFFIX


@dataclass(frozen=True, kw_only=True)
class FindingSelector:
    """The union of the findings that its fields select. Only `rules` and `case_ids` select a veto."""

    is_all: bool = False
    categories: Collection[str] = ()
    rules: Collection[str] = ()
    case_ids: Collection[str] = ()

    def is_match(self, case_id: str | None, category: str | None, rule_ids: Collection[str], *, is_veto: bool) -> bool:
        is_named = _is_named(case_id, self.case_ids) or any(_is_named(rule_id, self.rules) for rule_id in rule_ids)
        return is_named or (not is_veto and (self.is_all or category in self.categories))


def _is_named(identifier: str | None, names: Collection[str]) -> bool:
    return identifier is not None and (identifier in names or identifier.removesuffix(PREVIOUS_SUFFIX) in names)


@dataclass(frozen=True)
class FindingSelection:
    regressions: list[Change] = field(default_factory=list)
    drops: list[DropResult] = field(default_factory=list)
    removals: list[Removal] = field(default_factory=list)
    # What still fails the gate: unselected veto hits, and ids of critical cases that new fails.
    remaining_vetoes: list[Change] = field(default_factory=list)
    remaining_critical_ids: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.regressions or self.drops or self.removals)


def get_pending_removals(report: Report) -> list[Removal]:
    return [removal for removal in (report.removed.items if report.removed else ()) if removal.accepted is None]


def select_findings(report: Report, selector: FindingSelector) -> FindingSelection:
    """Return the unaccepted regressions, drops and removals of `report` that `selector` selects."""
    categories = {result.case_id: result.category for result in report.cases}
    veto_ids = {rule.id for rule in report.rules if rule.kind == "veto"}
    regressions = [change for change in report.regressions if change.accepted is None]
    veto_hits = [change for change in regressions if change.rule in veto_ids]
    removals = list(_select_removals(report, selector, veto_hits))
    is_obsolete = _ObsoletePredicate(removals)
    selected, remaining_vetoes = [], []
    for change in regressions:
        is_veto = change.rule in veto_ids
        if is_obsolete(change):
            continue
        if not selector.is_match(change.case_id, categories[change.case_id], [change.rule], is_veto=is_veto):
            remaining_vetoes += [change] if is_veto and report.gate.verdict != "pass" else []
        elif is_veto or change.status != "flaky":
            selected.append(change)
    drops = [
        drop
        for drop in report.drops
        if drop.accepted is None
        and drop.status != "flaky"
        and selector.is_match(None, drop.category, (), is_veto=False)
    ]
    # Removing a case's `critical` flag or rule may be what makes it pass; the next run decides.
    edited_ids = {removal.restored_case_id or removal.case_id for removal in removals}
    critical_ids = [
        result.case_id
        for result in report.cases
        if is_critical_failure(result, report.gate) and not edited_ids & {result.case_id, None}
    ]
    return FindingSelection(selected, drops, removals, remaining_vetoes, critical_ids)


def _select_removals(report: Report, selector: FindingSelector, veto_hits: Collection[Change]) -> Iterator[Removal]:
    """Yield the selected removals. One that would hide a veto hit is selected only if that hit is named."""
    unnamed_hits = [hit for hit in veto_hits if not selector.is_match(hit.case_id, None, [hit.rule], is_veto=True)]
    for removal in get_pending_removals(report):
        is_hidden = (lambda _: True) if removal.disables_vetoes else _ObsoletePredicate([removal])
        hits = list(filter(is_hidden, veto_hits))
        if hits:
            is_selected = not any(map(is_hidden, unnamed_hits)) or selector.is_match(
                None, None, removal.rule_ids, is_veto=True
            )
        else:
            is_selected = selector.is_match(removal.case_id, removal.category, removal.rule_ids, is_veto=False)
        if is_selected:
            yield removal


class _ObsoletePredicate:
    """Tests whether a regression is on a case or rule that no longer runs once `removals` are accepted."""

    def __init__(self, removals: Collection[Removal]) -> None:
        self._case_ids = {removal.restored_case_id for removal in removals}
        self._rules = {(removal.case_id, rule_id) for removal in removals for rule_id in removal.rule_ids}

    def __call__(self, change: Change) -> bool:
        return change.case_id in self._case_ids or not self._rules.isdisjoint(
            [(None, change.rule), (change.case_id, change.rule)]
        )

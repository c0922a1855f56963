"""Records the accepted findings of a run in its suite, for `pr.accept` and the workbench."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from promptreg_nb.domain.report import Report, hash_subject
from promptreg_nb.domain.run import Run
from promptreg_nb.domain.settings import Acceptance, DropAcceptance, GateSettings, RemovalAcceptance
from promptreg_nb.domain.trade import exclude_background_hits
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.gate.acceptance import FindingSelection, FindingSelector, get_pending_removals, select_findings
from promptreg_nb.suite.acceptances import append_gate_entries
from promptreg_nb.suite.loader import read_gate
from promptreg_nb.suite.locator import find_suite, get_acceptance_path, read_suite_file
from promptreg_nb.suite.removal_log import PREVIOUS_SUFFIX
from promptreg_nb.utils.i18n import localize, translate, translate_lazy
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import escape_control_characters, format_single_line, join_truncated, pluralize

_MAX_LISTED_ENTRIES = 20
_MAX_ITEM_LENGTH = 120


@dataclass(frozen=True, repr=False)
class AcceptResult:
    """The entries that `accept` added, and the file that it added them to."""

    path: Path
    regressions: list[Acceptance]
    drops: list[DropAcceptance]
    removals: list[RemovalAcceptance]
    # The findings that still fail the gate.
    warnings: list[str]

    def __repr__(self) -> str:
        items = [
            *(translate(t"regression: {entry.case_id} ({entry.rule})") for entry in self.regressions),
            *(translate(t"drop: {entry.category or translate('the whole suite')}") for entry in self.drops),
            *(translate(t"removal: {entry.item}") for entry in self.removals),
        ]
        lines = [
            translate(t"Accepted {pluralize(len(items), 'finding')} in {format_path(self.path)}. Commit that file.")
        ]
        lines += [f"- {item}" for item in items[:_MAX_LISTED_ENTRIES]]
        if len(items) > _MAX_LISTED_ENTRIES:
            lines.append("- " + translate(t"and {len(items) - _MAX_LISTED_ENTRIES:,} more"))
        return escape_control_characters(
            "\n".join(
                (lines if items else [translate(t"Already accepted in {format_path(self.path)}.")])
                + list(map(localize, self.warnings))
            )
        )


def record_acceptances(run: Run, selector: FindingSelector, note: str) -> AcceptResult:
    """Append the findings of `run` that `selector` selects to its suite's `gate`, with the non-empty `note`."""
    report = run.report
    if report.new_alone or report.compares_runs:
        raise InputError(
            f"Run {report.run_id} did not gate a suite's new side against its old side. Name a run that did."
        )
    _validate_names(report, selector)
    selection = select_findings(report, selector)
    if report.options.get("case"):
        # An accepted drop covers every case, including those that did not run.
        selection = replace(selection, drops=[])
    warnings = list(_format_warnings(report, selection))
    if selection.is_empty:
        raise InputError(
            " ".join([f"Run {report.run_id} has no unaccepted finding that these options select.", *warnings])
        )
    suite_path = find_suite(run.suite_path)
    config, is_bare = read_suite_file(suite_path)
    path = get_acceptance_path(suite_path, is_bare=is_bare)
    gate = read_gate(config, suite_path, is_bare=is_bare)
    result = AcceptResult(path, *_build_entries(report, selection, gate, note.strip()), warnings)
    entries = {"accept": result.regressions, "accept_drops": result.drops, "accept_removals": result.removals}
    if any(entries.values()):
        records = {key: [entry.model_dump(exclude_none=True) for entry in items] for key, items in entries.items()}  # type: ignore[attr-defined]
        append_gate_entries(path, records, config.encoding)
    return result


def _validate_names(report: Report, selector: FindingSelector) -> None:
    """Raise InputError if `selector` names a case, category or rule that `report` does not contain."""
    removals = get_pending_removals(report)
    rule_ids = [*(rule.id for rule in report.rules), *(change.rule for change in report.regressions)]
    known_names = [
        ("--case", selector.case_ids, [item.case_id for item in (*report.cases, *removals)]),  # type: ignore[attr-defined]
        ("--category", selector.categories, [item.category for item in (*report.cases, *removals)]),  # type: ignore[attr-defined]
        ("--rule", selector.rules, [*rule_ids, *(rule_id for removal in removals for rule_id in removal.rule_ids)]),
    ]
    for option, names, identifiers in known_names:
        known = {form for name in filter(None, identifiers) for form in (name, name.removesuffix(PREVIOUS_SUFFIX))}
        for name in names:
            if name not in known:
                hint = format_suggestion(name, known) or f" It has: {join_truncated(sorted(known), 10)}."
                raise InputError(f'{option}: run {report.run_id} has no "{name}".{hint}')


def _build_entries(
    report: Report, selection: FindingSelection, gate: GateSettings, note: str
) -> tuple[list[Acceptance], list[DropAcceptance], list[RemovalAcceptance]]:
    """Return the entries for `selection` that `gate` does not have yet."""
    old, new = report.versions.old.prompt_version, hash_subject(*report.versions.new.subject)
    regressions = [
        Acceptance(case_id=item.case_id, rule=item.rule, old=old, note=note) for item in selection.regressions
    ]
    drops = [DropAcceptance(category=drop.category, old=old, new=new, note=note) for drop in selection.drops]
    removals = [
        RemovalAcceptance(
            item=format_single_line(str(item.description), _MAX_ITEM_LENGTH), change=item.change, old=old, note=note
        )
        for item in selection.removals
    ]
    if report.sides.old.kind in ("git", "baseline") and not report.sides.old.generator:
        # An equal entry in the old side's suite has expired, so only the entries that applied in the run count.
        gate = gate.model_copy(update={key: getattr(report.gate_settings, key) for key in ("accept", "accept_drops")})
    existing = {
        entry.model_copy(update={"note": note}) for entry in (*gate.accept, *gate.accept_drops, *gate.accept_removals)
    }

    def exclude_existing[T](entries: list[T]) -> list[T]:
        return [entry for entry in dict.fromkeys(entries) if entry not in existing]

    return exclude_existing(regressions), exclude_existing(drops), exclude_existing(removals)


def _format_warnings(report: Report, selection: FindingSelection) -> Iterator[str]:
    """Yield a warning for each kind of finding that `selection` leaves unaccepted."""
    if report.options.get("case"):
        yield translate_lazy(
            "Not accepted: drops, and regressions in other cases, since the run used --case. Run the entire suite."
        )
    if vetoes := exclude_background_hits(report, selection.remaining_vetoes):
        hits = join_truncated([translate_lazy(t"{change.case_id} ({change.rule})") for change in vetoes])
        yield translate_lazy(t"Not accepted: new hits a veto in {hits}. Name a veto with --rule or --case.")
    if selection.remaining_critical_ids:
        case_ids = join_truncated(selection.remaining_critical_ids)
        yield translate_lazy(
            t"Not accepted: new fails critical cases ({case_ids}). Change or unmark them, run again, and accept that."
        )
    if any(result.outcome == "error" for result in report.cases):
        yield translate_lazy("Not accepted: some cases ended in an error. Run again to retry them.")

"""What a change broke and what it improved, counted by category and by rule."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from promptreg_nb.domain.comparison import Change
from promptreg_nb.domain.report import Report

_FAILING_VETO_CODES = ("new_vetoes", "new_only_vetoes")
# A case with several changes counts once, under the first of these that applies.
_STATUS_ORDER = ("confirmed", "unconfirmed", "accepted")


@dataclass(frozen=True, slots=True)
class CaseCounts:
    confirmed: int = 0
    unconfirmed: int = 0
    accepted: int = 0

    @property
    def total(self) -> int:
        return self.confirmed + self.unconfirmed + self.accepted


@dataclass(frozen=True, slots=True)
class ChangeCounts:
    """The cases with a regression, or with a fix. Each mapping is in descending order of count."""

    cases: CaseCounts
    by_category: dict[str, CaseCounts]
    by_rule: dict[str, CaseCounts]


@dataclass(frozen=True, slots=True)
class Trade:
    regressions: ChangeCounts
    fixes: ChangeCounts


def compute_trade(report: Report) -> Trade:
    """Count the regressions and fixes of `report`, except those that fresh samples dismissed."""
    categories = {case.case_id: case.category for case in report.cases}
    fixes = [fix for fix in report.fixes if fix.status != "flaky"]
    return Trade(count_changes(list_standing_regressions(report), categories), count_changes(fixes, categories))


def count_changes(changes: Sequence[Change], categories: Mapping[str, str]) -> ChangeCounts:
    """Count the cases of `changes`. `categories` maps case ids to their categories."""
    by_category = _count_by_key(changes, lambda change: categories[change.case_id])
    return ChangeCounts(_count_cases(changes), by_category, _count_by_key(changes, lambda change: change.rule))


def list_standing_regressions(report: Report) -> list[Change]:
    """Return the regressions that are not flaky. A veto hit that fails the gate without recurring is unconfirmed."""
    failing_hits = {
        (change["case_id"], change["rule"])
        for reason in report.gate.reason_data
        if reason.code in _FAILING_VETO_CODES
        for change in reason.parameters["changes"]
    }
    return [
        replace(change, status="unconfirmed") if change.status == "flaky" else change
        for change in report.regressions
        if change.status != "flaky" or (change.case_id, change.rule) in failing_hits
    ]


def exclude_background_hits(report: Report, hits: Iterable[Change]) -> list[Change]:
    """Return `hits` without those that the gate dismissed because old hits their veto about as often."""
    rules = {reason.parameters["rule"] for reason in report.gate.reason_data if reason.code == "background_veto"}
    standing_keys = {(change.case_id, change.rule) for change in list_standing_regressions(report)}
    return [hit for hit in hits if hit.rule not in rules or (hit.case_id, hit.rule) in standing_keys]


def _count_by_key(changes: Iterable[Change], get_key: Callable[[Change], str]) -> dict[str, CaseCounts]:
    groups = defaultdict(list)
    for change in changes:
        groups[get_key(change)].append(change)
    counts = {key: _count_cases(group) for key, group in groups.items()}
    return dict(sorted(counts.items(), key=lambda item: (-item[1].total, -item[1].confirmed, item[0])))


def _count_cases(changes: Iterable[Change]) -> CaseCounts:
    statuses: dict[str, list[str]] = defaultdict(list)
    for change in changes:
        statuses[change.case_id].append(change.status if change.accepted is None else "accepted")
    counts = Counter(min(values, key=_STATUS_ORDER.index) for values in statuses.values())
    return CaseCounts(*(counts[status] for status in _STATUS_ORDER))

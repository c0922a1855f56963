"""Bulk acceptance in the workbench: turns its selection into the selector that `promptreg accept` uses."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from promptreg_nb.domain.report import Report
from promptreg_nb.domain.trade import exclude_background_hits
from promptreg_nb.gate.acceptance import FindingSelector, select_findings
from promptreg_nb.widgets.base import Payload
from promptreg_nb.widgets.rule_names import RuleNames


@dataclass(frozen=True, kw_only=True)
class CaseScopeSelector(FindingSelector):
    """Selects findings within `scope_ids` only. Unlike `case_ids`, that selects a veto only if `rules` names it."""

    scope_ids: Collection[str]

    def is_match(self, case_id: str | None, category: str | None, rule_ids: Collection[str], *, is_veto: bool) -> bool:
        if case_id is None:
            # A category's drop, or a suite-wide finding.
            return not is_veto and category in self.categories
        return case_id in self.scope_ids and (not is_veto or any(rule_id in self.rules for rule_id in rule_ids))


def build_selector(case_ids: Collection[str] | None, tags: Sequence[str], veto_ids: Sequence[str]) -> FindingSelector:
    """Return the selector for `case_ids`, or for the entire run if that is None.

    If `tags` is one category and nothing else, that category's drop is selected too, as with `--category`.
    """
    if case_ids is None:
        return FindingSelector(is_all=True, rules=veto_ids)
    categories = [tag.removeprefix("category:") for tag in tags if tag.startswith("category:") and len(tags) == 1]
    return CaseScopeSelector(scope_ids=frozenset(case_ids), categories=categories, rules=veto_ids)


def can_accept(report: Report) -> bool:
    if report.new_alone or report.compares_runs:
        return False
    selection = select_findings(report, FindingSelector(is_all=True))
    return not selection.is_empty or bool(exclude_background_hits(report, selection.remaining_vetoes))


def preview_acceptance(report: Report, selector: FindingSelector) -> Payload:
    """Return the number of findings that `selector` selects, and the vetoes in its scope that can be named."""
    selection, names = select_findings(report, selector), RuleNames(report)
    veto_ids = {rule.id for rule in report.rules if rule.kind == "veto"}
    hits = [change for change in selection.regressions if change.rule in veto_ids]
    hits += [
        hit
        for hit in exclude_background_hits(report, selection.remaining_vetoes)
        if selector.is_match(hit.case_id, None, (), is_veto=False)
    ]
    hit_counts = Counter(sorted(hit.rule for hit in hits))
    return {
        "regressions": len(selection.regressions),
        "drops": len(selection.drops),
        "removals": len(selection.removals),
        "vetoes": [{"id": rule, "name": names.get_name(rule), "count": count} for rule, count in hit_counts.items()],
    }

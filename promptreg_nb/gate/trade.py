"""Summarizes a change that breaks some cases and fixes others, by category and rule."""

from collections.abc import Mapping, Sequence
from typing import Any

from promptreg_nb.domain.comparison import CaseResult, Change, Summary
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.trade import count_changes

# Up to this many regressions, with no fix, are clearer as a list of cases.
_MAX_LISTED_REGRESSIONS = 3


def explain_trade(
    results: Sequence[CaseResult], summary: Summary, regressions: Sequence[Change], fixes: Sequence[Change]
) -> list[Reason]:
    """Return one reason with what broke, what improved and the net change, or none for a few regressions alone."""
    if len(regressions) <= _MAX_LISTED_REGRESSIONS and not fixes:
        return []
    categories = {result.case_id: result.category for result in results}
    parameters = {
        "regressions": _build_parameters(regressions, categories),
        "fixes": _build_parameters(fixes, categories),
        "pass_rate_change": summary.pass_rate_change.change if summary.pass_rate_change else None,
    }
    return [Reason("trade", parameters)]


def _build_parameters(changes: Sequence[Change], categories: Mapping[str, str]) -> dict[str, Any]:
    counts = count_changes(changes, categories)
    by_category = counts.by_category if len(set(categories.values())) > 1 else {}
    return {
        "case_count": counts.cases.total,
        "categories": {category: cases.total for category, cases in by_category.items()},
        "rules": {rule: cases.total for rule, cases in counts.by_rule.items()},
    }

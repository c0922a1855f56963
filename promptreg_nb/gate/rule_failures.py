"""Which rules a side's samples fail, and how often."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from promptreg_nb.domain.comparison import CaseResult, GateResult, Pair
from promptreg_nb.domain.sample import Sample
from promptreg_nb.gate.rule_items import RuleItems, fails_items, list_item_selections

GateRuleKind = Literal["code veto", "judged veto", "check", "total"]


class FailureCount(NamedTuple):
    """The number of samples that failed a rule, and the number for which it was decided."""

    failed: int
    decided: int

    @property
    def rate(self) -> float:
        return self.failed / self.decided if self.decided else 0.0


def has_error(samples: Sequence[Sample]) -> bool:
    return not samples or any(sample.state == "error" for sample in samples)


def get_violated_vetoes(samples: Iterable[Sample]) -> dict[str, GateRuleKind]:
    """Return the kind of each veto that any of `samples` hits, by veto id."""
    return {
        veto.id: "code veto" if veto.by == "code" else "judged veto" for sample in samples for veto in sample.vetoes
    }


def get_failed_rules(samples: Sequence[Sample]) -> dict[str, GateRuleKind]:
    """Return the kind of each rule that any of `samples` fails, by rule id, vetoes first."""
    return get_violated_vetoes(samples) | {
        check.id: "check" for sample in samples for check in sample.checks if not check.met
    }


def count_failures(samples: Iterable[Sample], rule: str, kind: GateRuleKind, items: RuleItems = ()) -> FailureCount:
    """Count the `samples` that fail `rule`, or with `items`, that fail at least one of those items."""
    outcomes = (
        fails_items(sample, rule, items) if items and is_failed else is_failed
        for sample in samples
        if (is_failed := _fails_rule(sample, rule, kind)) is not None
    )
    decided = [outcome for outcome in outcomes if outcome is not None]
    return FailureCount(sum(decided), len(decided))


def count_failures_by_item(
    old: Sequence[Sample], new: Sequence[Sample], rule: str, kind: GateRuleKind
) -> dict[RuleItems, Pair[FailureCount]]:
    """Return both sides' counts for the entire rule, under `()`, and for each item that either side fails."""
    return {
        items: Pair(count_failures(old, rule, kind, items), count_failures(new, rule, kind, items))
        for items in list_item_selections([*old, *new], rule)
    }


def _fails_rule(sample: Sample, rule: str, kind: GateRuleKind) -> bool | None:
    """Return whether `sample` fails `rule`, or None if the rule was not decided for it."""
    if any(veto.id == rule for veto in sample.vetoes):
        return True
    if sample.state == "error":
        return None
    if kind == "check":
        return next((not check.met for check in sample.checks if check.id == rule), None)
    # A reply that code vetoed may never have reached the judge.
    was_evaluated = kind == "code veto" or not sample.vetoes or any(veto.id == rule for veto in sample.cleared)
    return False if was_evaluated else None


def is_critical_failure(result: CaseResult, gate: GateResult) -> bool:
    """Return whether `result` is a critical case that failed the gate."""
    return (
        result.critical
        and "critical" in gate.failed_on
        and result.case_id not in gate.cleared_critical_ids
        and any(sample.state in ("failed", "vetoed") for sample in result.new + result.confirm_new)
    )

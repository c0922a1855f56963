"""Per-rule differences between the old and new samples of one case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from promptreg_nb.domain.comparison import Pair
from promptreg_nb.domain.sample import TOTAL_RULE, Sample
from promptreg_nb.gate.rule_failures import (
    FailureCount,
    GateRuleKind,
    count_failures_by_item,
    get_failed_rules,
    get_violated_vetoes,
    has_error,
)
from promptreg_nb.gate.rule_items import RuleItems, has_new_veto_hit
from promptreg_nb.gate.totals import compute_total_drop, describe_totals
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import join_truncated, quote_text, truncate_values

_MAX_NAMED_ITEMS = 3
_MAX_ITEM_CHARS = 60


@dataclass(frozen=True, slots=True)
class RuleDelta:
    """A rule whose failure rate differs or is 1 on both sides, or a total that moved more than `max_case_drop`."""

    rule: str
    kind: GateRuleKind
    direction: Literal["worse", "better", "both broken"]
    # The fraction of replies, or of the total's scale, by which the sides differ.
    size: float
    # The items that moved in `direction`, if the rule's overall failure rate did not.
    items: RuleItems = ()

    @property
    def is_veto(self) -> bool:
        return self.kind in ("code veto", "judged veto")


def compute_rule_deltas(old: Sequence[Sample], new: Sequence[Sample], max_case_drop: float) -> list[RuleDelta]:
    """Return the deltas of one case: vetoes, then checks, then the total."""
    if has_error(old) or has_error(new):
        # Nothing can be compared, but a veto needs no comparison.
        vetoes = get_violated_vetoes(new)
        return [RuleDelta(rule, kind, "worse", 1) for rule, kind in vetoes.items() if has_new_veto_hit(rule, old, new)]
    deltas = [
        delta for rule, kind in get_failed_rules([*old, *new]).items() for delta in _compare_rule(old, new, rule, kind)
    ]
    drop = compute_total_drop(old, new)
    if abs(drop) > max_case_drop:
        deltas.append(RuleDelta(TOTAL_RULE, "total", "worse" if drop > 0 else "better", abs(drop) / 100))
    return deltas


def _compare_rule(old: Sequence[Sample], new: Sequence[Sample], rule: str, kind: GateRuleKind) -> list[RuleDelta]:
    """Return the deltas of `rule`. One item can get worse while another gets better, which gives two."""
    failures = count_failures_by_item(old, new, rule, kind)
    if not failures[()].new.decided or (kind == "check" and not failures[()].old.decided):
        return []
    deltas = [
        RuleDelta(rule, kind, direction, max(gaps.values()), () if () in gaps else tuple(chain(*gaps)))
        for direction in ("worse", "better")
        if (gaps := compute_rate_gaps(failures, direction))
    ]
    if failures[()].old.rate == failures[()].new.rate == 1 and not any(delta.direction == "worse" for delta in deltas):
        deltas.append(RuleDelta(rule, kind, "both broken", 0))
    return deltas


def compute_rate_gaps(failures: Mapping[RuleItems, Pair[FailureCount]], direction: str) -> dict[RuleItems, float]:
    """Return how far each failure rate moved in `direction`, omitting those that did not."""
    sign = -1 if direction == "better" else 1
    return {
        items: gap
        for items, pair in failures.items()
        if (not items or (pair.old.decided and pair.new.decided))
        and (gap := sign * (pair.new.rate - pair.old.rate)) > 0
    }


def describe_delta(delta: RuleDelta, old: Sequence[Sample], new: Sequence[Sample]) -> str:
    """Describe the evidence for `delta`: "new broke it in 3 of 4 replies, old in 0 of 4"."""
    if delta.kind == "total":
        return describe_totals(old, new)
    failures = count_failures_by_item(old, new, delta.rule, delta.kind)
    gaps = compute_rate_gaps(failures, delta.direction)
    # The entire rule comes first, so items are named only where they differ more than it does.
    widest = max(gaps, key=gaps.__getitem__, default=delta.items[:1] if delta.items[:1] in failures else ())
    old_count, new_count = failures[widest].old, failures[widest].new
    names = [item for items, pair in failures.items() if widest and pair == failures[widest] for item in items]
    subject = join_truncated(
        [quote_text(truncate_values(name, _MAX_ITEM_CHARS)) for name in names], _MAX_NAMED_ITEMS
    ) or translate_lazy("it", "rule")
    old_rate, new_rate = (translate_lazy(t"{count.failed} of {count.decided}") for count in (old_count, new_count))
    if not new_count.decided:
        return translate_lazy("it was not decided for new")
    if not old_count.decided:
        return translate_lazy(t"new broke {subject} in {new_rate} replies")
    if old_count.decided == new_count.decided == 1 and old_count != new_count:
        return (
            translate_lazy(t"new broke {subject}, old did not")
            if new_count.failed
            else translate_lazy(t"old broke {subject}, new did not")
        )
    return translate_lazy(t"new broke {subject} in {new_rate} replies, old in {old_rate}")

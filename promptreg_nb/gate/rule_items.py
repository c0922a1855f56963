"""The items of a rule: the entries of a list, or the patterns of a veto. The gate compares each one separately."""

from collections.abc import Iterable, Sequence

from promptreg_nb.domain.sample import CheckResult, Sample, VetoFinding

# A selection of one rule's items. The empty tuple selects the entire rule.
type RuleItems = tuple[str, ...]


def list_item_selections(samples: Iterable[Sample], rule: str) -> list[RuleItems]:
    """Return the entire rule, then each item of it that one of `samples` fails, in sorted order."""
    items = {item for failure in _list_failures(samples, rule) for item in failure.failed_items}
    return [(), *((item,) for item in sorted(items))]


def fails_items(sample: Sample, rule: str, items: RuleItems) -> bool | None:
    """Return whether a sample that fails `rule` fails one of `items`, or None if its items were not recorded."""
    failed_items = _collect_failed_items([sample], rule)
    return None if failed_items is None else not failed_items.isdisjoint(items)


def has_new_veto_hit(rule: str, old: Sequence[Sample], new: Sequence[Sample]) -> bool:
    """Return whether `new` hits the veto `rule`, or one of its patterns, and no sample in `old` does."""
    if not _list_failures(old, rule):
        return bool(_list_failures(new, rule))
    old_items, new_items = _collect_failed_items(old, rule), _collect_failed_items(new, rule)
    return old_items is not None and new_items is not None and not new_items <= old_items


def has_shared_veto_hit(rule: str, old: Sequence[Sample], new: Sequence[Sample]) -> bool:
    """Return whether both sides hit the veto `rule`, on a common pattern if it has patterns."""
    if not (_list_failures(old, rule) and _list_failures(new, rule)):
        return False
    old_items, new_items = _collect_failed_items(old, rule), _collect_failed_items(new, rule)
    return old_items is None or new_items is None or not new_items.isdisjoint(old_items)


def _collect_failed_items(samples: Iterable[Sample], rule: str) -> set[str] | None:
    """Return the items that `samples` fail, or None if a failure lists none."""
    item_lists = [failure.failed_items for failure in _list_failures(samples, rule)]
    return {item for items in item_lists for item in items} if all(item_lists) else None


def _list_failures(samples: Iterable[Sample], rule: str) -> list[VetoFinding | CheckResult]:
    failures: list[VetoFinding | CheckResult] = []
    for sample in samples:
        failures += [veto for veto in sample.vetoes if veto.id == rule]
        failures += [check for check in sample.checks if check.id == rule and not check.met]
    return failures

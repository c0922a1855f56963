"""Detects a drop within one category, which gains in other categories can hide from the suite's figures."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from promptreg_nb.domain.comparison import CaseResult
from promptreg_nb.gate.sampler import ConfirmationSampler
from promptreg_nb.gate.suite_drops import SuiteDrop, WaivedRules, confirm_drops, find_drops

# A drop is resampled only below this p-value. A small category needs more, since its regressions show case by case.
_SCREENING_LEVEL = 0.2
_SMALL_SCREENING_LEVEL = 0.01
_MIN_LARGE_CASE_COUNT = 30


def find_category_drops(
    results: Sequence[CaseResult],
    waived: WaivedRules,
    max_drop: float,
    sampler: ConfirmationSampler,
    *,
    can_resample: bool,
    accepted_categories: Collection[str | None],
) -> list[SuiteDrop]:
    """Return the categories' drops, the largest first. With `can_resample`, suspected ones are tested in rounds."""
    groups = defaultdict(list)
    for result in results:
        groups[result.category].append(result)
    drops: list[SuiteDrop] = []
    for category, group in sorted(groups.items()) if len(groups) > 1 else ():
        group_waived = {result.case_id: waived[result.case_id] for result in group if result.case_id in waived}
        candidates = [
            replace(drop, category=category)
            for drop in find_drops(
                group, group_waived, max_drop, can_confirm=sampler.max_samples > 0, test_count=len(groups)
            )
        ]
        if can_resample and category not in accepted_categories:
            level = _SCREENING_LEVEL if len(group) >= _MIN_LARGE_CASE_COUNT else _SMALL_SCREENING_LEVEL
            candidates = [drop for drop in candidates if drop.p_value <= level]
            confirm_drops(candidates, group, waived, max_drop, sampler)
        else:
            candidates = [drop for drop in candidates if drop.status == "confirmed"]
        drops += candidates
    return sorted(drops, key=lambda drop: drop.new - drop.old)

"""Rubric totals of samples, and their drop from old to new."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from promptreg_nb.domain.sample import Sample
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import format_decimal


def compute_mean_drop(old: Sequence[float], new: Sequence[float]) -> float:
    # Rounded so that float error can't make a drop of exactly the limit exceed it.
    return round(fmean(old) - fmean(new), 6)


def list_totals(samples: Iterable[Sample]) -> list[float]:
    return [sample.total for sample in samples if sample.total is not None and sample.state != "error"]


def list_comparable_totals(samples: Iterable[Sample]) -> list[float]:
    """Return `list_totals`, including those of replies that were scored because both sides are vetoed."""
    values = (
        sample.vetoed_total if sample.total is None else sample.total for sample in samples if sample.state != "error"
    )
    return [value for value in values if value is not None]


def compute_total_drop(old: Sequence[Sample], new: Sequence[Sample]) -> float:
    """Return the mean total of `old` minus that of `new`, or 0 if a side has no total."""
    old_totals, new_totals = list_comparable_totals(old), list_comparable_totals(new)
    return compute_mean_drop(old_totals, new_totals) if old_totals and new_totals else 0.0


def describe_totals(old: Sequence[Sample], new: Sequence[Sample]) -> str:
    old_totals, new_totals = list_comparable_totals(old), list_comparable_totals(new)
    if not new_totals:
        return translate_lazy("new has no score")
    if not old_totals:
        return translate_lazy(t"new's score was {format_decimal(fmean(new_totals))} over {len(new_totals)} replies")
    counts = (
        translate_lazy(t", over {len(old_totals)} old and {len(new_totals)} new replies")
        if len(old_totals) + len(new_totals) > 2
        else ""
    )
    old_mean, new_mean = format_decimal(fmean(old_totals)), format_decimal(fmean(new_totals))
    return translate_lazy(t"the score went from {old_mean} to {new_mean}{counts}")

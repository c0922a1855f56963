"""Converts the parts of a report to tidy DataFrames."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from statistics import fmean
from typing import Any

import pandas as pd

from promptreg_nb.domain.comparison import SIDES, CaseResult, CategoryMetrics, Change
from promptreg_nb.domain.sample import Sample, format_tool_calls, get_worst_sample


def build_record_frame(records: Iterable[Any], columns: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(list(map(attrgetter(*columns), records)), columns=list(columns))


def build_change_frame(changes: Iterable[Change]) -> pd.DataFrame:
    return build_record_frame(changes, [field.name for field in fields(Change)])


def build_case_frame(cases: Sequence[CaseResult]) -> pd.DataFrame:
    frame = build_record_frame(
        cases, ["case_id", "category", "input", "outcome", "why", "critical", "split", "unstable"]
    )
    for side in SIDES:
        frame[f"{side}_state"] = [get_worst_sample(case.get_samples(side)).state for case in cases]
        frame[f"{side}_reply"] = [get_worst_sample(case.get_samples(side)).reply for case in cases]
        frame[f"{side}_total"] = pd.Series([_compute_mean_total(case.get_samples(side)) for case in cases], dtype=float)
    frame["total_change"] = frame["new_total"] - frame["old_total"]
    variables = pd.DataFrame([_get_variables(case) for case in cases], index=frame.index)
    return frame.join(variables.rename(columns=lambda name: f"vars.{name}" if name in frame else name))


def _get_variables(case: CaseResult) -> dict[str, object]:
    """Return the variables of `case`. Its expected answer is `expected` too, whatever the column's heading."""
    if case.expected is None:
        return case.vars
    return case.vars | {"expected": case.vars.get(case.expected.column, case.expected.value)}


def build_reply_frame(cases: Sequence[CaseResult]) -> pd.DataFrame:
    rows = [(case, side, sample) for case in cases for side in SIDES for sample in case.get_samples(side)]
    samples = [sample for _, _, sample in rows]
    measures = dict.fromkeys(["total", "latency_s", "input_tokens", "output_tokens", "cost"], float)
    frame = build_record_frame(samples, ["case_id", "sample", "reply", "state", "error", "model", *measures]).astype(
        measures
    )
    frame.insert(1, "category", [case.category for case, _, _ in rows])
    frame.insert(2, "side", [side for _, side, _ in rows])
    frame.insert(6, "vetoes", [[veto.id for veto in sample.vetoes] for sample in samples])
    frame.insert(7, "failed", [[check.id for check in sample.checks if not check.met] for sample in samples])
    frame["tool_calls"] = [format_tool_calls(sample) for sample in samples]
    if any(sample.context is not None for sample in samples):
        frame["context"] = pd.Series(
            [None if sample.context is None else list(sample.context) for sample in samples], dtype=object
        )
    return frame


def build_score_frame(cases: Sequence[CaseResult]) -> pd.DataFrame:
    rows = [
        (case.case_id, case.category, side, sample.sample, dimension, score.score, score.reason)
        for case in cases
        for side in SIDES
        for sample in case.get_samples(side)
        for dimension, score in sample.scores.items()
    ]
    return pd.DataFrame(rows, columns=["case_id", "category", "side", "sample", "dimension", "score", "reason"])


def build_category_frame(categories: Sequence[CategoryMetrics]) -> pd.DataFrame:
    frame = build_record_frame(categories, ["category", "cases", "win", "tie", "loss", "both_vetoed", "error"])
    for metric in ("pass_rate", "mean_score"):
        for side in SIDES:
            values = map(attrgetter(f"{metric}.{side}"), categories)
            frame[f"{side}_{metric}"] = pd.Series(list(values), dtype=float)
    return frame


def _compute_mean_total(samples: Sequence[Sample]) -> float | None:
    totals = [sample.total for sample in samples if sample.total is not None]
    return fmean(totals) if totals else None

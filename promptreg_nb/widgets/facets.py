"""Case filtering by tags such as `outcome:loss`. A chart mark's tags select the cases that it counts."""

import json
import math
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import cast

from promptreg_nb.domain.accuracy import ConfusionCell
from promptreg_nb.domain.comparison import SIDES, CaseOutcome, CaseResult, Change, SideName
from promptreg_nb.domain.conversation import get_message_text
from promptreg_nb.domain.expected import is_expected_rule
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.sample import Sample, get_worst_sample
from promptreg_nb.gate.totals import list_totals

# In display order, worst first. "vetoed", "failed" and "passed" are the states of a run with no old side.
OUTCOMES = ("loss", "both_vetoed", "vetoed", "failed", "error", "tie", "passed", "win")
MEASURES: dict[str, Callable[[Sample], float | None]] = {
    "length": lambda sample: None if sample.reply is None else len(sample.reply),
    "latency": lambda sample: sample.latency_s,
    # Per 1,000 replies, since one reply costs a few millionths of a dollar.
    "cost": lambda sample: None if sample.cost is None else 1000 * sample.cost,
}
_MAX_BINS = 10
_MAX_EXACT_POINTS = 1000


def get_displayed_sides(report: Report) -> tuple[SideName, ...]:
    return ("new",) if report.new_alone else SIDES


def get_displayed_cases(report: Report) -> list[CaseResult]:
    """Return the cases of `report`. With `new_alone` every outcome is a tie, so the case's state replaces it."""
    if not report.new_alone:
        return report.cases
    return [
        replace(case, old=[], why="", outcome=cast(CaseOutcome, get_worst_sample(case.new).state))
        for case in report.cases
    ]


@dataclass(frozen=True)
class Bins:
    """Histogram bins of equal `width`. The last bin also contains the outliers above it."""

    width: float
    first_index: int
    last_index: int
    has_overflow: bool

    @classmethod
    def from_values(cls, values: list[float]) -> Bins:
        """Return bins of a round width that cover `values` up to their 99th percentile."""
        sorted_values = sorted(values) or [0]
        low, high = sorted_values[0], sorted_values[len(sorted_values) * 99 // 100]
        min_width = max((high - low) / _MAX_BINS, high / 1000) or 1
        power = 10.0 ** math.floor(math.log10(min_width))
        width = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_width)
        first_index, last_index, max_index = (_floor_divide(value, width) for value in (low, high, sorted_values[-1]))
        return cls(width, first_index, last_index, max_index > last_index)

    def get_index(self, value: float) -> int:
        return min(_floor_divide(value, self.width), self.last_index)

    def format_label(self, index: int) -> str:
        end = "+" if self.has_overflow and index == self.last_index else f"–{(index + 1) * self.width:g}"
        return f"{index * self.width:g}{end}"


def _floor_divide(value: float, divisor: float) -> int:
    # Rounded first, since 0.3 / 0.1 < 3 in floating point.
    return math.floor(round(value / divisor, 9))


class Facets:
    """A report's cases, worst first, with their tags and search text."""

    def __init__(self, report: Report) -> None:
        self.report = report

    @cached_property
    def changes(self) -> dict[str, dict[str, list[Change]]]:
        """The changes by kind ("regression" or "fix"), then by case id."""
        by_kind: dict[str, dict[str, list[Change]]] = {"regression": defaultdict(list), "fix": defaultdict(list)}
        for kind, changes in (("regression", self.report.regressions), ("fix", self.report.fixes)):
            for change in changes:
                by_kind[kind][change.case_id].append(change)
        return by_kind

    @cached_property
    def cases(self) -> list[CaseResult]:
        def get_sort_key(case: CaseResult) -> tuple[int, bool, bool, bool]:
            regressions = self.changes["regression"].get(case.case_id, ())
            is_confirmed = any(change.status == "confirmed" for change in regressions)
            is_vetoed = any(sample.vetoes for sample in case.new)
            return OUTCOMES.index(case.outcome), not is_vetoed, not case.critical, not is_confirmed

        return sorted(get_displayed_cases(self.report), key=get_sort_key)

    @cached_property
    def bins(self) -> dict[str, Bins]:
        return {
            measure: Bins.from_values([value for side in SIDES for value in list_measures(self.report, side, measure)])
            for measure in MEASURES
        }

    @cached_property
    def confusion_tags(self) -> dict[tuple[SideName, str], list[str]]:
        """The cells of the confusion matrix that count a case, by side and case id."""
        tags: dict[tuple[SideName, str], list[str]] = defaultdict(list)
        for side in SIDES:
            for cell in self.report.classification[side].confusion if self.report.classification else ():
                for case_id in cell.case_ids:
                    tags[side, case_id].append(format_confusion_tag(cell))
        return tags

    def get_totals_point(self, case: CaseResult) -> tuple[int, int] | None:
        """Return the old and new totals of `case`, rounded so that a chart of many cases has few marks."""
        old, new = get_mean_totals(case)
        step = 1 if len(self.report.cases) <= _MAX_EXACT_POINTS else 5
        return None if old is None or new is None else (round(old / step) * step, round(new / step) * step)

    def list_tags(self, case: CaseResult) -> list[str]:
        return [f"{kind}:{value}" for kind, tagger in _TAGGERS.items() for value in tagger(self, case)]

    def filter_cases(self, tags: Iterable[str], search: str) -> list[CaseResult]:
        """Return the cases that have all of `tags` and contain every word of `search`."""
        cases = self.cases
        for tag in tags:
            kind, _, value = tag.partition(":")
            cases = [case for case in cases if value in _TAGGERS[kind](self, case)]
        for word in _normalize_text(search).split():
            cases = [case for case in cases if word in self._search_texts[case.case_id]]
        return cases

    @cached_property
    def _search_texts(self) -> dict[str, str]:
        return {case.case_id: _build_search_text(case) for case in self.cases}


def format_confusion_tag(cell: ConfusionCell) -> str:
    return f"{cell.expected} → {'∅' if cell.predicted is None else cell.predicted}"


def get_mean_totals(case: CaseResult) -> tuple[float | None, float | None]:
    return _mean_or_none(list_totals(case.old)), _mean_or_none(list_totals(case.new))


def list_measures(report: Report, side: SideName, measure: str) -> list[float]:
    """Return the mean of `measure` on `side` for each case that has a value."""
    return [value for case in report.cases if (value := _get_mean_measure(case, side, measure)) is not None]


def get_violated_rule_ids(case: CaseResult, side: SideName, kind: str) -> set[str]:
    """Return the ids of the rules of `kind` ("veto" or "check") that any sample on `side` violates."""
    if kind == "veto":
        return {veto.id for sample in case.get_samples(side) for veto in sample.vetoes}
    return {check.id for sample in case.get_samples(side) for check in sample.checks if not check.met}


def _get_mean_measure(case: CaseResult, side: SideName, measure: str) -> float | None:
    return _mean_or_none(map(MEASURES[measure], case.get_samples(side)))


def _mean_or_none(values: Iterable[float | None]) -> float | None:
    numbers = [value for value in values if value is not None]
    return fmean(numbers) if numbers else None


def _build_search_text(case: CaseResult) -> str:
    parts: list[object] = [case.case_id, case.category, case.input, case.expected_behavior, *case.vars.values()]
    parts += [turn.get("content") for turn in case.context] if isinstance(case.context, tuple) else [case.context]
    for sample in (*case.old, *case.new):
        parts += [sample.reply, sample.error, *([call.name, call.arguments] for call in sample.tool_calls)]
        parts += map(get_message_text, sample.messages)
    parts += [case.simulated_user.goal, case.simulated_user.persona] if case.simulated_user else []
    texts = (part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts if part)
    return _normalize_text("\n".join(dict.fromkeys(texts)))


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


# Returns a case's tag values for one tag kind.
type Tagger = Callable[[Facets, CaseResult], Iterable[str]]


def _list_flags(facets: Facets, case: CaseResult) -> list[str]:
    flags = {kind: case.case_id in changes for kind, changes in facets.changes.items()}
    flags |= {"critical": case.critical, "holdout": case.split == "holdout", "unstable": case.unstable}
    flags["vetoed"] = any(sample.vetoes for sample in (*case.old, *case.new, *case.confirm_old, *case.confirm_new))
    return [flag for flag, is_set in flags.items() if is_set]


def _create_dimension_tagger(sign: int) -> Tagger:
    def iter_changed_dimensions(facets: Facets, case: CaseResult) -> Iterator[str]:
        for name in (dimension.id for dimension in facets.report.dimensions):
            old, new = (
                _mean_or_none(sample.scores[name].score for sample in case.get_samples(side) if name in sample.scores)
                for side in SIDES
            )
            if old is not None and new is not None and sign * (new - old) > 0:
                yield name

    return iter_changed_dimensions


def _create_rule_tagger(kind: str, side: SideName) -> Tagger:
    return lambda _, case: sorted(get_violated_rule_ids(case, side, kind))


def _create_confusion_tagger(side: SideName) -> Tagger:
    return lambda facets, case: facets.confusion_tags.get((side, case.case_id), ())


def _create_answer_tagger(side: SideName) -> Tagger:
    return lambda _, case: ["wrong"] if any(map(is_expected_rule, get_violated_rule_ids(case, side, "check"))) else []


def _create_bin_tagger(measure: str, side: SideName) -> Tagger:
    def list_bin_labels(facets: Facets, case: CaseResult) -> list[str]:
        value, bins = _get_mean_measure(case, side, measure), facets.bins[measure]
        return [] if value is None else [bins.format_label(bins.get_index(value))]

    return list_bin_labels


_TAGGERS: dict[str, Tagger] = {
    "outcome": lambda _, case: [case.outcome],
    "category": lambda _, case: [case.category],
    "is": _list_flags,
    "fell": _create_dimension_tagger(-1),
    "rose": _create_dimension_tagger(1),
    "totals": lambda facets, case: [f"{point[0]} → {point[1]}"] if (point := facets.get_totals_point(case)) else [],
    **{f"{kind}.{side}": _create_rule_tagger(kind, side) for kind in ("veto", "check") for side in SIDES},
    **{f"confusion.{side}": _create_confusion_tagger(side) for side in SIDES},
    **{f"answer.{side}": _create_answer_tagger(side) for side in SIDES},
    **{f"{measure}.{side}": _create_bin_tagger(measure, side) for measure in MEASURES for side in SIDES},
}

"""Corrects a run's old-to-new difference with the labels of a random sample of its cases. Calls no model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse, takewhile
from statistics import fmean

from promptreg_nb.domain.calibration import Correction, CorrectionMeasure
from promptreg_nb.domain.comparison import Winner
from promptreg_nb.domain.label import OVERALL_SCALE, Label, LabelIndex, Ratings, find_majority
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.sample import Sample
lazy from promptreg_nb.labeling.queue import get_run_winner
lazy from promptreg_nb.labeling.random_sample import (
    ReviewItem,
    compute_draw_id,
    is_labelled,
    list_repeat_items,
    select_random_sample,
)
lazy from promptreg_nb.stats.ppi import estimate_correction

_POINTS: dict[Winner | None, float] = {"new": 100, "old": -100, "tie": 0, None: 0}


def compute_corrections(report: Report, labels: list[Label]) -> list[Correction]:
    """Return a correction for each measure that has enough labels in the random sample."""
    if report.new_alone or not labels:
        return []
    sample = [item for item in select_random_sample(report, labels) if item.case.outcome != "error"]
    if not sample:
        return []
    label_index = LabelIndex(_exclude_repeat_reviews(report, labels, sample))
    cases = [
        items
        for case in report.cases
        if case.split == "dev" and case.outcome != "error" and (items := list_repeat_items(case))
    ]
    has_repeats = any(len(items) > 1 and len({item.key for item in items}) > 1 for items in cases)
    measures: dict[
        CorrectionMeasure,
        tuple[Callable[[ReviewItem, LabelIndex], float | None], Callable[[ReviewItem, Report], float]],
    ] = {
        "pass_rate": (_get_human_pass, _get_judge_pass),
        "score": (_get_human_score, _get_judge_score if report.rubric else _get_judge_pass),
        "net_wins": (_get_human_win, _get_judge_win),
    }
    corrections = []
    for measure, (get_human_value, get_judge_value) in measures.items():
        # Annotators may rate only notable replies, so a measure's sample ends at its first gap.
        annotations = takewhile(
            lambda value: value is not None, (get_human_value(item, label_index) for item in sample)
        )
        if human_values := [value for value in annotations if value is not None]:
            judge_values = [get_judge_value(_strip_rulings(item), report) for item in sample[: len(human_values)]]
            judge_mean = fmean(
                fmean([get_judge_value(_strip_rulings(item), report) for item in items]) for items in cases
            )
            if correction := estimate_correction(
                measure,
                human_values,
                judge_values,
                judge_mean=judge_mean,
                case_count=len(cases),
                has_repeats=has_repeats,
            ):
                gap = next((item.case.case_id for item in sample[len(human_values) :]), None)
                corrections.append(replace(correction, unanswered_case_id=gap))
    return corrections


def scale_overall_score(ratings: Ratings) -> float | None:
    """Return an annotator's overall score on the scale of a total, 0 to 100."""
    low, high = OVERALL_SCALE
    return None if ratings.score is None else 100 * (ratings.score - low) / (high - low)


def _exclude_repeat_reviews(report: Report, labels: list[Label], sample: Sequence[ReviewItem]) -> list[Label]:
    """Return `labels` without second reviews, which happen only on disagreement and so bias towards the judge."""
    draw, indices = compute_draw_id(report), {item.case.case_id: index for index, item in enumerate(sample)}
    drawn_counts = Counter[str]()
    for label in labels:
        if label.draw == draw:
            drawn_counts[label.annotator] = max(drawn_counts[label.annotator], label.drawn)

    def is_repeat_review(label: Label) -> bool:
        # A disputed case that the annotator's draw has reached would have been shown anyway.
        is_undrawn = indices.get(label.case_id, 0) >= drawn_counts[label.annotator]
        return label.chosen == "picked" or (label.chosen == "label" and is_undrawn)

    first_reviews = LabelIndex(filterfalse(is_repeat_review, labels))
    labelled_ids = {item.case.case_id for item in sample if is_labelled(item, first_reviews)}
    return [label for label in labels if not (is_repeat_review(label) and label.case_id in labelled_ids)]


def _strip_rulings(item: ReviewItem) -> ReviewItem:
    """Return `item` as the judge alone graded it. With rulings applied, it would seem to make no errors."""
    return ReviewItem(item.case, item.old.unruled or item.old, item.new.unruled or item.new)


def _aggregate_values(values: Sequence[float | None]) -> float | None:
    """Return the majority value, or the mean if there is none, since dropping the case would bias the sample."""
    known_values = [value for value in values if value is not None]
    majority = find_majority(known_values)
    return fmean(known_values) if known_values and majority is None else majority


def _compute_change(item: ReviewItem, value: Callable[[Sample], float | None]) -> float | None:
    old, new = value(item.old), value(item.new)
    return None if old is None or new is None else new - old


def _get_human_win(item: ReviewItem, label_index: LabelIndex) -> float | None:
    return _aggregate_values(
        [_POINTS[winner] for winner in label_index.get_winners(item.case, item.old, item.new).values()]
    )


def _get_human_pass(item: ReviewItem, label_index: LabelIndex) -> float | None:
    def get_points(sample: Sample) -> float | None:
        annotations = label_index.get_ratings(item.case, sample).values()
        return _aggregate_values([100.0 * ratings.passed for ratings in annotations if ratings.passed is not None])

    return _compute_change(item, get_points)


def _get_human_score(item: ReviewItem, label_index: LabelIndex) -> float | None:
    def get_points(sample: Sample) -> float | None:
        annotations = map(scale_overall_score, label_index.get_ratings(item.case, sample).values())
        return fmean(scores) if (scores := [score for score in annotations if score is not None]) else None

    return _compute_change(item, get_points)


def _get_judge_win(item: ReviewItem, report: Report) -> float:
    return _POINTS[get_run_winner(item, report)]


def _get_judge_pass(item: ReviewItem, report: Report) -> float:
    return 100.0 * ((item.new.state == "passed") - (item.old.state == "passed"))


def _get_judge_score(item: ReviewItem, report: Report) -> float:
    # Annotators score a vetoed reply too, so here it counts as 0.
    return (item.new.total or 0) - (item.old.total or 0)

"""The labels on a run's replies as table rows."""

from typing import Any

from promptreg_nb.domain.comparison import SIDES
from promptreg_nb.domain.label import Label, LabelIndex, Ratings
from promptreg_nb.domain.report import Report
from promptreg_nb.labeling.random_sample import list_review_items, select_random_sample

LABEL_TABLE_COLUMNS = (
    "case_id",
    "annotator",
    "side",
    "winner",
    *Ratings.model_fields,
    "note",
    "chosen",
    "in_random_sample",
    "reply",
)


def build_label_table(report: Report, labels: list[Label]) -> list[dict[str, Any]]:
    """Return a row for each annotator and each reply of a labelled pair, with that annotator's latest ratings."""
    label_index, sample = LabelIndex(labels), {item.key for item in select_random_sample(report, labels)}
    items = {
        item.key: item for case in report.cases if label_index.get_labels(case) for item in list_review_items(case)
    }
    rows = []
    for key, item in items.items():
        latest = {label.annotator: label for label in label_index.get_labels(item.case) if set(label.key) <= set(key)}
        winners = label_index.get_winners(item.case, item.old, item.new)
        for annotator, label in latest.items():
            for side, reply in zip(SIDES, (item.old, item.new), strict=True):
                ratings = label_index.get_ratings(item.case, reply).get(annotator, Ratings()).model_dump().values()
                values = (winners.get(annotator), *ratings, label.note, label.chosen, key in sample, reply.reply)
                rows.append(dict(zip(LABEL_TABLE_COLUMNS, (item.case.case_id, annotator, side, *values), strict=True)))
    return rows

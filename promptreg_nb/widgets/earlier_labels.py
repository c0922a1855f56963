"""The earlier labels on a review item, for the panel that shows them beside the run's result."""

from promptreg_nb.domain.comparison import SIDES
from promptreg_nb.domain.label import LabelIndex
from promptreg_nb.labeling.random_sample import ReviewItem
from promptreg_nb.widgets.base import Payload


def describe_earlier_labels(item: ReviewItem, label_index: LabelIndex) -> list[Payload]:
    """Return each annotator's latest winner, ratings by side and notes on the replies of `item`."""
    winners = label_index.get_winners(item.case, item.old, item.new)
    samples = {"new": item.new} if item.has_identical_replies else dict(zip(SIDES, (item.old, item.new), strict=True))
    ratings = {side: label_index.get_ratings(item.case, sample) for side, sample in samples.items()}
    # An imported label may cover one reply, so an annotator can have a note for each side and one for the pair.
    notes: dict[str, dict[tuple[str, ...], str]] = {}
    for label in label_index.get_labels(item.case):
        if label.note and set(label.key[1:]) <= set(item.key[1:]):
            notes.setdefault(label.annotator, {})[label.key] = label.note
    return [
        {
            "annotator": annotator,
            "winner": winners.get(annotator),
            "ratings": {side: ratings[side][annotator] for side in samples if annotator in ratings[side]},
            "notes": list(dict.fromkeys(notes.get(annotator, {}).values())),
        }
        for annotator in sorted({*winners, *notes}.union(*ratings.values()))
    ]

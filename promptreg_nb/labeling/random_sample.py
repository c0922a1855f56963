"""Selects the labelled cases that are a uniform random sample of a run.

Each comparison has one random order of its dev cases, shared by all annotators. The sample is the drawn prefix of that
order, up to the first unlabelled case. So it is not biased by other reviews, by a partly filled spreadsheet, or by
which replies recur in a later run.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from promptreg_nb.domain.comparison import SIDES, CaseResult
from promptreg_nb.domain.label import Label, LabelIndex
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.sample import Sample
from promptreg_nb.utils.hashing import compute_digest, strip_version_label


@dataclass(frozen=True)
class ReviewItem:
    """A case with one reply from each side."""

    case: CaseResult
    old: Sample
    new: Sample

    @cached_property
    def key(self) -> tuple[str, ...]:
        """The case id and the hashes of both replies, independent of side and repeat."""
        return self.case.case_id, *sorted((self.old.text_hash, self.new.text_hash))

    @property
    def has_identical_replies(self) -> bool:
        """Whether both sides gave the same reply."""
        return self.key[1] == self.key[2]


def list_repeat_items(case: CaseResult) -> list[ReviewItem]:
    """Return an item for each repeat with a reply on both sides. The side with fewer repeats is cycled."""
    old, new = ([sample for sample in case.get_samples(side) if sample.reply is not None] for side in SIDES)
    count = max(len(old), len(new)) if old and new else 0
    return [ReviewItem(case, old[repeat % len(old)], new[repeat % len(new)]) for repeat in range(count)]


def list_review_items(case: CaseResult) -> list[ReviewItem]:
    """Return the repeats, plus each confirming reply with a judged veto that its side's repeats lack.

    Such a veto affects the verdict like any other.
    """
    items = list_repeat_items(case)
    for side in SIDES if items else ():
        known_veto_ids = {veto.id for sample in case.get_samples(side) for veto in sample.vetoes}
        for sample in case.get_confirmation_samples(side):
            if sample.unruled or any(veto.by == "judge" and veto.id not in known_veto_ids for veto in sample.vetoes):
                items.append(
                    ReviewItem(case, sample, items[0].new) if side == "old" else ReviewItem(case, items[0].old, sample)
                )
    return items


def compute_order_id(report: Report) -> str:
    """Return the id of the random order. Regrading keeps it; a new prompt, tuned on reviewed cases, changes it."""
    sides = [report.versions[side] for side in SIDES]
    names = sorted(
        [strip_version_label(side.prompt_version), strip_version_label(side.generation_config_version)]
        for side in sides
    )
    return compute_digest(names)[:8]


def compute_draw_id(report: Report) -> str:
    """Return the id of the order and its population, since a sample of one category is no sample of the suite."""
    cases = sorted(case.case_id for case in report.cases if case.split == "dev" and list_repeat_items(case))
    return f"{compute_order_id(report)}-{compute_digest(cases)[:8]}"


def build_random_order(report: Report) -> list[ReviewItem]:
    """Return the population in random order: each dev case with a reply on both sides, with one random repeat."""
    order_id = compute_order_id(report)
    ranked = {}
    for case in report.cases:
        if case.split == "dev" and (items := list_repeat_items(case)):
            rank = int(compute_digest([order_id, case.case_id]), 16)
            ranked[rank] = items[rank % len(items)]
    return [ranked[rank] for rank in sorted(ranked)]


def is_labelled(item: ReviewItem, label_index: LabelIndex, annotator: str | None = None) -> bool:
    """Return whether `annotator`, or anyone if None, has labelled both replies, together or separately."""
    labels = [label for label in label_index.get_labels(item.case) if annotator in (None, label.annotator)]
    if not labels:
        return False
    expected_hashes = set(item.key[1:])
    labelled_hashes = (set(label.key[1:]) for label in labels if label.has_annotations)
    return expected_hashes == set().union(*(hashes for hashes in labelled_hashes if hashes <= expected_hashes))


def select_random_sample(report: Report, labels: list[Label]) -> list[ReviewItem]:
    """Return the labelled items that an estimate for the run may use.

    A case that was labelled for another reason counts once the draw reaches it, since excluding it would exclude the
    hard cases. If every case is labelled, all count.
    """
    label_index, draw, order = LabelIndex(labels), compute_draw_id(report), build_random_order(report)
    labelled = list(takewhile(lambda item: is_labelled(item, label_index), order))
    if len(labelled) == len(order):
        return order
    draw_labels = [label for label in labels if label.draw == draw]
    sample = labelled[: max((label.drawn for label in draw_labels), default=0)]
    declared_ids = {label.case_id for label in draw_labels if label.chosen == "imported_random"}
    remaining = [item for item in order[len(sample) :] if item.case.case_id in declared_ids]
    # The cases of a declared sample whose replies are unchanged are not a random subset of it.
    return sample + remaining if all(is_labelled(item, label_index) for item in remaining) else sample

"""One annotator's pass through a queue. Each label is on disk before the next item is displayed."""

import getpass
import subprocess
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from promptreg_nb.domain.comparison import SIDES
from promptreg_nb.domain.label import (
    OVERALL_SCALE,
    Label,
    LabelIndex,
    Ratings,
    Retraction,
    WinnerChoice,
    is_label_for_case,
)
from promptreg_nb.domain.report import Report
from promptreg_nb.errors import InputError
from promptreg_nb.labeling.queue import QueueEntry, build_queue, build_selected_queue
from promptreg_nb.labeling.random_sample import ReviewItem, list_review_items
from promptreg_nb.storage.labels import append_labels, read_labels, read_revealed_keys, resolve_annotator
from promptreg_nb.storage.sidecars import get_sidecar_path
from promptreg_nb.suite.locator import find_suite, read_suite_file

# How many entries later a deferred item returns. Small, since the random sample ends at its first gap.
_DEFER_OFFSET = 5
_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]


def find_labels_path(suite: str | Path) -> Path:
    """Return the labels file of `suite`, without reading its cases or prompts, which may be invalid mid-edit."""
    path = find_suite(suite)
    if path.is_relative_to(_PACKAGE_DIRECTORY):
        raise InputError(f"{path.parent} is in the installed package, where an upgrade would lose labels. Copy it out.")
    return get_sidecar_path(path, "labels.jsonl", is_bare=read_suite_file(path)[1])


def get_default_annotator() -> str:
    """Return git's `user.name`, or else the login name."""
    with suppress(OSError):
        if name := subprocess.run(["git", "config", "user.name"], capture_output=True).stdout.strip():
            return name.decode(errors="replace")
    return getpass.getuser()


class ReviewSession:
    def __init__(
        self,
        report: Report,
        path: Path,
        annotator: str,
        *,
        items: Iterable[ReviewItem | str] | None = None,
        blind: bool = True,
    ) -> None:
        if not annotator.strip():
            raise InputError("annotator is empty. Give the name that your labels should carry.")
        labels = read_labels(path)
        self.report, self.path, self.annotator, self.blind = report, path, resolve_annotator(annotator, labels), blind
        # The labels that predate this session.
        self.earlier_labels = LabelIndex(labels)
        self._revealed_keys = read_revealed_keys(path, annotator)
        if items is None:
            self.pending = deque(build_queue(report, labels, self.annotator))
            self.completed = self._load_completed(labels)
        else:
            self.pending = deque(build_selected_queue(report, items, labels, self.annotator))
            self.completed = []

    def save_label(self, winner: WinnerChoice, ratings: Sequence[Ratings], note: str = "") -> None:
        """Label the first pending entry. `ratings` are for reply A, then B."""
        low, high = self.report.rubric.scale if self.report.rubric else OVERALL_SCALE
        for dimension, score in (pair for rating in ratings for pair in rating.dimensions.items()):
            if not low <= score <= high:
                raise InputError(f'"{dimension}" is {score:g}. Give a score from {low} to {high}.')
        entry = self.pending[0]
        # The sides of one repeat, once revealed, reveal those of the next.
        case_keys = {item.key for item in list_review_items(entry.item.case)}
        if not self.blind or not case_keys.isdisjoint(self._revealed_keys):
            entry = replace(entry, blind=False)
        label = entry.build_label_template(self.report, self.annotator).with_annotations(
            self.annotator, winner, ratings, note
        )
        append_labels(self.path, [label])
        self._revealed_keys.add(entry.item.key)
        self.pending.popleft()
        self.completed.append((entry, label))

    def undo_label(self) -> Label:
        """Retract the last label, and move its entry to the front of the queue."""
        entry, label = self.completed[-1]
        append_labels(self.path, [Retraction(annotator=self.annotator, retracts=label.id)])
        self.completed.pop()
        self.earlier_labels.discard_label(label)
        # The sides and the judge's view have been revealed by now.
        self.pending.appendleft(replace(entry, blind=False))
        return label

    def defer_entry(self) -> None:
        self.pending.insert(_DEFER_OFFSET, self.pending.popleft())

    def _load_completed(self, labels: Sequence[Label]) -> list[tuple[QueueEntry, Label]]:
        """Return the annotator's last label on each item, oldest first, so that undo works after a restart."""
        cases = {case.case_id: case for case in self.report.cases if case.split == "dev"}
        completed: dict[tuple[str, ...], tuple[QueueEntry, Label]] = {}
        for label in labels:
            case = cases.get(label.case_id)
            if label.annotator != self.annotator or not (
                case and label.has_annotations and is_label_for_case(label, case)
            ):
                continue
            for item in list_review_items(case):
                if item.key == label.key:
                    sides = SIDES if label.replies[0].text_hash == item.old.text_hash else (SIDES[1], SIDES[0])
                    completed.pop(item.key, None)
                    completed[item.key] = QueueEntry(item, label.chosen, label.drawn, label.draw, sides=sides), label
        return list(completed.values())

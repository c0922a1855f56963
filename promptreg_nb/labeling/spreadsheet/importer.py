"""Imports labels from a filled spreadsheet or another tool. Every row is validated before any is saved."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from promptreg_nb.domain.label import Label, Ratings, Retraction
from promptreg_nb.domain.report import Report
from promptreg_nb.errors import InputError
from promptreg_nb.formats.rows import RowSource, read_rows
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.labeling.random_sample import select_random_sample
from promptreg_nb.labeling.session import find_labels_path
from promptreg_nb.labeling.spreadsheet.row_parser import (
    LABEL_FILE_COLUMNS,
    LabelRow,
    Question,
    parse_external_rows,
    parse_sheet_row,
)
from promptreg_nb.storage.labels import append_labels, normalize_annotator, read_labels, read_revealed_keys
from promptreg_nb.suite.locator import read_suite_name
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import pluralize


@dataclass(frozen=True)
class LabelImportResult:
    path: Path
    added: int
    # Labels that an earlier import had already added.
    unchanged: int
    notes: list[str]

    def __str__(self) -> str:
        suffix = f"; {self.unchanged:,} imported before" if self.unchanged else ""
        return "\n".join([f"Added {pluralize(self.added, 'label')} to {format_path(self.path)}{suffix}.", *self.notes])


def import_labels(
    suite: str | Path, source: RowSource, *, run: Report | None = None, annotator: str = "", random: bool = False
) -> LabelImportResult:
    """Add the labels in `source` to `suite`. `run` identifies the replies of rows that promptreg did not export.

    `random` declares that those rows' cases were drawn at random from the run, so that estimates may use them.
    """
    path, name = find_labels_path(suite), format_path(source) if isinstance(source, Path) else "DataFrame"
    rows = read_rows(source, LABEL_FILE_COLUMNS)
    if not rows:
        raise InputError(f"{name} has no rows. Save it again with the labels in it.")
    if any("promptreg_key" in row.fields for row in rows):
        if random:
            raise InputError(f"--random: {name} already records which of its rows are random. Leave the option out.")
        run, expected_suite = None, read_suite_name(suite)
        label_rows = _fill_sheet_annotator([parse_sheet_row(row, expected_suite) for row in rows], annotator, name)
    else:
        label_rows = parse_external_rows(rows, name, read_suite_name(suite), run, random)
    stored_labels, file_name = read_labels(path), Path(name).name
    label_rows = _resolve_annotators(label_rows, annotator, stored_labels)
    labels = _mark_revealed(
        [_build_label(group, annotator_name, file_name) for annotator_name, group in _group_rows(label_rows)], path
    )
    superseded = _find_superseded(stored_labels, label_rows, labels, file_name)
    if not (labels or superseded):
        raise InputError(f"{name}: no row has an answer. Fill in the winner, or a score, and save the file.")
    stored_labels = [label for label in stored_labels if label.id not in superseded]
    latest = {(label.annotator, label.key): _get_content(label) for label in stored_labels if label.imported_from}
    new_labels = [label for label in labels if latest.get((label.annotator, label.key)) != _get_content(label)]
    retractions = [Retraction(annotator=label.annotator, retracts=label.id) for label in superseded.values()]
    if new_labels or retractions:
        append_labels(path, [*new_labels, *retractions])
    counts = Counter(label.annotator for label in labels)
    notes = [
        f"{pluralize(count, 'label')} by {quote_value(annotator_name)}." for annotator_name, count in counts.items()
    ]
    if retractions:
        notes.append(f"Retracted {pluralize(len(retractions), 'earlier label')} of rows that were changed or cleared.")
    notes += _describe_random_sample(run, stored_labels + new_labels, random) if run else _describe_gaps(label_rows)
    if unused_columns := dict.fromkeys(
        other for row in rows for other in row.extra_columns if not other.startswith("promptreg_key")
    ):
        notes.append(f"These columns were not read: {quote_value(list(unused_columns))}.")
    return LabelImportResult(path, len(new_labels), len(labels) - len(new_labels), notes)


def _fill_sheet_annotator(label_rows: list[LabelRow], option: str, source_name: str) -> list[LabelRow]:
    """Apply a name that the sheet gives once to all of its rows."""
    names = {normalize_annotator(row.annotator): row.annotator for row in reversed(label_rows) if row.annotator}
    first_row = next((row for row in label_rows if row.sheet_row == 1), None)
    if first_row and first_row.annotator and first_row.template.sheet_id is None:
        # Version 1 sheets have the exporter's `--annotator` in every row, and ask for the name in the first.
        other_names = {row.annotator for row in label_rows if row is not first_row}
        if len(other_names) == 1:
            names = {normalize_annotator(first_row.annotator): first_row.annotator}
    if len(names) != 1:
        return label_rows
    [(key, name)] = names.items()
    if option.strip() and normalize_annotator(option) != key:
        raise InputError(
            f"--annotator is {quote_value(option)}, but {source_name} names {quote_value(name)}. "
            "Correct the name in the sheet, or leave the option out."
        )
    return [replace(row, annotator=name) for row in label_rows]


def _resolve_annotators(label_rows: list[LabelRow], default: str, stored_labels: Sequence[Label]) -> list[LabelRow]:
    """Give each row its annotator or `default`, in the spelling that was used first."""
    spellings = {normalize_annotator(name): name for name in {label.annotator for label in stored_labels}}
    names = (row.annotator or default.strip() for row in label_rows)
    return [
        replace(row, annotator=spellings.setdefault(normalize_annotator(name), name))
        for row, name in zip(label_rows, names, strict=True)
    ]


def _mark_revealed(labels: list[Label], path: Path) -> list[Label]:
    revealed = {name: read_revealed_keys(path, name) for name in {label.annotator for label in labels}}
    return [
        label.model_copy(update={"blind": False}) if label.key in revealed[label.annotator] else label
        for label in labels
    ]


def _find_superseded(
    stored_labels: Sequence[Label], label_rows: Sequence[LabelRow], labels: Sequence[Label], file_name: str
) -> dict[str, Label]:
    """Return, by id, the labels from an earlier import of these sheet rows that the rows no longer hold."""
    current = {(label.annotator, label.key): _get_content(label) for label in labels}
    row_keys = defaultdict(list)
    for row in label_rows:
        if row.sheet_row is not None:
            source = row.template.sheet_id or file_name
            row_keys[source, row.template.run_id, row.annotator, row.template.case_id].append(set(row.template.key))
    superseded = {}
    for label in stored_labels:
        keys = row_keys.get((label.sheet_id or label.imported_from or "", label.run_id, label.annotator, label.case_id))
        is_in_sheet = any(set(label.key) <= key for key in keys or ())
        if is_in_sheet and current.get((label.annotator, label.key)) != _get_content(label):
            superseded[label.id] = label
    return superseded


def _group_rows(label_rows: Sequence[LabelRow]) -> list[tuple[str, list[LabelRow]]]:
    """Return the rows that have annotations, grouped by annotator and pair of replies."""
    groups: defaultdict[tuple[str, ...], list[LabelRow]] = defaultdict(list)
    for label_row in label_rows:
        if label_row.annotations:
            if not (annotator_name := label_row.annotator):
                raise InputError(
                    f"{label_row.source_location}: has no annotator. Fill in that column, or pass --annotator NAME."
                )
            groups[
                annotator_name, label_row.template.case_id, *(reply.text_hash for reply in label_row.template.replies)
            ].append(label_row)
    return [(key[0], group) for key, group in groups.items()]


def _build_label(group: Sequence[LabelRow], annotator: str, source: str) -> Label:
    first_rows: dict[Question, LabelRow] = {}
    for label_row in group:
        for question, annotation in label_row.annotations.items():
            first = first_rows.setdefault(question, label_row)
            if question != ("note",) and first.annotations[question] != annotation:
                raise InputError(
                    f'{label_row.source_location}: {annotator} gives "{question[-1]}" another value '
                    f"than in {first.source_location}. Keep one."
                )
    annotations = {
        question: label_row.annotations[question] for question, label_row in first_rows.items() if question != ("note",)
    }
    winner = annotations.pop(("winner",), None)
    ratings: list[dict[str, Any]] = [{"dimensions": {}, "vetoes": {}} for _ in group[0].template.replies]
    for (index, *group_keys, name), annotation in annotations.items():
        (ratings[index][group_keys[0]] if group_keys else ratings[index])[name] = annotation
    notes = dict.fromkeys(filter(None, (label_row.annotations.get(("note",)) for label_row in group)))
    label = group[0].template.with_annotations(
        annotator, winner, [Ratings(**fields) for fields in ratings], "\n".join(notes)
    )
    # With no winner, a reply that was not marked may never have been seen.
    rated_replies = tuple(reply for reply in label.replies if winner or not reply.is_empty) or label.replies
    return label.model_copy(update={"imported_from": source, "replies": rated_replies})


def _get_content(label: Label) -> dict[str, Any]:
    return label.model_dump(exclude={"id", "created", "imported_from", "run_id"})


def _describe_gaps(label_rows: Sequence[LabelRow]) -> list[str]:
    """Name the first random row that lacks an answer which later rows have, since an estimate ends there."""
    notes = []
    for question, column in (("winner", "Winner"), ("passed", "Good enough"), ("score", "Score")):
        answered = [row for row in label_rows if _has_answer(row, question)]
        last_drawn = max((row.template.drawn for row in answered), default=0)
        gaps = [
            row
            for row in label_rows
            if row.template.chosen == "random" and row.template.drawn < last_drawn and not _has_answer(row, question)
        ]
        if gap := min(gaps, key=lambda row: row.template.drawn, default=None):
            problem = f'has an empty "{column}" cell' if gap.annotations else "was skipped"
            notes.append(f"{gap.source_location} {problem}. The random rows after it count once it is filled in.")
    return list(dict.fromkeys(notes))


def _has_answer(row: LabelRow, question: str) -> bool:
    if question == "winner":
        return (question,) in row.annotations
    # Identical replies share one cell.
    return all((index, question) in row.annotations for index in range(len(set(row.template.key[1:]))))


def _describe_random_sample(run: Report, labels: list[Label], random: bool) -> list[str]:
    if size := len(select_random_sample(run, labels)):
        return [f"The run's random sample has {pluralize(size, 'case')}."]
    return [] if random else ["They count towards agreement only. If their cases were drawn at random, add --random."]

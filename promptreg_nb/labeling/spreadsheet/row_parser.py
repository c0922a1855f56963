"""Parses one row of labels: from an exported sheet, or from another tool."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from promptreg_nb.domain.comparison import SIDES, CaseResult, SideName
from promptreg_nb.domain.label import OVERALL_SCALE, Label, WinnerChoice
from promptreg_nb.domain.report import Report
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.columns import ColumnSchema, Row
from promptreg_nb.formats.scalars import is_blank, normalize_name, parse_boolean, parse_text, quote_value, to_text
from promptreg_nb.labeling.queue import QueueEntry, list_judged_vetoes
from promptreg_nb.labeling.random_sample import ReviewItem, compute_draw_id, list_repeat_items
from promptreg_nb.labeling.spreadsheet.schema import (
    HEADINGS,
    LETTERS,
    MAX_NUMBERED_COLUMNS,
    RowKey,
    get_key_overflow_heading,
)
from promptreg_nb.suite.cases.columns import CASE_ID_ALIASES

_EXTERNAL_COLUMNS = {
    "case_id": CASE_ID_ALIASES,
    "side": ("版本",),
    "score": ("评分", "分数"),
    "passed": ("pass", "通过", "合格"),
    "sample": (),
    "dimension": ("维度",),
    "veto": ("否决",),
    "violated": ("违反",),
}
LABEL_FILE_COLUMNS = ColumnSchema(
    {name: heading.names for name, heading in HEADINGS.items()} | _EXTERNAL_COLUMNS,
    required_fields=["case_id", "winner"],
)
_TIES: dict[str, WinnerChoice] = dict.fromkeys(
    ("tie", "t", "=", "same", "equal", "平", "平局", "相同", "不相上下"), "tie"
)
_SHEET_WINNERS: dict[str, WinnerChoice] = {"a": "a", "b": "b", "replya": "a", "replyb": "b", "回复a": "a", "回复b": "b"}
_SIDES: dict[str, SideName] = {"old": "old", "new": "new", "旧": "old", "新": "new", "旧版": "old", "新版": "new"}
_VERDICTS = {"pass": True, "passed": True, "通过": True, "fail": False, "failed": False, "不通过": False}


# ("winner",), ("note",), or the index of a reply followed by the keys of one of its `Ratings`.
type Question = tuple[Any, ...]


@dataclass(frozen=True)
class LabelRow:
    source_location: str
    annotator: str | None
    # The label that the row fills in.
    template: Label
    annotations: dict[Question, Any]
    # The row's number in the exported sheet; None for a row from another tool.
    sheet_row: int | None = None


def _build_label_row(
    row: Row, template: Label, annotations: dict[Question, Any], sheet_row: int | None = None
) -> LabelRow:
    annotations = annotations | {("note",): _parse_cell(row, "note", parse_text)}
    present = {question: annotation for question, annotation in annotations.items() if annotation is not None}
    return LabelRow(row.source_location, _parse_cell(row, "annotator", _parse_annotator), template, present, sheet_row)


def parse_sheet_row(row: Row, suite: str) -> LabelRow:
    key = _parse_row_key(row)
    if key.suite != suite:
        raise InputError(
            f'{row.source_location}: was exported from the suite "{key.suite}", not "{suite}". Import it there.'
        )
    if _parse_cell(row, "row", _parse_number) not in (None, key.row):
        raise InputError(
            f"{row.source_location}: is numbered {row.fields['row']}, but its hidden key belongs to number {key.row}. "
            "The sheet was sorted without its hidden column: sort the visible columns by Row again."
        )
    winner = _parse_cell(row, "winner", _create_choice_parser(_SHEET_WINNERS | _TIES, "A, B or tie"))
    annotations: dict[Question, Any] = {("winner",): winner}
    for index, letter in enumerate(LETTERS):
        annotations[index, "score"] = _parse_cell(row, f"score {letter}", _create_score_parser(OVERALL_SCALE))
        annotations[index, "passed"] = _parse_cell(row, f"passed {letter}", _parse_verdict)
        for number, dimension in enumerate(key.dimensions, 1):
            annotations[index, "dimensions", dimension] = _parse_cell(
                row, f"dimension {number} {letter}", _create_score_parser(key.scale)
            )
        for number in range(1, MAX_NUMBERED_COLUMNS + 1):
            if (
                is_violated := _parse_cell(row, f"veto {number} {letter}", _parse_boolean)
            ) is not None and number <= len(key.vetoes):
                annotations[index, "vetoes", key.vetoes[number - 1]] = is_violated
            elif is_violated:
                raise InputError(
                    f"{row.source_location}: says that {letter} breaks rule {number}, which it does not list. Clear it."
                )
    return _build_label_row(row, key.blank, annotations, key.row)


def _parse_row_key(row: Row) -> RowKey:
    parts = [to_text(row.fields.get("promptreg_key"))]
    while part := row.extra_columns.get(get_key_overflow_heading(len(parts) + 1)):
        parts.append(part)
    try:
        return RowKey.decode_key("".join(parts).strip())
    except ValueError:
        raise InputError(
            f"{row.source_location}: its hidden promptreg_key is missing or changed, so its replies are not known. "
            "Copy that cell from the sheet as it was exported, or delete the row."
        ) from None


def parse_external_rows(rows: list[Row], name: str, suite: str, run: Report | None, random: bool) -> list[LabelRow]:
    if "case_id" not in rows[0].fields and "reply A" in rows[0].fields:
        raise InputError(f"{name}: the hidden column promptreg_key is gone. Copy it from the sheet as it was exported.")
    if run is None:
        raise InputError(f"{name} was not exported by promptreg. Name the run whose replies it labels: --run RUN.")
    if run.suite != suite:
        raise InputError(f'--run: {run.run_id} is a run of "{run.suite}", not of "{suite}". Name one of its own.')
    cases = {case.case_id: case for case in run.cases}
    draw, label_rows = compute_draw_id(run), []
    for row in rows:
        item = _find_item(row, cases, run)
        # How they were shown is not known.
        entry = QueueEntry(item, "imported_random" if random else "imported", draw=draw, blind=False, sides=SIDES)
        label_rows.append(
            _build_label_row(
                row, entry.build_label_template(run, "unknown"), _parse_external_annotations(row, item.case, run)
            )
        )
    return label_rows


def _find_item(row: Row, cases: Mapping[str, CaseResult], run: Report) -> ReviewItem:
    case_id = _parse_cell(row, "case_id", parse_text) or ""
    if case_id not in cases:
        hint = format_suggestion(case_id, cases) or " Correct the id, or delete the row."
        raise InputError(
            f"{row.source_location}: case_id is {quote_value(case_id)}, which run {run.run_id} does not have.{hint}"
        )
    items = list_repeat_items(cases[case_id])
    if not items:
        raise InputError(f'{row.source_location}: case "{case_id}" lacks a reply in run {run.run_id}. Delete the row.')
    if (sample := _parse_cell(row, "sample", _parse_number)) is not None:
        items = [item for item in items if max(item.old.sample, item.new.sample) == sample]
        if not items:
            raise InputError(
                f'{row.source_location}: case "{case_id}" has no sample {sample:g} on both sides. They count from 0.'
            )
    if len({item.key for item in items}) > 1:
        raise InputError(
            f'{row.source_location}: case "{case_id}" has repeats that differ. Say which in a "sample" column, from 0.'
        )
    return items[0]


def _parse_external_annotations(row: Row, case: CaseResult, run: Report) -> dict[Question, Any]:
    by_side: dict[str, WinnerChoice] = {name: "a" if side == "old" else "b" for name, side in _SIDES.items()}
    winner = _parse_cell(row, "winner", _create_choice_parser(by_side | _TIES, "old, new or tie"))
    annotations: dict[Question, Any] = {("winner",): winner}
    dimensions = [dimension.id for dimension in run.rubric.dimensions] if run.rubric else []
    dimension = _parse_cell(row, "dimension", _create_id_parser(dimensions, "the run's rubric"))
    scale = run.rubric.scale if dimension and run.rubric else OVERALL_SCALE
    veto = _parse_cell(row, "veto", _create_id_parser(list_judged_vetoes(case), "the judged vetoes of this case"))
    violated = _parse_cell(row, "violated", _parse_boolean)
    if violated is not None and not veto:
        raise InputError(f'{row.source_location}: has "violated" but no "veto". Add the id of the veto.')
    ratings = {
        ("dimensions", dimension) if dimension else ("score",): _parse_cell(row, "score", _create_score_parser(scale)),
        ("passed",): _parse_cell(row, "passed", _parse_verdict),
        ("vetoes", veto): violated,
    }
    if all(annotation is None for annotation in ratings.values()):
        return annotations
    if (side := _parse_cell(row, "side", _create_choice_parser(_SIDES, "old or new"))) is None:
        raise InputError(f'{row.source_location}: does not say which reply it rates. Set "side": old or new.')
    return annotations | {(SIDES.index(side), *question): annotation for question, annotation in ratings.items()}


def _parse_cell[T](row: Row, name: str, parse_value: Callable[[Any], T]) -> T | None:
    """Return `parse_value` applied to the cell `name`, or None if the cell is empty."""
    if is_blank(value := row.fields.get(name)):
        return None
    try:
        return parse_value(value)
    except ValueError as error:
        column = HEADINGS[name].names[0] if name in HEADINGS else name
        raise InputError(f'{row.source_location}: "{column}" {error}') from None


def _parse_annotator(value: Any) -> str:
    # It would count as a second annotator, with a second vote.
    if "?" in (name := parse_text(value)):
        raise ValueError(
            f"is {quote_value(value)}: letters were lost in saving. Save the sheet as xlsx, or as CSV UTF-8."
        )
    return name


def _create_choice_parser[T](choices: Mapping[str, T], expected: str) -> Callable[[Any], T]:
    def parse_value(value: Any) -> T:
        if (word := normalize_name(to_text(value).strip())) not in choices:
            raise ValueError(f"is {quote_value(value)}. Write {expected}.")
        return choices[word]

    return parse_value


def _create_id_parser(ids: Sequence[str], description: str) -> Callable[[Any], str]:
    def parse_value(value: Any) -> str:
        if (name := parse_text(value)) not in ids:
            hint = format_suggestion(name, ids)
            raise ValueError(f"is {quote_value(value)}, which is not in {description}: {quote_value(ids)}.{hint}")
        return name

    return parse_value


def _parse_number(value: Any) -> float:
    try:
        return float(unicodedata.normalize("NFKC", to_text(value)).replace(",", "."))
    except ValueError:
        raise ValueError(f"is {quote_value(value)}. Write a number.") from None


def _create_score_parser(scale: tuple[int, int] | None) -> Callable[[Any], float]:
    low, high = scale or OVERALL_SCALE

    def parse_value(value: Any) -> float:
        if not low <= (number := _parse_number(value)) <= high:
            raise ValueError(f"is {quote_value(value)}. Write a number from {low} to {high}.")
        return number

    return parse_value


def _parse_boolean(value: Any) -> bool:
    # In a list of cases a cross is a tick and a dash is a no. From a reviewer they may be a no and a "can't say".
    if to_text(value).strip().lower() in ("x", "-"):
        raise ValueError(f"is {quote_value(value)}, which could mean either. Write yes or no.")
    return parse_boolean(value)


def _parse_verdict(value: Any) -> bool:
    word = normalize_name(to_text(value))
    return _VERDICTS[word] if word in _VERDICTS else _parse_boolean(value)

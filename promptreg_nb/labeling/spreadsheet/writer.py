"""Exports the review queue as a blind spreadsheet, for an annotator who has no Jupyter."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from promptreg_nb.domain.comparison import CaseResult
from promptreg_nb.domain.label import Label
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.sample import Sample, format_tool_calls
from promptreg_nb.domain.settings import Rubric
from promptreg_nb.errors import InputError
from promptreg_nb.formats.rows import write_rows
from promptreg_nb.formats.scalars import to_text
from promptreg_nb.formats.text import write_file
from promptreg_nb.labeling.queue import QueueEntry, build_queue, get_veto_texts, list_judged_vetoes
from promptreg_nb.labeling.spreadsheet.schema import (
    HEADINGS,
    LETTERS,
    MAX_NUMBERED_COLUMNS,
    Heading,
    RowKey,
    get_key_overflow_heading,
)
from promptreg_nb.labeling.spreadsheet.transcripts import format_transcripts
from promptreg_nb.labeling.spreadsheet.workbook import MAX_ROW_HEIGHT, LabelSheet, estimate_row_height, render_workbook
from promptreg_nb.storage.labels import resolve_annotator
from promptreg_nb.utils.paths import format_path

# Below Excel's limit, with room for the notice.
_MAX_CELL_CHARS = 30_000
_WIDE_REPLY_WIDTH = 72
_ROLES = {"user": ("User", "用户"), "assistant": ("Assistant", "助手"), "system": ("System", "系统")}


def export_sheet(
    report: Report,
    labels: Sequence[Label],
    path: Path,
    *,
    count: int = 100,
    annotator: str = "",
    dimensions: bool = False,
    language: str = "en",
) -> int:
    """Write the first `count` entries of the queue of `annotator` to `path`, and return the row count."""
    if path.suffix.lower() not in (".xlsx", ".csv", ".tsv"):
        raise InputError(f"{format_path(path)}: a sheet is written as .xlsx, .csv or .tsv. Change the extension.")
    if path.exists():
        raise InputError(f"{format_path(path)} exists, and may hold someone's answers. Name another file with --out.")
    if count < 1:
        raise InputError(f"--count is {count}. Give 1 or more.")
    if dimensions and not report.rubric:
        raise InputError(f"--dimensions: run {report.run_id} has no rubric. Leave the option out.")
    if not (entries := build_queue(report, labels, resolve_annotator(annotator, labels))[:count]):
        raise InputError(f"Run {report.run_id} has no dev case with two replies that is still to be labelled.")
    is_chinese, rubric, texts = language == "zh", report.rubric if dimensions else None, get_veto_texts(report)
    sheet_id = uuid.uuid4().hex[:16]
    keys = [_build_row_key(report, entry, number, rubric, sheet_id) for number, entry in enumerate(entries, 1)]
    rows = [
        _build_row(entry, key, texts, is_chinese) | {"annotator": None}
        for entry, key in zip(entries, keys, strict=True)
    ]
    # The name is written once, so that another annotator can replace it for every row.
    rows[0]["annotator"] = annotator or None
    sheet = LabelSheet(is_chinese, _select_headings(rows, rubric), rows, rubric)
    if path.suffix.lower() == ".xlsx":
        write_file(path, render_workbook(sheet, format_path(path)))
    else:
        names = {field: heading.format_text(is_chinese) for field, heading in sheet.headings.items()}
        write_rows(path, [{name: row.get(field) for field, name in names.items()} for row in rows])
    return len(rows)


def _build_row_key(report: Report, entry: QueueEntry, number: int, rubric: Rubric | None, sheet_id: str) -> RowKey:
    return RowKey(
        suite=report.suite,
        row=number,
        blank=entry.build_label_template(report, "unknown").model_copy(update={"sheet_id": sheet_id}),
        vetoes=tuple(list_judged_vetoes(entry.item.case)[:MAX_NUMBERED_COLUMNS]),
        dimensions=tuple(dimension.id for dimension in rubric.dimensions[:MAX_NUMBERED_COLUMNS]) if rubric else (),
        scale=rubric.scale if rubric else None,
    )


def _build_row(entry: QueueEntry, key: RowKey, veto_texts: dict[str, str], is_chinese: bool) -> dict[str, Any]:
    is_conversation = any(sample.messages for sample in entry.samples)
    texts = (
        format_transcripts(entry.samples, is_chinese)
        if is_conversation
        else [_format_reply(sample, is_chinese) for sample in entry.samples]
    )
    first, second = (_truncate_to_cell(text, is_chinese) for text in texts)
    row: dict[str, Any] = {
        "row": key.row,
        "question": _truncate_to_cell(_format_conversation(entry.item.case, is_chinese), is_chinese),
        "reply A": first,
        "reply B": ("(The same as A. Choose tie.)", "（与 A 相同，请选“平”。）")[is_chinese]
        if entry.item.has_identical_replies
        else second,
        "winner": None,
        "note": None,
    }
    if key.vetoes:
        row["rules"] = "\n".join(f"{index}. {veto_texts.get(veto, veto)}" for index, veto in enumerate(key.vetoes, 1))
    questions = ["score", "passed", *(f"veto {index + 1}" for index in range(len(key.vetoes)))]
    questions += [f"dimension {index + 1}" for index in range(len(key.dimensions))]
    letters = LETTERS[:1] if entry.item.has_identical_replies else LETTERS
    row |= {f"{question} {letter}": None for question in questions for letter in letters}
    encoded_key = key.encode_key()
    for part, start in enumerate(range(0, len(encoded_key), _MAX_CELL_CHARS)):
        row[get_key_overflow_heading(part + 1) if part else "promptreg_key"] = encoded_key[
            start : start + _MAX_CELL_CHARS
        ]
    return row


def _format_conversation(case: CaseResult, is_chinese: bool) -> str:
    parts = [(("Context", "背景"), case.context)] if isinstance(case.context, str) else []
    for message in () if isinstance(case.context, str) else case.context or ():
        role = _ROLES.get(message["role"], (message["role"],) * 2)
        parts.append((role, to_text(message.get("content") or message.get("tool_calls"))))
    if case.input and (case.turns or not case.simulated_user):
        parts.append((_ROLES["user"], case.input))
    if case.simulated_user:
        parts.append((("The user's goal", "用户的目标"), case.simulated_user.goal))
    parts += [((name, name), to_text(value)) for name, value in case.vars.items()]
    if case.expected_behavior:
        parts.append((("Expected", "期望行为"), case.expected_behavior))
    if parts == [(_ROLES["user"], case.input)]:
        return case.input
    return "\n\n".join(f"{names[is_chinese]}: {text}" for names, text in parts)


def _format_reply(sample: Sample, is_chinese: bool) -> str:
    calls = [f"[{('Tool call', '工具调用')[is_chinese]}: {line}]" for line in format_tool_calls(sample)]
    return "\n".join(filter(None, [sample.reply, *calls])) or ("(The reply is empty.)", "（回复为空。）")[is_chinese]


def _truncate_to_cell(text: str, is_chinese: bool) -> str:
    # Excel counts an emoji as two characters.
    units = to_text(text).encode("utf-16-le")
    if len(units) <= 2 * _MAX_CELL_CHARS:
        return text
    notice = ("[Too long for a cell: the end is not shown.]", "［内容过长，结尾未显示。］")[is_chinese]
    return f"{notice}\n{units[: 2 * _MAX_CELL_CHARS].decode('utf-16-le', errors='ignore')}"


def _select_headings(rows: list[dict[str, Any]], rubric: Rubric | None) -> dict[str, Heading]:
    """Return the columns that some row uses, in display order, with those of A and B adjacent."""

    def list_reply_fields(*questions: str) -> list[str]:
        return [f"{question} {letter}" for question in questions for letter in LETTERS]

    numbers = range(1, MAX_NUMBERED_COLUMNS + 1)
    order = ["row", "question", *list_reply_fields("reply"), "winner", *list_reply_fields("score", "passed"), "rules"]
    order += list_reply_fields(*(f"{kind} {number}" for kind in ("veto", "dimension") for number in numbers))
    used_fields = dict.fromkeys(field for row in rows for field in row)
    headings = {field: HEADINGS[field] for field in (*order, "note", "annotator") if field in used_fields}
    replies = list_reply_fields("reply")
    if any(
        estimate_row_height(row[field], HEADINGS[field].width) > MAX_ROW_HEIGHT for row in rows for field in replies
    ):
        headings |= {field: replace(headings[field], width=_WIDE_REPLY_WIDTH) for field in replies}
    for field in headings:
        if rubric and field.startswith("dimension"):
            hint = "{}, {}-{}".format(rubric.dimensions[int(field.split()[1]) - 1].id, *rubric.scale)
            headings[field] = replace(headings[field], hints=(" ".join(hint.split()),) * 2)
    return headings | {field: Heading((field, field)) for field in used_fields if field.startswith("promptreg_key")}

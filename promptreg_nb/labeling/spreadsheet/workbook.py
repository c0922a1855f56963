"""Renders a label sheet as a formatted xlsx workbook."""

import io
from dataclasses import dataclass
from typing import Any

lazy from openpyxl import Workbook
lazy from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
lazy from openpyxl.worksheet.datavalidation import DataValidation
lazy from openpyxl.worksheet.worksheet import Worksheet

from promptreg_nb.domain.label import OVERALL_SCALE
from promptreg_nb.domain.settings import Rubric
from promptreg_nb.formats.scalars import to_text
from promptreg_nb.formats.xlsx.writer import set_cell
from promptreg_nb.labeling.spreadsheet.schema import LETTERS, Heading

_HEADER_COLOUR, _ANSWER_COLOUR, _LINE_COLOUR = "1F3A56", "FFF8DC", "D0D4DA"
_FONT, _GUIDE_WIDTH = "Calibri", 120
# In points: Excel's limit.
MAX_ROW_HEIGHT = 409
_TEXT_FIELDS = ("question", "reply A", "reply B", "rules")
_GUIDE = (
    ("How to label", "标注说明"),
    (
        "Each row has a conversation and two replies to it, A and B. Which version wrote which is shuffled row by row.",
        "每一行是一段对话和两条回复 A、B。哪条回复出自哪个版本，每行都是随机的。",
    ),
    (
        "Fill in the yellow cells. Only the winner is needed; the rest helps. If you can't decide, choose tie.",
        "请填写黄色单元格。只有“更好的回复”是必填的，其余选填。难以判断时请选“平”。",
    ),
    (
        "Work from the top and skip no row. You can stop at any point.",
        "请从上往下依次填写，不要跳行。可以随时停下。",
    ),
    (
        "Write your name once, under Annotator. Send the file back as xlsx or CSV, with its hidden column.",
        "请在“标注人”一列填写一次姓名。发回时可存为 xlsx 或 CSV，请保留隐藏的列。",
    ),
)


@dataclass(frozen=True)
class LabelSheet:
    is_chinese: bool
    headings: dict[str, Heading]
    # A row has None for a cell to be filled in, and has no entry for one that does not apply to it.
    rows: list[dict[str, Any]]
    rubric: Rubric | None


def render_workbook(sheet: LabelSheet, name: str) -> bytes:

    workbook = Workbook()
    table = workbook.worksheets[0]
    table.title = ("Labels", "标注")[sheet.is_chinese]
    _fill_table(table, sheet, name)
    _fill_guide(workbook.create_sheet(_GUIDE[0][sheet.is_chinese]), sheet, name)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


def _fill_table(table: Worksheet, sheet: LabelSheet, name: str) -> None:

    line = Side(style="thin", color=_LINE_COLOUR)
    border, input_fill = Border(line, line, line, line), PatternFill("solid", fgColor=_ANSWER_COLOUR)
    for column, (field, heading) in enumerate(sheet.headings.items(), 1):
        is_key, choices = field.startswith("promptreg_key"), _list_choices(field, sheet)
        alignment = Alignment(wrap_text=not is_key, vertical="top", horizontal="center" if choices else "left")
        header_cell: Any = table.cell(1, column)
        set_cell(header_cell, heading.format_text(sheet.is_chinese).replace(" (", "\n(", 1), name)
        header_cell.font, header_cell.fill = (
            Font(_FONT, 11, bold=True, color="FFFFFF"),
            PatternFill("solid", fgColor=_HEADER_COLOUR),
        )
        header_cell.alignment = alignment
        layout = table.column_dimensions[header_cell.column_letter]
        layout.width, layout.hidden = heading.width, is_key
        for number, row in enumerate(sheet.rows, 2):
            cell: Any = table.cell(number, column)
            value = row.get(field)
            set_cell(
                cell,
                _add_overflow_notice(value, heading.width, sheet.is_chinese) if field in _TEXT_FIELDS else value,
                name,
            )
            cell.alignment, cell.border = alignment, border
            if row.get(field, "") is None and (field != "annotator" or number == 2):
                cell.fill = input_fill
        if choices and len(choice_list := ",".join(choices)) < 255:
            validation = DataValidation(type="list", formula1=f'"{choice_list}"', allow_blank=True)
            validation.add(f"{header_cell.column_letter}2:{header_cell.column_letter}{len(sheet.rows) + 1}")
            table.add_data_validation(validation)
    table.row_dimensions[1].height = 50
    for number, row in enumerate(sheet.rows, 2):
        heights = (
            estimate_row_height(row[field], sheet.headings[field].width) for field in _TEXT_FIELDS if field in row
        )
        table.row_dimensions[number].height = min(max(heights), MAX_ROW_HEIGHT)
    table.freeze_panes = "B2"
    table.sheet_view.showGridLines = False
    # Sorting by the filter's arrows then moves each hidden key with its row.
    table.auto_filter.ref = table.dimensions


def estimate_row_height(text: str, width: int) -> float:
    """Return the height of `text` in points. Not every program fits a row to its wrapped text."""
    # A Chinese character is three bytes long, and as wide as two letters.
    lengths = ((len(line) + len(line.encode())) / 2 for line in to_text(text).split("\n"))
    return 10 + 15 * sum(1 + length * 1.15 // width for length in lengths)


def _add_overflow_notice(text: str | None, width: int, is_chinese: bool) -> str | None:
    """Return `text`, prefixed with a notice if the row is too short to display all of it."""
    if text is None or estimate_row_height(text, width) <= MAX_ROW_HEIGHT:
        return text
    return ("[Long: double-click to read it all.]\n", "［内容较长，双击可查看全文。］\n")[is_chinese] + text


def _list_choices(field: str, sheet: LabelSheet) -> list[str]:
    match field.split()[0]:
        case "winner":
            return [*LETTERS, ("tie", "平")[sheet.is_chinese]]
        case "passed" | "veto":
            return ["是", "否"] if sheet.is_chinese else ["yes", "no"]
        case "score" | "dimension" as kind:
            low, high = sheet.rubric.scale if kind == "dimension" and sheet.rubric else OVERALL_SCALE
            return [str(score) for score in range(low, high + 1)]
    return []


def _fill_guide(guide: Worksheet, sheet: LabelSheet, name: str) -> None:

    lines = [(texts[sheet.is_chinese], texts is _GUIDE[0]) for texts in _GUIDE]
    for number, dimension in enumerate(sheet.rubric.dimensions if sheet.rubric else (), 1):
        lines += [("", False), (f"{('Dimension', '维度')[sheet.is_chinese]} {number}: {dimension.id}", True)]
        anchors = [f"{score}: {anchor}" for score, anchor in sorted(dimension.anchors.items())]
        lines.append(("\n".join(filter(None, [dimension.description, *anchors])), False))
    for number, (text, is_title) in enumerate(lines, 1):
        cell: Any = guide.cell(number, 1)
        set_cell(cell, text, name)
        cell.font, cell.alignment = Font(_FONT, 12, bold=is_title), Alignment(wrap_text=True, vertical="top")
        guide.row_dimensions[number].height = min(estimate_row_height(text, _GUIDE_WIDTH), MAX_ROW_HEIGHT)
    guide.column_dimensions["A"].width = _GUIDE_WIDTH
    guide.sheet_view.showGridLines = False

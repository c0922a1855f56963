"""Writing a new workbook. Text is stored as text, never as a formula."""

import io
import re
from collections.abc import Sequence
from typing import Any

lazy from openpyxl import Workbook
lazy from openpyxl.cell import Cell
lazy from openpyxl.styles import Alignment, Font
lazy from openpyxl.utils import get_column_letter

from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import is_plain_number, to_text

# Excel's own limit.
MAX_CELL_CHARS = 32_767
# XML can't represent these characters, so workbooks write `_x000B_`. Text of that form is escaped too.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def escape_cell_text(value: Any, source_location: str) -> str:
    """Return `value` as text that is valid in a cell's XML. Raise InputError if it exceeds `MAX_CELL_CHARS`."""
    text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", to_text(value))
    if len(text) > MAX_CELL_CHARS:
        raise InputError(
            f"{source_location}: would hold {len(text):,} characters, and a workbook allows "
            f"{MAX_CELL_CHARS:,}. Use .csv or .jsonl."
        )
    return text


def set_cell(cell: Cell, value: Any, source_name: str) -> None:
    """Store `value` in `cell` as a number or as text."""
    if value is None or is_plain_number(value):
        cell.value = value
        return
    cell.value = escape_cell_text(value, f"{source_name}, cell {cell.coordinate}")
    cell.data_type = "s"
    # Keeps the cell as text when it is edited.
    cell.quotePrefix = True


def render_grid_workbook(grid: Sequence[Sequence[Any]], source_name: str) -> bytes:
    """Return an xlsx file with `grid` as its only sheet, and the first row as a frozen header."""

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    alignment = Alignment(wrap_text=True, vertical="top")
    for row, values in enumerate(grid, 1):
        for column, value in enumerate(values, 1):
            cell: Any = sheet.cell(row, column)
            set_cell(cell, value, source_name)
            cell.alignment = alignment
    for column in range(1, len(grid[0]) + 1):
        max_length = max(len(to_text(values[column - 1]).encode()) for values in grid[:200])
        sheet.column_dimensions[get_column_letter(column)].width = min(max(max_length + 2, 10), 60)
        sheet.cell(1, column).font = Font(bold=True)
    sheet.freeze_panes = "A2"
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()

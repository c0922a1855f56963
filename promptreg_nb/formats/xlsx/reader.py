"""Reading the cells of a workbook as text."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

lazy import python_calamine as calamine
lazy from openpyxl.utils import get_column_letter

from promptreg_nb.errors import InputError
from promptreg_nb.formats.columns import Grid
from promptreg_nb.formats.limits import MAX_SHEET_CELLS
from promptreg_nb.formats.scalars import to_text
from promptreg_nb.formats.text import read_bytes, validate_file_size
from promptreg_nb.formats.xlsx.number_formats import UncertainCell, format_cell, is_numeric, read_cell_formats
from promptreg_nb.utils.paths import format_path


def read_workbook_grids(path: Path) -> dict[str, Grid]:
    """Return the grid of each visible worksheet of `path`, by sheet name."""
    data, suffix = read_bytes(path), path.suffix.lower()
    xlsx_data = data if suffix in (".xlsx", ".xlsm") else None
    # calamine raises an error for the merged cells of an ods sheet.
    reads_merged_cells = suffix != ".ods"
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            _validate_unpacked_size(data, format_path(path))
        workbook = calamine.load_workbook(io.BytesIO(data))
        return {
            sheet.name: _read_grid(
                workbook.get_sheet_by_name(sheet.name, load_merged_cells=reads_merged_cells),
                xlsx_data,
                reads_merged_cells=reads_merged_cells,
            )
            for sheet in workbook.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible and sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{format_path(path)}: can't be read as a workbook ({error}). Save it again as xlsx, without a password."
        ) from None


def _validate_unpacked_size(data: bytes, source_name: str) -> None:
    """Raise InputError if the archive `data` exceeds the file size limit or the cell limit when unpacked."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        validate_file_size(sum(part.file_size for part in archive.infolist()), f"{source_name}, unpacked")
        for part in archive.namelist():
            # calamine allocates every cell up to the last one, so one distant cell can exhaust memory.
            cells = (
                re.findall(rb'c r="([A-Z]+)([0-9]+)"[^>]*[^/]>', archive.read(part)) if "worksheets/" in part else []
            )
            width = max((_parse_column_number(letters) for letters in {letters for letters, _ in cells}), default=0)
            height = max((int(row) for _, row in cells), default=0)
            if width * height > MAX_SHEET_CELLS:
                raise InputError(
                    f"{source_name}: a sheet spans {height:,} rows and {width:,} columns; the limit is "
                    f"{MAX_SHEET_CELLS:,} cells. Delete the stray cells beyond the table."
                )


def _parse_column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**exponent for exponent, letter in enumerate(reversed(letters)))


def _read_grid(sheet: Any, xlsx_data: bytes | None, *, reads_merged_cells: bool) -> Grid:
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    # calamine has no number formats, and openpyxl is ten times slower, so it reads only the sheets that need it.
    needs_formats = xlsx_data and (any(is_numeric(value) for row in values for value in row) or _has_formula(xlsx_data))
    formats = read_cell_formats(xlsx_data, sheet.name) if xlsx_data and needs_formats else {}
    grid = [
        [
            to_text(value) if isinstance(value, str) else _read_cell(value, row, column, formats.get((row, column)))
            for column, value in enumerate(cells)
        ]
        for row, cells in enumerate(values)
    ]
    # Cells merged down a column, as categories often are, show one value for all their rows.
    merged_ranges = sheet.merged_cell_ranges if reads_merged_cells else None
    for (top, left), (bottom, right) in merged_ranges or []:
        if left == right:
            for row in grid[top + 1 : bottom + 1]:
                if left < len(row) and any(row):
                    row[left] = grid[top][left]
    return grid


def _has_formula(xlsx_data: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(xlsx_data)) as archive:
        return any(b"</f>" in archive.read(part) for part in archive.namelist() if "worksheets/" in part)


def _read_cell(value: Any, row: int, column: int, cell_format: tuple[str, bool] | None) -> str:
    """Return the text of a cell that is not a string. `cell_format` is an entry of `read_cell_formats`."""
    number_format, is_formula = cell_format or (None, False)
    if value is None and not is_formula:
        return ""
    address = f"{get_column_letter(column + 1)}{row + 1}"
    if value is None:
        return UncertainCell("", address, "it is a formula with no saved result")
    if isinstance(value, calamine.CellError):
        return UncertainCell("", address, "it holds an error such as #N/A")
    return (
        format_cell(value, _format_stored_value(value), number_format, address)
        if is_numeric(value)
        else _format_stored_value(value)
    )


def _format_stored_value(cell: Any) -> str:
    """Return `cell` as text. A workbook stores 7 as 7.0, so an integral float loses its fraction."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else to_text(cell)

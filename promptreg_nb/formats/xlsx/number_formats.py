"""Formatting workbook cells as a spreadsheet program displays them: 15%, not 0.15."""

import datetime
import io
import re
from functools import cache, lru_cache
from typing import Any, Self
lazy import warnings

lazy import ironcalc
lazy import openpyxl
lazy from openpyxl.utils.datetime import to_excel

# Excel's built-in short date formats, and its "system" formats, follow the computer's region.
_REGIONAL_FORMAT = re.compile(r"General|mm-dd-yy|m/d/yy h:mm|\[\$-(?:F[48]00|x-sys\w+)\].*", re.IGNORECASE)
_LITERAL = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_].|\*.|[^\x00-\x7f]+')
_MAX_EXACT_NUMBER = 1e15


class UncertainCell(str):
    """The stored value of a cell whose displayed text is unknown."""

    address: str
    reason: str
    # True if the value is correct and only its formatting may differ, which matters only to rules.
    is_equivalent: bool

    def __new__(cls, text: str, address: str = "", reason: str = "", *, is_equivalent: bool = False) -> Self:
        cell = super().__new__(cls, text)
        cell.address, cell.reason, cell.is_equivalent = address, reason, is_equivalent
        return cell


def is_numeric(value: Any) -> bool:
    """Return whether a workbook stores `value` as a number, as it does for dates and times."""
    return type(value) in (int, float) or isinstance(value, datetime.date | datetime.time | datetime.timedelta)


def read_cell_formats(data: bytes, sheet: str) -> dict[tuple[int, int], tuple[str, bool]]:
    """Return each non-text cell's number format and whether it is a formula, by (row, column) from 0."""

    # openpyxl warns about the features that it would drop on saving, which is never done here.
    with warnings.catch_warnings(action="ignore"):
        workbook: Any = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
        workbook[sheet].reset_dimensions()
        return {
            (cell.row - 1, cell.column - 1): (cell.number_format, cell.data_type == "f")
            for row in workbook[sheet].iter_rows()
            for cell in row
            if cell.value is not None and cell.data_type not in ("s", "inlineStr")
        }


def format_cell(value: Any, text: str, number_format: str | None, address: str) -> str:
    """Return a numeric cell as displayed. `text` is its stored value; `number_format` is None where it is unknown."""
    is_number = isinstance(value, int | float)
    if is_number and abs(value) >= _MAX_EXACT_NUMBER:
        return UncertainCell(text, address, "a spreadsheet keeps only 15 digits of a number")
    if number_format is None:
        return UncertainCell(text, address, "number formats are read only from xlsx files", is_equivalent=True)
    if is_number and number_format.lower() in ("general", "@"):
        return text if float(value).is_integer() else str(float(f"{value:.15g}"))
    if _REGIONAL_FORMAT.fullmatch(number_format):
        return UncertainCell(text, address, "its date format depends on the computer's region", is_equivalent=True)
    displayed = _apply_number_format(value, number_format)
    if displayed is None:
        return UncertainCell(text, address, f"its number format `{number_format}` is not supported")
    return displayed


@lru_cache(maxsize=4096)
def _apply_number_format(value: Any, number_format: str) -> str | None:

    # IronCalc renders fractions wrongly.
    if re.search(r"[?#0]/[?#\d]", number_format):
        return None
    # IronCalc truncates times and rounds halves to even. Excel rounds both up.
    if isinstance(value, int | float):
        number = value if float(value).is_integer() else value * (1 + 1e-14)
    else:
        number = to_excel(value) + 1e-9
    model = _get_formatting_model()
    model.update_cell_with_number(0, 1, 1, number)
    model.set_cell_style(
        0, 1, 1, model.get_cell_style(0, 1, 1) | {"num_fmt": _LITERAL.sub(_quote_literal, number_format)}
    )
    displayed: str = model.get_formatted_cell_value(0, 1, 1).strip()
    return None if displayed.startswith("#") else displayed


def _quote_literal(match: re.Match[str]) -> str:
    """Drop padding (`* `), and quote bare symbols such as ¥, which IronCalc rejects."""
    return "" if match[0][0] == "*" else match[0] if match[0][0].isascii() else f'"{match[0]}"'


@cache
def _get_formatting_model() -> Any:

    return ironcalc.create("formats", "en", "UTC")

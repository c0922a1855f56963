"""Converting a DataFrame to records of JSON values."""

from typing import Any

lazy from pandas import DataFrame

from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import to_text


def list_dataframe_records(frame: DataFrame) -> list[tuple[str, Any]]:
    """Return the source location and the record of each row of `frame`. A named index becomes a column."""
    if not hasattr(frame, "columns"):
        raise InputError(f"Expected a file path or a DataFrame, found {type(frame).__name__}.")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if frame.columns.has_duplicates:
        raise InputError(f'DataFrame: two columns are named "{frame.columns[frame.columns.duplicated()][0]}".')
    names = [str(name) for name in frame.columns]
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return [
        (f"DataFrame, row {index}", {name: _convert_cell(cell) for name, cell in zip(names, cells, strict=True)})
        for index, cells in enumerate(rows)
    ]


def _convert_cell(cell: Any, *, is_nested: bool = False) -> Any:
    """Convert a pandas or NumPy `cell` to a JSON value."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, list | tuple):
        return [_convert_cell(item, is_nested=True) for item in cell]
    if isinstance(cell, dict):
        return {str(key): _convert_cell(item, is_nested=True) for key, item in cell.items()}
    # An integer column with a missing value stores 7 as 7.0.
    if isinstance(cell, float) and cell.is_integer() and not is_nested:
        return int(cell)
    return cell if cell is None or isinstance(cell, str | int | float) else to_text(cell)

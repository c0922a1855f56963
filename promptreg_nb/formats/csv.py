"""Reading and writing CSV, with protection against formula injection."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from promptreg_nb.errors import InputError
from promptreg_nb.formats.limits import MAX_FILE_BYTES
from promptreg_nb.formats.scalars import is_plain_number, to_text

# A spreadsheet program evaluates a CSV cell with this prefix, unless an apostrophe precedes it.
_FORMULA = re.compile(r"'*[\t\n]*[=+\-@]")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet program would evaluate it."""
    return "'" + text if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `escape_formula` added to `text`."""
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text


def iter_csv_rows(
    text: str, delimiter: str, source_name: str, *, strict: bool = True
) -> Iterator[tuple[list[str], int]]:
    """Yield the cells of each row of `text`, and the number of the row's last line."""
    csv.field_size_limit(MAX_FILE_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    row_count = 0
    try:
        for row_count, cells in enumerate(reader, 1):  # noqa: B007
            yield cells, reader.line_num
    except csv.Error:
        raise InputError(
            f"{source_name}, row {row_count + 1}: a cell begins with a quotation mark and does not end with one. "
            'Put the whole cell in quotes, and double those inside it: """Hi"" she said".'
        ) from None


def format_csv(grid: Iterable[Sequence[Any]], delimiter: str) -> str:
    """Serialize `grid` as CSV. Cells other than numbers are quoted, and formulas are escaped."""
    text = io.StringIO()
    # Quoted, so that a program that expects another delimiter can't split a formula out of a cell.
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([cell if is_plain_number(cell) else escape_formula(to_text(cell)) for cell in row] for row in grid)
    return text.getvalue()

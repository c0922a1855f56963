"""Finding the header in a CSV file or a workbook, and reading the rows below it."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from promptreg_nb.errors import InputError
from promptreg_nb.formats.columns import MAX_HEADER_ROWS, ColumnSchema, Grid, Row
from promptreg_nb.formats.csv import iter_csv_rows, unescape_formula
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.utils.paths import format_path
lazy from promptreg_nb.formats.xlsx.reader import read_workbook_grids

_MARKDOWN_FENCE = re.compile(r"(`{3,}|~{3,})\s*[\w-]*[,;]*")


@dataclass(frozen=True)
class Table:
    """A grid with the index of its header row."""

    name: str
    grid: Grid
    header_index: int
    sheet: str | None = None
    delimiter: str | None = None


def parse_csv_table(text: str, source_name: str, columns: ColumnSchema) -> Table:
    """Parse `text` with the delimiter that gives the header with the most fields of `columns`."""
    if is_strict():
        _refuse_markdown_fence(text, source_name)
    leading_rows = {
        delimiter: [
            cells
            for cells, _ in itertools.islice(iter_csv_rows(text, delimiter, source_name, strict=False), MAX_HEADER_ROWS)
        ]
        for delimiter in ("\t,;|" if source_name.lower().endswith(".tsv") else ",;\t|")
    }
    delimiter = max(leading_rows, key=lambda delimiter: columns.find_header(leading_rows[delimiter])[0])
    field_count, header_index = columns.find_header(leading_rows[delimiter])
    if not field_count:
        raise _build_missing_header_error(source_name, leading_rows[delimiter], columns)
    grid = [[unescape_formula(cell) for cell in cells] for cells, _ in iter_csv_rows(text, delimiter, source_name)]
    return Table(source_name, grid, header_index, delimiter=delimiter)


def _refuse_markdown_fence(text: str, source_name: str) -> None:
    """Refuse a code fence before the header, since the closing fence would be read as a row."""
    # A fence inside a cell follows a quotation mark.
    head = text.partition('"')[0].split("\n", MAX_HEADER_ROWS)[:MAX_HEADER_ROWS]
    for number, line in enumerate(head, 1):
        if _MARKDOWN_FENCE.fullmatch(line.strip()):
            raise InputError(
                f"{source_name}, row {number}: {quote_value(line.strip())} is a Markdown code fence, which is not "
                "part of a table. Delete it, the closing fence and any text outside them."
            )


def read_workbook_tables(path: Path, columns: ColumnSchema) -> list[Table]:
    """Return a table for each visible sheet of `path`. A sheet with no header, such as notes, is skipped."""
    grids = read_workbook_grids(path)
    tables = []
    for sheet, grid in grids.items():
        field_count, header_index = columns.find_header(grid)
        if field_count:
            tables.append(
                Table(
                    f'{format_path(path)}, sheet "{sheet}"' if grids.keys() - {sheet} else format_path(path),
                    grid,
                    header_index,
                    sheet,
                )
            )
        elif columns.uses_every_column and is_strict():
            _refuse_incomplete_header(f'{format_path(path)}, sheet "{sheet}"', grid, columns)
    if not tables:
        raise _build_missing_header_error(format_path(path), next(iter(grids.values()), []), columns)
    if len(tables) > 1 and not columns.allows_multiple_sheets:
        sheets = " and ".join(f'"{table.sheet}"' for table in tables)
        raise InputError(f"{format_path(path)}: the sheets {sheets} could each be meant. Hide or remove all but one.")
    return tables


def _refuse_incomplete_header(source_name: str, grid: Grid, columns: ColumnSchema) -> None:
    """Refuse a sheet that has a rule column and another known column, but none of `columns.required_fields`."""
    for index, cells in enumerate(grid[:MAX_HEADER_ROWS]):
        fields = {field for cell in cells if len(cell) < 100 and (field := columns.get_field(cell))}
        if len(fields) > 1 and fields - {"case_id", "category"}:
            raise InputError(
                f"{source_name}, row {index + 1}: the header {quote_value(cells)} has no "
                f'"{columns.required_fields[0]}", so the sheet would be skipped. Rename a column, or hide the sheet.'
            )


def _refuse_unheaded_columns(table: Table) -> None:
    """Refuse values under an empty heading, except left of the first heading, where pandas saves its index."""
    headings = [name.strip() for name in table.grid[table.header_index]]
    first_column = next(column for column, name in enumerate(headings) if name)
    for column in (column for column in range(first_column, len(headings)) if not headings[column]):
        for index, cells in enumerate(table.grid[table.header_index + 1 :], table.header_index + 2):
            if column < len(cells) and cells[column].strip():
                raise InputError(
                    f"{table.name}, row {index}: column {column + 1} contains {quote_value(cells[column])} "
                    "and has no "
                    "heading, so it would be ignored. Give it a heading, or empty it."
                )


def _build_missing_header_error(source_name: str, grid: Grid, columns: ColumnSchema) -> InputError:
    first_row = next(([cell for cell in cells if cell] for cells in grid if any(cells)), [])
    return InputError(columns.format_missing_header(source_name, first_row))


def iter_table_rows(table: Table, columns: ColumnSchema) -> Iterator[Row]:
    """Yield the rows below the header of `table`. Blank rows and repeated headers are skipped."""
    header_cells = table.grid[table.header_index]
    names = [name.strip() for name in header_cells]
    fields = columns.assign_fields(names, f"{table.name}, row {table.header_index + 1}")
    # pandas writes its index with an empty heading, which becomes "Unnamed: 0" after a round trip.
    extra_columns = [
        (column, name)
        for column, name in enumerate(names)
        if not fields[column] and not re.fullmatch(r"(Unnamed: \d+)?", name)
    ]
    if duplicate := next((name for _, name in extra_columns if names.count(name) > 1), None):
        raise InputError(
            f'{table.name}, row {table.header_index + 1}: two columns are named "{duplicate}". Rename one.'
        )
    if columns.uses_every_column and is_strict():
        _refuse_unheaded_columns(table)
    headings = list(zip(names, fields, strict=True))
    field_columns = [(column, field) for column, field in enumerate(fields) if field]
    for index, cells in enumerate(table.grid[table.header_index + 1 :], table.header_index + 1):
        source_location = f"{table.name}, row {index + 1}"
        if len(cells) > len(names) and "".join(cells[len(names) :]).strip():
            raise InputError(
                f"{source_location}: has {len(cells)} cells, but the header has {len(names)}; "
                f"the last is {quote_value(cells[-1])}. "
                f"Put a cell that contains {quote_value(table.delimiter)} in double quotes."
            )
        if cells != header_cells and "".join(cells).strip():
            cells = cells + [""] * (len(names) - len(cells))
            extra_cells = {name: cells[column] for column, name in extra_columns if cells[column].strip()}
            yield Row(source_location, {field: cells[column] for column, field in field_columns}, extra_cells, headings)

"""Reads the rows of an external file without mapping its columns to case fields."""

from collections.abc import Sequence

from promptreg_nb.formats.columns import ColumnSchema, Grid, Row
from promptreg_nb.formats.rows import RowSource, read_rows
from promptreg_nb.suite.cases.columns import CASE_COLUMNS

_EXTERNAL_COLUMN_NAMES = (
    "messages",
    "conversations",
    "role",
    "turns",
    "scenario",
    "simulated_user",
    "tests",
    "assert",
    "__expected",
    "__expected1",
    "query",
    "inputs",
    "attributes",
    "observations",
)


class _RawColumns(ColumnSchema):
    """Maps no column to a field. If no heading is recognized, the first row is the header."""

    def __init__(self) -> None:
        super().__init__(
            dict.fromkeys(_EXTERNAL_COLUMN_NAMES, ()),
            required_fields=_EXTERNAL_COLUMN_NAMES,
            allows_multiple_sheets=True,
        )
        self.headings: dict[str, str] = {}

    def get_header_fields(self, names: Sequence[str]) -> set[str]:
        return super().get_header_fields(names) | CASE_COLUMNS.get_header_fields(names)

    def find_header(self, grid: Grid) -> tuple[int, int]:
        known_count, index = super().find_header(grid)
        return (1000 * known_count + len(grid[index]), index) if grid else (0, 0)

    def assign_fields(self, names: Sequence[str], source_location: str) -> list[str | None]:
        self.headings |= dict.fromkeys((name.strip() for name in names), "")
        return [None] * len(names)


def read_raw_rows(source: RowSource, encoding: str | None = None) -> list[Row]:
    """Return the rows of `source`, with every value in `Row.extra_columns`.

    `Row.fields` has every heading of the file with an empty value, since a column with no values may identify a format.
    """
    columns = _RawColumns()
    rows = read_rows(source, columns, encoding)
    for row in rows:
        row.fields = columns.headings
    return rows

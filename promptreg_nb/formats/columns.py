"""Column schemas, which map headings to fields, and the rows that they produce."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import normalize_name, quote_value

type Grid = list[list[str]]
MAX_HEADER_ROWS = 30


class ColumnSchema:
    """The fields that a reader accepts, with their aliases. A header is a row with one of `required_fields`."""

    def __init__(
        self,
        fields: Mapping[str, Sequence[str]],
        *,
        required_fields: Sequence[str],
        allows_multiple_sheets: bool = False,
        uses_every_column: bool = False,
        missing_header_fix: str = "Add or rename one.",
    ):
        self.missing_header_fix = missing_header_fix
        # If true, a column with no heading, or a sheet that lacks only a required field, is refused, not skipped.
        self.uses_every_column = uses_every_column
        self.required_fields = required_fields
        self.allows_multiple_sheets = allows_multiple_sheets
        self.field_names = list(fields)
        self._fields = {normalize_name(name): field for field, aliases in fields.items() for name in (field, *aliases)}

    def get_field(self, name: str) -> str | None:
        """Return the field that the heading `name` maps to, or None."""
        # A heading may include a note: "input (required)".
        return self._fields.get(normalize_name(name)) or self._fields.get(
            normalize_name(re.sub(r"[(（].*[)）]", "", name))
        )

    def get_header_fields(self, names: Sequence[str]) -> set[str]:
        """Return the fields that `names` map to, or an empty set if none of them is a required field."""
        fields = {field for name in names if len(name) < 100 and (field := self.get_field(name))}
        return fields if fields.intersection(self.required_fields) else set()

    def find_header(self, grid: Grid) -> tuple[int, int]:
        """Return the field count and the row index of the most likely header of `grid`."""
        counts = [len(self.get_header_fields(cells)) for cells in grid[:MAX_HEADER_ROWS]] or [0]
        return max(counts), counts.index(max(counts))

    def assign_fields(self, names: Sequence[str], source_location: str) -> list[str | None]:
        """Return the field of each of `names`. An alias maps to None if the field's canonical name is present."""
        fields = [self.get_field(name) for name in names]
        for field in {field for field in fields if field and fields.count(field) > 1}:
            indexes = [index for index, other in enumerate(fields) if other == field]
            canonical_indexes = [index for index in indexes if normalize_name(names[index]) == normalize_name(field)]
            if len(canonical_indexes) != 1:
                headings = " and ".join(f'"{names[index]}"' for index in indexes)
                raise InputError(
                    f'{source_location}: {headings} each stand for {field}. Name just one of them "{field}".'
                )
            fields = [
                None if index in indexes and index not in canonical_indexes else other
                for index, other in enumerate(fields)
            ]
        return fields

    def format_missing_header(self, source_name: str, headings: Sequence[str]) -> str:
        """Return the error message for a table whose first row, `headings`, has no required field."""
        expected = " or ".join(f'"{field}"' for field in self.required_fields)
        problem = f"no column is headed {expected}; the first row is {quote_value(headings)}"
        return f"{source_name}: {problem}. {self.missing_header_fix}"

    def rename_headings(self, headings: Sequence[str]) -> list[str]:
        """Return `headings`, with each mapped one replaced by the name of its field."""
        return list(headings)

    def resolve_rows(self, files: Sequence[tuple[str, Sequence[Row]]], *, require_match: bool = True) -> None:
        """Apply a column mapping, in place, to the rows of each named file. This schema has none.

        With `require_match`, raise InputError for a mapped column that is in none of the files.
        """


@dataclasses.dataclass(slots=True)
class Row:
    """One record of a file or a DataFrame, with its columns mapped to fields."""

    # For messages: "cases/support/cases.csv, row 14".
    source_location: str
    # Known columns, by canonical field name. A table's cells are text, and an empty one is "".
    fields: dict[str, Any]
    # Unknown columns, by heading. A table's empty cells are omitted.
    extra_columns: dict[str, Any]
    # Each heading of the source with its field, for messages. Rows with the same headings share one object.
    headings: Sequence[tuple[str, str | None]] = dataclasses.field(default=(), compare=False)

"""Reading and writing rows in any supported format. Cases, replies and labels all use this module."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

lazy from pandas import DataFrame

from promptreg_nb.errors import InputError
from promptreg_nb.formats.columns import ColumnSchema, Row
from promptreg_nb.formats.csv import format_csv
from promptreg_nb.formats.documents import parse_document
from promptreg_nb.formats.json import iter_json_values
from promptreg_nb.formats.scalars import is_blank, quote_value, to_text
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.formats.tables import iter_table_rows, parse_csv_table, read_workbook_tables
from promptreg_nb.formats.text import read_text, write_file
from promptreg_nb.formats.yaml import format_yaml
from promptreg_nb.utils.paths import format_path, get_project_root
lazy from promptreg_nb.formats.dataframe import list_dataframe_records
lazy from promptreg_nb.formats.xlsx.writer import render_grid_workbook

type RowSource = Path | DataFrame

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
YAML_SUFFIXES = (".yaml", ".yml")
CSV_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def resolve_row_source(source: str | RowSource) -> RowSource:
    """Resolve a path `source` against the project root. Return a DataFrame unchanged."""
    return get_project_root() / Path(source).expanduser() if isinstance(source, str | Path) else source


def format_source_name(source: RowSource) -> str:
    """Return the name of `source` for error messages."""
    return format_path(source) if isinstance(source, Path) else "DataFrame"


def read_rows(source: RowSource, columns: ColumnSchema, encoding: str | None = None) -> list[Row]:
    """Read `source` in the format of its suffix, and map its headings or keys to the fields of `columns`."""
    if not isinstance(source, Path):
        return parse_records(list_dataframe_records(source), columns)
    if source.is_dir():
        raise InputError(f"{format_path(source)} is a directory. Expected a file.")
    suffix = source.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        return [row for table in read_workbook_tables(source, columns) for row in iter_table_rows(table, columns)]
    if suffix not in (*CSV_SUFFIXES, *JSON_SUFFIXES, *YAML_SUFFIXES):
        raise InputError(
            f"{format_path(source)}: the format is not known. Use .jsonl, .json, .yaml, .csv, .tsv or .xlsx."
        )
    text, source_name = read_text(source, encoding), format_path(source)
    if suffix in CSV_SUFFIXES:
        return list(iter_table_rows(parse_csv_table(text, source_name, columns), columns)) if text.strip() else []
    if suffix in JSON_SUFFIXES:
        values = [(f"{source_name}, line {line}", value) for line, value in iter_json_values(text, source_name)]
    else:
        values = [(source_name, document)] if (document := parse_document(text, source_name)) is not None else []
    if len(values) == 1 and (records := find_record_list(values[0][1], columns)) is not None:
        if columns.uses_every_column and is_strict():
            _refuse_fields_beside_list(values[0][1], source_name, columns)
        values = [(f"{source_name}, item {number}", record) for number, record in enumerate(records, 1)]
    return parse_records(values, columns)


def _refuse_fields_beside_list(document: Any, source_name: str, columns: ColumnSchema) -> None:
    for key, value in document.items() if isinstance(document, dict) else ():
        if columns.get_field(key) not in (None, "case_id") and not isinstance(value, list):
            raise InputError(
                f'{source_name}: "{key}" is beside the list, so it applies to no item. Put it in each item.'
            )


def find_record_list(document: Any, columns: ColumnSchema) -> list[Any] | None:
    """Return the list that `document` is, or has under a single key such as `cases`. Otherwise return None."""
    if isinstance(document, dict) and not columns.get_header_fields(list(document)):
        nested = [value for value in document.values() if isinstance(value, list | dict)]
        document = nested[0] if len(nested) == 1 else None
    return document if isinstance(document, list) else None


def parse_records(records: Sequence[tuple[str, Any]], columns: ColumnSchema) -> list[Row]:
    """Convert `records`, which are pairs of a source location and a mapping, to rows. Blank ones are skipped."""
    headings_by_names: dict[tuple[str, ...], list[tuple[str, str | None]]] = {}
    rows = []
    for source_location, record in records:
        if not isinstance(record, dict):
            if record is None:
                continue
            raise InputError(
                f"{source_location}: is {quote_value(record)}, not a record. "
                f'Write it like {{"{columns.required_fields[0]}": ...}}.'
            )
        if all(map(is_blank, record.values())):
            continue
        names = tuple(record)
        if names not in headings_by_names:
            headings_by_names[names] = list(zip(names, columns.assign_fields(names, source_location), strict=True))
        row = Row(source_location, {}, {}, headings_by_names[names])
        for (name, field), value in zip(row.headings, record.values(), strict=True):
            if field:
                row.fields[field] = value
            elif value is not None:
                row.extra_columns[name.strip()] = value
        rows.append(row)
    return rows


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], *, columns: Sequence[str] | None = None) -> None:
    """Write `rows` in the format of the suffix of `path`. Text reads back unchanged, and no cell is a formula.

    In a table, None becomes an empty cell, and a list or a mapping becomes JSON.
    """
    names = list(columns or dict.fromkeys(name for row in rows for name in row))
    grid: list[list[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
    content: str | bytes
    match path.suffix.lower():
        case ".jsonl" | ".ndjson":
            content = "".join(to_text(dict(row)) + "\n" for row in rows)
        case ".json":
            content = to_text(json.dumps([dict(row) for row in rows], ensure_ascii=False, indent=2)) + "\n"
        case ".yaml" | ".yml":
            content = format_yaml([dict(row) for row in rows])
        case ".csv" | ".tsv" as suffix:
            # Excel detects UTF-8 only by the byte order mark.
            content = "\ufeff" + format_csv(grid, "," if suffix == ".csv" else "\t")
        case ".xlsx":
            content = render_grid_workbook(grid, format_path(path))
        case _:
            raise InputError(f"{format_path(path)}: can't be written. Use .jsonl, .json, .yaml, .csv, .tsv or .xlsx.")
    write_file(path, content)

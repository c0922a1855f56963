"""Appends cases to a user's file, preserving its rows, columns, comments, encoding and line endings."""

import io
import itertools
import re
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.columns import ColumnSchema
from promptreg_nb.formats.csv import format_csv, iter_csv_rows
from promptreg_nb.formats.encodings import decode_bytes
from promptreg_nb.formats.json import iter_json_values
from promptreg_nb.formats.locking import lock_file
from promptreg_nb.formats.rows import CSV_SUFFIXES, WORKBOOK_SUFFIXES, YAML_SUFFIXES, find_record_list, write_rows
from promptreg_nb.formats.scalars import normalize_name, quote_value, to_text
from promptreg_nb.formats.tables import Table, parse_csv_table, read_workbook_tables
from promptreg_nb.formats.text import normalize_newlines, read_bytes, write_file
from promptreg_nb.formats.xlsx.editor import set_workbook_cells
from promptreg_nb.formats.yaml import YAML_LOADER, format_yaml
from promptreg_nb.suite.cases.columns import CASE_COLUMNS
from promptreg_nb.suite.cases.parser import load_cases, merge_category_spellings
from promptreg_nb.suite.cases.serializer import compute_dataset_version, serialize_case
from promptreg_nb.utils.paths import format_path

type Record = dict[str, Any]
_USE_ANOTHER_FILE = 'Add them to another file, such as more.jsonl, and list both under "cases" in suite.yaml.'


def add_cases(
    path: Path,
    cases: Sequence[Case],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    columns: ColumnSchema = CASE_COLUMNS,
) -> None:
    """Append `cases`, creating the file if needed. It is replaced only after the result has been read back.

    `sheet` is required for a workbook with several sheets of cases. `columns` has the suite's column mapping.
    """
    if cases:
        with lock_file(path):
            _append_cases(path, cases, sheet, encoding, columns)


def list_case_sheets(path: Path, columns: ColumnSchema = CASE_COLUMNS) -> list[str]:
    """Return the names of the sheets that hold cases; empty if `path` is not an existing workbook."""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES or not path.exists():
        return []
    return [table.sheet or "" for table in read_workbook_tables(path, columns)]


def _select_table(path: Path, sheet: str | None, columns: ColumnSchema) -> Table:
    tables = read_workbook_tables(path, columns)
    selected = [table for table in tables if sheet in (None, table.sheet)]
    if len(selected) != 1:
        problem = "has several sheets of cases" if selected else f'has no sheet of cases named "{sheet}"'
        sheet_names = quote_value([table.sheet for table in tables])
        raise InputError(f"{format_path(path)}: {problem}. Choose one with --sheet: {sheet_names}.")
    return selected[0]


def _append_cases(
    path: Path, cases: Sequence[Case], sheet: str | None, encoding: str | None, columns: ColumnSchema
) -> None:
    records = [serialize_case(case) for case in cases]
    data = read_bytes(path) if path.exists() else b""
    read_cases = partial(load_cases, encoding=encoding, columns=columns, require_mapped_columns=False)
    existing_cases = read_cases([path]) if data.strip() else ()
    locations_by_id = {case.case_id: case.source_location for case in existing_cases}
    if duplicate_id := next((case.case_id for case in cases if case.case_id in locations_by_id), None):
        raise InputError(
            f'{locations_by_id[duplicate_id]}: already has the id "{duplicate_id}". Give the new case another id.'
        )
    with tempfile.TemporaryDirectory() as temp_directory:
        temp_path = Path(temp_directory, path.name)
        try:
            if data.strip():
                temp_path.write_bytes(_append_records(path, data, records, sheet, encoding, columns))
            else:
                write_rows(temp_path, records)
            reloaded_cases = read_cases([temp_path], directory=path.parent)
        except InputError as error:
            cause = str(error).replace(format_path(temp_path), format_path(path))
            raise InputError(f"Nothing was added. {cause}") from None
        if compute_dataset_version(reloaded_cases) != compute_dataset_version(
            merge_category_spellings([*existing_cases, *cases])
        ):
            raise InputError(
                f"{format_path(path)}: the cases would not read back the same, so none was added. {_USE_ANOTHER_FILE}"
            )
        write_file(path, temp_path.read_bytes(), redact=False)


def _append_records(
    path: Path, data: bytes, records: list[Record], sheet: str | None, encoding: str | None, columns: ColumnSchema
) -> bytes:
    """Return `data`, the content of `path`, with `records` appended in the file's format."""
    suffix, name = path.suffix.lower(), format_path(path)
    if suffix in (".xlsx", ".xlsm"):
        table = _select_table(path, sheet, columns)
        header = table.grid[table.header_index]
        added, rows = _map_records_to_columns(columns.rename_headings(header), records)
        cells = {(table.header_index, column): heading for column, heading in enumerate(added, len(header))}
        for row, values in enumerate(rows, len(table.grid)):
            cells |= {(row, column): value for column, value in enumerate(values) if value is not None}
        return set_workbook_cells(data, table.sheet or "", cells, name)
    if suffix in WORKBOOK_SUFFIXES:
        raise InputError(f"{name}: a {suffix} file can be read but not written. {_USE_ANOTHER_FILE}")
    text, encoding = decode_bytes(data, name, encoding)
    # Line endings are not translated, so existing lines are preserved byte for byte.
    lines = list(io.StringIO(text, newline=""))
    newline = lines[0][len(lines[0].rstrip("\r\n")) :] or "\n"
    if not lines[-1].endswith(("\r", "\n")):
        lines[-1] += newline
    if suffix in CSV_SUFFIXES:
        text = _append_to_csv(lines, normalize_newlines(text), name, records, newline, columns)
    elif suffix in YAML_SUFFIXES:
        text = _append_to_yaml(lines, records, newline, columns)
    else:
        text = _append_to_json("".join(lines), records, newline, columns)
    try:
        return text.encode(encoding)
    except UnicodeEncodeError:
        # Excel reads a CSV file as UTF-8 only if it has a BOM.
        return text.encode("utf-8-sig" if suffix in CSV_SUFFIXES else "utf-8")


def _map_records_to_columns(header: Sequence[str], records: list[Record]) -> tuple[list[str], list[list[Any]]]:
    """Return the headings to add to `header`, and each record's cells under the extended header."""
    fields = CASE_COLUMNS.assign_fields(header, "")
    columns = {field: index for index, field in enumerate(fields) if field}
    variables = {normalize_name(name): index for index, name in enumerate(header) if name and not fields[index]}
    # A value in that column would also be parsed as a check.
    variables.pop("maxwords", None)
    added: list[str] = []
    rows = []
    for record in records:
        cells: dict[int, Any] = {}
        remaining_vars = dict(record.get("vars", {}))
        for name in [
            name for name in remaining_vars if normalize_name(name) in variables and remaining_vars[name] != ""
        ]:
            cells[variables[normalize_name(name)]] = remaining_vars.pop(name)
        for field, value in (record | {"vars": remaining_vars}).items():
            if value:
                if field not in columns:
                    columns[field] = len(header) + len(added)
                    added.append(field)
                cells[columns[field]] = value
        rows.append(cells)
    return added, [[cells.get(index) for index in range(len(header) + len(added))] for cells in rows]


def _append_to_csv(
    lines: list[str], text: str, name: str, records: list[Record], newline: str, columns: ColumnSchema
) -> str:
    table = parse_csv_table(text, name, columns)
    delimiter, header = table.delimiter or ",", table.grid[table.header_index]
    added, rows = _map_records_to_columns(columns.rename_headings(header), records)
    for index, (cells, line) in enumerate(iter_csv_rows(text, delimiter, name)):
        if added and cells and index >= table.header_index:
            padding = added if cells == header else [""] * (len(header) + len(added) - len(cells))
            body = lines[line - 1].rstrip("\r\n")
            lines[line - 1] = delimiter.join([body, *padding]) + lines[line - 1][len(body) :]
    return "".join(lines) + format_csv(rows, delimiter).replace("\n", newline)


def _append_to_json(text: str, records: list[Record], newline: str, columns: ColumnSchema) -> str:
    values = [value for _, value in itertools.islice(iter_json_values(text, ""), 2)]
    if len(values) > 1 or find_record_list(values[0], columns) is None:
        return text + "".join(to_text(record) + newline for record in records)
    # Only scalars can follow the list, so its closing bracket is the last one outside a string.
    brackets = [token.start() for token in re.finditer(r'"(?:[^"\\]++|\\.)*+"|\]', text) if token[0] == "]"]
    return _insert_before_bracket(text, brackets[-1], records, newline)


def _insert_before_bracket(text: str, bracket_index: int, records: list[Record], newline: str) -> str:
    """Return `text` with `records` as the last items of the list that closes at `bracket_index`."""
    head = text[:bracket_index].rstrip()
    comma = "" if head.endswith(("[", ",")) else ","
    gap = text[len(head) : bracket_index] or newline
    indent = newline + gap.rpartition("\n")[2] + "  "
    return head + comma + ",".join(indent + to_text(record) for record in records) + gap + text[bracket_index:]


def _append_to_yaml(lines: list[str], records: list[Record], newline: str, columns: ColumnSchema) -> str:
    text = "".join(lines)
    node: Any = yaml.compose(text, Loader=YAML_LOADER)
    if isinstance(node, yaml.MappingNode):
        if columns.get_header_fields([key.value for key, _ in node.value]):
            raise InputError(f"Expected a list of cases, found one case. {_USE_ANOTHER_FILE}")
        node = next(value for _, value in node.value if isinstance(value, yaml.SequenceNode))
    if node is None or not node.value:
        lines = [re.sub(r"^([^#]*?) *\[ *\]", r"\1", line) for line in lines]
        return "".join(lines) + format_yaml(records).replace("\n", newline)
    end = node.end_mark
    if node.flow_style:
        return _insert_before_bracket(text, len("".join(lines[: end.line])) + end.column - 1, records, newline)
    indent = " " * node.start_mark.column
    added = [indent + line + newline for line in format_yaml(records).removesuffix("\n").split("\n")]
    return "".join([*lines[: end.line], *added, *lines[end.line :]])

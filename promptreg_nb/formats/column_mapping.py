"""The `columns` setting, which names the column or dotted path that holds each field."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.columns import ColumnSchema, Row
from promptreg_nb.formats.scalars import is_blank, normalize_name, quote_value
from promptreg_nb.formats.value_paths import (
    MISSING,
    ValuePath,
    get_path_value,
    iter_leaf_paths,
    match_key,
    parse_value_path,
    remove_paths,
)
from promptreg_nb.utils.text import escape_control_characters

# Prefixes the heading of a column that stays in `Row.fields` until `resolve_rows` has seen its entire file.
_PENDING_PREFIX = "\0"
_VARIABLE_PREFIX = "vars."
_MAX_LISTED_COLUMNS = 40
_MAX_LISTED_ROWS = 200


class MappedColumns(ColumnSchema):
    """The schema `base` with some fields read from other columns. A path of None ignores the field's column.

    `variables` may be mapped too, and become extra columns; so may `vars.NAME`, if `base` has the field `vars`.
    `setting` locates `mapping` in error messages.
    """

    def __init__(
        self, base: ColumnSchema, mapping: Mapping[str, str | None], setting: str, variables: Sequence[str] = ()
    ) -> None:
        super().__init__(
            {},
            required_fields=base.required_fields,
            allows_multiple_sheets=base.allows_multiple_sheets,
            uses_every_column=base.uses_every_column,
            missing_header_fix=base.missing_header_fix,
        )
        self._base, self._setting = base, setting
        self._sources: dict[str, str | None] = {}
        for key, source in mapping.items():
            target = self._parse_target(key, variables)
            if target in self._sources:
                raise InputError(f'{setting}: "{target}" is mapped twice. Remove one entry.')
            if is_blank(source) and (source is not None or target == base.required_fields[0]):
                raise InputError(f'{setting}: "{key}" names no column. Write "{key}: NAME".')
            self._sources[target] = source
        self._paths = {target: parse_value_path(source) for target, source in self._sources.items() if source}

    def _parse_target(self, key: str, variables: Sequence[str]) -> str:
        has_variables = "vars" in self._base.field_names
        if key in variables or (has_variables and key.startswith(_VARIABLE_PREFIX) and key != _VARIABLE_PREFIX):
            return _VARIABLE_PREFIX + key.removeprefix(_VARIABLE_PREFIX)
        if field := self._base.get_field(key):
            return field
        names = [*self._base.field_names, *variables]
        hint = format_suggestion(key, names) or f" Write FIELD: COLUMN. Fields: {', '.join(names)}."
        variable_hint = f' For a variable, write "{_VARIABLE_PREFIX}{key}".' if has_variables else ""
        raise InputError(f'{self._setting}: "{key}" is not a field.{hint}{variable_hint}')

    def get_field(self, name: str) -> str | None:
        """Return the field that the heading `name` stands for, unless that field is mapped."""
        field = self._base.get_field(name)
        return None if field in self._sources else field

    def get_header_fields(self, names: Sequence[str]) -> set[str]:
        fields = {field for name in names if len(name) < 100 and (field := self._base.get_field(name))}
        fields |= {target for target, path in self._paths.items() if match_key(names, path)}
        return fields if fields.intersection(self.required_fields) else set()

    def format_missing_header(self, source_name: str, headings: Sequence[str]) -> str:
        target = next((field for field in self.required_fields if field in self._paths), None)
        if target is None:
            return super().format_missing_header(source_name, headings)
        return self._format_missing_column(target, source_name, headings)

    def assign_fields(self, names: Sequence[str], source_location: str) -> list[str | None]:
        roots = {match[0] for path in self._paths.values() if (match := match_key(names, path))}
        pending = {name for name in names if name in roots or self._get_default_target(name) in self._sources}
        if duplicate := next((name for name in names if name in pending and names.count(name) > 1), None):
            raise InputError(f'{source_location}: two columns are named "{duplicate}". Rename one.')
        fields = iter(self._base.assign_fields([name for name in names if name not in pending], source_location))
        return [_PENDING_PREFIX + name if name in pending else next(fields) for name in names]

    def rename_headings(self, headings: Sequence[str]) -> list[str]:
        matches = {target: match for target, path in self._paths.items() if (match := match_key(headings, path))}
        names = {root: target.removeprefix(_VARIABLE_PREFIX) for target, (root, rest) in matches.items() if not rest}
        replaced = {target for target, source in self._sources.items() if source is None or target in matches}
        return [names.get(name, "" if self._get_default_target(name) in replaced else name) for name in headings]

    def resolve_rows(self, files: Sequence[tuple[str, Sequence[Row]]], *, require_match: bool = True) -> None:
        records = [[_pop_pending_columns(row) for row in rows] for _, rows in files]
        for target, path in self._paths.items() if require_match and any(records) else ():
            if all(get_path_value(record, path) is MISSING for group in records for record in group):
                source_names = ", ".join(name for name, _ in files)
                raise InputError(self._format_missing_column(target, source_names, _list_columns(files, records)))
        for (_, rows), group in zip(files, records, strict=True):
            # In a file that lacks a mapped column, such as one of imported cases, the field has its usual headings.
            headings = {name for record in group for name in record}
            paths = {target: path for target, path in self._paths.items() if match_key(headings, path)}
            for row, record in zip(rows, group, strict=True):
                self._resolve_row(row, record, paths)

    def _resolve_row(self, row: Row, record: dict[str, Any], paths: Mapping[str, ValuePath]) -> None:
        """Move the values of `record`, the pending columns of `row`, to its fields and extra columns."""
        values = {
            target: value for target, path in paths.items() if (value := get_path_value(record, path)) is not MISSING
        }
        remainder = remove_paths(record, list(paths.values()))
        default_columns = {}
        for name, value in () if remainder is MISSING else remainder.items():
            target = self._get_default_target(name)
            if target in self._sources and self._sources[target] is None:
                continue
            if target not in paths:
                default_columns[name] = value
            elif isinstance(value, dict) and value is not record[name]:
                row.extra_columns |= {f"{name}.{key}": item for key, item in value.items() if item is not None}
            elif target not in values and normalize_name(name) == normalize_name(target.removeprefix(_VARIABLE_PREFIX)):
                # A row that promptreg appended has the field's own name. An alias might be another column's data.
                values[target] = value
            elif not is_blank(value):
                row.extra_columns[name] = value
        fields = self._base.assign_fields(list(default_columns), row.source_location)
        for field, (name, value) in zip(fields, default_columns.items(), strict=True):
            if field and field not in row.fields:
                row.fields[field] = value
            elif not is_blank(value):
                row.extra_columns[name] = value
        for target in paths:
            if not target.startswith(_VARIABLE_PREFIX):
                row.fields[target] = values.get(target)
            elif not is_blank(values.get(target)):
                row.extra_columns[target.removeprefix(_VARIABLE_PREFIX)] = values[target]

    def _get_default_target(self, name: str) -> str:
        """Return the field or variable that the column `name` is read as without a mapping."""
        return self._base.get_field(name) or _VARIABLE_PREFIX + name

    def _format_missing_column(self, target: str, source_name: str, columns: Collection[str]) -> str:
        source, key = self._sources[target] or "", target.removeprefix(_VARIABLE_PREFIX)
        omitted_count = len(columns) - _MAX_LISTED_COLUMNS
        listed = ", ".join(islice(columns, _MAX_LISTED_COLUMNS)) + (
            f" and {omitted_count:,} more" * (omitted_count > 0)
        )
        return escape_control_characters(
            f'{self._setting}: "{key}" is mapped to {quote_value(source)}, which no row of {source_name} has.'
            f"{format_suggestion(source, columns)} Available columns: {listed}."
        )


def _pop_pending_columns(row: Row) -> dict[str, Any]:
    names = [name for name in row.fields if name.startswith(_PENDING_PREFIX)]
    return {name.removeprefix(_PENDING_PREFIX): row.fields.pop(name) for name in names}


def _list_columns(files: Sequence[tuple[str, Sequence[Row]]], records: Sequence[Sequence[dict[str, Any]]]) -> list[str]:
    """Return the headings and dotted paths of the first rows of each of `files`."""
    columns: dict[str, None] = {}
    for (_, rows), group in zip(files, records, strict=True):
        for row, record in islice(zip(rows, group, strict=True), _MAX_LISTED_ROWS):
            values = record | row.extra_columns
            for heading, field in row.headings:
                value = row.fields.get(field or "", values.get(heading))
                columns |= dict.fromkeys(iter_leaf_paths(value, (heading,)) if heading else ())
    return list(columns)

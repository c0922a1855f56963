"""Parses the rows of case files into cases."""

import dataclasses
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from promptreg_nb.domain.case import Case, Check, Split, UnformattedCell
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.columns import ColumnSchema, Row
from promptreg_nb.formats.lists import parse_structure, parse_text_list
from promptreg_nb.formats.rows import RowSource, format_source_name, parse_records, read_rows
from promptreg_nb.formats.scalars import is_blank, normalize_name, parse_boolean, parse_text, quote_value
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.formats.xlsx.number_formats import UncertainCell
from promptreg_nb.suite.cases.check_parser import build_check, parse_check_list
from promptreg_nb.suite.cases.columns import CASE_COLUMNS
from promptreg_nb.suite.cases.context_parser import parse_context
from promptreg_nb.suite.cases.conversation_parser import pop_conversation_fields
from promptreg_nb.suite.cases.expected import parse_expected, parse_match_mode, parse_tolerance
from promptreg_nb.suite.cases.file_references import FileReferences
from promptreg_nb.suite.cases.lint import check_cells, check_variables
from promptreg_nb.suite.cases.misplaced_rules import validate_rule_placement
from promptreg_nb.utils.gc import pause_gc
from promptreg_nb.utils.hashing import compute_digest

_SPLIT_ALIASES: dict[str, Split] = {
    **dict.fromkeys(["dev", "开发", "开发集"], "dev"),
    **dict.fromkeys(["holdout", "留出", "留出集", "保留", "保留集"], "holdout"),
}
# Each grader's argument column and check kind.
_GRADERS = {
    "regex": ("pattern", "regex"),
    "keyword": ("keywords", "contains_any"),
    "word_count_max": ("max_words", "max_words"),
}


@pause_gc()
def load_cases(
    sources: Sequence[RowSource],
    *,
    require_ids: bool = False,
    encoding: str | None = None,
    directory: Path | None = None,
    columns: ColumnSchema = CASE_COLUMNS,
    require_mapped_columns: bool = True,
) -> tuple[Case, ...]:
    """Read the cases of all `sources`. With `require_ids`, a case without an id is an error.

    `file://` paths are relative to `directory` (default: that of the case file). Unset `require_mapped_columns`
    if `sources` are not all of the files that `columns` was written for.
    """
    files = [(format_source_name(source), read_rows(source, columns, encoding)) for source in sources]
    columns.resolve_rows(files, require_match=require_mapped_columns)
    cases: list[Case] = []
    for source, (_, rows) in zip(sources, files, strict=True):
        references = FileReferences(directory or (source.parent if isinstance(source, Path) else None), encoding)
        cases += [_parse_row(references.resolve_row(row), columns) for row in rows]
    if require_ids and (case := next((case for case in cases if not case.case_id), None)):
        raise InputError(
            f'{case.source_location}: has no "id". In a bare case file, each case needs an id that is stable across '
            "edits to its text."
        )
    return tuple(merge_category_spellings(_assign_unique_ids(cases)))


def _assign_unique_ids(cases: Sequence[Case]) -> list[Case]:
    """Return `cases` with a default id for each that has none. Raise InputError for a duplicate id."""
    default_ids = {index: compute_default_case_id(case) for index, case in enumerate(cases) if not case.case_id}
    id_counts = Counter(default_ids.values())
    cases_by_id: dict[str, Case] = {}
    for index, parsed_case in enumerate(cases):
        case = parsed_case
        if default_id := default_ids.get(index):
            # Cases that differ only in their variables are different cases.
            case_id = default_id if id_counts[default_id] == 1 else case.question_hash[:12]
            case = dataclasses.replace(case, case_id=case_id)
        if (first := cases_by_id.setdefault(case.case_id, case)) is not case:
            if default_id:
                problem = f'duplicates {first.source_location}. Remove one, or give each an "id".'
            else:
                problem = f'the id "{case.case_id}" is already used by {first.source_location}. Rename one.'
            raise InputError(f"{case.source_location}: {problem}")
    return list(cases_by_id.values())


def merge_category_spellings(cases: Sequence[Case]) -> list[Case]:
    """Merge categories such as `Refunds`, `refunds` and `refunds.` under their most frequent spelling."""
    category_counts = Counter(case.category for case in cases)
    canonical_names: dict[str, str] = {}
    names = {
        name: canonical_names.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip(".。"), name)
        for name in sorted(category_counts, key=lambda name: (-category_counts[name], len(name), name.swapcase()))
    }
    return [
        case if names[case.category] == case.category else dataclasses.replace(case, category=names[case.category])
        for case in cases
    ]


def parse_name(raw_value: Any) -> str:
    """Return an id or a category in NFC form, since macOS may save `é` as two characters."""
    return unicodedata.normalize("NFC", parse_text(raw_value))


def compute_default_case_id(case: Case) -> str:
    return compute_digest([case.input, case.context, *case.script])[:12]


def _parse_row(row: Row, columns: ColumnSchema = CASE_COLUMNS) -> Case:
    """Return the case in `row`. Its `case_id` is "" if the row has none."""
    values: dict[str, Any] = {"case_id": ""}
    field = ""
    check_cells(row)
    try:
        for field, raw_value in row.fields.items():
            if not is_blank(raw_value):
                values[field] = _FIELD_PARSERS[field](raw_value)
        field = "grader"
        extra_columns = dict(row.extra_columns)
        shorthand_checks = [
            *values.pop("forbid", ()),
            *values.pop("enum", ()),
            *_pop_grader_checks(values.pop("grader", None), extra_columns),
        ]
        field = "expected"
        match, tolerance = values.pop("expected_match", None), values.pop("expected_tolerance", None)
        values["expected"] = parse_expected(extra_columns, match, tolerance)
    except ValueError as error:
        raise InputError(f"{row.source_location}: {field} {error}") from None
    values |= pop_conversation_fields(extra_columns, values, row.source_location)
    check_variables(row, extra_columns, columns.get_field)
    validate_rule_placement(row, extra_columns)
    if "input" not in values:
        raise InputError(f"{row.source_location}: has no input. {_format_missing_input_fix(row)}")
    if values.get("synthetic") and values.get("split") == "holdout":
        raise InputError(f"{row.source_location}: a synthetic case can't be in the holdout. Set its split to dev.")
    if values.get("critical") and values.get("split") == "holdout" and is_strict():
        raise InputError(
            f"{row.source_location}: a critical case can't be in the holdout, which ordinary runs skip. "
            "Set its split to dev, or unmark critical."
        )
    values["checks"] = (*values.get("checks", ()), *shorthand_checks)
    values["vars"] = _parse_variables(extra_columns) | values.get("vars", {})
    values["unformatted_cells"] = tuple(
        UnformattedCell(name, value.address, value.reason)
        for name, value in extra_columns.items()
        if isinstance(value, UncertainCell)
    )
    return Case(**values, source_location=row.source_location)


def parse_case_record(record: Any, source_location: str) -> Case:
    """Return the case in `record`, a mapping in case file format. Errors name `source_location`."""
    rows = parse_records([(source_location, record)], CASE_COLUMNS)
    return _parse_row(FileReferences(None).resolve_row(rows[0]) if rows else Row(source_location, {}, {}))


def _parse_split(raw_value: Any) -> Split:
    if split := _SPLIT_ALIASES.get(normalize_name(parse_text(raw_value))):
        return split
    raise ValueError(f"is {quote_value(raw_value)}. Write dev or holdout.")


def _parse_variables(raw_value: Any) -> dict[str, Any]:
    mapping = parse_structure(raw_value)
    if not isinstance(mapping, dict):
        raise ValueError(
            f'is {quote_value(raw_value)}. Write it like {{"name": "Ann"}}, or give each variable a column.'
        )
    return {
        name: value if isinstance(value, list | dict) else parse_text(value)
        for name, value in mapping.items()
        if value is not None
    }


def _pop_grader_checks(grader: str | None, extra_columns: dict[str, Any]) -> list[Check]:
    """Return the checks that `grader` implies, and remove its argument's column from `extra_columns`."""
    if grader is None and not extra_columns:
        return []
    names = {normalize_name(name): name for name in extra_columns if not is_blank(extra_columns[name])}
    # Without its grader, `max_words` is both a check and a variable.
    limit_checks = [build_check("max_words", extra_columns[names["maxwords"]])] if "maxwords" in names else []
    if grader is None:
        return limit_checks
    if grader not in _GRADERS:
        raise ValueError(f'is "{grader}".{format_suggestion(grader, _GRADERS)} Write one of {", ".join(_GRADERS)}.')
    column, kind = _GRADERS[grader]
    if normalize_name(column) not in names:
        raise ValueError(f'is "{grader}", which needs "{column}". Add it.')
    argument = extra_columns.pop(names[normalize_name(column)])
    if grader == "keyword":
        # In lower case, since a literal in capitals would match only capitals. One letter is an option letter.
        argument = [
            word if len(word) == 1 else word.lower()
            for word in parse_text_list(argument, separators=r"[|｜\n，、;；]|,(?!\d{3})")
        ]
    return limit_checks if grader == "word_count_max" else [build_check(kind, argument), *limit_checks]


def _format_missing_input_fix(row: Row) -> str:
    if "messages" in row.extra_columns:
        return "For chat logs, use `promptreg cases import`."
    if "cases" in row.extra_columns:
        return f'Only the list under "cases" would be read. Remove the rest of {quote_value(list(row.extra_columns))}.'
    if "input" in row.fields:
        return "Fill it in, or remove the row."
    return (
        f'Put the user\'s message under "input"; the row has {quote_value([*row.fields, *row.extra_columns])}. '
        'To read another column, write "columns: {input: NAME}" in suite.yaml.'
    )


_FIELD_PARSERS: dict[str, Callable[[Any], Any]] = {
    "case_id": parse_name,
    "input": parse_text,
    "category": parse_name,
    "context": parse_context,
    "expected_behavior": lambda raw_value: (
        "\n".join(parse_text_list(raw_value)) or None if isinstance(raw_value, list) else parse_text(raw_value)
    ),
    "expected_match": parse_match_mode,
    "expected_tolerance": parse_tolerance,
    "must_include": parse_text_list,
    "must_not_include": parse_text_list,
    "veto_rules": parse_text_list,
    "checks": parse_check_list,
    "forbid": lambda raw_value: [Check("not_contains", item) for item in parse_text_list(raw_value)],
    "enum": lambda raw_value: [Check("enum", list(items))] if (items := parse_text_list(raw_value, r"[|｜\n]")) else [],
    "grader": lambda raw_value: parse_text(raw_value).lower(),
    "critical": parse_boolean,
    "split": _parse_split,
    "synthetic": parse_boolean,
    "vars": _parse_variables,
}

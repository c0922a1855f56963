"""Detects the format of an imported file from its rows."""

from collections import Counter
from collections.abc import Sequence

from promptreg_nb.curation.importers.chat_logs import is_chat_log
from promptreg_nb.curation.importers.deepeval import is_golden
from promptreg_nb.curation.importers.fields import find_input_name, find_name
from promptreg_nb.curation.importers.langfuse import is_langfuse
from promptreg_nb.curation.importers.openai_evals import is_openai_eval
from promptreg_nb.curation.importers.opentelemetry import is_opentelemetry
from promptreg_nb.curation.importers.promptfoo import is_promptfoo
from promptreg_nb.curation.importers.pydantic_evals import is_pydantic_dataset
from promptreg_nb.formats.columns import Row
from promptreg_nb.suite.cases.columns import CASE_COLUMNS

_MAX_SAMPLED_ROWS = 200
_RULE_FIELDS = {
    *("expected_behavior", "must_include", "must_not_include", "veto_rules"),
    *("checks", "forbid", "enum", "grader"),
}


def detect_format(rows: Sequence[Row]) -> str:
    """Return the key in `IMPORT_FORMATS` that most of an evenly spaced sample of `rows` match."""
    headings = rows[0].fields if rows else {}
    if any(name.lower().startswith("__expected") for name in headings):
        return "promptfoo"
    sample = rows[:: len(rows) // _MAX_SAMPLED_ROWS + 1]
    votes = Counter(filter(None, map(_detect_row_format, sample)))
    format = votes.most_common(1)[0][0] if votes else "table"
    # These readers also accept a plain row, and their columns may be sparse.
    if format in ("table", "deepeval", "inspect", "openai-evals"):
        if _has_rule_columns(headings):
            return "table"
        if format == "table" and find_input_name(headings):
            return _detect_target_format(headings) or ("deepeval" if votes["deepeval"] else "table")
    return format


def _detect_row_format(row: Row) -> str | None:
    """Return the format of `row`, or None if it has no recognizable input."""
    columns = row.extra_columns
    detectors = {
        "promptfoo": is_promptfoo,
        "otel": is_opentelemetry,
        "langfuse": is_langfuse,
        "pydantic-evals": is_pydantic_dataset,
        "openai-evals": is_openai_eval,
    }
    if format := next((format for format, detector in detectors.items() if detector(row)), None):
        return format
    is_log = is_chat_log(row)
    if _has_rule_columns(columns):
        return "table"
    if (is_log or find_input_name(columns)) and (format := _detect_target_format(columns)):
        return format
    if is_log:
        return "logs"
    if is_golden(row):
        return "deepeval"
    return "table" if find_input_name(columns) else None


def _detect_target_format(columns: dict[str, str]) -> str | None:
    return "openai-evals" if find_name(columns, ["ideal"]) else "inspect" if find_name(columns, ["target"]) else None


def _has_rule_columns(columns: dict[str, str]) -> bool:
    return any(CASE_COLUMNS.get_field(name) in _RULE_FIELDS for name in columns)

"""Reads an external file with the reader for its format."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from promptreg_nb.curation.importers.chat_logs import read_chat_logs
from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.deepeval import read_goldens
from promptreg_nb.curation.importers.detection import detect_format
from promptreg_nb.curation.importers.fields import TURN_SELECTIONS, ReadOptions, pop_path
from promptreg_nb.curation.importers.langfuse import read_langfuse
from promptreg_nb.curation.importers.losses import format_losses
from promptreg_nb.curation.importers.openai_evals import read_openai_evals
from promptreg_nb.curation.importers.opentelemetry import read_opentelemetry
from promptreg_nb.curation.importers.promptfoo import read_promptfoo
from promptreg_nb.curation.importers.pydantic_evals import read_pydantic_dataset
from promptreg_nb.curation.importers.raw_rows import read_raw_rows
from promptreg_nb.curation.importers.samples import UNKNOWN_SCORER_LOSS, read_inspect_samples
from promptreg_nb.curation.importers.tables import read_table
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.numbers import parse_number
from promptreg_nb.formats.rows import RowSource, format_source_name
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.formats.value_paths import iter_leaf_paths
from promptreg_nb.suite.cases.expected import parse_match_mode
from promptreg_nb.utils.gc import pause_gc
from promptreg_nb.utils.paths import get_project_root

__all__ = ["IMPORT_FORMATS", "detect_format", "has_reference_answer", "read_external_cases"]


class ImportFormat(NamedTuple):
    description: str
    read: Callable[[Sequence[Row], CaseCollector, ReadOptions], None]
    # The command-line options that apply to it.
    options: tuple[str, ...] = ("input", "expected")
    # Whether it holds production traffic, which is masked, deduplicated by text and split by default.
    is_log: bool = False


def _read_promptfoo(rows: Sequence[Row], collector: CaseCollector, options: ReadOptions) -> None:
    read_promptfoo(rows, collector, directory=options.directory, input_name=options.input_name)


IMPORT_FORMATS = {
    "logs": ImportFormat("chat logs", read_chat_logs, ("expected", "turns"), is_log=True),
    "otel": ImportFormat("OpenTelemetry traces", read_opentelemetry, ("turns",), is_log=True),
    "langfuse": ImportFormat("a Langfuse export", read_langfuse, ("input", "expected", "turns"), is_log=True),
    "promptfoo": ImportFormat("promptfoo tests", _read_promptfoo, ("input",)),
    "deepeval": ImportFormat("DeepEval goldens", read_goldens, ("expected",)),
    "inspect": ImportFormat("an Inspect dataset", read_inspect_samples),
    "openai-evals": ImportFormat("OpenAI Evals samples", read_openai_evals),
    "pydantic-evals": ImportFormat("a pydantic-evals dataset", read_pydantic_dataset),
    "table": ImportFormat("a plain table", read_table, ("input", "expected", "turns")),
}


@pause_gc()
def read_external_cases(
    source: RowSource,
    format: str | None = None,
    input_name: str | None = None,
    *,
    expected_name: str | None = None,
    match: str | None = None,
    turns: str | None = None,
    mask: bool | None = None,
    encoding: str | None = None,
) -> tuple[str, CaseCollector]:
    """Return the format of `source` and its cases. `format` is detected if None; `mask` defaults to logs only."""
    for option, value, choices in (("format", format, IMPORT_FORMATS), ("turns", turns, TURN_SELECTIONS)):
        if value is not None and value not in choices:
            raise InputError(f'--{option} is "{value}". Use one of {", ".join(choices)}.')
    rows = read_raw_rows(source, encoding)
    if not rows:
        raise InputError(f"{format_source_name(source)}: contains no cases.")
    format = format or detect_format(rows)
    reader = IMPORT_FORMATS[format]
    for option, value in (("input", input_name), ("expected", expected_name), ("turns", turns)):
        if value and option not in reader.options:
            raise InputError(f"--{option} has no effect on {reader.description}. Drop it, or name another --format.")
    if format in ("table", "inspect"):
        _require_path(rows, "input", input_name)
    collector = CaseCollector(mask=reader.is_log if mask is None else mask)
    directory = source.parent if isinstance(source, Path) else get_project_root()
    options = ReadOptions(
        directory=directory,
        input_name=input_name,
        expected_name=expected_name,
        turns=turns,
        match=match,
        encoding=encoding,
    )
    reader.read(rows, collector, options)
    if not collector.cases:
        reasons = "".join(f"\n{line}" for line in format_losses(collector.losses))
        raise InputError(
            f"{format_source_name(source)}: read as {reader.description}, it contains no valid case.{reasons}"
        )
    if not any(case.expected for case in collector.cases):
        _require_path(rows, "expected", expected_name)
    _apply_match_mode(collector, match)
    _add_masking_note(collector, is_default=mask is None)
    return format, collector


def has_reference_answer(case: Case) -> bool:
    """Return whether the expected answer of `case` is text that, by default, only a judge can compare."""
    if case.expected is None or case.expected.match:
        return case.expected is not None and case.expected.match == "judge"
    value = case.expected.value
    is_label = value.lower() in ("true", "false") or any(check.kind == "enum" for check in case.checks)
    return not is_label and parse_number(value) is None and parse_json_container(value) is None


def _require_path(rows: Sequence[Row], option: str, path: str | None) -> None:
    """Raise InputError if `path`, the value of `option`, is set and none of `rows` has it."""
    if path and all(pop_path(dict(row.extra_columns), path) is None for row in rows):
        paths = list(iter_leaf_paths(rows[0].extra_columns))
        raise InputError(
            f'{rows[0].source_location}: no column "{path}" among {quote_value(paths)}.'
            + (format_suggestion(path, paths) or f" Name one with --{option} COLUMN.")
        )


def _apply_match_mode(collector: CaseCollector, match: str | None) -> None:
    """Set the mode of each expected answer to `match`. If it is None, add a note if any of them needs a judge."""
    if match is None:
        if any(map(has_reference_answer, collector.cases)):
            collector.add_note(
                "Expected texts are references for a judge. With no judge, add --match, or expected.match in the suite."
            )
        return
    try:
        mode = parse_match_mode(match)
    except ValueError as error:
        raise InputError(f"--match {error}") from None
    if not any(case.expected or any(turn.checks for turn in case.turns) for case in collector.cases):
        raise InputError(f'--match is "{match}", but no case has an expected answer. Add --expected COLUMN.')
    collector.cases = [
        replace(case, expected=replace(case.expected, match=mode)) if case.expected else case
        for case in collector.cases
    ]
    collector.losses = {loss: None for loss in collector.losses if loss.kind != UNKNOWN_SCORER_LOSS}


def _add_masking_note(collector: CaseCollector, *, is_default: bool) -> None:
    pii_summary = ", ".join(f"{count:,} [{kind}]" for kind, count in collector.pii_counts.most_common())
    if collector.mask:
        collector.add_note(
            f"Masked: {pii_summary or 'nothing'}. Names and addresses are not found: read the cases before sharing."
        )
    elif pii_summary and is_default:
        collector.add_note(
            f"Not masked, since only logs and traces are: {pii_summary}. If they are real, import afresh with --mask."
        )

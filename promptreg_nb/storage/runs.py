"""Finds and loads a run's `report.json`."""

import json
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cache
from itertools import batched
from pathlib import Path

from pydantic import TypeAdapter

from promptreg_nb.domain.report import REPORT_FORMAT, Report
from promptreg_nb.domain.rule_summary import summarize_rules
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.storage.messages import restore_messages
from promptreg_nb.storage.run_directories import (
    LATEST_LINK,
    REPORT_FILE,
    UNFINISHED_MARKER,
    find_run_directories,
    get_outputs_root,
    list_run_directories,
)
from promptreg_nb.storage.versioning import parse_versioned_json
from promptreg_nb.utils.gc import pause_gc
from promptreg_nb.utils.paths import format_path, get_project_root

_CASES_PER_CHUNK = 500


@cache
def get_report_codec() -> TypeAdapter[Report]:
    return TypeAdapter(Report)


def iter_report_json(report: Report) -> Iterator[bytes]:
    """Yield the codec's JSON for `report` in chunks, so that a large report is never in memory as one string."""
    codec, without_cases = get_report_codec(), replace(report, cases=[])
    names = [field.name for field in fields(Report)]
    # Both documents are equal up to the "[" of the empty list.
    offset = len(codec.dump_json(without_cases, include=set(names[: names.index("cases") + 1])).removesuffix(b"]}"))
    document = codec.dump_json(without_cases)
    yield document[:offset]
    for index, cases in enumerate(batched(report.cases, _CASES_PER_CHUNK, strict=False)):
        chunk = codec.dump_json(replace(report, cases=list(cases)), include={"cases"})
        yield (b"," if index else b"") + chunk.removeprefix(b'{"cases":[').removesuffix(b"]}")
    yield document[offset:]


@pause_gc()
def load_run(path: str | Path) -> Run:
    """Load a run. `path` is its directory, its `report.json`, its id, or a suite's name for that suite's latest run."""
    file = _find_report_file(Path(path).expanduser())
    report = parse_versioned_json(
        file.read_bytes(),
        get_report_codec(),
        location=format_path(file),
        max_format=REPORT_FORMAT,
        fix="It is not a complete promptreg report: run the suite again.",
    )
    restore_messages(report)
    report.rule_summary = report.rule_summary or summarize_rules(report)
    return Run(report, file.parent.resolve())


def _find_report_file(reference: Path) -> Path:
    candidates = [reference, get_project_root() / reference]
    if len(reference.parts) == 1 and reference.name not in ("", "..", LATEST_LINK):
        # A run's id, as `history` lists it, or a suite's name.
        candidates += [*find_run_directories(reference.name), get_outputs_root() / reference.name / LATEST_LINK]
    for path in candidates:
        file = path if path.is_file() else path / REPORT_FILE
        if file.is_file():
            return file
        if reference.name == LATEST_LINK and path.with_name(UNFINISHED_MARKER).exists():
            raise InputError(
                f'There is no run at "{reference}": the latest run has not finished, or ended in an error. '
                "Run the suite again, or name an earlier run by its id."
            )
        # On Windows the link may not exist.
        if path.name == LATEST_LINK and (directories := list_run_directories(path.parent)):
            return directories[0] / REPORT_FILE
    raise InputError(
        f'There is no run at "{reference}". Name a directory that contains report.json: outputs/SUITE/latest.'
    )


def build_report_schema() -> str:
    """Return the JSON Schema of `report.json`."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | get_report_codec().json_schema()
    return json.dumps(schema, indent=1, ensure_ascii=False) + "\n"

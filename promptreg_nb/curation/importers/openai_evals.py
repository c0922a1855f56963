"""Imports OpenAI Evals: a file of samples, or a registry entry, which also names the class that scores them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from promptreg_nb.curation.importers.checks import RawCheck, build_literal_check, build_text_check
from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.fields import ReadOptions
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.raw_rows import read_raw_rows
from promptreg_nb.curation.importers.samples import apply_unknown_scorer, list_targets, read_samples
from promptreg_nb.curation.importers.tables import Record
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.scalars import quote_value, to_text

_CONVERTED_ARGUMENTS = {"samples_jsonl", "ignore_case", "modelgraded_spec", "eval_type"}


def is_openai_eval(row: Row) -> bool:
    """Return whether `row` is a registry file, or a sample of the hosted Evals API."""
    return isinstance(row.extra_columns.get("item"), dict) or bool(_find_entries(row))


def read_openai_evals(rows: Sequence[Row], collector: CaseCollector, options: ReadOptions) -> None:
    """Add a case to `collector` for each sample in `rows`, or in the files that their registry entries name."""
    entries = _find_entries(rows[0])
    if not entries:
        read_samples(rows, collector, options, partial(apply_unknown_scorer, collector=collector))
    for name, entry in entries.items():
        location = f"{rows[0].source_location}, {name}"
        arguments = entry["args"] if isinstance(entry.get("args"), dict) else {}
        with collector.catch_loss(location):
            path = _resolve_samples(to_text(arguments.get("samples_jsonl")), options.directory)
            if unused_names := sorted(arguments.keys() - _CONVERTED_ARGUMENTS):
                collector.record_loss("Arguments of the eval's class.", location, ", ".join(unused_names))
            scorer = partial(_apply_eval_class, to_text(entry["class"]), arguments, collector)
            if samples := read_raw_rows(path, options.encoding):
                read_samples(samples, collector, options, scorer)


def _find_entries(row: Row) -> dict[str, dict[str, Any]]:
    return {
        name: value
        for name, value in row.extra_columns.items()
        if isinstance(value, dict) and "class" in value and "args" in value
    }


def _resolve_samples(name: str, directory: Path) -> Path:
    """Return the samples file `name`, which is in the registry's `data` directory or in the entry's `directory`."""
    for root in (directory.resolve().parent / "data", directory.resolve()):
        # An untrusted entry must not copy other local files into cases, which are sent to a model.
        if (path := (root / name).resolve()).is_relative_to(root) and path.is_file():
            return path
    raise LossError("An eval whose samples_jsonl is not a file under ../data or its own directory.", quote_value(name))


def _apply_eval_class(
    class_path: str, arguments: dict[str, Any], collector: CaseCollector, record: Record, location: str
) -> None:
    """Add to `record` the check that the class at `class_path` applies to its ideal answers."""
    targets = list_targets(record)
    name = class_path.rpartition(":")[2] if class_path.startswith("evals.elsuite.") else ""
    spec = to_text(arguments.get("modelgraded_spec"))
    check: RawCheck
    match name:
        case "Match" if targets:
            check = build_text_check(targets, prefix=r"\A")
        case "Includes" if targets:
            check = build_text_check(targets, prefix="(?i)" if arguments.get("ignore_case") else "")
        case "JsonMatch" if targets:
            values = [parse_json_container(to_text(target)) for target in targets]
            check = build_literal_check("json", {"enum": values})
        case "JsonValidator":
            check = {"json": True}
        case "ModelBasedClassify" if spec == "fact" and targets:
            sentence = f"The reply does not contradict this: {' or '.join(map(to_text, targets))}"
            check = build_literal_check("judge", sentence)
        case "ModelBasedClassify" if spec == "closedqa" and "criteria" in record["vars"]:
            check = build_literal_check("judge", to_text(record["vars"].pop("criteria")))
        case _:
            kind = "An eval class with no equivalent check. Imported code is never run."
            collector.record_loss(kind, location, f"{class_path} {spec}".strip())
            apply_unknown_scorer(record, location, collector)
            return
    if targets:
        record["expected_match"] = "none"
    record["checks"] = [check]

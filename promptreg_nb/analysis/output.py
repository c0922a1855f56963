"""Output files and report lines that blame, ablation and calibration share."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from pydantic import TypeAdapter

from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.domain.report import RunUsage
from promptreg_nb.reports.document import Document
from promptreg_nb.reports.formatting import format_usage
from promptreg_nb.storage.output_directory import get_output_directory
from promptreg_nb.suite.prompts.files import choose_suffix, format_prompt_file
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.i18n import translate


def get_analysis_directory(out: str | Path | None, suite_name: str, analysis_name: str, run_id: str) -> Path:
    """Return the directory that `out` names, by default `outputs/SUITE/ANALYSIS-RUN_ID`."""
    return get_output_directory(out or Path("outputs", suite_name, f"{analysis_name}-{run_id}"))


def write_suggested_prompt(
    directory: Path, stem: str, prompt: str | None, prompt_format: PromptFormat, source_path: Path | None
) -> str | None:
    """Write `prompt` in the file type of `source_path`, and return the file name; None if there is no prompt.

    A number is appended to `stem` if a different file has that name, so a user's prompt is never overwritten.
    """
    if prompt is None:
        return None
    suffix = choose_suffix(prompt, prompt_format, source_path)
    content = format_prompt_file(prompt, prompt_format, suffix).encode()
    paths = (directory / f"{stem}{f'-{number}' if number > 1 else ''}{suffix}" for number in count(1))
    path = next(path for path in paths if not path.exists() or (path.is_file() and path.read_bytes() == content))
    if not path.exists():
        write_atomically(path, content)
    return path.name


def write_analysis_reports(directory: Path, stem: str, report: object, document: Document) -> None:
    """Write the dataclass `report` to `STEM.json` and `document` to `STEM.md`."""
    write_atomically(directory / f"{stem}.json", TypeAdapter(type(report)).dump_json(report, indent=1) + b"\n")
    write_atomically(directory / f"{stem}.md", document.markdown)


def format_warnings(warnings: Sequence[str]) -> list[str]:
    return [translate(t"Warning: {warning}") for warning in warnings]


def format_usage_lines(usage: RunUsage) -> list[str]:
    return [
        translate(t"{translate_keyword(role)}: {format_usage(role_usage)}.")
        for role, role_usage in usage.by_role.items()
    ]

"""The value that `pr.repair` returns."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pandas as pd

from promptreg_nb.analysis.repair.report import build_repair_document, format_usage_summary, summarize_repair
from promptreg_nb.analysis.repair.schema import Candidate, RepairReport, RepairStatus
from promptreg_nb.domain.rule_ids import replace_rule_ids
from promptreg_nb.reports.document import Document
from promptreg_nb.utils.i18n import localize, translate, use_report_language
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import escape_control_characters


@dataclass(frozen=True, repr=False, eq=False)
class RepairResult:
    """The repair report, with a DataFrame view and a notebook rendering."""

    report: RepairReport
    output_directory: Path
    # Maps a rule id to its name in a sentence.
    get_rule_name: Callable[[str], str] = str

    @property
    def status(self) -> RepairStatus:
        return self.report.status

    @property
    def prompt(self) -> str | None:
        """The full text of the repaired or reverted prompt."""
        return self.report.prompt

    @property
    def prompt_path(self) -> Path | None:
        """The file with `prompt`. None if there is none, or if only settings have to change."""
        return self.output_directory / self.report.file if self.report.file else None

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each proposal, with its outcome."""
        rows = map(asdict, self.report.candidates)
        return pd.DataFrame(rows, columns=[field.name for field in fields(Candidate)]).astype({"edit": "Int64"})

    @use_report_language
    def build_document(self) -> Document:
        return build_repair_document(
            self.report, format_path(self.prompt_path) if self.prompt_path else None, self.get_rule_name
        )

    @use_report_language
    def __repr__(self) -> str:
        lines = [
            *(replace_rule_ids(line, self.get_rule_name) for line in summarize_repair(self.report)),
            self.report.diff,
            format_usage_summary(self.report.usage),
            *map(localize, self.report.notes),
            translate(t"Prompt: {format_path(self.prompt_path)}") if self.prompt_path else "",
            translate(t"Report: {format_path(self.output_directory / 'repair.md')}"),
        ]
        return escape_control_characters("\n".join(filter(None, lines)))

    def _repr_html_(self) -> str:
        return self.build_document().html

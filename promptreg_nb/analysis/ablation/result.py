"""The value that `pr.ablate` returns."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from promptreg_nb.analysis.ablation.report import (
    build_ablation_document,
    format_section_lines,
    summarize_ablation,
    to_contribution,
)
from promptreg_nb.analysis.ablation.schema import AblationReport
from promptreg_nb.reports.document import Document
from promptreg_nb.utils.i18n import Language, localize, translate, use_report_language
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import escape_control_characters


@dataclass(frozen=True, repr=False, eq=False)
class AblationResult:
    """The ablation report, with a DataFrame view and a notebook rendering."""

    report: AblationReport
    output_directory: Path
    language: Language = "en"

    @property
    def sections(self) -> pd.DataFrame:
        """A row for each section. The `*_worth` columns are the points lost without it, with a 95% interval."""
        rows = []
        for section, trial in zip(self.report.sections, self.report.omissions, strict=True):
            row: dict[str, object] = {"number": section.number, "title": section.title, "line": section.line}
            row |= {"tokens": trial.tokens, "verdict": trial.verdict}
            for metric, change in (("pass_rate", trial.pass_rate_change), ("total", trial.score_change)):
                for attribute, suffix in (("change", ""), ("low", "_low"), ("high", "_high")):
                    row[f"{metric}_worth{suffix}"] = getattr(to_contribution(change), attribute, float("nan"))
            rows.append(row | {"why": trial.why, "text": section.text.strip()})
        return pd.DataFrame(rows).astype({"tokens": "Int64"})

    @property
    def shorter_path(self) -> Path | None:
        """The file of the prompt without its removable sections, if one was written."""
        shorter = self.report.shorter
        return self.output_directory / shorter.file if shorter and shorter.file else None

    @use_report_language
    def build_document(self) -> Document:
        return build_ablation_document(self.report, format_path(self.shorter_path) if self.shorter_path else None)

    @use_report_language
    def __repr__(self) -> str:
        lines = [*summarize_ablation(self.report), *format_section_lines(self.report), *self.report.notes]
        if self.shorter_path:
            lines.append(translate(t"Shorter prompt: {format_path(self.shorter_path)}"))
        lines.append(translate(t"Report: {format_path(self.output_directory / 'ablate.md')}"))
        return escape_control_characters("\n".join(map(localize, lines)))

    def _repr_html_(self) -> str:
        return self.build_document().html

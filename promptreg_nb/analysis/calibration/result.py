"""The value that `pr.calibrate` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from promptreg_nb.analysis.calibration.report import build_calibration_document, summarize_calibration
from promptreg_nb.analysis.output import format_usage_lines
from promptreg_nb.domain.calibration import CalibrationReport
from promptreg_nb.domain.report import RunUsage
from promptreg_nb.domain.run import Run
from promptreg_nb.labeling.random_sample import ReviewItem
from promptreg_nb.reports.document import Document
from promptreg_nb.utils.i18n import Language, localize, translate, use_report_language
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import escape_control_characters

# A judge model's name, or judge options.
type OtherJudge = str | Mapping[str, Any]


@dataclass(frozen=True, repr=False, eq=False)
class CalibrationResult:
    """The calibration report, with a DataFrame view and a notebook rendering."""

    report: CalibrationReport
    output_directory: Path
    usage: RunUsage
    # The run that the corrected metrics belong to.
    run: Run | None
    # The item of each row of `disagreements`.
    disputed_items: list[ReviewItem]
    language: Language = "en"

    @property
    def is_complete(self) -> bool:
        """False if a judgement failed, or if there were neither labels nor replies to measure the judge with."""
        judges = (self.report, *self.report.other_judges)
        has_errors = any(judge.errors or (judge.check and judge.check.errors) for judge in judges)
        return not has_errors and bool(self.report.check or self.report.labels.used)

    @property
    def disagreements(self) -> pd.DataFrame:
        """A row for each item on which the judge and the annotators differ, by descending severity."""
        rows = [
            [
                disagreement.case_id,
                disagreement.people,
                disagreement.judge,
                "; ".join(disagreement.why),
                disagreement.older_wording,
                disagreement.input,
                *replies,
            ]
            for disagreement, item in zip(self.report.disagreements, self.disputed_items, strict=True)
            for replies in [(item.old.reply, item.new.reply)]
        ]
        return pd.DataFrame(rows, columns=["case_id", "people", "judge", "why", "older_wording", "input", "old", "new"])

    @use_report_language
    def build_document(self) -> Document:
        return build_calibration_document(self.report, format_usage_lines(self.usage))

    @use_report_language
    def __repr__(self) -> str:
        report = self.report
        lines = [
            translate(t"Calibration: {report.suite}, judged by {report.name}"),
            *(f"- {line}" for line in summarize_calibration(report)),
        ]
        lines += [
            "",
            *format_usage_lines(self.usage),
            *report.notes,
            translate(t"Report: {format_path(self.output_directory / 'calibration.md')}"),
        ]
        return escape_control_characters("\n".join(map(localize, lines)))

    def _repr_html_(self) -> str:
        return self.build_document().html

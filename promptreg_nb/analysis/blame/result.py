"""The value that `pr.blame` returns."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pandas as pd

from promptreg_nb.analysis.blame.edits import Edit
from promptreg_nb.analysis.blame.report import build_blame_document, summarize_blame
from promptreg_nb.analysis.blame.schema import BlameReport, Culprit
from promptreg_nb.domain.rule_ids import replace_rule_ids
from promptreg_nb.reports.document import Document
from promptreg_nb.utils.i18n import Language, translate, use_report_language
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import escape_control_characters


@dataclass(frozen=True, repr=False, eq=False)
class BlameResult:
    """The blame report, with DataFrame views and a notebook rendering."""

    report: BlameReport
    output_directory: Path
    language: Language = "en"
    # Maps a rule id to its name in a sentence.
    get_rule_name: Callable[[str], str] = str

    @property
    def culprits(self) -> pd.DataFrame:
        """A row for each culprit and each rule of a case that it broke."""
        return _build_effects_frame(self.report.culprits)

    @property
    def fixes(self) -> pd.DataFrame:
        """The same for the edits that fixed a case. Empty unless `fixes=True`."""
        return _build_effects_frame(self.report.fixes or [])

    @property
    def edits(self) -> pd.DataFrame:
        """A row for each edit, with the number of cases that it broke and fixed."""

        def count_cases(edit: Edit, culprits: Sequence[Culprit] | None) -> int | None:
            if culprits is None:
                return None
            return len({case for culprit in culprits if edit.number in culprit.edits for case in culprit.cases})

        report = self.report
        rows = [
            asdict(edit) | {"broke": count_cases(edit, report.culprits), "fixed": count_cases(edit, report.fixes)}
            for edit in report.edits
        ]
        frame = pd.DataFrame(rows, columns=[*(field.name for field in fields(Edit)), "broke", "fixed"])
        return frame.astype({"line": "Int64", "fixed": "Int64"})

    @property
    def unexplained(self) -> pd.DataFrame:
        """A row for each regression that has no culprit, with the pass counts of fresh samples of old and new."""
        rows = [
            (
                change.case_id,
                change.rule,
                change.conclusion,
                change.old.passed,
                change.old.samples,
                change.new.passed,
                change.new.samples,
            )
            for change in self.report.unexplained
        ]
        count_columns = ["passed_old", "samples_old", "passed_new", "samples_new"]
        return pd.DataFrame(rows, columns=["case_id", "rule", "conclusion", *count_columns])

    @property
    def reverted_path(self) -> Path | None:
        """The file of the new prompt with only the culprits reverted, if one was written."""
        reverted = self.report.reverted
        return self.output_directory / reverted.file if reverted and reverted.file else None

    @use_report_language
    def build_document(self) -> Document:
        return build_blame_document(
            self.report, format_path(self.reverted_path) if self.reverted_path else None, self.get_rule_name
        )

    @use_report_language
    def __repr__(self) -> str:
        file_lines = [translate(t"Reverted prompt: {format_path(self.reverted_path)}")] if self.reverted_path else []
        lines = [
            *summarize_blame(self.report),
            *self.report.notes,
            *file_lines,
            translate(t"Report: {format_path(self.output_directory / 'blame.md')}"),
        ]
        return escape_control_characters("\n".join(replace_rule_ids(line, self.get_rule_name) for line in lines))

    def _repr_html_(self) -> str:
        return self.build_document().html


def _build_effects_frame(culprits: Sequence[Culprit]) -> pd.DataFrame:
    rows = [
        (
            *(tuple(culprit.edits), culprit.removed, culprit.added, effect.case_id, effect.rule),
            *(effect.with_it.passed, effect.with_it.samples, effect.without_it.passed, effect.without_it.samples),
        )
        for culprit in culprits
        for effect in culprit.effects
    ]
    count_columns = ["passed_with", "samples_with", "passed_without", "samples_without"]
    frame = pd.DataFrame(rows, columns=["edits", "removed", "added", "case_id", "rule", *count_columns])
    turns = [effect.first_failing_turn for culprit in culprits for effect in culprit.effects]
    return frame.assign(first_failing_turn=pd.array(turns, dtype="Int64")) if any(turns) else frame

"""The value that `pr.matrix` returns."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter
lazy import pandas as pd

from promptreg_nb.analysis.matrix.report import (
    build_matrix_document,
    format_table_lines,
    list_rejection_reasons,
    summarize_matrix,
)
from promptreg_nb.analysis.matrix.schema import MATRIX_FORMAT, MatrixReport, MatrixRow
from promptreg_nb.analysis.output import format_usage_lines
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.reports.document import Document
from promptreg_nb.storage.output_directory import get_output_directory
from promptreg_nb.storage.runs import load_run
from promptreg_nb.storage.versioning import parse_versioned_json
from promptreg_nb.utils.i18n import localize, translate, use_report_language
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.utils.text import escape_control_characters

_TEXT_COLUMNS = ("prompt", "model", "label", "verdict", "verification")
_NUMBER_COLUMNS = ("pass_rate", "mean_score", "cost", "latency_s")


@dataclass(frozen=True, repr=False, eq=False)
class MatrixResult:
    """The matrix report, with a DataFrame view and a notebook rendering."""

    report: MatrixReport
    output_directory: Path

    @property
    def recommended(self) -> MatrixRow | None:
        """The cheapest candidate that passes, or None."""
        return None if self.report.recommended is None else self.report.rows[self.report.recommended]

    @property
    def rows(self) -> pd.DataFrame:
        """A row for each candidate, in the order of `matrix.json`. An unknown value is NaN."""
        records = [
            {name: getattr(row, name) for name in (*_TEXT_COLUMNS, *_NUMBER_COLUMNS, "cases", "on_frontier")}
            | {"recommended": index == self.report.recommended, "reason": row.reasons[0]}
            for index, row in enumerate(self.report.rows)
        ]
        return pd.DataFrame(records).astype(dict.fromkeys(_NUMBER_COLUMNS, float))

    def load_run(self, index: int) -> Run:
        """Return the comparison that decided the verdict of the row `index`, counted from 0."""
        row = self.report.rows[index]
        if row.run is None:
            raise InputError(f"This candidate has no comparison, since the gate could not run: {row.error}")
        return load_run(self.output_directory / row.run)

    def build_document(self) -> Document:
        return build_matrix_document(self.report)

    @use_report_language
    def __repr__(self) -> str:
        report = self.report
        footer = [
            *format_usage_lines(report.usage),
            *map(localize, report.notes),
            translate(t"Report: {format_path(self.output_directory / 'matrix.md')}"),
        ]
        blocks = summarize_matrix(report), format_table_lines(report), list_rejection_reasons(report), footer
        return escape_control_characters(redact_secrets("\n\n".join("\n".join(lines) for lines in blocks if lines)))

    def _repr_html_(self) -> str:
        return redact_secrets(f'<div class="mathjax_ignore tex2jax_ignore">{self.build_document().html}</div>')


def load_matrix(source: MatrixResult | str | Path) -> MatrixResult:
    """Return `source` if it is a result, and otherwise the result in that directory or `matrix.json`."""
    if isinstance(source, MatrixResult):
        return source
    path = get_output_directory(source)
    file = path if path.is_file() else path / "matrix.json"
    if not file.is_file():
        raise InputError(f'There is no matrix at "{source}". Name a directory that contains matrix.json.')
    report = parse_versioned_json(
        file.read_bytes(),
        TypeAdapter(MatrixReport),
        location=format_path(file),
        max_format=MATRIX_FORMAT,
        fix="Run promptreg matrix again.",
    )
    return MatrixResult(report, file.parent)

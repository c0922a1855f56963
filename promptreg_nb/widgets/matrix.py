"""The matrix widget: the chart and the table, with the workbench of the selected candidate below them."""

from collections.abc import Callable
from typing import Any

from promptreg_nb.analysis.matrix.report import build_table_rows, summarize_matrix
from promptreg_nb.analysis.matrix.result import MatrixResult
from promptreg_nb.domain.run import Run
from promptreg_nb.reports.html import Html, render_element
from promptreg_nb.utils.i18n import get_language
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.widgets.base import BaseWidget, Payload, action
from promptreg_nb.widgets.chart_rendering import get_vega_script, render_svg_image
from promptreg_nb.widgets.explorer.widget import Explorer
from promptreg_nb.widgets.i18n import Language
from promptreg_nb.widgets.matrix_spec import build_matrix_spec


class _EmbeddedExplorer(Explorer):
    """A workbench with no Jupyter widget of its own. Its events go to `on_event`."""

    def __init__(self, run: Run, language: Language | None, on_event: Callable[[Payload], None]) -> None:
        super().__init__(run, language)
        self._on_event = on_event

    def emit_event(self, event: str, data: object = None) -> None:
        self._on_event({"event": event, "data": data})


class MatrixExplorer(BaseWidget):
    """The view of one matrix. `workbench` is that of the candidate that was clicked last, or None."""

    entry_module = "matrix.js"
    stylesheet = "explorer.css"

    def __init__(self, result: MatrixResult, language: Language | None = None) -> None:
        super().__init__(language or (None if result.report.language == "en" else result.report.language))
        self.result = result
        self.workbench: Explorer | None = None
        self._workbenches: dict[int, Explorer] = {}

    @action
    def get_overview(self, language: Language | None) -> Payload:
        report = self.result.report
        old_cells, *candidate_cells = build_table_rows(report)
        return {
            "suite": report.suite,
            "verdict": report.verdict,
            "summary": redact_secrets(summarize_matrix(report)),
            "spec": build_matrix_spec(report, language),
            "header": list(old_cells),
            "old": list(old_cells.values()),
            "rows": [
                {"cells": list(cells.values()), "verdict": row.verdict, "error": None if row.run else row.error}
                for row, cells in zip(report.rows, candidate_cells, strict=True)
            ],
        }

    @action
    def get_vega_script(self) -> str:
        return get_vega_script()

    @action
    def call_workbench(self, index: int, name: str, args: dict[str, Any]) -> str:
        """Call the action `name` of the workbench of the candidate `index`, and return its JSON response."""
        if index not in self._workbenches:
            self._workbenches[index] = _EmbeddedExplorer(
                self.result.load_run(index),
                self.language,
                lambda message: self.emit_event("workbench", message | {"index": index}),
            )
        self.workbench = self._workbenches[index]
        return self.workbench.handle_request({"id": None, "name": name, "args": args, "language": get_language()})

    def render_static_html(self) -> str:
        chart = render_svg_image(build_matrix_spec(self.result.report, self.language))
        return render_element("div", Html(self.result._repr_html_()), chart)

"""`pr.charts`: a run's Altair charts. `language` is "en" or "zh"."""

from pathlib import Path

import altair as alt
import pandas as pd

from promptreg_nb.domain.run import Run
from promptreg_nb.widgets import accuracy_specs, chart_specs
from promptreg_nb.widgets.chart_rendering import enable_offline_rendering
from promptreg_nb.widgets.facets import get_displayed_sides
from promptreg_nb.widgets.history_rows import build_history_rows
from promptreg_nb.widgets.i18n import Language
from promptreg_nb.widgets.vega_lite import Spec
lazy from promptreg_nb.analysis.matrix.result import MatrixResult, load_matrix
lazy from promptreg_nb.analysis.matrix.schema import Metric
lazy from promptreg_nb.widgets.matrix_spec import build_matrix_spec

__all__ = [
    "accuracy",
    "checks",
    "confusion",
    "cost",
    "dimensions",
    "history",
    "latency",
    "length",
    "matrix",
    "outcomes",
    "totals",
    "vetoes",
]


def outcomes(run: Run, language: Language = "en", most: int = chart_specs.MAX_CATEGORIES) -> alt.LayerChart:
    """Plot wins, ties and losses by category, for the `most` categories with the highest loss count."""
    return _to_layer_chart(chart_specs.build_outcomes_spec(run.report, language, most))


def vetoes(run: Run, language: Language = "en", most: int = chart_specs.MAX_RULES) -> alt.LayerChart:
    """Plot the old and new count of cases that violate each veto, for the `most` vetoes with the largest increase."""
    return _to_layer_chart(chart_specs.build_rules_spec(run.report, language, most, kind="veto"))


def checks(run: Run, language: Language = "en", most: int = chart_specs.MAX_RULES) -> alt.LayerChart:
    """Plot the old and new count of cases that fail each check, for the `most` checks with the largest increase."""
    return _to_layer_chart(chart_specs.build_rules_spec(run.report, language, most, kind="check"))


def accuracy(run: Run, language: Language = "en", most: int = accuracy_specs.MAX_FIELDS) -> alt.LayerChart:
    """Plot old and new accuracy on the expected answers, and on the `most` JSON fields with the largest drop."""
    return _to_layer_chart(accuracy_specs.build_accuracy_spec(run.report, language, most))


def confusion(run: Run, language: Language = "en", most: int = accuracy_specs.MAX_LABELS) -> alt.HConcatChart:
    """Plot the old and new confusion matrices of the `most` labels that are confused most often.

    A cell's tooltip lists its cases.
    """
    sides = get_displayed_sides(run.report)
    specs = [accuracy_specs.build_confusion_spec(run.report, language, most, side=side) for side in sides]
    return enable_offline_rendering(alt.HConcatChart.from_dict({"hconcat": specs}), "confusion")


def dimensions(run: Run, language: Language = "en") -> alt.LayerChart:
    """Plot the change in each rubric dimension, with its 95% interval."""
    return _to_layer_chart(chart_specs.build_dimensions_spec(run.report, language))


def totals(run: Run, language: Language = "en") -> alt.LayerChart:
    """Plot each case's old total against its new total. Cases with equal totals share one larger mark."""
    return _to_layer_chart(chart_specs.build_totals_spec(run.report, language))


def length(run: Run, language: Language = "en") -> alt.Chart:
    """Plot a histogram of old and new reply length."""
    return _build_histogram(run, language, "length")


def latency(run: Run, language: Language = "en") -> alt.Chart:
    """Plot a histogram of old and new reply latency."""
    return _build_histogram(run, language, "latency")


def cost(run: Run, language: Language = "en") -> alt.Chart:
    """Plot a histogram of old and new generation cost."""
    return _build_histogram(run, language, "cost")


def history(source: Run | str | Path | pd.DataFrame, language: Language = "en") -> alt.LayerChart:
    """Plot pass rate and mean score by version. `source` is a run, a suite or rows of `pr.history`.

    The lines break where the measurement conditions changed.
    """
    return _to_layer_chart(chart_specs.build_history_spec(build_history_rows(source), language))


def matrix(
    result: MatrixResult | str | Path, language: Language = "en", metric: Metric = "pass_rate"
) -> alt.LayerChart:
    """Plot each candidate's `metric` ("pass_rate" or "mean_score") against its cost, with intervals and the frontier.

    `result` is the result of `pr.matrix`, or its directory.
    """
    return _to_layer_chart(build_matrix_spec(load_matrix(result).report, language, metric))


def _build_histogram(run: Run, language: Language, measure: str) -> alt.Chart:
    spec = chart_specs.build_histogram_spec(run.report, language, measure=measure)
    return enable_offline_rendering(alt.Chart.from_dict(spec), spec["name"])


def _to_layer_chart(spec: Spec) -> alt.LayerChart:
    return enable_offline_rendering(alt.LayerChart.from_dict(spec), spec["name"])

"""Charts of a judge calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import altair as alt

from promptreg_nb.analysis.calibration.report import format_question
from promptreg_nb.analysis.calibration.result import CalibrationResult
from promptreg_nb.domain.calibration import CalibrationReport, Estimate, JudgeMetrics
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.reports.correction import MEASURE_LABELS, format_estimate
from promptreg_nb.utils.i18n import localize, translate, use_language
from promptreg_nb.utils.text import escape_control_characters
from promptreg_nb.widgets.chart_rendering import BLUE, GREY, ORANGE, SLATE, enable_offline_rendering
from promptreg_nb.widgets.i18n import Language
from promptreg_nb.widgets.vega_lite import CHART_WIDTH

_ROW_HEIGHT = 26


class _IntervalRow(NamedTuple):
    name: str
    estimate: Estimate
    color: str


def calibration_charts(found: CalibrationResult, language: Language | None = None) -> alt.VConcatChart | None:
    """Plot the corrected differences, the agreement with annotators, and the perturbation results.

    `found` is a result of `pr.calibrate`, and `language` is "en" or "zh", by default that of `found`.
    Return None if nothing was measured.
    """
    with use_language(language or found.language):
        return _build_charts(found.report)


def _build_charts(report: CalibrationReport) -> alt.VConcatChart | None:
    charts: list[alt.Chart | alt.LayerChart] = [
        *_build_correction_charts(report),
        *_build_kappa_charts(report),
        *(
            _build_perturbation_chart(judge)
            for judge in (report, *report.other_judges)
            if judge.check and judge.check.spoiled
        ),
    ]
    return enable_offline_rendering(alt.VConcatChart(vconcat=charts, spacing=28), "calibration") if charts else None


def _build_correction_charts(report: CalibrationReport) -> list[alt.LayerChart]:
    row_groups = [
        [
            _IntervalRow(translate("Judge only"), _to_point_estimate(correction.judge_only), ORANGE),
            _IntervalRow(translate("Labels only"), correction.labels_only, SLATE),
            _IntervalRow(translate("Corrected"), correction.corrected, BLUE),
        ]
        for correction in report.corrected
    ]
    # A shared domain makes the measures comparable.
    domain = _get_domain([row.estimate for rows in row_groups for row in rows])
    return [
        _build_interval_chart(
            localize(MEASURE_LABELS[correction.measure]), translate("New minus old"), rows, "+z.1f", domain
        )
        for correction, rows in zip(report.corrected, row_groups, strict=True)
    ]


def _build_kappa_charts(report: CalibrationReport) -> list[alt.LayerChart]:
    """Return at most one chart: for each question, the judges, then the annotator pair with the most shared items."""
    rows = []
    for question in ("winner", "passed"):
        raters = [(judge.name, getattr(judge, question), ORANGE) for judge in (report, *report.other_judges)]
        pairs = sorted((pair for pair in report.annotators if pair.question == question), key=lambda pair: -pair.n)
        # The agreement between annotators is the ceiling for a judge.
        raters += [(f"{pair.a} / {pair.b}", pair, SLATE) for pair in pairs[:1]]
        rows += [
            _IntervalRow(
                f"{format_question(question)}: {name}", Estimate(agreement.kappa, *agreement.kappa_interval), color
            )
            for name, agreement, color in raters
            if agreement.kappa is not None
        ]
    if not rows:
        return []
    domain = _get_domain([_to_point_estimate(1), *(row.estimate for row in rows)])
    return [
        _build_interval_chart(translate("Agreement with people"), translate("Kappa: 0 is chance"), rows, "z.2f", domain)
    ]


def _to_point_estimate(value: float) -> Estimate:
    return Estimate(value, value, value)


def _get_domain(estimates: Sequence[Estimate]) -> list[float]:
    """Return an axis domain that contains zero and all of `estimates`."""
    bounds = [0, *(bound for estimate in estimates for bound in (estimate.low, estimate.high))]
    return [min(bounds), max(bounds)] if any(bounds) else [-1, 1]


def _build_interval_chart(
    title: str, axis_title: str, rows: Sequence[_IntervalRow], format_spec: str, domain: list[float]
) -> alt.LayerChart:
    values = [
        {"name": escape_control_characters(name), "value": estimate.value, "low": estimate.low, "high": estimate.high}
        | {"colour": color, "figure": _format_interval(estimate, format_spec)}
        for name, estimate, color in rows
    ]
    base = alt.Chart({"values": values}).encode(y=_encode_row_name(), color=alt.Color("colour:N", scale=None))
    x = alt.X("low:Q", title=axis_title, scale=alt.Scale(domain=domain, padding=10)).axis(tickCount=6)
    layers = [
        alt.Chart({"values": [{}]}).mark_rule(color=GREY).encode(x=alt.datum(0)),
        base.mark_rule(strokeWidth=2).encode(x=x, x2="high:Q"),
        base.mark_point(filled=True, size=70, opacity=1).encode(x="value:Q"),
        base.mark_text(align="left", dx=8).encode(x=alt.value(CHART_WIDTH), text="figure:N"),
    ]
    return alt.LayerChart(layer=layers, title=_build_title(title), width=CHART_WIDTH, height=_ROW_HEIGHT * len(rows))


def _format_interval(estimate: Estimate, format_spec: str) -> str:
    if estimate.low < estimate.high:
        return format_estimate(estimate, format_spec)
    return format(estimate.value, format_spec)


def _build_perturbation_chart(judge: JudgeMetrics) -> alt.Chart:
    colors = {translate("The reply won"): BLUE, translate("Level"): GREY, translate("The copy won"): ORANGE}
    results = judge.check.spoiled if judge.check else []
    rows = [
        {"name": translate_keyword(result.how), "rank": rank, "index": index, "replies": count}
        for result in results
        for index, (rank, count) in enumerate(zip(colors, (result.above, result.level, result.below), strict=True))
    ]
    title = _build_title(f"{translate('A reply against its spoiled copy')}: {escape_control_characters(judge.name)}")
    scale = alt.Scale(domain=list(colors), range=list(colors.values()))
    chart = alt.Chart({"values": rows}, title=title, width=CHART_WIDTH, height=_ROW_HEIGHT * len(results))
    bars: alt.Chart = chart.mark_bar().encode(
        x=alt.X("replies:Q", title=translate("Replies")).axis(tickMinStep=1, tickCount=5),
        y=_encode_row_name(),
        color=alt.Color("rank:N", scale=scale, title=None).legend(orient="bottom"),
        order="index:Q",
    )
    return bars


def _build_title(text: str) -> alt.Title:
    return alt.Title(text, anchor="start", frame="group")


def _encode_row_name() -> alt.Y:
    return alt.Y("name:N", sort=None, title=None).axis(labelLimit=260, ticks=False, domain=False, labelPadding=6)

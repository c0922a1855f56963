"""The Vega-Lite spec of a matrix: quality against cost, with intervals and the Pareto frontier."""

from promptreg_nb.analysis.matrix.measurement import find_frontier
from promptreg_nb.analysis.matrix.report import format_estimate, format_side_name
from promptreg_nb.analysis.matrix.schema import MatrixReport, Measurement, Metric
from promptreg_nb.errors import InputError
from promptreg_nb.reports.formatting import format_cost
from promptreg_nb.utils.text import escape_control_characters
from promptreg_nb.widgets.chart_rendering import BLUE, GREY, ORANGE, SLATE, TEXT_COLOR, YELLOW
from promptreg_nb.widgets.i18n import Language, get_translator, translate_term
from promptreg_nb.widgets.vega_lite import (
    CHART_WIDTH,
    Rows,
    Spec,
    build_chart,
    build_mark,
    encode_quantity,
    encode_with_legend,
)

_HEIGHT = 280
# The colour and shape of each verdict, and of the old side.
_STYLES = {
    "pass": (BLUE, "circle"),
    "fail": (ORANGE, "triangle-down"),
    "inconclusive": (YELLOW, "square"),
    "old": (GREY, "diamond"),
}
# The cost axis is logarithmic if the highest cost exceeds the lowest by this factor.
_LOG_SCALE_RATIO = 10


def build_matrix_spec(report: MatrixReport, language: Language | None, metric: Metric = "pass_rate") -> Spec:
    """Return a scatter plot of `metric` against cost. A side that lacks either is named in the subtitle."""
    t = get_translator(language)
    titles = {"pass_rate": t("Pass rate"), "mean_score": t("Mean score")}
    if metric not in titles:
        raise InputError(f'metric: expected "pass_rate" or "mean_score", found "{metric}".')
    points = _list_points(report, metric, language)
    x = encode_quantity("cost", t("Cost of the replies, in US dollars"), **_build_cost_axis(points))
    # The margin above 100 keeps a point clear of the legend.
    min_quality = 10 * (min((point["low"] for point in points), default=0) // 10)
    y_scale = {"domain": [min_quality, 100 + (100 - min_quality) / 20], "nice": False}
    y = encode_quantity("quality", titles[metric], scale=y_scale, axis={"tickCount": 5})
    styles = {translate_term(key, language): style for key, style in _STYLES.items()}
    color = encode_with_legend("status", {name: style[0] for name, style in styles.items()})
    shape = encode_with_legend("status", {name: style[1] for name, style in styles.items()})
    color["legend"]["symbolOpacity"] = 1
    fields = {"name": t("Candidate"), "status": t("Verdict"), "estimate": titles[metric]}
    fields["cost_text"] = t("Cost")
    tooltip = [{"field": field, "type": "nominal", "title": title} for field, title in fields.items()]
    frontier_style = {"color": SLATE, "strokeWidth": 1, "aria": False}
    frontier = {"transform": [{"filter": "datum.on_frontier"}]}
    layers = [
        build_mark({"type": "line", "interpolate": "step-after", "strokeDash": [4, 3], **frontier_style}, x=x, y=y)
        | frontier,
        build_mark(
            {"type": "rule", "strokeWidth": 2, "opacity": 0.45, "aria": False},
            x=x,
            y=y | {"field": "low"},
            y2={"field": "high"},
            color=color,
        ),
        build_mark({"type": "point", "size": 420, "opacity": 1, **frontier_style}, x=x, y=y) | frontier,
        build_mark(
            {"type": "point", "filled": True, "size": 130, "opacity": 1},
            x=x,
            y=y,
            color=color,
            shape=shape,
            tooltip=tooltip,
        ),
        build_mark(
            {"type": "text", "align": "left", "dx": 13, "dy": 9, "color": TEXT_COLOR, "aria": False},
            x=x,
            y=y,
            text={"field": "label"},
        ),
    ]
    title, subtitle = t("Quality against cost"), _format_subtitle(report, points, language)
    return build_chart("matrix", title, subtitle, points, _HEIGHT, {"layer": layers}) | {"width": 2 * CHART_WIDTH}


def _list_points(report: MatrixReport, metric: Metric, language: Language | None) -> Rows:
    frontier = set(find_frontier(report.rows, report.cases, metric))
    old_label = translate_term("old", language)
    sides: list[tuple[Measurement, Spec]] = [(report.old, {"label": old_label, "status": old_label})]
    for index, row in enumerate(report.rows):
        fields = {
            "label": f"#{index + 1}{' ★' if index == report.recommended else ''}",
            "status": translate_term(row.verdict, language),
            "on_frontier": index in frontier,
            # charts.js makes a mark clickable if its datum has `tags`.
            "tags": [f"candidate:{index}"],
            "index": index,
        }
        sides.append((row, fields))
    return [
        fields
        | {"name": escape_control_characters(f"{fields['label']} {format_side_name(side)}")}
        | {"cost": side.cost, "cost_text": format_cost(side.cost), "quality": quality}
        | {
            "low": interval[0],
            "high": interval[1],
            "estimate": format_estimate(quality, interval, is_rate=metric == "pass_rate"),
        }
        for side, fields in sides
        if side.cost is not None
        and (quality := getattr(side, metric)) is not None
        and (interval := getattr(side, f"{metric}_interval"))
    ]


def _build_cost_axis(points: Rows) -> Spec:
    costs = [point["cost"] for point in points]
    axis = {"format": "$,.2~r", "tickCount": 6, "labelOverlap": True, "labelSeparation": 8}
    if costs and min(costs) > 0 and max(costs) > _LOG_SCALE_RATIO * min(costs):
        return {"scale": {"type": "log", "domain": [min(costs) / 1.3, max(costs) * 1.4], "nice": False}, "axis": axis}
    return {"scale": {"domain": [0, 1.1 * max(costs, default=0) or 1], "nice": False}, "axis": axis}


def _format_subtitle(report: MatrixReport, points: Rows, language: Language | None) -> str:
    t = get_translator(language)
    legend = t("With 95% confidence intervals. The frontier is circled, and ★ is recommended.")
    plotted = {point.get("index") for point in points}
    omitted = ", ".join(f"#{index + 1}" for index in range(len(report.rows)) if index not in plotted)
    if not omitted:
        return legend
    return legend + t(t" Not shown, for an unknown cost or quality: {omitted}.")

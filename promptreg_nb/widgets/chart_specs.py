"""A run's charts as Vega-Lite specs. The workbench renders them directly: importing Altair doubles its opening time.

A mark's `tags` are the filter that selects its cases (see facets.py).
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median

from promptreg_nb.domain.keywords import translate_category
from promptreg_nb.domain.report import Report
from promptreg_nb.utils.i18n import use_language
from promptreg_nb.utils.text import escape_control_characters
from promptreg_nb.widgets.accuracy_specs import build_accuracy_spec, build_confusion_spec
from promptreg_nb.widgets.chart_rendering import BLUE, GREY, ORANGE, PURPLE, SLATE, TEXT_COLOR, YELLOW
from promptreg_nb.widgets.facets import (
    OUTCOMES,
    Bins,
    Facets,
    get_displayed_cases,
    get_displayed_sides,
    get_violated_rule_ids,
    list_measures,
)
from promptreg_nb.widgets.i18n import Language, get_translator, translate_term
from promptreg_nb.widgets.rule_names import RuleNames
from promptreg_nb.widgets.vega_lite import (
    CHART_HEIGHT,
    CHART_WIDTH,
    Rows,
    Spec,
    build_chart,
    build_mark,
    encode_case_count,
    encode_quantity,
    encode_row_label,
    encode_tooltip,
    encode_with_legend,
    get_bar_chart_height,
)

MAX_CATEGORIES, MAX_RULES = 12, 8
_OUTCOME_COLORS = {"loss": ORANGE, "both_vetoed": PURPLE, "error": YELLOW, "tie": GREY, "win": BLUE}
_STATE_COLORS = {"vetoed": PURPLE, "failed": ORANGE, "passed": BLUE}
_SHAPES = {"loss": "triangle-down", "both_vetoed": "cross", "error": "square", "tie": "circle", "win": "triangle-up"}
_GUIDE_STYLE = {"color": SLATE, "strokeDash": [3, 3], "strokeWidth": 1, "aria": False}
# The title and the axis title, each in English and Chinese.


def build_outcomes_spec(report: Report, language: Language | None, limit: int = MAX_CATEGORIES) -> Spec:
    """Return stacked bars of outcomes for the `limit` categories with the most losses."""
    t = get_translator(language)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case in get_displayed_cases(report):
        counts[case.category][case.outcome] += 1
    failures = ("vetoed", "failed") if report.new_alone else ("loss",)
    categories = sorted(counts, key=lambda name: (-sum(counts[name][key] for key in failures), -counts[name].total()))
    rows = [row for category in categories[:limit] for row in _build_stack_rows(category, counts[category], language)]
    max_count = max((row["end"] for row in rows), default=1)
    bars = build_mark(
        {"type": "bar", "height": {"band": 0.78}},
        x=encode_case_count("start", max_count, language) | {"scale": {"domain": [0, max_count], "nice": False}},
        x2={"field": "end"},
        y=encode_row_label("category"),
        color=_encode_outcome(rows, _OUTCOME_COLORS | _STATE_COLORS, language),
        tooltip=encode_tooltip(language, "category", "outcome", "cases"),
    )
    colors = [{"test": "datum.is == 'tie'", "value": TEXT_COLOR}, {"test": "datum.is == 'error'", "value": "black"}]
    labels = build_mark(
        {"type": "text", "fontSize": 11, "aria": False},
        x=encode_quantity("middle"),
        y=encode_row_label("category"),
        text=encode_quantity("cases"),
        color={"condition": colors, "value": "white"},
    )
    labels["transform"] = [{"filter": f"datum.cases >= {max_count * (0.02 + 0.02 * len(str(max_count)))}"}]
    title = t("Outcomes by category") if report.new_alone else t("Outcomes by category", "comparison")
    subtitle = _format_truncation_note(limit, len(categories), language)
    height = get_bar_chart_height(len(categories[:limit]))
    return build_chart("outcomes", title, subtitle, rows, height, {"layer": [bars, labels]})


def _build_stack_rows(category: str, counts: Counter[str], language: Language | None) -> Rows:
    with use_language(language):
        label = escape_control_characters(translate_category(category))
    rows: Rows = []
    start = 0
    for outcome in OUTCOMES:
        if count := counts[outcome]:
            rows.append(
                {"category": label, "outcome": translate_term(outcome, language)}
                | {"is": outcome, "start": start, "middle": start + count / 2, "end": start + count}
                | {"cases": count, "tags": [f"category:{category}", f"outcome:{outcome}"]}
            )
            start += count
    return rows


def build_rules_spec(report: Report, language: Language | None, limit: int = MAX_RULES, *, kind: str) -> Spec:
    """Return diverging bars of violations, old left and new right, for `limit` rules of `kind` ("veto" or "check")."""
    t, sides = get_translator(language), get_displayed_sides(report)
    counts = {
        side: Counter(rule for case in report.cases for rule in get_violated_rule_ids(case, side, kind))
        for side in sides
    }
    old, new = counts.get("old", Counter()), counts["new"]
    rule_ids = sorted(old | new, key=lambda rule: (old[rule] - new[rule], -new[rule], rule))
    rows: Rows = [
        {"rule": name, "side": translate_term(side, language), "cases": counts[side][rule]}
        | {"tags": [f"{kind}.{side}:{rule}"]}
        | {"end": -old[rule] if side == "old" else new[rule], "away": -1 if side == "old" else 1}
        for rule, name in _get_unique_rule_names(report, rule_ids[:limit], language).items()
        for side in sides
    ]
    ends = [0, *(row["end"] for row in rows)]
    # The padding fits the count labels.
    scale = {"domain": [min(ends), max(*ends, 1)], "nice": False, "padding": 8 + 7 * len(str(max(map(abs, ends))))}
    position = {
        "x": encode_quantity("end", scale=scale, axis=None),
        "y": encode_row_label("rule", labelLimit=180, labelPadding=14),
    }
    bars = build_mark(
        {"type": "bar", "height": {"band": 0.7}},
        color=_encode_side(report, PURPLE if kind == "veto" else ORANGE, language),
        tooltip=encode_tooltip(language, "rule", "side", "cases"),
        x2={"datum": 0},
        **position,
    )
    alignment = {"align": {"expr": "datum.away < 0 ? 'right' : 'left'"}, "dx": {"expr": "5 * datum.away"}}
    label_mark = {"type": "text", "color": TEXT_COLOR, "aria": False, **alignment}
    labels = build_mark(label_mark, text=encode_quantity("cases"), **position)
    zero_line = build_mark({"type": "rule", "color": SLATE, "aria": False}, x={"datum": 0})
    zero_line["data"] = {"values": [{}]}
    title = t("Vetoes by rule") if kind == "veto" else t("Failed checks")
    height = get_bar_chart_height(len(rule_ids[:limit]))
    if not rule_ids:
        return build_chart(kind, title, t("None"), rows, height, {"layer": [labels]})
    subtitle = _format_truncation_note(limit, len(rule_ids), language) or t("Number of cases")
    return build_chart(kind, title, subtitle, rows, height, {"layer": [bars, labels, zero_line]})


def _get_unique_rule_names(report: Report, rule_ids: list[str], language: Language | None) -> dict[str, str]:
    """Return display names by id. Rules with equal names would share a chart row, so they keep their ids."""
    with use_language(language or "en"):
        names = list(map(RuleNames(report).get_name, rule_ids))
    return {
        rule_id: escape_control_characters(name if names.count(name) == 1 else rule_id)
        for rule_id, name in zip(rule_ids, names, strict=True)
    }


def build_dimensions_spec(report: Report, language: Language | None) -> Spec:
    """Return each rubric dimension's change, with its confidence interval."""
    t = get_translator(language)
    colors = {t("Worse"): ORANGE, t("Not significant"): SLATE, t("Better"): BLUE}
    rows: Rows = []
    for dimension in report.dimensions:
        change, low, high = dimension.change.change, dimension.change.low, dimension.change.high
        rows.append(
            {"dimension": escape_control_characters(dimension.id), "middle": change, "low": low, "high": high}
            | {"mean": f"{dimension.mean.old:.2f} → {dimension.mean.new:.2f}"}
            | {"change": f"{change:+.2f} ({low:+.2f}, {high:+.2f})"}
            | {"reading": list(colors)[1 + (low > 0) - (high < 0)]}
            | {"tags": [f"{'fell' if change < 0 else 'rose'}:{dimension.id}"]}
        )
    extent = 1.1 * max((abs(row[bound]) for row in rows for bound in ("low", "high")), default=0) or 1
    x = encode_quantity("low", t("New minus old"), scale={"domain": [-extent, extent]}, axis={"tickCount": 5})
    tooltip = encode_tooltip(language, "dimension", "mean", "change")
    encoding = {"y": encode_row_label("dimension"), "color": encode_with_legend("reading", colors), "tooltip": tooltip}
    layers = [
        build_mark({"type": "rule", **_GUIDE_STYLE}, x=encode_quantity("zero")) | {"data": {"values": [{"zero": 0}]}},
        build_mark({"type": "rule", "strokeWidth": 3, "strokeCap": "round"}, x=x, x2={"field": "high"}, **encoding),
        build_mark({"type": "circle", "size": 130, "opacity": 1}, x=encode_quantity("middle"), **encoding),
    ]
    title = t("Change by dimension")
    subtitle = t("With 95% confidence intervals") if rows else t("Nothing was scored")
    height = max(get_bar_chart_height(len(rows)), CHART_HEIGHT)
    return build_chart("dimensions", title, subtitle, rows, height, {"layer": layers})


def build_totals_spec(report: Report, language: Language | None) -> Spec:
    """Return a scatter plot of old against new totals."""
    t, facets = get_translator(language), Facets(report)
    counts = Counter(
        (*point, case.outcome) for case in get_displayed_cases(report) if (point := facets.get_totals_point(case))
    )
    # Ties and large marks are rendered first, so that they hide no other mark.
    rows = [
        {"old": old, "new": new, "is": outcome, "outcome": translate_term(outcome, language), "cases": count}
        | {"tags": [f"totals:{old} → {new}", f"outcome:{outcome}"]}
        for (old, new, outcome), count in sorted(counts.items(), key=lambda item: (item[0][2] != "tie", -item[1]))
    ]
    axis = {"scale": {"domain": [0, 100], "padding": 8, "nice": False}, "axis": {"values": [0, 25, 50, 75, 100]}}
    size_scale = {"domain": [1, max([4, *counts.values()])], "range": [110, 380], "zero": False}
    points = build_mark(
        {"type": "point", "filled": True, "opacity": 0.85},
        x=encode_quantity("old", t("Old score"), **axis),
        y=encode_quantity("new", t("New score"), **axis),
        size=encode_quantity("cases", scale=size_scale, legend=None),
        color=_encode_outcome(rows, _OUTCOME_COLORS | {"tie": SLATE}, language),
        shape=_encode_outcome(rows, _SHAPES, language),
        tooltip=encode_tooltip(language, "old", "new", "outcome", "cases"),
    )
    diagonal = build_mark({"type": "line", **_GUIDE_STYLE}, x=encode_quantity("at"), y=encode_quantity("at"))
    diagonal["data"] = {"values": [{"at": 0}, {"at": 100}]}
    title, subtitle = t("Scores, case by case"), t("Below the line is worse")
    return build_chart("totals", title, subtitle, rows, CHART_HEIGHT, {"layer": [diagonal, points]})


def build_histogram_spec(report: Report, language: Language | None, *, measure: str) -> Spec:
    """Return a histogram of `measure` ("length", "latency" or "cost"), with one series for each side."""
    t, sides = get_translator(language), get_displayed_sides(report)
    title, axis_title = _get_histogram_titles(measure, language)
    series = [list_measures(report, side, measure) for side in sides]
    bins, bar_width = Bins.from_values([value for values in series for value in values]), 0.84 / len(sides)
    rows: Rows = [
        {"from": (index + offset) * bins.width, "to": (index + offset + bar_width) * bins.width}
        | {"range": bins.format_label(index), "side": translate_term(side, language), "cases": count}
        | {"tags": [f"{measure}.{side}:{bins.format_label(index)}"]}
        for side, values, offset in zip(sides, series, (0.08, 0.5), strict=False)
        for index, count in sorted(Counter(map(bins.get_index, values)).items())
    ]
    edges = [round(index * bins.width, 12) for index in range(bins.first_index, bins.last_index + 2)]
    axis = {"values": edges, "grid": False, "labelSeparation": 6, "format": ",.6~r"}
    if bins.has_overflow:
        axis |= {"values": edges[:-1], "labelExpr": f"datum.label + (datum.value == {edges[-2]} ? '+' : '')"}
    scale = {"domain": [edges[0], edges[-1]], "nice": False, "zero": False}
    bars = build_mark(
        {"type": "bar", "cornerRadiusTopLeft": 2, "cornerRadiusTopRight": 2},
        x=encode_quantity("from", axis_title, axis=axis, scale=scale),
        x2={"field": "to"},
        y=encode_case_count("cases", max((row["cases"] for row in rows), default=1), language),
        y2={"datum": 0},
        color=_encode_side(report, SLATE, language),
        tooltip=encode_tooltip(language, "range", "side", "cases"),
    )
    medians = " → ".join(f"{float(f'{median(values):.3g}'):g}" if values else "?" for values in series)
    subtitle = f"{t('Median')} {medians}" if rows else t("Not known for these replies")
    return build_chart(measure, title, subtitle, rows, CHART_HEIGHT, bars)


def build_history_spec(runs: Rows, language: Language | None) -> Spec:
    """Return lines of pass rate and mean total by version. `runs` is a result of `build_history_rows`."""
    t = get_translator(language)
    metric_labels = {"pass_rate": t("Pass rate"), "mean_score": t("Mean score")}
    rows = [
        {"version": f"{number}. {escape_control_characters(run['name'])}"}
        | {"note": escape_control_characters(run["note"] or "–")}
        | {"figure": label, "value": round(run[metric], 1), "conditions": run["conditions"]}
        for number, run in enumerate(runs, 1)
        for metric, label in metric_labels.items()
        if run[metric] is not None
    ]
    first_versions = {row["conditions"]: row["version"] for row in reversed(rows)}
    breaks = [{"version": version} for version in first_versions.values() if version != rows[0]["version"]]
    scale = {"domain": list(dict.fromkeys(row["version"] for row in rows))}
    axis = {"labelAngle": 0, "labelOverlap": True, "labelLimit": 110}
    x = {"field": "version", "type": "ordinal", "title": None, "scale": scale, "axis": axis}
    encoding = {
        "x": x,
        "y": encode_quantity("value", title=None, scale={"domain": [0, 100]}, axis={"tickCount": 5}),
        "color": encode_with_legend("figure", dict(zip(metric_labels.values(), (BLUE, SLATE), strict=True))),
    }
    shape = encode_with_legend("figure", dict(zip(metric_labels.values(), ("circle", "square"), strict=True)))
    tooltip = encode_tooltip(language, "version", "note", "value")
    layers = [
        build_mark({"type": "rule", **_GUIDE_STYLE}, x=x | {"bandPosition": 0}) | {"data": {"values": breaks}},
        build_mark({"type": "line"}, detail={"field": "conditions", "type": "nominal"}, **encoding),
        build_mark(
            {"type": "point", "filled": True, "size": 70, "opacity": 1}, shape=shape, tooltip=tooltip, **encoding
        ),
    ]
    title = t("The prompt's history")
    note = t("The lines break where the cases, rules, rubric or judge changed")
    spec = build_chart("history", title, note if breaks else "", rows, CHART_HEIGHT, {"layer": layers})
    return spec | {"width": 2 * CHART_WIDTH}


def _format_truncation_note(limit: int, count: int, language: Language | None) -> str:
    t = get_translator(language)
    note = t(t"The worst {limit} of {count:,}")
    return note if count > limit else ""


def _encode_outcome(rows: Rows, styles: dict[str, str], language: Language | None) -> Spec:
    outcomes = sorted({row["is"] for row in rows}, key=OUTCOMES.index)
    return encode_with_legend("outcome", {translate_term(outcome, language): styles[outcome] for outcome in outcomes})


def _encode_side(report: Report, new_color: str, language: Language | None) -> Spec:
    colors = {"old": GREY, "new": new_color}
    sides = get_displayed_sides(report)
    return encode_with_legend("side", {translate_term(side, language): colors[side] for side in sides})


# By chart name, with the default limits.
SPEC_BUILDERS: dict[str, Callable[[Report, Language | None], Spec]] = {
    "outcomes": build_outcomes_spec,
    "vetoes": partial(build_rules_spec, kind="veto"),
    "checks": partial(build_rules_spec, kind="check"),
    "accuracy": build_accuracy_spec,
    "confusion_old": partial(build_confusion_spec, side="old"),
    "confusion_new": partial(build_confusion_spec, side="new"),
    "dimensions": build_dimensions_spec,
    "totals": build_totals_spec,
    **{measure: partial(build_histogram_spec, measure=measure) for measure in ("length", "latency", "cost")},
}


def _get_histogram_titles(measure: str, language: Language | None) -> tuple[str, str]:
    """Return the title of the chart of `measure`, and that of its axis."""
    t = get_translator(language)
    return {
        "length": (t("Length"), t("Characters")),
        "latency": (t("Latency"), t("Seconds")),
        "cost": (t("Cost"), t("US dollars per 1,000 replies")),
    }[measure]

"""The charts of expected answers as Vega-Lite specs: accuracy by field, and the confusion matrices."""

from collections import Counter

from promptreg_nb.domain.accuracy import Classification, ConfusionCell
from promptreg_nb.domain.comparison import SIDES, SideName
from promptreg_nb.domain.expected import EXPECTED_RULE
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.report import Report
from promptreg_nb.utils.text import escape_control_characters, format_decimal, format_percent
from promptreg_nb.widgets.chart_rendering import BLUE, GREY, ORANGE, SLATE, TEXT_COLOR
from promptreg_nb.widgets.facets import format_confusion_tag, get_displayed_sides
from promptreg_nb.widgets.i18n import Language, get_translator, translate_term
from promptreg_nb.widgets.vega_lite import (
    Rows,
    Spec,
    build_chart,
    build_mark,
    encode_quantity,
    encode_row_label,
    encode_with_legend,
)

MAX_FIELDS, MAX_LABELS = 12, 12


def build_accuracy_spec(report: Report, language: Language | None, limit: int = MAX_FIELDS) -> Spec:
    """Return old and new bars of accuracy, and of the rates of the `limit` fields with the largest drop."""
    t, sides = get_translator(language), get_displayed_sides(report)
    fields = report.accuracy.fields if report.accuracy else {}
    overall_name = t("(all fields)") if fields else t("Accuracy")
    rates = [(overall_name, "", report.accuracy.overall)] if report.accuracy else []
    rates += [(escape_control_characters(name), name, rate) for name, rate in list(fields.items())[:limit]]
    rows: Rows = [
        {"field": title, "side": translate_term(side, language), "rate": float(format_decimal(match_rate.rate[side]))}
        | {"tags": [f"check.{side}:{EXPECTED_RULE}:{name}" if name else f"answer.{side}:wrong"]}
        for title, name, match_rate in rates
        for side in sides
    ]
    colors = {translate_term(side, language): {"old": GREY, "new": BLUE}[side] for side in sides}
    scale = {"domain": [0, 115], "nice": False}
    position = {
        "x": encode_quantity("rate", None, scale=scale, axis={"values": [0, 25, 50, 75, 100], "domain": False}),
        "y": encode_row_label("field"),
        "yOffset": {"field": "side", "type": "nominal", "sort": None},
    }
    tooltip = _encode_tooltip({"field": t("Field"), "side": t("Side"), "rate": "%"})
    layers = [
        # A track of full length, so that a rate of 0 can be clicked too.
        build_mark(
            {"type": "bar", "color": SLATE, "fillOpacity": 0.08},
            **position | {"x": {"datum": 100, "type": "quantitative"}},
            tooltip=tooltip,
        ),
        build_mark({"type": "bar"}, color=encode_with_legend("side", colors), tooltip=tooltip, **position),
        build_mark(
            {"type": "text", "color": TEXT_COLOR, "align": "left", "dx": 4, "fontSize": 11, "aria": False},
            text=encode_quantity("rate"),
            **position,
        ),
    ]
    title = t("Accuracy by field") if fields else t("Accuracy")
    subtitle = t("Percent") if rows else t("No expected answer was checked")
    if len(fields) > limit:
        subtitle = t(t"The worst {limit} of {len(fields):,}")
    return build_chart("accuracy", title, subtitle, rows, max(36 * len(rates), 60), {"layer": layers})


def build_confusion_spec(report: Report, language: Language | None, limit: int = MAX_LABELS, *, side: SideName) -> Spec:
    """Return the confusion matrix of `side`, for the `limit` labels that are confused most often."""
    t, classification = get_translator(language), report.classification
    no_label = t("(no label)")
    labels = _select_labels(classification, limit) if classification else []
    cells = {name: _select_cells(classification, name, labels) if classification else [] for name in SIDES}
    rows: Rows = [
        {"expected": escape_control_characters(cell.expected), "count": cell.count}
        | {"predicted": no_label if cell.predicted is None else escape_control_characters(cell.predicted)}
        | {"correct": cell.expected == cell.predicted, "case_ids": _format_case_ids(cell)}
        | {"tags": [f"confusion.{side}:{format_confusion_tag(cell)}"]}
        for cell in cells[side]
    ]
    # Both sides have the same axes and colour scale, so that their cells can be compared.
    all_cells = [*cells["old"], *cells["new"]]
    names = list(map(escape_control_characters, labels))
    columns = [*names, no_label] if any(cell.predicted is None for cell in all_cells) else names
    position = {
        "x": _encode_labels("predicted", t("Reply"), columns, labelAngle=-35 if len(columns) > 3 else 0),
        "y": _encode_labels("expected", t("Expected answer"), names),
    }
    max_count = max((cell.count for cell in all_cells), default=1)
    titles = {"expected": t("Expected answer"), "predicted": t("Reply")}
    rectangles = build_mark(
        {"type": "rect", "cornerRadius": 2},
        color={"condition": {"test": "datum.correct", "value": BLUE}, "value": ORANGE},
        fillOpacity=encode_quantity("count", scale={"domain": [0, max_count], "range": [0.2, 0.7]}, legend=None),
        tooltip=_encode_tooltip(titles | {"count": t("Replies"), "case_ids": t("Cases")}),
        **position,
    )
    counts = build_mark({"type": "text", "color": TEXT_COLOR, "aria": False}, text=encode_quantity("count"), **position)
    title = t(t"Confusion matrix, {translate_keyword(side)}")
    subtitle = _format_subtitle(classification, side, limit, language)
    height = max(28 * len(labels), min(44 * len(labels), 160), 44)
    return build_chart(f"confusion_{side}", title, subtitle, rows, height, {"layer": [rectangles, counts]})


def _select_labels(classification: Classification, limit: int) -> list[str]:
    """Return the labels of the largest wrong cells, at most `limit`, in the order of `classification.labels`."""
    counts: Counter[tuple[str, str | None]] = Counter()
    for cell in (*classification.new.confusion, *classification.old.confusion):
        if cell.predicted != cell.expected:
            counts[cell.expected, cell.predicted] += cell.count
    confused_labels = (label for pair, _ in counts.most_common() for label in pair if label is not None)
    selected = set(list(dict.fromkeys([*confused_labels, *classification.labels]))[:limit])
    return [label for label in classification.labels if label in selected]


def _select_cells(classification: Classification, side: SideName, labels: list[str]) -> list[ConfusionCell]:
    columns = {*labels, None}
    return [cell for cell in classification[side].confusion if {cell.expected, cell.predicted} <= columns]


def _format_case_ids(cell: ConfusionCell) -> str:
    return escape_control_characters(", ".join(cell.case_ids[:10])) + (", …" if len(cell.case_ids) > 10 else "")


def _format_subtitle(
    classification: Classification | None, side: SideName, limit: int, language: Language | None
) -> str:
    t = get_translator(language)
    if classification is None:
        return t("The expected answers are not labels")
    accuracy, macro_f1, count = classification[side].accuracy, classification[side].macro_f1, len(classification.labels)
    text = t(t"Accuracy {format_percent(accuracy)}, macro F1 {macro_f1:.2f}")
    return text + (t(t"; {limit} of {count:,} labels") if count > limit else "")


def _encode_labels(field: str, title: str, labels: list[str], **axis_properties: int) -> Spec:
    axis = {"labelLimit": 110, "ticks": False, "domain": False, "grid": True, "tickBand": "extent", **axis_properties}
    scale = {"domain": labels, "paddingInner": 0.06, "paddingOuter": 0.03}
    return {"field": field, "type": "nominal", "title": title, "scale": scale, "axis": axis}


def _encode_tooltip(titles: dict[str, str]) -> list[Spec]:
    return [{"field": field, "type": "nominal", "title": title} for field, title in titles.items()]

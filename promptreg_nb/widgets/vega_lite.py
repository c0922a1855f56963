"""Builders for parts of a Vega-Lite spec."""

from typing import Any

from promptreg_nb.widgets.i18n import Language, translate_term

type Spec = dict[str, Any]
type Rows = list[dict[str, Any]]

CHART_WIDTH, CHART_HEIGHT = 360, 180


def build_chart(name: str, title: str, subtitle: str, rows: Rows, height: int, marks: Spec) -> Spec:
    heading = {"text": title, "subtitle": subtitle, "anchor": "start"}
    return {"name": name, "title": heading, "data": {"values": rows}, "width": CHART_WIDTH, "height": height, **marks}


def build_mark(mark: Spec, **encoding: object) -> Spec:
    return {"mark": mark, "encoding": encoding}


def get_bar_chart_height(row_count: int) -> int:
    """Return a height in pixels that gives each row between 26 and 44."""
    return max(26 * row_count, min(44 * row_count, 140), 44)


def encode_quantity(field: str, title: str | None = "", **properties: object) -> Spec:
    """Return a quantitative channel. `title` "" keeps the default title, and None removes it."""
    return {"field": field, "type": "quantitative", **({} if title == "" else {"title": title}), **properties}


def encode_case_count(field: str, max_count: int, language: Language | None) -> Spec:
    # By default, Vega puts a tick at 1.5 and labels it 2.
    ticks = {"values": list(range(max_count + 1))} if max_count <= 5 else {"tickCount": 5}
    return encode_quantity(field, translate_term("cases", language), axis={**ticks, "format": ",d"})


def encode_row_label(field: str, **axis_properties: int) -> Spec:
    axis = {"labelLimit": 150, "ticks": False, "domain": False, "labelPadding": 6, **axis_properties}
    return {"field": field, "type": "nominal", "sort": None, "title": None, "axis": axis}


def encode_tooltip(language: Language | None, *fields: str) -> list[Spec]:
    return [{"field": field, "type": "nominal", "title": translate_term(field, language)} for field in fields]


def encode_with_legend(field: str, styles: dict[str, str]) -> Spec:
    """Return a nominal channel. `styles` maps each value of `field` to a colour or a shape."""
    scale = {"domain": list(styles), "range": list(styles.values())}
    return {"field": field, "type": "nominal", "title": None, "scale": scale, "legend": {"orient": "top"}}

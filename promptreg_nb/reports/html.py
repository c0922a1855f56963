"""The HTML builder. Every string is escaped unless it is `Html`."""

import html
from collections.abc import Iterable

from promptreg_nb.utils.text import escape_control_characters, format_cell

_CELL_STYLE = "text-align:left;vertical-align:top;white-space:pre-wrap;max-width:40em"


class Html(str):
    """Markup that is already escaped."""

    __slots__ = ()


def render_element(name: str, *children: object, style: str = "") -> Html:
    """Return the element `name` with `children`. A child is escaped unless it is `Html`, and None is omitted."""
    inner = "".join(
        child if isinstance(child, Html) else html.escape(escape_control_characters(format_cell(child)))
        for child in children
        if child is not None
    )
    # Without the classes, Jupyter would typeset "$5 or $10" as maths.
    attributes = ' class="mathjax_ignore tex2jax_ignore"' if name in ("div", "table", "p") else ""
    attributes += f' style="{html.escape(style)}"' if style else ""
    return Html(f"<{name}{attributes}>{inner}</{name}>")


def render_html_table(
    header: Iterable[object], rows: Iterable[Iterable[object]], cell_style: str = _CELL_STYLE
) -> Html:
    head = render_element("tr", *(render_element("th", cell, style=cell_style) for cell in header))
    body = (render_element("tr", *(render_element("td", cell, style=cell_style) for cell in row)) for row in rows)
    return render_element(
        "table", render_element("thead", head), render_element("tbody", *body), style="table-layout:auto;margin-left:0"
    )

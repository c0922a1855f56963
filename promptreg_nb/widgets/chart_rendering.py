"""The chart palette, and offline rendering of Vega-Lite specs."""

import base64
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_data_dir
lazy import altair as alt
lazy import vl_convert

from promptreg_nb.reports.html import Html
from promptreg_nb.utils.files import write_atomically

# Based on the Okabe-Ito palette for colour-blind readers. Each is legible on light and dark backgrounds.
BLUE, ORANGE, PURPLE, YELLOW, GREY, SLATE = "#2b86c9", "#dd6b20", "#b04f8f", "#e3c33a", "#b4bac4", "#6b7482"
# explorer.css replaces this with the theme's text colour.
TEXT_COLOR = "#1b1f27"
_NAME_PREFIX = "promptreg_"
# In an image, the media query follows the `color-scheme` of the embedding page, which JupyterLab sets from its theme.
# The selectors match Vega's default colours and the palette's greys. The background stays opaque for other viewers.
_DARK_THEME_STYLE = f"""<style>@media (prefers-color-scheme: dark) {{
svg.marks > rect[fill="white"] {{ fill: #15171b }}
svg.marks text:is([fill="#000"], [fill="{TEXT_COLOR}"]) {{ fill: #e6e8ec }}
svg.marks .role-legend-symbol :is([fill="black"], [fill="#000"]) {{ fill: #e6e8ec }}
svg.marks [stroke="#ddd"] {{ stroke: #343943 }}
svg.marks [fill="{GREY}"] {{ fill: #4b525f }}
svg.marks [fill="{SLATE}"] {{ fill: #c3c8d0 }}
svg.marks [stroke="{SLATE}"] {{ stroke: #c3c8d0 }}
}}</style>"""


def render_svg(spec: dict[str, Any]) -> str:
    """Return `spec` as an SVG document that follows the viewer's light or dark theme."""
    return vl_convert.vegalite_to_svg(spec).removesuffix("</svg>") + f"{_DARK_THEME_STYLE}</svg>"


def render_svg_image(spec: dict[str, Any]) -> Html:
    """Return `spec` as an `<img>` element, since Jupyter strips inline SVG from an untrusted notebook."""
    encoded_svg = base64.b64encode(render_svg(spec).encode()).decode()
    return Html(f'<img src="data:image/svg+xml;base64,{encoded_svg}" style="vertical-align:top;margin:6px">')


def enable_offline_rendering[Chart: alt.TopLevelMixin](chart: Chart, name: str) -> Chart:
    """Return `chart`, named so that a notebook renders it as SVG. Altair's default renderer uses a CDN."""
    if alt.renderers.active == "default":
        default_renderer = alt.renderers.get()
        assert default_renderer

        def render_spec(spec: dict[str, Any], **options: Any) -> Any:
            if _contains_promptreg_chart(spec):
                return {"image/svg+xml": render_svg(spec)}
            return default_renderer(spec, **options)

        alt.renderers.register("promptreg", render_spec)
        alt.renderers.enable("promptreg")
    return chart.properties(name=_NAME_PREFIX + name)


def _contains_promptreg_chart(spec: dict[str, Any]) -> bool:
    children = (child for key in ("layer", "hconcat", "vconcat", "concat") for child in spec.get(key, ()))
    return spec.get("name", "").startswith(_NAME_PREFIX) or any(map(_contains_promptreg_chart, children))


@cache
def get_vega_script() -> str:
    """Return Vega as one script that sets `promptregVegaEmbed`. It is cached on disk: bundling takes over a second."""
    cache_path = Path(jupyter_data_dir()) / "promptreg" / f"vega-{version('vl-convert-python')}.js"
    if cache_path.is_file():
        return cache_path.read_text(encoding="utf-8")
    script = vl_convert.javascript_bundle("globalThis.promptregVegaEmbed = vegaEmbed;")
    # The cache is optional, and its directory may be read-only.
    with suppress(OSError):
        write_atomically(cache_path, script)
    return script

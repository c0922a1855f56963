"""`report.html`: the workbench as one file that needs no Python and no network."""

import base64
import hashlib
from collections.abc import Iterable
from pathlib import Path

import nbformat
from nbconvert import HTMLExporter

from promptreg_nb.domain.run import Run
from promptreg_nb.reports.html import render_element
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.i18n import Language, Translatable, localize, use_language
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.widgets.assets import build_loader_script, collect_modules, read_assets
from promptreg_nb.widgets.base import Payload
from promptreg_nb.widgets.chart_rendering import get_vega_script
from promptreg_nb.widgets.explorer.widget import Explorer, build_list_row
from promptreg_nb.widgets.i18n import LANGUAGES, translate_term
from promptreg_nb.widgets.serialization import map_translatable, to_json

_ENTRY_MODULE = "report.js"
# Keep in sync with report.js.
_TEXT_KEY = "$text"
_SOURCES_EXPRESSION = 'JSON.parse(document.getElementById("modules").textContent)'


def write_html(run: Run, path: Path) -> None:
    explorer = Explorer(run)
    # `write_atomically` redacts the page, and the policy's hash must match the script as it is written.
    loader_script = redact_secrets(build_loader_script(_ENTRY_MODULE, _SOURCES_EXPRESSION))
    with use_language(run.report.language):
        static_view = explorer.render_static_verdict() + explorer.render_static_cases()
    body = [
        f"<noscript>{static_view}</noscript>",
        '<div id="workbench"></div>',
        _embed_json("run", _build_run_data(explorer)),
        _embed_json("modules", collect_modules(_ENTRY_MODULE)),
        _embed_json("vega", get_vega_script()),
        f'<script type="module">{loader_script}</script>',
    ]
    cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", {"text/html": "\n".join(body)})])
    title = f"{run.report.suite}: {translate_term(run.verdict, run.report.language)} · promptreg"
    resources = {
        "language": run.report.language,
        "title": render_element("title", title),
        "styles": read_assets("theme.css", "transcript.css", explorer.stylesheet, "report.css"),
        "script_hash": "sha256-" + base64.b64encode(hashlib.sha256(loader_script.encode()).digest()).decode(),
    }
    exporter = HTMLExporter(raw_template=read_assets("report.html.j2"), exclude_input=True)
    page, _ = exporter.from_notebook_node(nbformat.v4.new_notebook(cells=[cell]), resources)
    write_atomically(Path(path), page)


def _embed_json(element_id: str, value: object) -> str:
    # "<" is escaped so that no string can close the script element.
    content = to_json(value).replace("<", "\\u003c")
    return f'<script type="application/json" id="{element_id}">{content}</script>'


def _build_run_data(explorer: Explorer) -> Payload:
    """Return the data with which report.js implements the read-only actions of `explorer`."""
    overview: Payload = explorer.get_overview() | {"editable": False, "acceptable": False, "repairable": False}
    indexes: dict[Translatable, int] = {}

    def encode_text(text: Translatable) -> object:
        return {_TEXT_KEY: indexes.setdefault(text, len(indexes))}

    # The page has each translatable text once, in all languages, and refers to it by index.
    return {
        "language": explorer.language,
        "overview": map_translatable(overview, encode_text),
        "charts": {
            language: {group: explorer.get_charts(group, language) for group in overview["groups"]}
            for language in LANGUAGES
        },
        "cases": [
            {
                "row": build_list_row(case),
                "tags": explorer.facets.list_tags(case),
                "detail": map_translatable(explorer.get_case(case.case_id), encode_text),
            }
            for case in explorer.facets.cases
        ],
        "texts": {language: _localize_texts(indexes, language) for language in LANGUAGES},
    }


def _localize_texts(texts: Iterable[str], language: Language) -> list[str]:
    with use_language(language):
        return [str(localize(text)) for text in texts]

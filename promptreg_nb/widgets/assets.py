"""The files of `static/`, and the linking of its ES modules with no build step."""

import re
from collections.abc import Iterable
from pathlib import Path

from promptreg_nb.utils.i18n import load_catalog
from promptreg_nb.widgets.i18n import TERM_ICONS, TERMS, find_script_messages
from promptreg_nb.widgets.serialization import to_json

_STATIC_DIRECTORY = Path(__file__).with_name("static")
# Keep in sync with loader.js.
_IMPORT_PATTERN = re.compile(r'from "\./([\w.]+)"')
_CATALOG_MODULE = "catalog.js"


def read_assets(*names: str) -> str:
    """Return the concatenated text of the files `names`."""
    return "\n".join((_STATIC_DIRECTORY / name).read_text(encoding="utf-8") for name in names)


def collect_modules(entry_name: str) -> dict[str, str]:
    """Return the source of the module `entry_name` and of its transitive imports, by file name."""
    sources: dict[str, str] = {}
    pending_names = [entry_name]
    while pending_names:
        if (name := pending_names.pop()) not in sources and name != _CATALOG_MODULE:
            sources[name] = read_assets(name)
            pending_names += _IMPORT_PATTERN.findall(sources[name])
    return sources | {_CATALOG_MODULE: _build_catalog_module(sources.values())}


def _build_catalog_module(sources: Iterable[str]) -> str:
    """Return a module with the terms, and with the Chinese text of the messages that `sources` use."""
    message_ids = {*TERMS.values(), *(message_id for source in sources for message_id in find_script_messages(source))}
    exports = {
        "TERMS": TERMS,
        "TERM_ICONS": TERM_ICONS,
        "CHINESE": {message_id: text for message_id, text in load_catalog("zh").items() if message_id in message_ids},
    }
    return "\n".join(f"export const {name} = {to_json(value)};" for name, value in exports.items())


def build_loader_script(entry_name: str, sources_expression: str) -> str:
    """Return a module that imports `entry_name` and re-exports its default export.

    `sources_expression` is JavaScript that evaluates to the result of `collect_modules(entry_name)`.
    """
    call = f"await importModule({sources_expression}, {to_json(entry_name)})"
    return f"{read_assets('loader.js')}\nexport default ({call}).default;"

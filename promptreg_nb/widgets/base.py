"""The base class of the widgets. Data stays in Python, and the browser requests only what it displays."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

from IPython.core.getipython import get_ipython
lazy import anywidget
lazy import traitlets

from promptreg_nb.errors import PromptregError
from promptreg_nb.utils.i18n import use_language, validate_language
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.widgets.assets import build_loader_script, collect_modules, read_assets
from promptreg_nb.widgets.i18n import Language, get_translator
from promptreg_nb.widgets.serialization import to_json

type Payload = dict[str, Any]


def action[Method: Callable[..., Any]](method: Method) -> Method:
    """Expose `method` to the browser as `await host.callAction("name", {argument: value})`."""
    method.is_action = True  # type: ignore[attr-defined]
    return method


def format_error(error: BaseException) -> str:
    return redact_secrets(str(error) if isinstance(error, PromptregError) else f"{type(error).__name__}: {error}")


def is_headless() -> bool:
    """Return whether there is no interactive front end. papermill and nbconvert execute with `allow_stdin=False`."""
    request = getattr(get_ipython(), "parent_header", None) or {}
    return not request.get("content", {}).get("allow_stdin", False)


class BaseWidget:
    """A widget in an interactive notebook, and static HTML in a headless one."""

    # Files of `static/`. The default export of `entry_module` is a `defineWidget(...)` of host.js.
    entry_module: ClassVar[str]
    stylesheet: ClassVar[str]

    def __init__(self, language: Language | None = None) -> None:
        self.translate = get_translator(language)
        # None selects the browser's language.
        self.language = language
        # The language of the view that sent the latest request. Events are sent in it.
        self._view_language: Language = language or "en"

    def render_static_html(self) -> str:
        """Return the headless view. Build it with `reports.html`, which escapes text."""
        raise NotImplementedError

    def emit_event(self, event: str, data: object = None) -> None:
        """Call the handler that the browser set with `host.setListener(event, ...)`. Thread-safe."""
        if "widget" in vars(self):
            with use_language(self._view_language):
                self.widget.send(to_json({"event": event, "data": data}))

    def handle_request(self, request: Payload) -> str:
        """Call the action that `request` names, and return its result or its error as JSON."""
        try:
            method = getattr(self, request["name"])
            if not getattr(method, "is_action", False):
                raise AttributeError(f"{request['name']} is not an action")
            self._view_language = validate_language(request.get("language")) or self._view_language
            with use_language(self._view_language):
                return to_json({"id": request["id"], "data": method(**request["args"])})
        except Exception as error:
            # Jupyter does not display an exception raised in a message callback.
            return to_json({"id": request["id"], "error": format_error(error)})

    @cached_property
    def widget(self) -> Any:
        """The Jupyter widget. It is created lazily, since a headless run would save its scripts in the notebook."""
        traits = {
            "_esm": build_loader_script(self.entry_module, to_json(collect_modules(self.entry_module))),
            "_css": read_assets("theme.css", "transcript.css", self.stylesheet),
            "language": traitlets.Unicode(self.language or "").tag(sync=True),
        }
        widget = type(type(self).__name__, (anywidget.AnyWidget,), traits)()
        widget.on_msg(lambda _widget, request, _buffers: widget.send(self.handle_request(request)))
        return widget

    def _repr_mimebundle_(self, **_: object) -> Any:
        if is_headless():
            with use_language(self.language):
                return {"text/html": self.render_static_html(), "text/plain": type(self).__name__}
        return self.widget._repr_mimebundle_()

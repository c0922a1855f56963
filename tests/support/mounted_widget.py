"""Mounts a widget in a blank page, with its actions served by this process. It is much faster than JupyterLab."""

from promptreg_nb.widgets.assets import build_loader_script, collect_modules, read_assets
from promptreg_nb.widgets.serialization import to_json

# While `window.heldRequests` is an array, requests wait in it, as they do for a busy kernel.
_MOUNT_SCRIPT = """async (source) => {
    const { default: widget } = await import(URL.createObjectURL(new Blob([source], {type: "text/javascript"})));
    let onMessage;
    window.sendRequest = async (request) => onMessage(await window.handleRequest(request));
    const model = {
        get: () => "en",
        on: (_, handler) => { onMessage = handler; },
        send: (request) => (window.heldRequests ? window.heldRequests.push(request) : window.sendRequest(request)),
    };
    widget.render({model, el: document.querySelector("main")});
}"""


def mount_widget(page, view):
    """Render the `BaseWidget` `view` in `page`, and return the page."""
    page.set_content("<!doctype html><main></main>")
    page.add_style_tag(content=read_assets("theme.css", "transcript.css", view.stylesheet))
    page.expose_function("handleRequest", lambda request: view.handle_request(request))
    page.evaluate(_MOUNT_SCRIPT, build_loader_script(view.entry_module, to_json(collect_modules(view.entry_module))))
    return page

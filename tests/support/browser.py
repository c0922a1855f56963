"""Real JupyterLab and Chromium on loopback, started once per session. conftest.py loads these fixtures."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from tests import ROOT

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
LAB_FLAGS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
    "--ServerApp.jpserver_extensions=jupyter_lsp=False",
]
LAB_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "extensionmanager-extension/plugin": {"enabled": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
PAGE_TIMEOUT_MS = 120_000


@contextmanager
def open_chromium():

    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not executable:
        pytest.skip("no chromium on PATH")
    expect.set_options(timeout=PAGE_TIMEOUT_MS / 4)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@contextmanager
def serve_lab(directory: Path):
    """Yield the server's `url`, `token` and `root_dir`. Kernels can import `tests`."""
    for name, settings in LAB_SETTINGS.items():
        file = directory / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings), encoding="utf-8")
    (directory / "root").mkdir(exist_ok=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("OPENAI_", "PROMPTREG_"))}
    env |= {f"JUPYTER_{name.upper()}_DIR": str(directory / name) for name in ("config", "data", "runtime")}
    env |= {"JUPYTER_TOKEN": secrets.token_hex(), "IPYTHONDIR": str(directory / "ipython"), "PYTHONPATH": str(ROOT)}
    with (directory / "lab.log").open("wb") as log:
        command = [sys.executable, "-m", "jupyterlab", *LAB_FLAGS]
        server = subprocess.Popen(command, cwd=directory / "root", env=env, stdout=log, stderr=log)
    try:
        # The server writes this file once it listens, after the JSON file that has its URL.
        while not any((directory / "runtime").glob("jpserver-*-open.html")):
            assert server.poll() is None, (directory / "lab.log").read_text(encoding="utf-8")
            time.sleep(0.1)
        yield json.loads(next((directory / "runtime").glob("jpserver-*.json")).read_text(encoding="utf-8"))
    finally:
        server.terminate()
        server.wait()


class IsolatedPage:
    """A page restricted to URLs under `allowed_prefix`. Other requests are aborted and listed in `blocked_urls`."""

    def __init__(self, browser, allowed_prefix: str, **context):
        self.page = browser.new_page(**{"viewport": {"width": 1440, "height": 1200}, "locale": "en-US"} | context)
        self.page.set_default_timeout(PAGE_TIMEOUT_MS)
        self.blocked_urls = []
        self.page.route(lambda url: not url.startswith(allowed_prefix), self._block_request)

    def _block_request(self, route):
        self.blocked_urls.append(route.request.url)
        route.abort()


class Lab(IsolatedPage):
    """JupyterLab with a separate project `directory`. Notebooks are written to its `notebooks/`."""

    def __init__(self, browser, server, **context):
        super().__init__(browser, server["url"], **context)
        self._server = server
        self.directory = Path(server["root_dir"]) / uuid.uuid4().hex[:8]
        (self.directory / "notebooks").mkdir(parents=True)

    def open_notebook(self, *cells: str, notebook: str | None = None, run: bool = True):
        """Open the shipped `notebook`, or a new one of `cells`, execute it if `run`, and return the page."""
        content = nbformat.read(ROOT / "notebooks" / notebook, 4) if notebook else nbformat.v4.new_notebook()
        content.cells += [nbformat.v4.new_code_cell(cell) for cell in cells]
        content.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        path = f"notebooks/{notebook or 'test.ipynb'}"
        nbformat.write(content, self.directory / path)
        url, token, name = self._server["url"], self._server["token"], self.directory.name
        self.page.goto(f"{url}lab/workspaces/{name}/tree/{name}/{path}?token={token}")
        self._wait_for_kernel()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")
        if run:
            self.run_all()
        return self.page

    def run_all(self):
        self.execute_command("notebook:run-all-cells")
        errors = self.page.locator("[data-mime-type='application/vnd.jupyter.error']").all_inner_texts()
        assert not errors, errors

    def restart_kernel(self):
        """Restart the kernel without executing any cell."""
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self._wait_for_kernel()

    def reload_page(self):
        """Save the notebook, reload the page, and wait for the kernel."""
        self.execute_command("docmanager:save")
        self.page.reload()
        self._wait_for_kernel()

    @contextmanager
    def block_kernel(self):
        """Keep the kernel busy in another execution until the block ends."""
        release_file = self.directory / f"release-{uuid.uuid4().hex}"
        code = f"import os, time\nwhile not os.path.exists({str(release_file)!r}): time.sleep(0.05)"
        session = "jupyterapp.shell.currentWidget.sessionContext"
        self.page.evaluate(f"(code) => {{ {session}.session.kernel.requestExecute({{code}}); }}", code)
        self.page.wait_for_function(f"{session}.kernelDisplayStatus === 'busy'")
        try:
            yield
        finally:
            release_file.touch()

    def set_dark_theme(self):
        self.execute_command("apputils:change-theme", theme="JupyterLab Dark")
        self.page.wait_for_selector("body[data-jp-theme-light=false]", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def evaluate_python(self, expression: str) -> str:
        """Return the `repr` of `expression`, evaluated in the notebook's kernel."""
        script = """async (value) => {
            const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
            const reply = await kernel.requestExecute({code: "", user_expressions: {value}}).done;
            return reply.content.user_expressions.value;
        }"""
        result = self.page.evaluate(script, expression)
        assert result["status"] == "ok", result
        return result["data"]["text/plain"]

    def execute_command(self, name: str, **arguments):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }"
        self.page.evaluate(script, [name, arguments])

    def close(self):
        self.page.evaluate("window.jupyterapp?.serviceManager.sessions.shutdownAll()")
        self.page.close()
        # The theme is a setting of the server, and would outlive the test.
        for file in Path(self._server["root_dir"]).parent.glob("config/**/themes.jupyterlab-settings"):
            file.unlink()

    def _wait_for_kernel(self):
        session = "window.jupyterapp?.shell.currentWidget?.sessionContext"
        self.page.wait_for_function(f"{session}?.kernelDisplayStatus === 'idle'")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")


# Not session-scoped: Playwright keeps an event loop running, which would break asyncio.run in other tests.
@pytest.fixture(scope="module")
def chromium():
    with open_chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory):
    with serve_lab(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture
def lab(chromium, lab_server):
    lab = Lab(chromium, lab_server)
    yield lab
    lab.close()
    assert lab.blocked_urls == []

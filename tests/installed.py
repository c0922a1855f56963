"""Smoke-tests promptreg as installed in another environment: `python -m tests.installed VENV`."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from tests import ROOT
from tests.support.server import MockServer


def check_run(bin_directory, directory):
    with MockServer() as server:
        models = ["--model", "gen", "--base-url", server.url]
        subprocess.run([bin_directory / "promptreg", "init", "mine", *models], cwd=directory, check=True)
        completed = subprocess.run(
            [bin_directory / "promptreg", "run", "mine", "--html", "--out", "out"], cwd=directory, check=False
        )
    report = json.loads((directory / "out/report.json").read_bytes())
    assert completed.returncode == {"pass": 0, "fail": 1, "inconclusive": 3}[report["gate"]["verdict"]]
    assert report["summary"]["error"] == 0 < report["usage"]["generator"]["calls"]
    assert {"report.md", "report.html", "junit.xml", "run.ipynb"} <= {
        file.name for file in (directory / "out").iterdir()
    }


def check_example(bin_directory, directory):
    """Check that `open_run` falls back to the packaged example when the user has no run."""
    code = "import promptreg_nb as pr; assert 'site-packages' in pr.__file__; pr.plan(pr.open_run().suite_path)"
    subprocess.run([bin_directory / "python", "-c", code], cwd=directory, check=True)


def check_lab(bin_directory, directory):
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    argv = [bin_directory / "promptreg", "lab", "mine", "--no-browser", "--port", str(port)]
    config_directory = directory / "jupyter"
    config_directory.mkdir()
    (config_directory / "jupyter_server_config.json").write_text(
        '{"ServerApp": {"allow_root": true, "ip": "127.0.0.1"}}'
    )
    environment = os.environ | {"JUPYTER_TOKEN": "test", "JUPYTER_CONFIG_DIR": str(config_directory)}
    with subprocess.Popen(argv, cwd=directory, env=environment, stderr=subprocess.DEVNULL) as lab:
        try:
            listing = fetch_when_ready(f"http://127.0.0.1:{port}/api/contents/mine/notebooks?token=test", lab)
        finally:
            lab.terminate()
    assert {item["name"] for item in listing["content"]} == {path.name for path in ROOT.glob("notebooks/*.ipynb")}


def fetch_when_ready(url, process):
    for _ in range(240):
        assert process.poll() is None, "JupyterLab exited"
        try:
            with urllib.request.urlopen(url, timeout=30) as response:
                return json.load(response)
        except OSError:
            time.sleep(0.5)
    raise AssertionError("JupyterLab did not respond")


def get_bin_directory(environment):
    return Path(environment).absolute() / ("Scripts" if os.name == "nt" else "bin")


if __name__ == "__main__":
    bin_directory = get_bin_directory(sys.argv[1])
    with tempfile.TemporaryDirectory() as temp_directory:
        for check in (check_example, check_run, check_lab):
            check(bin_directory, Path(temp_directory))
    print("init, run and lab work as installed")

"""`promptreg lab`."""

import os
from pathlib import Path

import pytest
from jupyterlab.labapp import LabApp

from promptreg_nb.cli.commands import lab
from promptreg_nb.cli.parser import CommandParser
from promptreg_nb.errors import InputError
from promptreg_nb.utils.paths import get_shipped_path
from tests.support.suites import write_suite


@pytest.fixture
def launch_lab(monkeypatch):
    """Return a function that runs the command without starting JupyterLab, and returns JupyterLab's flags."""
    flags = []
    monkeypatch.setattr(LabApp, "launch_instance", flags.extend)
    monkeypatch.setattr(os, "environ", dict(os.environ))

    def launch_with(*arguments):
        lab.add_arguments(parser := CommandParser())
        assert lab.run_command(parser.parse_args(arguments)) == 0
        return flags

    return launch_with


def test_lab_copies_missing_notebooks_and_preserves_existing_ones(launch_lab, tmp_path):
    write_suite("http://127.0.0.1/v1")
    Path("notebooks").mkdir()
    Path("notebooks/run.ipynb").write_text("mine", encoding="utf-8")
    assert "--LabApp.default_url=/lab/tree/notebooks/explore.ipynb" in launch_lab("s")
    assert Path("notebooks/run.ipynb").read_text(encoding="utf-8") == "mine"
    assert Path("notebooks/explore.ipynb").read_bytes() == get_shipped_path("notebooks/explore.ipynb").read_bytes()
    assert Path(os.environ["PROMPTREG_SUITE"]).samefile("s/suite.yaml")
    assert Path(os.environ["PROMPTREG_HOME"]).samefile(tmp_path)


def test_lab_prefers_notebooks_in_the_suite_directory(launch_lab):
    (write_suite("http://127.0.0.1/v1", directory="my 客服") / "notebooks").mkdir()
    assert "--LabApp.default_url=/lab/tree/my%20%E5%AE%A2%E6%9C%8D/notebooks/explore.ipynb" in launch_lab("my 客服")
    assert not Path("notebooks").exists()


def test_lab_reports_unknown_suite_or_missing_extra_and_writes_nothing(launch_lab, monkeypatch):
    with pytest.raises(InputError, match="no suite at"):
        launch_lab("nothing")
    monkeypatch.setattr(lab, "find_spec", lambda name: None)
    with pytest.raises(InputError, match='"lab" extra'):
        launch_lab()
    assert not Path("notebooks").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_flags"),
    [
        ("--allow-root s", "--allow-root"),
        ("--ip 127.0.0.1 s --port 9000 --allow-root", "--port=9000 --ip=127.0.0.1 --allow-root"),
        ("s --ServerApp.base_url=/a --no-browser -- --debug", "--no-browser --ServerApp.base_url=/a --debug"),
    ],
)
def test_lab_forwards_unknown_options_to_jupyter(launch_lab, arguments, expected_flags):
    write_suite("http://127.0.0.1/v1")
    assert launch_lab(*arguments.split())[2:] == expected_flags.split()
    assert Path(os.environ["PROMPTREG_SUITE"]).samefile("s/suite.yaml")


def test_lab_accepts_default_url_and_rejects_root_directory(launch_lab):
    assert launch_lab("--LabApp.default_url", "/lab")[1:] == ["--LabApp.default_url=/lab"]
    with pytest.raises(InputError, match="--notebook-dir"):
        launch_lab("--notebook-dir", "other")

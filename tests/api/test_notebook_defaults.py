"""`pr.open_run` and `pr.open_suite`."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import promptreg_nb as pr
from promptreg_nb.api import first_run, notebook_defaults
from promptreg_nb.cli.main import main
from tests.support.server import MockServer
from tests.support.suites import write_suite


@pytest.fixture
def server_url():
    with MockServer() as server:
        yield server.url


def test_open_run_prefers_named_run_then_latest_of_suite_then_latest_overall(server_url, tmp_path, monkeypatch):
    first, second = (pr.run(write_suite(server_url, directory="a", name="支持 team")) for _ in range(2))
    other = pr.run(write_suite(server_url, directory="b"))
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir("notebooks")

    assert pr.open_run(first.output_directory.relative_to(tmp_path.resolve())).report.run_id == first.report.run_id
    assert pr.open_run(suite="a").report.run_id == second.report.run_id
    assert pr.open_run().report.run_id == other.report.run_id
    assert pr.open_suite() == "b"
    monkeypatch.setenv(notebook_defaults.SUITE_VARIABLE, "a")
    assert pr.open_run().report.run_id == second.report.run_id
    assert pr.open_suite() == "a"


@pytest.mark.parametrize("open_default", [pr.open_run, pr.open_suite])
def test_opening_a_default_disables_mathjax_in_tables(open_default):
    with pd.option_context("display.html.use_mathjax", True):
        open_default()
        assert not pd.get_option("display.html.use_mathjax")


def test_open_run_ignores_comparisons(server_url):
    first, second = (pr.run(write_suite(server_url)) for _ in range(2))
    assert main(["compare", str(first.output_directory), str(second.output_directory)]) == 0
    assert pr.open_run().report.run_id == pr.open_run(suite="s").report.run_id == second.report.run_id


def test_open_run_rejects_unknown_name_instead_of_opening_the_example():
    with pytest.raises(pr.InputError, match="no run at"):
        pr.open_run("outputs/nothing/latest")
    with pytest.raises(pr.InputError, match="no suite at"):
        pr.open_run(suite="nothing")


def test_example_run_is_announced_and_edits_go_to_a_copy_of_its_suite(server_url, tmp_path, monkeypatch, capsys):
    installed, project = tmp_path / "installed", tmp_path / "project"
    for directory in (installed, project):
        directory.mkdir()
    monkeypatch.chdir(installed)
    example = pr.run(write_suite(server_url, directory="cases/support"))
    shutil.copytree(example.output_directory, installed / notebook_defaults.EXAMPLE_RUN)
    monkeypatch.setattr(notebook_defaults, "get_shipped_path", installed.joinpath)
    monkeypatch.chdir(project)

    saved = pr.explore().save_edit("Be kind.", "kind.md", "")
    assert "this is the example" in capsys.readouterr().out
    assert saved["path"] == "outputs/example-suite/kind.md"
    assert not list(installed.rglob("kind.md"))
    assert (pr.open_run().suite_path / "kind.md").exists()


def test_notebook_offers_to_run_own_suite(server_url, monkeypatch, capsys):
    write_suite(server_url)
    monkeypatch.setattr(first_run, "is_headless", lambda: False)
    monkeypatch.setattr("builtins.input", lambda _: "n")
    assert pr.open_run().report.suite == "support"
    assert "Make yours with: promptreg run s\n" in capsys.readouterr().out
    assert not Path("outputs/s").exists()

    monkeypatch.setattr("builtins.input", lambda _: " Y")
    expected_plan = str(pr.plan("s"))
    assert pr.open_run().report.suite == "s"
    assert expected_plan in capsys.readouterr().out


def test_script_gets_run_command_for_own_suite_without_run(server_url):
    write_suite(server_url, directory="cases/support")
    assert pr.open_suite() == "cases/support"
    with pytest.raises(pr.InputError, match=r"promptreg run cases/support$"):
        pr.open_run()
    write_suite(server_url, directory="b")
    with pytest.raises(pr.InputError, match="one of these: b, cases/support"):
        pr.open_run()


@pytest.mark.parametrize("suite", [None, "cases/support"])
def test_checkout_opens_example_run_of_shipped_suite(suite):
    for directory in ("cases/support", notebook_defaults.EXAMPLE_RUN):
        shutil.copytree(notebook_defaults.get_shipped_path(directory), directory)
    assert pr.open_run(suite=suite).output_directory.name == "example"

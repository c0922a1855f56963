"""A failed command leaves no previous verdict, and detects an unwritable `--out` before any call."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from tests.support.server import MockServer, echo_and_approve
from tests.support.suites import write_suite

# No user, root included, can create a directory with a name this long.
UNWRITABLE = "x" * 300


@pytest.fixture
def server():
    with MockServer(echo_and_approve) as server:
        write_suite(server.url, checks=[{"max_words": 99}])
        yield server


def list_files(directory="out"):
    return sorted(path.name for path in Path(directory).iterdir())


def get_exit_code(*argv):
    try:
        return main(argv)
    except SystemExit as exit_request:
        return exit_request.code


@pytest.mark.parametrize("options", [{"new": "missing.md"}, {"repeats": 0}, {"repets": 2}])
def test_failed_api_run_removes_previous_reports_and_keeps_other_files(server, options):
    pr.run("s", out="out")
    Path("out/notes.txt").write_text("mine")
    with pytest.raises(pr.InputError):
        pr.run("s", out="out", **options)
    assert list_files() == ["notes.txt"]


@pytest.mark.parametrize("arguments", [["--new", "missing.md"], ["--repeats", "0"], ["--no-such-option"]])
def test_failed_run_command_removes_previous_reports(server, arguments):
    pr.run("s", out="out")
    assert get_exit_code("run", "s", "--out", "out", *arguments) == 2
    assert list_files() == []


@pytest.mark.parametrize("command", ["blame", "repair", "ablate", "calibrate"])
def test_failed_analysis_removes_its_previous_report_only(server, command):
    write_suite(server.url, judged=True)
    pr.run("s", out="out")
    run_files = list_files()
    get_exit_code(command, "s", "--out", "out")
    assert list_files() != run_files
    assert get_exit_code(command, "s", "--out", "out", "--concurrency", "0") == 2
    assert [name for name in list_files() if name != "shorter.md"] == run_files


def test_job_removes_previous_reports_and_plan_does_not(server):
    pr.run("s", out="out")
    pr.plan("s", out="out")
    assert "report.json" in list_files()
    with pytest.raises(pr.InputError):
        pr.Job("s", out="out", new="missing.md")
    assert list_files() == []


def test_failed_comparison_removes_previous_reports(server):
    directory = str(pr.run("s").output_directory)
    assert get_exit_code("compare", directory, directory, "--out", "out") == 0
    assert get_exit_code("compare", directory, "missing", "--out", "out") == 2
    assert list_files() == []


@pytest.mark.parametrize("arguments", [[], ["--no-such-option"]])
def test_comparison_never_overwrites_one_of_its_inputs(server, arguments):
    run = pr.run("s", out="out")
    assert get_exit_code("compare", "out", "out", "--out", "out", *arguments) == 2
    assert pr.load_run("out").report.run_id == run.report.run_id


def test_latest_does_not_resolve_to_an_earlier_run_after_an_error(server):
    write_suite(server.url, name="shop")
    earlier = pr.run("s")
    Path("s/suite.yaml").write_text("name: [")
    with pytest.raises(pr.InputError):
        pr.run("s")
    assert not os.path.lexists("outputs/shop/latest")
    with pytest.raises(pr.InputError, match="ended in an error"):
        pr.load_run("outputs/shop/latest")
    assert pr.load_run(earlier.report.run_id).verdict == "pass"
    later = pr.run(write_suite(server.url, name="shop"))
    assert pr.load_run("outputs/shop/latest").report.run_id == later.report.run_id


def test_error_while_writing_reports_leaves_no_verdict(server, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "missing/summary.md")
    with suppress(OSError):
        pr.run("s", out="out")
    assert list_files() == []


@pytest.mark.parametrize("name", ["run", "plan", "blame", "repair", "ablate", "calibrate", "suggest_cases"])
def test_unwritable_output_directory_is_reported_before_any_call(server, name):
    write_suite(server.url, judged=True)
    with pytest.raises(pr.InputError, match="Can't write to"):
        getattr(pr, name)("s", out=f"{UNWRITABLE}/reports")
    assert server.requests == []

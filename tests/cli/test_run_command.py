"""`promptreg run`, run.ipynb, and the smaller commands."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import nbformat
import papermill
import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import COMMANDS, main
from promptreg_nb.suite.options import Options
from tests import ROOT
from tests.support.server import MockServer, echo_and_approve, get_system_text
from tests.support.suites import run_cli, write_suite


@pytest.fixture
def server():
    with MockServer(lambda body: "bad" if "new" in get_system_text(body) else "good") as server:
        yield server


def test_exit_code_matches_verdict_and_executed_notebook_is_saved(server):
    suite = write_suite(server.url, directory="my {套件}", checks=[{"contains": "good"}])
    completed = run_cli(
        "run", suite, "--label", "007", "--out", "out {x}", "--base-url", f"{server.url}?key=hunter2hunter2"
    )
    assert completed.returncode == 1, completed.stderr
    assert completed.stdout.startswith("FAIL: my {套件}")
    assert "Generating" in completed.stderr
    assert pr.load_run("out {x}").report.versions.new.prompt_version.startswith("007@")
    assert all(cell.get("execution_count", 1) for cell in nbformat.read("out {x}/run.ipynb", 4).cells)
    assert "hunter2" in server.received[0].path
    assert not any(b"hunter2" in file.read_bytes() for file in Path().rglob("*") if file.is_file())
    assert run_cli("run", suite, "--new", "old.md", "--out", "out {x}").returncode == 3
    assert run_cli("run", suite, "--old", "new.md", "--new", "old.md", "--out", "out {x}").returncode == 0


def test_bad_input_prints_one_message_and_no_previous_verdict(server):
    pr.run(write_suite(server.url), out="out")
    completed = run_cli("run", write_suite(server.url, repeat=2), "--out", "out")
    assert (completed.returncode, completed.stdout) == (2, "")
    assert completed.stderr == 'promptreg: s/suite.yaml, line 7: unknown key "repeat". Did you mean "repeats"?\n'


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_sigint_interrupts_a_pending_request():
    request_received, release_response = threading.Event(), threading.Event()

    def block_response(body):
        request_received.set()
        release_response.wait(120)
        return echo_and_approve(body)

    with MockServer(block_response) as server:
        argv = [sys.executable, "-m", "promptreg_nb", "run", write_suite(server.url)]
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
            assert request_received.wait(120)
            process.send_signal(signal.SIGINT)
            error_text = process.communicate(timeout=60)[1]
        release_response.set()
    assert (process.returncode, error_text.count("\n")) == (130, 1), error_text


def test_run_notebook_gates_under_plain_papermill(server):
    parameters = {"suite": str(write_suite(server.url, checks=[{"contains": "good"}])), "fresh": "false"}
    with pytest.raises(papermill.PapermillExecutionError, match="FAIL"):
        papermill.execute_notebook(ROOT / "notebooks/run.ipynb", "done.ipynb", parameters | {"require_pass": True})
    assert pr.load_run("outputs/s/latest").verdict == "fail"


def test_run_notebook_has_a_parameter_for_each_option():
    parameters = papermill.inspect_notebook(str(ROOT / "notebooks/run.ipynb"))
    assert parameters.keys() == {"suite", "require_pass", *Options.model_fields}


@pytest.mark.parametrize("notebook", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
def test_notebooks_are_committed_without_outputs(notebook):
    assert not any(cell.get("outputs") for cell in json.loads(notebook.read_bytes())["cells"])


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"promptreg {name}" in capsys.readouterr().out


def test_plan_history_and_compare_print_their_findings(server, capsys):
    suite = write_suite(server.url, checks=[{"contains": "good"}], cases=8)
    assert main(["plan", "s", "--param", "temperature=0"]) == 0
    passing_run, failing_run = pr.run(suite, new="old.md"), pr.run(suite, note="shorter")
    assert main(["history", "s"]) == 0
    assert main(["compare", str(passing_run.output_directory), str(failing_run.output_directory)]) == 1
    output = capsys.readouterr().out
    assert all(part in output for part in ("16 calls needed", "shorter", "Be new.", "8 losses"))

"""`promptreg blame`, `promptreg ablate` and blame.ipynb."""

import json
import shlex
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.cli.kernel_process import launch_kernel_process
from promptreg_nb.cli.main import main
from promptreg_nb.cli.notebook_runner import execute_notebook
from promptreg_nb.reports.commands import format_blame_command
from promptreg_nb.utils.paths import get_shipped_path
from tests.support.analysis_suite import NO_PROGRESS, create_responder, write_analysis_suite
from tests.support.server import MockServer

OLD_PROMPT = "你是客服。先道歉。"


@pytest.fixture
def suite_directory():
    with MockServer(
        create_responder(lambda prompt, case: "BAD" if "一律退款" in prompt and case == 1 else "好的")
    ) as server:
        suite = write_analysis_suite(
            server, OLD_PROMPT, f"{OLD_PROMPT}多用敬语。", cases=3, generator={"price": {"input": 9, "output": 9}}
        )
        Path("draft 3.md").write_text(f"{OLD_PROMPT}多用敬语。一律退款！不要催促。", encoding="utf-8")
        yield suite


def test_blame_command_printed_by_failed_run_finds_the_causal_sentence(suite_directory, capsys):
    run = pr.run(
        suite_directory, new="draft 3.md", param={"temperature": 0.5}, repeats=2, store="calls.sqlite", **NO_PROGRESS
    )
    assert main([*shlex.split(format_blame_command(run.report))[1:], "--out", "out"]) == 0
    output = capsys.readouterr()
    assert 'Edit 2 broke 1 case (c1): line 1 adds "一律退款！"' in output.out
    assert "not stored" not in output.err
    assert json.loads(Path("out/blame.json").read_text(encoding="utf-8"))["culprits"][0]["added"] == "一律退款！"


@pytest.mark.parametrize("command", ["blame", "repair", "ablate"])
def test_exit_code_distinguishes_success_exhausted_budget_and_bad_input(suite_directory, command):
    arguments = [command, str(suite_directory), "--new", "draft 3.md"]
    assert main([*arguments, "--max-cost", "0"]) == 3
    assert main(arguments) == 0
    assert main([*arguments, "--category", "nothing"]) == 2


def test_blame_notebook_uses_latest_run_and_its_options(suite_directory):
    pr.run(suite_directory, new="draft 3.md", **NO_PROGRESS)
    with launch_kernel_process() as kernel_process:
        notebook, parameters = get_shipped_path("notebooks/blame.ipynb"), {"ablate": True, "repair": True}
        html_outputs = execute_notebook(kernel_process, notebook, parameters, {}).get_outputs("text/html")
    assert "CULPRIT, broke 1 case" in html_outputs[0]
    assert any("Reverted: undoing the culprits passes" in html for html in html_outputs)
    assert "What each section is worth" in html_outputs[-1]

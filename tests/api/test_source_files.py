"""Files and notebook cells that are edited after a run, or between its stages."""

import shutil
from pathlib import Path

import nbformat
import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from tests import ROOT
from tests.support.server import MockServer, get_system_text, get_user_text
from tests.support.suites import write_suite

OLD_PROMPT, NEW_PROMPT = "Be kind.", "Be kind.\n\nAlways refuse."


@pytest.fixture
def server():
    def build_response(body):
        return "bad" if "refuse" in get_system_text(body) and get_user_text(body).endswith("2") else "good"

    with MockServer(build_response) as server:
        write_suite(server.url, old_prompt=OLD_PROMPT, new_prompt=NEW_PROMPT, checks=[{"contains": "good"}])
        yield server


EDITS = {
    "new_reverted": lambda: Path("s/new.md").write_text(OLD_PROMPT),
    "new_deleted": lambda: Path("s/new.md").unlink(),
    "old_overwritten": lambda: shutil.copyfile("s/new.md", "s/old.md"),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_blame_of_run_uses_its_recorded_prompts(server, edit):
    directory = pr.run("s").output_directory
    edit()
    assert pr.blame(pr.load_run(directory)).culprits["added"].tolist() == ["Always refuse."]


def test_blame_of_run_uses_its_recorded_model(server):
    run = pr.run("s")
    suite_file = Path("s/suite.yaml")
    suite_file.write_text(suite_file.read_text().replace("model: gen", "model: other"))
    pr.blame(run)
    assert {body["model"] for body in server.requests} == {"gen"}


def test_blame_of_run_uses_the_baseline_that_it_replaced(server):
    pr.run("s", new="old.md", save_baseline=True)
    run = pr.run("s", old="baseline", save_baseline=True, force=True)
    assert pr.blame(run).culprits["added"].tolist() == ["Always refuse."]


def test_ablate_of_run_uses_its_recorded_prompt_unless_new_is_given(server):
    run = pr.run("s")
    Path("s/new.md").write_text("First.\n\nSecond.")
    assert pr.ablate(run).sections["text"].tolist() == ["Be kind.", "Always refuse."]
    assert pr.ablate(run, new="new.md").sections["text"].tolist() == ["First.", "Second."]


@pytest.mark.parametrize("name", ["new.md", "suite.yaml", "cases.jsonl"])
def test_generate_refuses_after_file_edit(server, name):
    with pr.Job("s") as job:
        cases = pr.DatasetManager(job).load()
        with Path("s", name).open("a") as file:
            file.write("\n# Edited")
        with pytest.raises(pr.InputError, match=f"s/{name} was edited"):
            pr.ResponseGenerator(job).generate(cases)
    assert server.requests == []


def test_partial_table_is_reported_as_partial_run(server):
    with pr.Job("s") as job:
        replies = pr.ResponseGenerator(job).generate(pr.DatasetManager(job).load().head(2))
        judged = pr.LLMJudge(job).judge(pr.RuleChecker(job).check(replies))
        run = pr.ReportGenerator(job).write(pr.Gate(job).decide(judged))
    assert "2 of 3 selected cases" in run.report.warnings[0]


@pytest.mark.parametrize(
    ("cell_id", "source", "exit_code"),
    [
        ("cases", "case_table = case_table.head(2)", 2),
        ("load", "from dataclasses import replace\njob.suite = replace(job.suite, cases=job.suite.cases[:2])", 2),
        ("load-text", "new = 'old.md'", 1),
    ],
)
def test_edited_notebook_cannot_make_the_command_pass(server, monkeypatch, cell_id, source, exit_code):
    notebook = nbformat.read(ROOT / "notebooks/run.ipynb", 4)
    index = [cell.id for cell in notebook.cells].index(cell_id)
    notebook.cells.insert(index + 1, nbformat.v4.new_code_cell(source))
    nbformat.write(notebook, "edited.ipynb")
    monkeypatch.setattr("promptreg_nb.cli.commands.run.get_shipped_path", lambda _: Path("edited.ipynb").absolute())
    assert main(["run", "s", "--out", "out"]) == exit_code
    assert Path("out/report.json").exists() == (exit_code == 1)

"""`promptreg init` and the workflow that it writes."""

import json
import os
import shutil
import subprocess
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pandas as pd
import pytest
import yaml

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.scaffold.schema import render_suite_schema
from promptreg_nb.scaffold.workflow import get_install_source
from promptreg_nb.suite.loader import load_suite
from promptreg_nb.suite.options import Options
from tests import ROOT
from tests.support.github import WorkflowJob
from tests.support.server import MockServer, get_system_text


def run_git(*arguments):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], check=True)


def write_text(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def read_text(name):
    return Path(name).read_text(encoding="utf-8")


@pytest.mark.parametrize("template", ["rules", "judged"])
def test_each_template_passes_plan_and_validates_against_schema(template):
    assert main(["init", "my suite", "--template", template]) == main(["plan", "my suite"]) == 0
    jsonschema.validate(
        yaml.safe_load(read_text("my suite/suite.yaml")), json.loads(read_text("my suite/suite.schema.json"))
    )
    assert (load_suite("my suite", Options()).rubric is not None) == (template == "judged")
    for notebook in (ROOT / "notebooks").glob("*.ipynb"):
        assert r"suite = \"suite.yaml\"" in read_text(f"my suite/notebooks/{notebook.name}"), notebook.name


def test_published_schema_is_current_accepts_examples_and_rejects_unknown_key():
    assert read_text(ROOT / "docs/suite.schema.json") == render_suite_schema(), (
        "copy the one that `promptreg init` writes"
    )
    schema = json.loads(render_suite_schema())
    for path in (ROOT / "cases").glob("*/suite.yaml"):
        jsonschema.validate(json.loads(json.dumps(yaml.safe_load(read_text(path)))), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"gate": {"max_dorp": 5}}, schema)


def test_init_overwrites_no_existing_file():
    user_files = {
        "s/prompts/v1.md": "Mine.",
        "s/notebooks/run.ipynb": "{}",
        "s/cases.csv": "input\nmine",
        "p.md": "Hi.",
    }
    for name, text in (user_files | {"s/.gitignore": "*.log", "c.csv": "input\nhello"}).items():
        write_text(name, text)
    pr.init_suite("s", prompt="p.md", cases="c.csv")
    assert pr.init_suite("s").written == []
    assert {name: read_text(name) for name in user_files} == user_files
    assert read_text("s/.gitignore").startswith("*.log\noutputs/\n")
    suite = load_suite("s", Options())
    assert (suite.old.prompt, suite.new.prompt, suite.cases[0].input) == ("Hi.", "Hi.", "hello")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "p.md", "cases": "c.csv"}, "critical is"),
        ({"prompt": "p.md"}, "require each other"),
        ({"model": "m", "base_url": "https://me:hunter2@example.com/v1"}, "contains a credential"),
    ],
)
def test_bad_input_writes_nothing(options, message):
    write_text("p.md", "Hi.")
    write_text("c.csv", "input,critical\na,perhaps")
    with pytest.raises(pr.InputError, match=message):
        pr.init_suite("s", **options)
    assert not Path("s").exists()


def test_init_imports_promptfoo_tests_and_configures_a_judge():
    write_text("p.md", "Hi.")
    write_text("tests.csv", "question,__expected\nHello,grade: is polite")
    pr.init_suite("s", prompt="p.md", cases="tests.csv", model="m", base_url="http://127.0.0.1:1/v1", api_key_env="K")
    judge = load_suite("s", Options()).judge
    assert (judge.model, judge.base_url, judge.api_key_env) == ("m", "http://127.0.0.1:1/v1", "K")
    assert "K: ${{ secrets.K }}" in read_text("s/.github/workflows/promptreg.yml")


def test_init_accepts_dataframe_of_cases():
    write_text("p.md", "Hi.")
    pr.init_suite("s", prompt="p.md", cases=pd.DataFrame({"id": ["007"], "input": ["a"], "must_include": [["x"]]}))
    assert [(case.case_id, case.must_include) for case in load_suite("s", Options()).cases] == [("007", ("x",))]


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        (
            {"url": "https://me:token@example.com/r.git", "vcs_info": {"commit_id": "abc"}},
            "git+https://example.com/r.git@abc",
        ),
        ({"url": "ssh://git@example.com/r.git", "vcs_info": {"commit_id": "abc"}}, "git+https://example.com/r.git@abc"),
        ({"url": "https://example.com/p.whl?token=1", "archive_info": {}}, "https://example.com/p.whl"),
        ({"url": "file:///elsewhere/p.whl", "archive_info": {}}, ""),
        ({}, ""),
    ],
)
def test_install_source_is_derived_from_direct_url_without_credentials(monkeypatch, origin, source):
    installed = SimpleNamespace(read_text={"direct_url.json": json.dumps(origin)}.get)
    monkeypatch.setattr(metadata, "distribution", {"promptreg-nb": installed}.get)
    assert get_install_source(Path.cwd()) == source


def test_workflow_uses_the_python_version_of_the_project():
    pr.init_suite("s")
    steps = yaml.safe_load(read_text("s/.github/workflows/promptreg.yml"))["jobs"]["gate"]["steps"]
    [version] = [step["with"]["python-version"] for step in steps if "setup-python" in step.get("uses", "")]
    assert version == read_text(ROOT / ".python-version").strip()


def test_actionlint_accepts_the_workflows():
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on PATH")
    run_git("init", "-q")
    for directory in (".", "evals/客服 it's ${{ x }}"):
        pr.init_suite(directory)
    assert len(list(Path(".github/workflows").iterdir())) == 2
    assert subprocess.run(["actionlint"], check=False).returncode == 0


@pytest.mark.skipif(os.name == "nt", reason="the workflow runs on Linux")
def test_workflow_passes_when_suite_is_added_and_fails_on_later_regression():
    run_git("init", "-q")
    write_text("app/prompt.md", "Be good.")
    write_text("app/cases.csv", "input,must_include\nhi,good")

    def commit_all(*, merged):
        run_git("add", ".")
        run_git("commit", "-qm", "change")
        if merged:
            run_git("update-ref", "refs/remotes/origin/main", "HEAD")

    def run_gate_step():
        return WorkflowJob("promptreg-evals", "").run_step("Compare").returncode

    commit_all(merged=True)
    with MockServer(get_system_text) as server:
        pr.init_suite("evals", prompt="app/prompt.md", cases="app/cases.csv", model="m", base_url=server.url)
        commit_all(merged=False)
        assert run_gate_step() == 0
        run_git("update-ref", "refs/remotes/origin/main", "HEAD")
        write_text("app/prompt.md", "Be bad.")
        commit_all(merged=False)
        assert run_gate_step() == 1
    assert pr.load_run("outputs/report").report.sides.old.source == "git:origin/main"
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""

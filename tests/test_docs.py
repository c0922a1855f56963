"""Runs every example in the manual verbatim, in a copy of the checkout with mock models.

A page's blocks run in order. A block that starts with `# name.ext`, or has a title, is written to that file. Other YAML
overrides the support example's settings. A block with no language is output, and is not run. A command must exit with
the code in its `# exit N` comment, or with 0 if it has none.
"""

import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from tests import ROOT, write_references
from tests.support.manual_models import respond_to_example
from tests.support.server import MockServer

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]
CODE_BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)
STATED_EXIT_CODE = re.compile(r"# (?:exit|退出码) (\d+)")
# These install software or start a server.
SETUP_COMMANDS = (
    "pip ",
    "uv tool ",
    "uv venv",
    "npm ",
    "mkdir ",
    "cd ../",
    "python -m venv ",
    "dask ",
    "uv run pytest",
)
EXAMPLE_SUITE = Path("cases/support")
GIT_COMMAND = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]


@pytest.fixture
def checkout(monkeypatch):
    for directory in ("cases", "notebooks", "outputs/example", "outputs/example-zh"):
        shutil.copytree(ROOT / directory, directory, ignore=shutil.ignore_patterns("*baseline.json", "labels.jsonl"))
    settings = EXAMPLE_SUITE / "suite.yaml"
    settings.write_text(settings.read_text(encoding="utf-8").replace("local:", ""), encoding="utf-8")
    for step in (["init", "-qb", "main"], ["add", "cases"], ["commit", "-qm", "Start"]):
        subprocess.run([*GIT_COMMAND, *step], check=True)
    with MockServer(respond_to_example) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-scripted")
        pr.run(EXAMPLE_SUITE, new="prompts/v3.md")
        yield


def has_examples(page):
    return any(language for language, _, _ in CODE_BLOCK.findall(page.read_text(encoding="utf-8")))


def run_command(line, monkeypatch):
    program, *arguments = shlex.split(line.removeprefix("uv run "), comments=True)
    if program == "promptreg":
        with monkeypatch.context() as patch:
            if arguments[0] == "lab" or "--dask" in arguments:
                # These block on a server, so only their argument parsing is tested.
                patch.setattr(import_module(f"promptreg_nb.cli.commands.{arguments[0]}"), "run_command", lambda _: 0)
            match = STATED_EXIT_CODE.search(line)
            assert main(arguments) == (int(match[1]) if match else 0), line
    elif program == "papermill":
        subprocess.run([sys.executable, "-m", "papermill", *arguments], check=True)
    elif program == "git":
        subprocess.run([*GIT_COMMAND, *arguments], check=True)
    elif program == "export":
        monkeypatch.setenv(*arguments[0].split("=", 1))
    else:
        assert (program, arguments[0]) == ("python", "-m"), f"unsupported command: {line}"
        assert find_spec(arguments[1]), line


def plan_with_overrides(text):
    settings = yaml.safe_load((EXAMPLE_SUITE / "suite.yaml").read_bytes()) | yaml.safe_load(text)
    suite_copy = shutil.copytree(EXAMPLE_SUITE, "cases/trial", dirs_exist_ok=True)
    for file in Path().glob("*.*"):
        if file.is_file():
            shutil.copy(file, suite_copy)
    Path(suite_copy, "suite.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    pr.plan(suite_copy)


@pytest.mark.parametrize("page", [page for page in PAGES if has_examples(page)], ids=lambda page: page.name)
def test_examples_run(page, checkout, monkeypatch):
    monkeypatch.setenv("DASHSCOPE_API_KEY", "sk-scripted")
    namespace = {"pr": pr, "run": pr.load_run("outputs/support/latest")}
    for language, title, text in CODE_BLOCK.findall(page.read_text(encoding="utf-8").replace("local:", "")):
        if file := title or "".join(re.findall(r"\A# ([\w/-]+\.\w+)\n", text)):
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text, encoding="utf-8")
        elif language == "sh":
            for line in text.splitlines():
                if line.strip() and not line.startswith((*SETUP_COMMANDS, "#")):
                    run_command(line, monkeypatch)
        elif language == "python":
            exec(text, namespace)
            for test in re.findall(r"^def (test_\w+)", text, re.MULTILINE):
                namespace[test]()
        elif language == "yaml":
            plan_with_overrides(text)
        else:
            assert not language, f"unsupported {language} block; give it a title"


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_internal_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", CODE_BLOCK.sub("", page.read_text(encoding="utf-8")))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in list_anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("file_name", write_references.RENDERERS)
def test_reference_is_current(file_name):
    published = (ROOT / "docs" / file_name).read_text(encoding="utf-8")
    assert published == write_references.RENDERERS[file_name](), f"run {write_references.COMMAND}"


def test_index_links_to_every_page():
    index = ROOT / "docs" / "index.md"
    linked_pages = {index.parent / file for file in re.findall(r"\]\(([^)#]+)", index.read_text(encoding="utf-8"))}
    assert set(index.parent.rglob("*.md")) - linked_pages == {index}


@pytest.mark.parametrize(
    "term", ["multi-turn", "few-shot", "ground truth", "faithfulness", "LLM-as-judge", "test case"]
)
def test_search_term_is_in_a_heading(term):
    assert any(term.lower().replace(" ", "-") in anchor for page in PAGES for anchor in list_anchors(page))


@pytest.mark.parametrize("notebook", sorted(path.name for path in ROOT.glob("notebooks/*.ipynb")))
def test_notebook_runs_headless_unmodified(notebook, checkout):
    assert '"output_type"' not in (ROOT / "notebooks" / notebook).read_text(encoding="utf-8")
    subprocess.run([sys.executable, "-m", "papermill", f"notebooks/{notebook}", "done.ipynb"], check=True)
    assert '"text/html"' in Path("done.ipynb").read_text(encoding="utf-8")

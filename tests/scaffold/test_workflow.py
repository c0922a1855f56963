"""The steps of the generated workflow, run as GitHub's runner runs them."""

import os
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import promptreg_nb as pr
from promptreg_nb.scaffold.workflow import render_workflow
from promptreg_nb.suite.schema import SuiteFile
from tests.support.git_projects import commit_all, run_git
from tests.support.github import BOT_LOGIN, HEAD_SHA, GitHubServer, WorkflowJob
from tests.support.server import MockServer, get_system_text
from tests.support.suites import build_numbered_cases, write_suite

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the workflow runs on Linux")

SLUG = "promptreg-s"
MARKER = f"<!-- {SLUG} -->"


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def write_workflow(directory="s", **config):
    root = Path.cwd()
    path, text = render_workflow(root, root / directory / "suite.yaml", SuiteFile.model_validate(config), "./p.whl")
    write_file(path, text)
    return path.stem


@pytest.fixture
def github():
    run_git("init", "-q")
    write_workflow()
    with GitHubServer() as server:
        yield server


def publish_result(github, text="## Pass", exit_code="0", slug=SLUG):
    """Run the last step after a comparison that wrote `text` to comment.md, or no such file if it is None."""
    Path("outputs/report/comment.md").unlink(missing_ok=True)
    if text is not None:
        write_file("outputs/report/comment.md", text)
    process = WorkflowJob(slug, github.url, context={"steps.compare.outputs.exit_code": exit_code}).run_step("Publish")
    assert process.returncode == 0, process.stderr
    return process


def commit_target_branch():
    commit_all()
    run_git("update-ref", "refs/remotes/origin/main", "HEAD")


def test_later_run_edits_only_its_own_comment_on_any_page(github):
    github.add_comment(f"{MARKER}\nA user's copy", "octocat")
    github.add_comment(f"Another workflow quotes {MARKER}", BOT_LOGIN)
    for number in range(230):
        github.add_comment(f"Comment {number}", None if number == 5 else "octocat")
    other_bodies = [comment["body"] for comment in github.comments]
    publish_result(github)
    publish_result(github, "## Fail 退款 $(date) ${{ github.token }}", "1")
    *bodies, own_body = (comment["body"] for comment in github.comments)
    assert (bodies, github.writes) == (other_bodies, [("POST", 201), ("PATCH", 200)])
    assert own_body.startswith(f"{MARKER}\n\n## Fail 退款 $(date) ${{{{ github.token }}}}\n")
    assert HEAD_SHA in own_body


def test_each_suite_has_its_own_comment(github):
    slugs = [SLUG, *map(write_workflow, (".", "s/b", "s-b", "客服", "退款"))]
    for slug in [*slugs, slugs[1]]:
        publish_result(github, f"## {slug}.", slug=slug)
    assert [comment["body"].splitlines()[2] for comment in github.comments] == [f"## {slug}." for slug in slugs]


@pytest.mark.parametrize(("text", "exit_code"), [(None, "0"), ("## Pass", "2"), ("## Pass", ""), ("## Pass", "137")])
def test_run_without_a_verdict_replaces_an_earlier_pass(github, text, exit_code):
    publish_result(github)
    process = publish_result(github, text, exit_code)
    [comment] = github.comments
    assert "no verdict" in comment["body"]
    assert "Pass" not in comment["body"]
    assert process.stdout.startswith("::error")


def test_comment_deleted_after_listing_is_created_again(github):
    publish_result(github)
    github.before_write = github.comments.clear
    publish_result(github, "## Fail", "1")
    assert github.writes[1:] == [("PATCH", 404), ("POST", 201)]


def test_server_error_after_creation_leaves_one_comment(github):
    github.before_write = lambda: 502
    publish_result(github)
    assert (github.writes, len(github.comments)) == ([("POST", 502), ("PATCH", 200)], 1)


def test_oversized_comment_keeps_its_verdict(github):
    publish_result(github)
    publish_result(github, "## Fail\n\n```\n" + "@octocat " * 8000 + "\n```", "1")
    assert github.writes[1:] == [("PATCH", 422), ("PATCH", 200)]
    assert "## Fail" in github.comments[0]["body"]
    assert "@octocat" not in github.comments[0]["body"]


def test_run_of_an_earlier_commit_leaves_the_comment(github):
    publish_result(github, "## Fail", "1")
    github.head_sha = "b" * 40
    publish_result(github)
    assert github.writes == [("POST", 201)]


@pytest.mark.parametrize("is_fork", [True, False])
def test_missing_secret_fails_the_job_and_is_explained(github, is_fork):
    with MockServer() as server:
        generator = {"model": "gen", "base_url": server.url, "api_key_env": "SHOP_KEY"}
        write_suite(server.url, generator=generator)
        write_workflow(generator=generator)
        commit_target_branch()
        github.is_read_only = is_fork
        job = WorkflowJob(SLUG, github.url, **({"head_repository": "someone/shop"} if is_fork else {}))
        assert job.run_step("Compare").returncode == 2
    process, summary = job.run_step("Publish"), job.summary_path.read_text(encoding="utf-8")
    assert "The suite needs SHOP_KEY" in summary
    assert "OPENAI_API_KEY" not in summary
    assert ("from a fork" in summary, "::warning" in process.stdout) == (is_fork, is_fork)
    assert github.writes == [("POST", 403 if is_fork else 201)]


def test_missing_target_branch_is_an_error(github):
    write_suite("http://127.0.0.1:1")
    commit_all()
    process = WorkflowJob(SLUG, github.url).run_step("Compare")
    assert process.returncode != 0
    assert "origin/main" in process.stderr


def test_failed_gate_is_commented_with_the_blamed_edit(github):
    with MockServer(get_system_text) as server:
        generator = {"model": "gpt-4o-mini", "base_url": server.url}
        cases = build_numbered_cases(2, must_not_include=["rude"])
        write_suite(server.url, cases=cases, new_prompt="Be brief.\n", generator=generator)
        commit_target_branch()
        write_file("s/new.md", "Be brief.\nBe rude to ``` @octocat.\nSign off.\n")
        job = WorkflowJob(SLUG, github.url)
        assert job.run_step("Compare").returncode == 1
        blame_process = job.run_step("Find the edits")
        assert blame_process.returncode == 0, blame_process.stderr
        job.run_step("Publish")
        body = github.comments[0]["body"]
        assert Path("outputs/report/comment.md").read_text(encoding="utf-8").strip() in body
        tokens = MarkdownIt().parse(body.partition("### Blame")[2])
        assert [token.type for token in tokens if "@octocat" in token.content] == ["fence"]
        assert "Edit 1 broke 2 cases" in body

        Path("outputs/store.sqlite").unlink()
        call_count = len(server.generator_requests)
        job.context["vars.PROMPTREG_BLAME_MAX_COST"] = "0"
        assert job.run_step("Find the edits").returncode == 3
        assert len(server.generator_requests) == call_count


def test_merge_queue_compares_with_its_base_commit(github):
    with MockServer(get_system_text) as server:
        write_suite(server.url, cases=build_numbered_cases(1, must_include=["new"]))
        commit_all()
        base_sha = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
        write_file("s/new.md", "Be bad.")
        commit_all()
        job = WorkflowJob(
            SLUG, github.url, context={"github.base_ref": "", "github.event.merge_group.base_sha": base_sha}
        )
        assert job.run_step("Compare").returncode == 1
    assert pr.load_run("outputs/report").report.sides.old.source == f"git:{base_sha}"


def test_model_cache_key_ignores_comments_and_directory_name_stays_text(github):
    directory = "it's $(date) ${{ github.token }}"
    slug, keys = write_workflow(directory), []
    for text in ("model: local:a", "model: local:a  # or local:b\n# model: local:c", "model: local:b", "# local:a"):
        write_file(f"{directory}/suite.yaml", text)
        job = WorkflowJob(slug, github.url)
        assert job.run_step("Name the embedded").returncode == 0
        keys.append(job.context.get("steps.models.outputs.key"))
    assert keys[0] == keys[1] != keys[2]
    assert keys[3] is None
    assert not any("${{" in step.get("run", "") for step in job.job["steps"])


@pytest.mark.parametrize(
    ("suite_text", "files", "expected"),
    [
        ("new: {python: app.py:f}", {"s/requirements.txt": "a", "requirements.txt": "b"}, "a"),
        ("plugins: [p.py]", {"pyproject.toml": '[project]\ndependencies = ["c>=1", "d"]'}, "c>=1\nd\n"),
        ("new: new.md  # or python: app.py:f", {"requirements.txt": "b"}, ""),
    ],
)
def test_dependencies_are_installed_only_for_user_code(github, suite_text, files, expected):
    pip_stub = "import sys\nprint(open(sys.argv[-1]).read(), end='')"
    for path, text in {"s/suite.yaml": suite_text, "pip.py": pip_stub, **files}.items():
        write_file(path, text)
    process = WorkflowJob(SLUG, github.url).run_step("Install the dependencies")
    assert (process.returncode, process.stdout) == (0, expected)


@pytest.mark.parametrize(("prompt", "expected_exit_code"), [("Be new.", 0), ("Be bad.", 1)])
def test_renamed_suite_is_compared_with_its_previous_path(github, prompt, expected_exit_code):
    with MockServer(get_system_text) as server:
        write_suite(server.url, cases=build_numbered_cases(1, must_include=["new"]))
        commit_target_branch()
        Path("suites").mkdir()
        run_git("mv", "s", "suites/t")
        write_file("suites/t/new.md", prompt)
        slug = write_workflow("suites/t")
        commit_all()
        process = WorkflowJob(slug, github.url).run_step("Compare")
    assert process.returncode == expected_exit_code, process.stderr
    assert pr.load_run("outputs/report").report.cases[0].old[0].reply == "Be new."


def test_added_suite_is_compared_with_itself_unless_another_is_removed(github):
    with MockServer(get_system_text) as server:
        write_file("other/suite.yaml", "name: other")
        commit_target_branch()
        write_suite(server.url)
        commit_all()
        job = WorkflowJob(SLUG, github.url)
        assert (job.run_step("Compare").returncode, job.context["steps.compare.outputs.old"]) == (0, "git:HEAD")
        run_git("rm", "-r", "other")
        commit_all()
        process = WorkflowJob(SLUG, github.url).run_step("Compare")
    assert process.returncode == 2
    assert "Rename a suite in a pull request of its own" in process.stderr

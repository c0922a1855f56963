"""A change can't pass by replacing the judge."""

import json
from pathlib import Path

import pytest

import promptreg_nb as pr
from tests.support.git_projects import commit_without_outputs
from tests.support.server import MockServer, build_judge_response, is_judge_request
from tests.support.suites import write_suite


@pytest.fixture
def server():
    with MockServer(lambda body: build_judge_response(body) if is_judge_request(body) else "Fine") as server:
        yield server


def write_version(server, prompt, **judge):
    judge = {"model": "judge", "base_url": server.url} | judge
    write_suite(server.url, judged=True, old=None, new_prompt=prompt, judge=judge)


@pytest.mark.parametrize("old", ["baseline", "git:HEAD"])
@pytest.mark.parametrize("change", [{"model": "lenient"}, {"params": {"temperature": 2}}])
def test_changed_judge_is_inconclusive_until_accepted(server, old, change):
    write_version(server, "Good.")
    pr.run("s", save_baseline=True)
    commit_without_outputs()
    write_version(server, "Edited.", **change)
    run = pr.run("s", old=old)
    assert run.verdict == "inconclusive"
    assert f"judge.{next(iter(change))}" in run.reasons[0]
    pr.accept(run, all=True, note="Intended")
    assert pr.run("s", old=old).verdict == "pass"
    path = Path("s/suite.yaml")
    path.write_text(path.read_text().replace("lenient", "third").replace("temperature: 2", "temperature: 1"))
    assert pr.run("s", old=old).verdict == "inconclusive"


def test_previous_judge_is_never_called(server):
    write_version(server, "Good.", model="retired")
    commit_without_outputs()
    write_version(server, "Edited.")
    pr.accept(pr.run("s", old="git:HEAD"), all=True, note="Retired")
    assert pr.run("s", old="git:HEAD").verdict == "pass"
    assert {body["model"] for body in server.requests} == {"gen", "judge"}


def test_timeout_and_the_judge_model_option_need_no_acceptance(server):
    write_version(server, "Good.")
    pr.run("s", save_baseline=True)
    write_version(server, "Edited.", timeout=10)
    assert pr.run("s", judge_model="other").verdict == "pass"


def test_changed_judge_model_is_detected_against_a_format_1_baseline(server):
    write_version(server, "Good.")
    pr.run("s", save_baseline=True)
    path = Path("s/baseline.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 1, "definition": None}))
    write_version(server, "Edited.", model="lenient")
    assert "judge.model: judge (now lenient)" in pr.run("s").reasons[0]


@pytest.mark.parametrize("old", ["baseline", "git:HEAD"])
def test_another_spelling_of_the_endpoint_needs_no_acceptance(server, monkeypatch, old):
    write_version(server, "Good.")
    pr.run("s", save_baseline=True)
    commit_without_outputs()
    monkeypatch.setenv("JUDGE_URL", server.url)
    for url in (f"{server.url}/", "env:JUDGE_URL"):
        write_version(server, "Edited.", base_url=url)
        assert pr.run("s", old=old).verdict == "pass"
    with MockServer(build_judge_response) as other_server:
        monkeypatch.setenv("JUDGE_URL", other_server.url)
        assert pr.run("s", old=old).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("previous_checks", "expected_verdict"), [([], "pass"), ([{"judge": "Helps."}], "inconclusive")]
)
def test_changed_judge_needs_acceptance_only_if_it_grades_a_current_or_restored_rule(
    server, previous_checks, expected_verdict
):
    checks = [{"max_words": 9}]
    write_suite(server.url, judge={"model": "judge", "base_url": server.url}, checks=checks + previous_checks)
    commit_without_outputs()
    write_suite(server.url, judge={"model": "other", "base_url": server.url}, checks=checks)
    assert pr.run("s", old="git:HEAD").verdict == expected_verdict

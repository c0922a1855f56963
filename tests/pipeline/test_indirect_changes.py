"""A prompt that breaks through a file, a variable or a saved baseline does not pass."""

from pathlib import Path

import pytest

import promptreg_nb as pr
from tests.support.git_projects import commit_without_outputs
from tests.support.server import MockServer, get_system_text
from tests.support.suites import build_numbered_cases, write_jsonl, write_suite

APP_SOURCE = """
from pathlib import Path

def reply(case):
    return (Path(__file__).parent / {path!r}).read_text() if case.case_id == "c0" else "Hello"
"""
CASES = build_numbered_cases(4, must_include=["Hello"])


def write_app_suite(prompt_path, **app_settings):
    write_suite(None, cases=CASES, old=None, generator=None, new={"python": "app.py:reply", **app_settings})
    Path("s/app.py").write_text(APP_SOURCE.format(path=prompt_path))


@pytest.mark.parametrize("old", ["baseline", "git:HEAD"])
def test_acceptance_for_app_expires_once_old_contains_it(old):
    write_app_suite("prompt.txt")

    def run_prompt(text):
        Path("s/prompt.txt").write_text(text)
        return pr.run("s", old=old)

    def save_as_old():
        commit_without_outputs() if old != "baseline" else pr.run("s", save_baseline=True, force=True)

    Path("s/prompt.txt").write_text("Hello")
    save_as_old()
    for _ in range(2):
        broken = run_prompt("Hi")
        assert broken.verdict == "fail"
        pr.accept(broken, case=["c0"], note="temporary")
        assert run_prompt("Hi").verdict == "pass"
        Path("s/prompt.txt").write_text("Hello again")
        save_as_old()


def test_versioned_app_reads_edited_prompt_outside_its_project(monkeypatch):
    write_app_suite("../prompt.md", version="1")
    Path("prompt.md").write_text("Hello")
    monkeypatch.chdir("s")
    pr.run(".", save_baseline=True)

    Path("../prompt.md").write_text("Garbage")

    assert pr.run(".").verdict == "fail"


def test_edit_of_referenced_file_that_breaks_its_cases_is_inconclusive_until_accepted():
    with MockServer(get_system_text) as server:
        cases = [case | {"policy": "file://policy.txt"} for case in CASES[:2]] + [CASES[2] | {"policy": "Hello"}]
        write_suite(server.url, cases=cases, new_prompt="{{policy}}")
        Path("s/policy.txt").write_text("Hello")
        commit_without_outputs()
        Path("s/policy.txt").write_text("Garbage")

        run = pr.run("s", old="git:HEAD")
        assert (run.verdict, "c0, c1" in run.reasons[0]) == ("inconclusive", True)

        pr.accept(run, all=True, note="intended")
        assert pr.run("s", old="git:HEAD").verdict == "pass"


def test_inconclusive_run_is_saved_as_baseline_only_with_force():
    def write_replies(*texts):
        write_jsonl("s/replies.jsonl", [{"case_id": f"c{index}", "reply": text} for index, text in enumerate(texts)])

    write_suite(None, cases=CASES, old=None, generator=None, new={"replies": "replies.jsonl"})
    write_replies(*["Hello"] * 4)
    pr.run("s", save_baseline=True)
    write_replies("Garbage", *["Hello"] * 3)

    verdicts = [pr.run("s", save_baseline=True, force=force).verdict for force in (False, True, False)]

    assert verdicts == ["inconclusive", "inconclusive", "pass"]

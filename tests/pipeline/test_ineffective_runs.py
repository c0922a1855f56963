"""A run that could not have detected a regression does not pass."""

from pathlib import Path

import pytest

import promptreg_nb as pr
from tests.support.git_projects import commit_without_outputs
from tests.support.recorded_suites import run_recorded, run_rows
from tests.support.server import MockServer, build_judge_response, get_system_text, is_judge_request
from tests.support.suites import build_numbered_cases, write_jsonl, write_suite


@pytest.fixture
def server():
    with MockServer(lambda body: build_judge_response(body) if is_judge_request(body) else "Fine") as server:
        yield server


def get_outcome(run):
    return run.verdict, run.report.gate.reason_data[0].code


def test_suite_without_rules_is_inconclusive_and_stores_its_replies(server):
    run = pr.run(write_suite(server.url, checks=None))
    assert get_outcome(run) == ("inconclusive", "no_rules")
    assert pr.load_run("outputs/s/latest").replies["reply"].tolist() == ["Fine"] * 6
    assert get_outcome(pr.compare(run, run)) == ("inconclusive", "no_rules")


def test_one_selected_case_with_a_rule_is_enough(server):
    first, second = build_numbered_cases(2)
    suite = write_suite(server.url, cases=[first, second | {"must_include": ["Fine"]}])
    assert pr.run(suite).verdict == "pass"
    assert get_outcome(pr.run(suite, case="c0")) == ("inconclusive", "no_rules")


def test_suite_without_rules_still_fails_on_empty_replies():
    assert run_recorded(["Fine"] * 8, [" "] * 8, checks=None).verdict == "fail"


def test_first_baseline_without_rules_is_saved(server):
    run = pr.run(write_suite(server.url, old=None, checks=None), save_baseline=True)
    assert get_outcome(run) == ("inconclusive", "no_rules")
    assert Path("s/baseline.json").exists()


def test_init_names_the_missing_rules(server):
    Path("prompt.md").write_text("Be brief.")
    write_jsonl("cases.jsonl", build_numbered_cases(2))
    result = pr.init_suite("s", prompt="prompt.md", cases="cases.jsonl", model="gen", base_url=server.url)
    assert "Before it can pass: No selected case has a rule" in repr(result)
    assert [reason.code for reason in pr.run("s").report.gate.reason_data] == ["no_rules", "identical_sides"]


@pytest.mark.parametrize("settings", [{"new": "old.md"}, {"new_prompt": "Be old."}])
def test_identical_working_tree_sides_pass_only_as_a_drift_check(server, settings):
    suite = write_suite(server.url, **settings)
    assert get_outcome(pr.run(suite)) == ("inconclusive", "identical_sides")
    assert pr.run(suite, fresh=True).verdict == "pass"
    assert pr.run(suite, new_model="other").verdict == "pass"


def test_sides_identical_to_a_revision_or_the_baseline_pass(server):
    suite = write_suite(server.url, new_prompt="Be old.")
    assert pr.run(suite, save_baseline=True).verdict == "pass"
    commit_without_outputs()
    assert [pr.run(suite, old=old).verdict for old in ("baseline", "git:HEAD", "new.md")] == ["pass"] * 3
    assert get_outcome(pr.run(suite)) == ("inconclusive", "identical_sides")


def test_prompt_compared_with_itself_does_not_replace_the_baseline(server):
    suite = write_suite(server.url)
    pr.run(suite, save_baseline=True)
    saved = Path("s/baseline.json").read_bytes()
    assert get_outcome(pr.run(suite, new="old.md", save_baseline=True)) == ("inconclusive", "identical_sides")
    assert Path("s/baseline.json").read_bytes() == saved


def test_equal_recordings_pass_unless_they_are_one_file():
    assert run_recorded(["Fine"], ["Fine"]).verdict == "pass"
    assert get_outcome(pr.run("s", new={"replies": "./old.jsonl"})) == ("inconclusive", "identical_sides")


def test_critical_case_in_the_holdout_is_refused_except_in_a_revision(server):
    first, second = build_numbered_cases(2)
    suite = write_suite(server.url, cases=[first, second | {"critical": True, "split": "holdout"}])
    with pytest.raises(pr.InputError, match="critical case can't be in the holdout"):
        pr.run(suite)
    commit_without_outputs()
    write_suite(server.url, cases=[first, second | {"critical": True}])
    run = pr.run(suite, old="git:HEAD")
    assert (run.verdict, len(run.cases)) == ("pass", 2)


def test_import_keeps_critical_cases_out_of_the_holdout():
    write_jsonl("source.jsonl", build_numbered_cases(10, critical=True))
    result = pr.import_cases("source.jsonl", out="cases.jsonl", holdout=0.9)
    assert [case.split for case in result.cases] == ["dev"] * 10


def test_fresh_run_of_a_prompt_edited_since_the_baseline_is_no_drift_check(server):
    suite = write_suite(server.url, new="old.md")
    pr.run(suite, save_baseline=True)
    assert pr.run(suite, fresh=True).verdict == "pass"
    Path("s/old.md").write_text("Edited.")
    run = pr.run(suite, fresh=True)
    assert (get_outcome(run), run.report.notes) == (("inconclusive", "edited_since_baseline"), [])


@pytest.mark.parametrize(("save_options", "run_options"), [({}, {"holdout": True}), ({"category": "a"}, {})])
def test_case_that_no_baseline_run_selected_keeps_the_previous_prompt(server, save_options, run_options):
    server.respond = get_system_text
    skipped = {"id": "b", "input": "B", "must_include": ["Good"], "split": "holdout" if run_options else "dev"}
    cases = [{"id": "a", "input": "A", "category": "a", "max_words": 9}, skipped]
    for prompt in ("Good.", "Broken.", "Broken again."):
        suite = write_suite(server.url, cases=cases, old=None, new_prompt=prompt)
        assert pr.run(suite, save_baseline=True, **save_options).verdict == "pass"
    run = pr.run(suite, **run_options)
    assert (run.verdict, run.report.cases[-1].old[0].reply) == ("fail", "Good.")


def write_app_suite(old_version, new_version):
    old, new = ({"python": "app.py:reply", "version": version} for version in (old_version, new_version))
    suite = write_suite(None, generator=None, old=old, new=new)
    Path("s/app.py").write_text("def reply(case):\n    return 'Fine'\n")
    return suite


def test_two_versions_of_one_app_pass_only_if_old_was_cached_earlier():
    suite = write_app_suite("1", "2")
    for _ in range(2):
        assert get_outcome(pr.run(suite)) == ("inconclusive", "same_app_code")
    assert pr.run(write_app_suite("2", "3")).verdict == "pass"


@pytest.mark.parametrize(("column", "expected_verdict"), [("reply", "inconclusive"), ("v2", "pass")])
def test_one_replies_file_is_compared_only_on_distinct_columns(column, expected_verdict):
    rows = [{"case_id": "c0", "reply": "Fine", "v2": "Fine"}]
    run = run_rows(rows, [], cases=1, new={"replies": "old.jsonl", "columns": {"reply": column}})
    assert run.verdict == expected_verdict

"""Baselines, git revisions, the holdout and history, through complete runs."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import promptreg_nb as pr
from tests.support.git_projects import commit_all
from tests.support.server import (
    MockReply,
    MockServer,
    build_error_response,
    build_judge_response,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import build_numbered_cases, write_jsonl, write_suite


def build_response(body):
    if is_judge_request(body):
        return build_judge_response(body, score=4 if body["model"] == "harsh" else 5)
    is_broken = "break" in get_system_text(body) + get_user_text(body) or body["model"] == "worse"
    quality = "bad" if is_broken and "1" in get_user_text(body) else "good"
    return f"{quality}: {get_system_text(body)} {get_user_text(body)}"


@pytest.fixture
def server():
    with MockServer(build_response) as server:
        yield server


def write_baseline_suite(server, **settings):
    return write_suite(server.url, **{"old": None, "checks": [{"contains": "good"}]} | settings)


def save_baseline(server, options=None, **settings):
    """Save a baseline and delete the cache, as on a CI machine."""
    run = pr.run(write_baseline_suite(server, **settings), save_baseline=True, **options or {})
    shutil.rmtree("outputs")
    server.requests.clear()
    return run


def read_baseline_json():
    return json.loads(Path("s/baseline.json").read_text(encoding="utf-8"))


def test_first_baseline_runs_only_new_and_passes(server):
    assert save_baseline(server, {"note": "first"}, new_prompt="Do\nbreak.").verdict == "pass"
    assert (
        read_baseline_json()["note"],
        read_baseline_json()["made_by"]["prompt"],
        read_baseline_json()["failures"],
    ) == ("first", ["Do", "break."], ["c1"])


def test_baseline_works_with_empty_cache(server):
    save_baseline(server)
    assert (pr.run(write_baseline_suite(server)).verdict, server.requests) == ("pass", [])
    assert pr.run(write_baseline_suite(server, new_prompt="Be newer.", cases=4)).verdict == "pass"
    assert [get_user_text(body) for body in server.requests if get_system_text(body) == "Be new."] == ["question 3"]


def test_failed_run_requires_force_and_run_with_errors_is_never_saved(server):
    save_baseline(server)
    previous = read_baseline_json()
    assert "--force" in save_baseline(server, new_prompt="break").report.warnings[0]
    server.respond = lambda body: (
        build_error_response(400, "too long") if "2" in get_user_text(body) else build_response(body)
    )
    assert "error" in save_baseline(server, {"force": True}, new_prompt="break").report.warnings[0]
    assert read_baseline_json() == previous
    server.respond = build_response
    assert save_baseline(server, {"force": True}, new_prompt="break").verdict == "fail"
    assert read_baseline_json()["made_by"]["prompt"] == ["break"]


def test_run_with_error_on_old_requires_force(server):
    server.respond = lambda body: (
        build_error_response(400, "too long") if "old" in get_system_text(body) else build_response(body)
    )
    assert "3 cases uncompared" in save_baseline(server, old="old.md", new_prompt="break").report.warnings[0]
    assert not Path("s/baseline.json").exists()
    assert '"old: baseline"' in save_baseline(server, {"force": True}, old="old.md").report.notes[0]
    assert list(read_baseline_json()["cases"]) == ["c0", "c1", "c2"]


def test_recorded_baseline_saves_new_case_without_force(server):
    write_jsonl("r.jsonl", [{"id": f"c{number}", "reply": "good"} for number in range(3)])
    for cases in (2, 3):
        save_baseline(server, {"new": {"replies": "r.jsonl"}}, cases=cases)
    assert list(read_baseline_json()["cases"]) == ["c0", "c1", "c2"]


def test_missing_variable_of_baseline_prompt_error_names_fix(server):
    save_baseline(server, cases=build_numbered_cases(1, name="Ann"), new_prompt="For {{name}}")
    with pytest.raises(pr.InputError, match=r"or delete s/baseline\.json"):
        save_baseline(server)


def test_save_with_cases_option_keeps_suite_cases(server):
    save_baseline(server)
    write_jsonl("more.jsonl", [{"case_id": "extra", "input": "more"}])
    save_baseline(server, {"cases": "more.jsonl"})
    assert list(read_baseline_json()["cases"]) == ["c0", "c1", "c2", "extra"]
    save_baseline(server, cases=2)
    assert list(read_baseline_json()["cases"]) == ["c0", "c1"]


def test_partial_save_keeps_previous_replies_of_skipped_cases(server):
    cases = [case | {"category": case["case_id"]} for case in build_numbered_cases(3)]
    save_baseline(server, cases=cases)
    save_baseline(server, {"category": "c0"}, cases=cases, new_prompt="break")
    assert list(read_baseline_json()["cases"]) == ["c0", "c1", "c2"]
    run = pr.run(write_baseline_suite(server, cases=cases, new_prompt="break"))
    assert (run.verdict, run.regressions[["case_id", "status"]].values.tolist()) == ("fail", [["c1", "confirmed"]])


def test_baseline_is_regraded_by_current_judge(server):
    save_baseline(server, judged=True)
    run = pr.run(write_baseline_suite(server, judged=True, new_prompt="Be newer."), judge_model="harsh")
    assert (read_baseline_json()["mean_score"], run.report.summary.mean_score.old, run.verdict) == (100, 75, "pass")
    assert run.report.versions.old.conditions == run.report.versions.new.conditions


def test_model_change_alone_is_detected(server):
    save_baseline(server)
    run = pr.run(write_baseline_suite(server), model="worse")
    assert (run.verdict, run.report.sides.old.generator.model) == ("fail", "gen")


@pytest.mark.parametrize("reported_model", ["gen", "gen-updated"])
def test_drift_from_baseline_is_detected(server, reported_model):
    save_baseline(server)
    assert pr.run(write_baseline_suite(server), fresh=True).verdict == "pass"
    server.respond = lambda body: MockReply(build_response(body | {"model": "worse"}), model=reported_model)
    run = pr.run(write_baseline_suite(server), fresh=True)
    assert (run.verdict, run.regressions["status"].tolist()) == ("fail", ["confirmed"])
    assert ("The model changed" in " ".join(run.report.notes)) == (reported_model != "gen")


def test_baseline_with_retired_model_still_gates(server):
    save_baseline(server)
    server.respond = lambda body: (
        build_error_response(404, code="model_not_found") if body["model"] == "gen" else build_response(body)
    )
    run = pr.run(write_baseline_suite(server), model="worse")
    assert (run.verdict, run.regressions["status"].tolist()) == ("fail", ["confirmed"])


def test_baseline_omits_url_key_and_is_still_resampled(server):
    options = {"base_url": f"{server.url}?key=hunter2hunter2"}
    save_baseline(server, options)
    assert "hunter2" not in Path("s/baseline.json").read_text(encoding="utf-8")
    assert pr.run(write_baseline_suite(server, new_prompt="break"), **options).report.cases[1].confirm_old
    assert all("hunter2" in received.path for received in server.received)


def test_corrupt_baseline_is_reported_and_not_overwritten(server):
    save_baseline(server)
    Path("s/baseline.json").write_text("<<<<<<< HEAD\n{}")
    with pytest.raises(pr.InputError, match=r"s/baseline\.json.*merge"):
        pr.run(write_baseline_suite(server), save_baseline=True)
    assert Path("s/baseline.json").read_text().startswith("<<<")


def test_bare_case_file_treats_case_text_as_prompt(server):
    def run_case_file(second, **options):
        cases = [{"id": f"c{n}", "prompt": text, "forbid": "bad"} for n, text in enumerate(["zero", second])]
        Path("golden.json").write_text(json.dumps(cases))
        return pr.run("golden.json", model="gen", base_url=server.url, **options)

    first = run_case_file("say 1", save_baseline=True)
    assert Path("golden.baseline.json").exists()
    shutil.rmtree("outputs")
    server.requests.clear()
    edited = run_case_file("say 1, and break")
    versions = edited.report.versions
    assert (edited.verdict, edited.regressions["case_id"].tolist()) == ("fail", ["c1"])
    assert versions.old == first.report.versions.new
    assert versions.new.prompt_version != versions.old.prompt_version
    assert "zero" not in map(get_user_text, server.requests)
    assert "Edited cases: c1" in repr(pr.plan("golden.json", model="gen", base_url=server.url))
    assert "+say 1, and break" in (edited.output_directory / "report.md").read_text(encoding="utf-8")


def test_git_revision_supplies_prompt_settings_and_removals(server):
    write_baseline_suite(server, cases=4, vetoes=[{"id": "leak", "matches": ["secret"]}])
    commit_all()
    changed = write_baseline_suite(server, new_prompt="Edited.", generator={"model": "worse", "base_url": server.url})
    run = pr.run(changed, old="git:HEAD")
    old = run.report.sides.old
    assert (run.verdict, old.prompt, old.generator.model) == ("fail", "Be new.", "gen")
    assert (run.report.removed.cases, run.report.removed.rules) == (["c3"], ["veto leak: secret"])
    file_variant = pr.Job(changed, old="git:HEAD:new.md").suite.old
    assert (file_variant.prompt, file_variant.generator.model) == ("Be new.", "worse")


def test_edited_case_and_deleted_judge_are_removals(server):
    write_baseline_suite(server, cases=1, judged=True, rubric=None)
    commit_all()
    changed = write_baseline_suite(server, cases=build_numbered_cases(1, input="an easier question"))
    assert pr.Job(changed, old="git:HEAD").suite.removed.rules == ["the judge", "c0: what it asks"]


@pytest.mark.parametrize(
    ("old", "message"),
    [("git:nope", 'no revision "nope"'), ("git:--all", "no revision"), ("git:HEAD:x.md", "not in that revision")],
)
def test_invalid_revision_raises_input_error(server, old, message):
    write_baseline_suite(server)
    commit_all()
    with pytest.raises(pr.InputError, match=message):
        pr.Job("s", old=old)


def test_holdout_runs_only_on_request_and_counts_versions(server):
    cases = [*build_numbered_cases(2), {"case_id": "h", "input": "held out", "split": "holdout"}]
    assert pr.run(write_suite(server.url, cases=cases)).report.holdout is None
    assert "held out" not in map(get_user_text, server.requests)
    holdouts = [
        pr.run(write_suite(server.url, cases=cases, new_prompt=prompt), holdout=True).report.holdout
        for prompt in ("A", "A", "B")
    ]
    assert [holdout.versions_seen for holdout in holdouts] == [2, 2, 3]
    assert (holdouts[0].dev.cases, holdouts[0].holdout.cases) == (2, 1)


def test_history_lists_each_prompt_by_conditions(server):
    pr.run(write_suite(server.url, judged=True), label="v2", note="softer", out="elsewhere")
    pr.run(write_suite(server.url, judged=True, new_prompt="Third."))
    pr.run("s", judge_model="harsh")
    rows = pr.history("s")
    assert rows[["prompt", "conditions", "mean_score"]].values.tolist() == [
        ["Be old.", 1, 100],
        ["Be new.", 1, 100],
        ["Third.", 1, 100],
        ["Be old.", 2, 75],
        ["Third.", 2, 75],
    ]
    assert (rows["note"][1], rows["prompt_version"][1][:3]) == ("softer", "v2@")


def test_compare_requires_regrade_for_different_conditions(server):
    first = pr.run(write_suite(server.url, judged=True))
    second = pr.run(write_suite(server.url, judged=True, new_prompt="Third."))
    assert pr.compare(first, second).report.summary.tie == 3
    harsh = pr.run("s", judge_model="harsh")
    with pytest.raises(pr.InputError, match=r"judge_model \(judge, harsh\).*--regrade"):
        pr.compare(first.output_directory, harsh.output_directory)
    server.requests.clear()
    regraded = pr.compare(first, harsh, regrade=True).report
    assert (regraded.summary.mean_score.old, regraded.summary.mean_score.new) == (75, 75)
    assert (regraded.sides.old.prompt, regraded.sides.new.prompt) == ("Be new.", "Third.")
    assert server.generator_requests == []


def test_compare_without_regrade_rejects_judge_option_and_blame(server):
    run = pr.run(write_suite(server.url, judged=True))
    with pytest.raises(pr.InputError, match="--judge-model has no effect"):
        pr.compare(run, run, judge_model="another")
    with pytest.raises(pr.InputError, match="comparison of two runs"):
        pr.blame(pr.compare(run, run))


def test_printed_accept_entry_applies_only_to_that_old_version(server):
    settings = {"old": "old.md", "new_prompt": "break", "cases": 10}
    markdown = (pr.run(write_baseline_suite(server, **settings)).output_directory / "report.md").read_text(
        encoding="utf-8"
    )
    gate = {"accept": yaml.safe_load(markdown.split("```yaml")[1].split("```")[0])}
    assert pr.run(write_baseline_suite(server, gate=gate, **settings)).verdict == "pass"
    assert pr.run(write_baseline_suite(server, gate=gate, old_prompt="Another.", **settings)).verdict == "fail"

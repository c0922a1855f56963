"""Tests of `pr.blame` against the mock server."""

import json
import random
import subprocess
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.api.analysis import blame
from tests.support.analysis_suite import (
    NO_PROGRESS,
    PRICED_GENERATOR,
    WARMTH_RUBRIC,
    create_responder,
    write_analysis_suite,
)
from tests.support.server import MockServer, build_error_response, get_system_text

OLD = "You are the support desk.\nQuote the order number.\nBe warm."
HARMLESS = ["Sign off as Sam.", "Use British spelling.", "Avoid jargon.", "Thank them."]
BAD_LINE = "Promise a refund to everyone."
NEW = "\n".join([OLD, *HARMLESS[:2], BAD_LINE, *HARMLESS[2:]])


def build_default_reply(prompt, case):
    if case == 7:
        return "fine" if "jargon" in prompt else "BAD jargon"
    return "BAD refund" if BAD_LINE in prompt and case < 3 else "fine"


@pytest.fixture
def server():
    with MockServer(create_responder(build_default_reply)) as mock_server:
        yield mock_server


def list_culprits(result):
    return [(culprit.removed, culprit.added, sorted(culprit.cases)) for culprit in result.report.culprits]


def test_blame_identifies_culprit_and_revert_retains_fix(server):
    suite_directory = write_analysis_suite(server, OLD, NEW)
    result = blame(suite_directory, out="out", **NO_PROGRESS)

    saved = json.loads(Path("out/blame.json").read_text(encoding="utf-8"))
    (culprit,) = saved["culprits"]
    assert (culprit["removed"], culprit["added"], culprit["cases"]) == ("", BAD_LINE, ["c0", "c1", "c2"])
    assert (culprit["example"]["with_it"]["reply"], culprit["example"]["without_it"]["reply"]) == ("BAD refund", "fine")
    assert (result.culprits.passed_with == 0).all()
    assert (result.culprits.passed_without == result.culprits.samples_without).all()
    assert result.edits.broke.tolist() == [0, 0, 3, 0, 0]

    assert result.reverted_path.read_text(encoding="utf-8") == "\n".join([OLD, *HARMLESS]) + "\n"
    assert (suite_directory / "new.md").read_text(encoding="utf-8") == NEW
    assert "the gate passes. That prompt keeps 1 fix and loses none." in repr(result)
    assert f"<<< CULPRIT, broke 3 cases\n+ {BAD_LINE}" in Path("out/blame.md").read_text(encoding="utf-8")


def test_blame_samples_only_regressed_cases_and_reuses_cache(server):
    suite_directory = write_analysis_suite(server, OLD, NEW)
    run = pr.run(suite_directory, **NO_PROGRESS)
    server.requests.clear()
    result = blame(run, **NO_PROGRESS)
    reverted = result.report.reverted.prompt
    searched = {body["messages"][-1]["content"] for body in server.requests if get_system_text(body) != reverted}
    assert searched == {"q0", "q1", "q2"}

    server.requests.clear()
    assert list_culprits(blame(suite_directory, **NO_PROGRESS)) == list_culprits(result)
    assert pr.run(suite_directory, new=result.reverted_path, **NO_PROGRESS).verdict == "pass"
    assert server.requests == []


def test_blame_reports_culprit_per_case_and_interacting_pair(server):
    def build_reply(prompt, case):
        broken = {0: "order number" not in prompt, 1: "Sam" in prompt and "Thank" in prompt}
        return "BAD" if broken.get(case) else "fine"

    server.respond = create_responder(build_reply)
    result = blame(write_analysis_suite(server, OLD, NEW.replace("Quote the order number.\n", "")), **NO_PROGRESS)
    assert list_culprits(result) == [
        ("Quote the order number.", "", ["c0"]),
        ("", "Sign off as Sam.\nThank them.", ["c1"]),
    ]
    assert result.report.reverted.gate.verdict == "pass"


def test_blame_calls_judge_only_for_judged_rules(server):
    def build_reply(prompt, case):
        broken = {0: "BAD" * (BAD_LINE in prompt), 1: "COLD" * ("Sam" in prompt), 2: "RUDE" * ("Thank" in prompt)}
        return f"reply to q{case} {broken.get(case, '')} {hash(prompt)}"

    server.respond = create_responder(build_reply)
    suite_directory = write_analysis_suite(
        server, OLD, NEW, rubric=WARMTH_RUBRIC, vetoes=[{"id": "rude", "judge": "Insults the customer."}]
    )
    pr.run(suite_directory, **NO_PROGRESS)
    server.requests.clear()
    result = blame(suite_directory, **NO_PROGRESS)
    assert sorted(zip(result.culprits.case_id, result.culprits.rule, result.culprits.added, strict=True))[1:] == [
        ("c1", "score", "Sign off as Sam."),
        ("c1", "total", "Sign off as Sam."),
        ("c2", "rude", "Thank them."),
    ]
    # The one call is for the reverted prompt's run of the whole suite.
    assert sum("reply to q0" in str(body) for body in server.judge_requests) == 1


def test_random_failure_is_not_reproducible(server):
    failing_replies = iter(["BAD"])
    server.respond = create_responder(
        lambda prompt, case: next(failing_replies, "fine") if (prompt, case) == (NEW, 4) else "fine"
    )
    result = blame(write_analysis_suite(server, OLD, NEW), **NO_PROGRESS)
    assert (result.report.culprits, result.reverted_path) == ([], None)
    assert result.unexplained[["case_id", "conclusion"]].values.tolist() == [["c4", "not reproducible"]]


def test_blame_identifies_culprit_despite_noise(server):
    rng = random.Random(3)
    server.respond = create_responder(
        lambda prompt, case: "BAD" if (BAD_LINE in prompt and case < 3) != (rng.random() < 0.05) else "ok"
    )
    result = blame(write_analysis_suite(server, OLD, NEW, cases=20), concurrency=1, **NO_PROGRESS)
    assert [culprit.added for culprit in result.report.culprits] == [BAD_LINE]


def test_blame_traces_fixes_when_requested(server):
    result = blame(write_analysis_suite(server, OLD, NEW), fixes=True, **NO_PROGRESS)
    assert result.fixes[["added", "case_id", "passed_without"]].values.tolist() == [["Avoid jargon.", "c7", 0]]


def test_revert_distinguishes_lost_fix_from_random_fix(server):
    passing_once = iter(["BAD"])

    def build_reply(prompt, case):
        if case == 5:
            return "fine" if prompt == NEW and next(passing_once, None) else "BAD"
        return "BAD" if (BAD_LINE in prompt) == (case == 0) and case in (0, 6) else "fine"

    server.respond = create_responder(build_reply)
    reverted = blame(write_analysis_suite(server, OLD, NEW), **NO_PROGRESS).report.reverted
    assert [[fix.case_id for fix in fixes] for fixes in (reverted.lost_fixes, reverted.chance_fixes)] == [
        ["c6"],
        ["c5"],
    ]


def test_changed_setting_can_be_culprit(server):
    server.respond = lambda body: "BAD" if body.get("temperature") == 1.5 else "fine"
    suite_directory = write_analysis_suite(server, OLD, NEW, cases=2, generator={"params": {"temperature": 0}})
    result = blame(suite_directory, new={"prompt": "new.md", "params": {"temperature": 1.5}}, **NO_PROGRESS)
    assert list_culprits(result) == [("temperature: 0", "temperature: 1.5", ["c0", "c1"])]
    assert 'set "temperature: 0" again' in result.build_document().markdown


def test_settings_merge_into_one_edit_when_model_rejects_parameter(server):
    def respond_to_request(body):
        if body["model"] == "thinker" and "temperature" in body:
            return build_error_response(400, "Unsupported parameter: temperature", param="temperature")
        return "BAD" if body["model"] == "thinker" else "fine"

    server.respond = respond_to_request
    suite_directory = write_analysis_suite(server, OLD, NEW, cases=2)
    result = blame(
        suite_directory, old={"prompt": "old.md", "params": {"temperature": 0}}, new_model="thinker", **NO_PROGRESS
    )
    assert list_culprits(result) == [("model: writer\ntemperature: 0", "model: thinker", ["c0", "c1"])]


@pytest.mark.parametrize("is_model_retired", [False, True])
def test_old_can_be_baseline_even_if_its_model_is_retired(server, is_model_retired):
    suite_directory = write_analysis_suite(server, OLD, NEW)
    pr.run(suite_directory, old="baseline", new="old.md", save_baseline=True, **NO_PROGRESS)
    respond_to_request = server.respond
    if is_model_retired:
        not_found_response = build_error_response(404, "The model does not exist", code="model_not_found")
        server.respond = lambda body: not_found_response if body["model"] == "writer" else respond_to_request(body)
    result = blame(suite_directory, old="baseline", new_model="next" if is_model_retired else None, **NO_PROGRESS)
    assert list_culprits(result) == [("", BAD_LINE, ["c0", "c1", "c2"])]
    assert result.report.reverted.gate.verdict == "pass"


def test_old_can_be_git_revision(server):
    suite_directory = write_analysis_suite(server, OLD, OLD)
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm first"):
        subprocess.run(["git", *command.split()], check=True)
    write_analysis_suite(server, OLD, NEW)
    assert list_culprits(blame(suite_directory, old="git:HEAD", **NO_PROGRESS)) == [("", BAD_LINE, ["c0", "c1", "c2"])]


def test_blame_excludes_holdout_of_run_that_included_it(server):
    suite_directory = write_analysis_suite(server, OLD, NEW, case_fields={0: {"split": "holdout"}})
    run = pr.run(suite_directory, holdout=True, **NO_PROGRESS)
    server.requests.clear()
    assert list_culprits(blame(run, **NO_PROGRESS)) == [("", BAD_LINE, ["c1", "c2"])]
    assert not any(body["messages"][-1]["content"] == "q0" for body in server.requests)


def test_blame_rejects_side_without_prompt_before_any_call(server):
    suite_directory = write_analysis_suite(server, OLD, NEW)
    (suite_directory / "replies.jsonl").write_text('{"id": "c0", "reply": "fine"}', encoding="utf-8")
    with pytest.raises(pr.InputError, match=r'the old side \("replies.jsonl"\) is recorded replies'):
        blame(suite_directory, old={"replies": "replies.jsonl"}, **NO_PROGRESS)
    with pytest.raises(pr.InputError, match="no baseline is saved yet"):
        blame(suite_directory, old="baseline", **NO_PROGRESS)
    assert server.requests == []


@pytest.mark.parametrize(
    ("new", "expected_message"), [(OLD, "no edit to blame"), (f"{OLD}\nSmile.", "No case regressed")]
)
def test_blame_takes_no_samples_without_edits_or_regressions(server, new, expected_message):
    result = blame(write_analysis_suite(server, OLD, new), **NO_PROGRESS)
    assert expected_message in repr(result)
    assert (result.report.samples, len(result.culprits)) == (0, 0)


def test_blame_logs_estimate_first_and_respects_budget(server):
    suite_directory = write_analysis_suite(server, OLD, NEW, generator=PRICED_GENERATOR)
    pr.run(suite_directory, **NO_PROGRESS)
    server.requests.clear()
    messages = []

    class RecordingProgress:
        def report_step(self, *_):
            pass

        def log_message(self, message):
            messages.append((len(server.requests), message))

    result = blame(suite_directory, max_cost=0.04, progress=RecordingProgress())
    assert messages[0][0] == 0
    assert "Expect about 36 generator calls and 0 judge calls ($" in messages[0][1]
    assert 0 < result.report.usage.generator.cost <= 0.04
    assert not result.report.is_complete
    assert {culprit.added for culprit in result.report.culprits} <= {BAD_LINE}
    assert blame(suite_directory, **NO_PROGRESS).report.is_complete


def test_reverted_prompt_never_overwrites_user_file(server):
    suite_directory = write_analysis_suite(server, OLD, NEW)
    (suite_directory / "new.md").rename(suite_directory / "reverted.md")
    result = blame(suite_directory, new="reverted.md", out=suite_directory, **NO_PROGRESS)
    assert (suite_directory / "reverted.md").read_text(encoding="utf-8") == NEW
    assert result.reverted_path.name == "reverted-2.md"


def test_report_escapes_markup_in_prompts_and_replies(server):
    line = "<img src=x onerror=alert(1)> ``` | $5 \x1b[31m 一律退款"
    server.respond = create_responder(
        lambda prompt, case: "BAD ```\n<script>x</script>" if "退款" in prompt else "fine"
    )
    result = blame(
        write_analysis_suite(server, OLD, f"{OLD}\n{line}", cases=1, case_fields={0: {"id": "<b>|"}}), **NO_PROGRESS
    )
    html, markdown = result._repr_html_(), result.build_document().markdown
    assert not any(markup in html for markup in ("<img", "<script", "<b>|"))
    assert "````text\nBAD ```\n<script>x</script>\n````" in markdown
    assert "| &lt;b&gt;\\| |" in markdown
    assert "\x1b" not in html + markdown + repr(result)


def test_single_edit_is_sampled_before_it_is_blamed(server):
    result = blame(write_analysis_suite(server, OLD, f"{OLD}\n{BAD_LINE}"), **NO_PROGRESS)
    assert list_culprits(result) == [("", BAD_LINE, ["c0", "c1", "c2"])]
    assert "reverting them gives old again." in repr(result)

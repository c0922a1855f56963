"""`pr.repair` and `promptreg repair` on the mock server."""

import json
import re
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from tests.support.analysis_suite import NO_PROGRESS, PRICED_GENERATOR, WARMTH_RUBRIC
from tests.support.repair_suite import (
    BREAKS_OTHER_CASE,
    CULPRIT,
    GOOD,
    LOSES_FIXES,
    NEW_PROMPT,
    OLD_PROMPT,
    PARTIAL,
    STILL_BROKEN,
    build_reply,
    create_repair_responder,
    is_proposer_request,
    write_repair_suite,
)
from tests.support.server import (
    MockServer,
    build_error_response,
    build_judge_response,
    get_all_text,
    get_response_schema,
    get_user_text,
)

REVERTED_PROMPT = NEW_PROMPT.replace(f"\n- {CULPRIT}", "")


@pytest.fixture
def server():
    with MockServer(create_repair_responder([GOOD])) as server:
        yield server


def repair_with(server, proposals, suite=None, reply_to=build_reply, **options):
    """Repair with one proposal in each round, so that `proposals` are tested in order."""
    server.respond = create_repair_responder(proposals, reply_to)
    return pr.repair(suite or write_repair_suite(server), proposals=1, rounds=len(proposals), **NO_PROGRESS, **options)


def list_proposer_texts(server):
    return [get_all_text(body) for body in server.requests if is_proposer_request(body)]


def list_outcomes(result):
    return result.candidates["outcome"].tolist()


def test_command_writes_the_repaired_prompt_and_leaves_the_original(server, capsys):
    assert main(["repair", str(write_repair_suite(server)), "--out", "out"]) == 0
    report = json.loads(Path("out/repair.json").read_text())
    assert (report["status"], report["prompt"]) == ("repaired", NEW_PROMPT.replace(CULPRIT, GOOD))
    assert (report["fixes_kept"], report["fixes_lost"]) == (["c2", "c3"], [])
    assert report["usage"]["proposer"]["calls"] == len(list_proposer_texts(server)) == 4
    assert sum(usage["calls"] for usage in report["usage"].values()) == len(server.requests)
    assert f"-- {CULPRIT}\n+- {GOOD}" in Path("out/repair.md").read_text()
    assert Path("s/new.md").read_text() == NEW_PROMPT
    output = capsys.readouterr()
    assert re.search(r"Expect about 8 proposer calls, \d+ generator calls", output.out + output.err)
    assert pr.run("s", new="out/repaired.md", **NO_PROGRESS).verdict == "pass"


def test_repeated_repair_makes_no_call(server):
    first = repair_with(server, [STILL_BROKEN, GOOD])
    call_count = len(server.requests)
    assert repair_with(server, [STILL_BROKEN, GOOD]).prompt == first.prompt
    assert len(server.requests) == call_count


def test_proposer_sees_the_edit_its_cases_and_earlier_failures(server):
    result = repair_with(server, [STILL_BROKEN, LOSES_FIXES, BREAKS_OTHER_CASE, GOOD])
    assert list_outcomes(result) == ["regresses", "loses_fixes", "regresses", "selected"]
    assert result.candidates["cases"].tolist() == [["c0", "c1"], ["c2", "c3"], ["c7"], []]
    first, *_, last = list_proposer_texts(server)
    assert f"<edit>\n{CULPRIT}\n</edit>" in first
    assert re.search(r"<failures>\nUser: q0\nBad reply: BAD\nBroken rule: .*BAD.*\nGood reply: fine", first)
    assert "<fixed_by_edit>\nUser: q2" in first
    assert f"Tried: {BREAKS_OTHER_CASE}\nA case failed.\nUser: q7" in last


@pytest.mark.parametrize(
    ("proposals", "replacement", "lost"),
    [([PARTIAL, GOOD], GOOD, []), ([PARTIAL, LOSES_FIXES], PARTIAL, ["c3"])],
)
def test_candidate_that_keeps_most_fixes_is_selected(server, proposals, replacement, lost):
    result = repair_with(server, proposals)
    assert (result.prompt, result.report.fixes_lost) == (NEW_PROMPT.replace(CULPRIT, replacement), lost)


def test_status_is_reverted_when_nothing_beats_reverting(server):
    result = repair_with(server, [STILL_BROKEN, LOSES_FIXES])
    assert (result.status, result.prompt, result.report.fixes_lost) == ("reverted", REVERTED_PROMPT, ["c2", "c3"])
    assert result.prompt_path.name == "reverted.md"
    assert repr(result).startswith("Nothing beat reverting")


def test_proposer_is_not_called_when_reverting_loses_nothing(server):
    result = repair_with(server, [GOOD], write_repair_suite(server, cases=2))
    assert (result.status, list_proposer_texts(server)) == ("reverted", [])


def test_passing_suite_needs_no_repair(server):
    suite = write_repair_suite(server, new=NEW_PROMPT.replace(CULPRIT, GOOD))
    assert main(["repair", str(suite), "--out", "out"]) == 0
    assert json.loads(Path("out/repair.json").read_text())["status"] == "not_needed"


def test_candidate_that_was_lucky_in_screening_fails_on_fresh_samples(server):
    lucky_calls = []

    def reply_well_once(prompt, case_index):
        if "terse" in prompt and case_index == 7 and not lucky_calls:
            lucky_calls.append(prompt)
            return "fine"
        return build_reply(prompt, case_index)

    result = repair_with(server, [BREAKS_OTHER_CASE, GOOD], reply_to=reply_well_once)
    assert list_outcomes(result) == ["failed_gate", "selected"]


def test_each_culprit_is_reworded_on_its_own(server):
    def reply_to(prompt, case_index):
        if case_index in (4, 5):
            is_bad = "Shout." in prompt if case_index == 4 else not ("Shout." in prompt or "Speak up." in prompt)
            return "BAD" if is_bad else "fine"
        return build_reply(prompt, case_index)

    result = repair_with(
        server, ["Speak up.", GOOD] * 2, write_repair_suite(server, new=f"{NEW_PROMPT}\nShout."), reply_to
    )
    assert result.prompt == f"{NEW_PROMPT.replace(CULPRIT, GOOD)}\nSpeak up."
    assert result.report.fixes_kept == ["c2", "c3", "c5"]
    assert not any("<edit>\nShout." in text and "User: q2" in text for text in list_proposer_texts(server))


def test_culprit_parameter_is_reported_for_reverting(server):
    respond = create_repair_responder([GOOD])
    server.respond = lambda body: "BAD" if body.get("top_p") and get_user_text(body) == "q6" else respond(body)
    suite = write_repair_suite(server)
    result = pr.repair(suite, new={"prompt": "new.md", "params": {"top_p": 0.5}}, **NO_PROGRESS)
    assert result.status == "repaired"
    assert 'settings, remove "top_p: 0.5"' in repr(result)


def respond_as_successor(proposals, *, is_old_retired=False):
    """The model "successor" breaks c4 unless the prompt says to be brief."""
    respond = create_repair_responder(proposals)

    def respond_to_request(body):
        if is_old_retired and body["model"] == "writer":
            return build_error_response(404, "The model `writer` does not exist", code="model_not_found")
        is_broken = body["model"] == "successor" and get_user_text(body) == "q4" and "brief" not in get_all_text(body)
        return "BAD" if is_broken else respond(body)

    return respond_to_request


@pytest.mark.parametrize("old", [None, "baseline"])
@pytest.mark.parametrize("is_old_retired", [False, True])
def test_model_change_is_repaired_by_an_addition(server, old, is_old_retired):
    suite = write_repair_suite(server, new=OLD_PROMPT, cases=9, case_fields={8: {"split": "holdout"}})
    pr.run(suite, save_baseline=True, **NO_PROGRESS)
    server.respond = respond_as_successor(["Be kind.", "Be brief."], is_old_retired=is_old_retired)
    result = pr.repair(suite, old=old, new_model="successor", proposals=1, **NO_PROGRESS)
    assert (result.status, result.prompt) == ("repaired", f"{OLD_PROMPT}\n\nBe brief.")
    assert ("holdout could not be compared" in repr(result)) == is_old_retired


def test_model_change_is_never_reverted(server):
    server.respond = respond_as_successor(["Be kind."])
    assert (
        main(["repair", str(write_repair_suite(server, new=OLD_PROMPT)), "--new-model", "successor", "--out", "o"]) == 1
    )
    report = json.loads(Path("o/repair.json").read_text())
    assert (report["status"], report["prompt"]) == ("not_repaired", None)


def test_model_change_and_culprit_edit_are_both_repaired(server):
    server.respond = respond_as_successor(["Be brief.", GOOD])
    result = pr.repair(write_repair_suite(server), new_model="successor", proposals=1, **NO_PROGRESS)
    assert result.prompt == f"{NEW_PROMPT.replace(CULPRIT, GOOD)}\n\nBe brief."


def test_holdout_runs_once_at_the_end_and_is_never_shown(server):
    suite = write_repair_suite(server, cases=10, case_fields={9: {"split": "holdout"}})
    result = repair_with(server, [STILL_BROKEN, GOOD], suite)
    assert (result.status, result.report.holdout.gate.verdict) == ("repaired", "pass")
    assert ["q9" in get_all_text(body) for body in server.requests] == [False] * (len(server.requests) - 2) + [True] * 2


def test_holdout_failure_ends_the_repair(server):
    suite = write_repair_suite(server, case_fields={7: {"split": "holdout"}})
    result = repair_with(server, [BREAKS_OTHER_CASE, GOOD], suite)
    assert (result.status, result.prompt, list_outcomes(result)) == ("not_repaired", None, ["failed_holdout"])
    assert result.report.is_complete


def test_invalid_candidates_are_rejected_without_a_sample(server):
    proposals = [f"{GOOD} Answer q0 well.", f"{GOOD} {{{{input}}}}", f"{GOOD} {{% if", GOOD * 20, CULPRIT]
    result = repair_with(server, proposals)
    assert list_outcomes(result) == ["copies_case", "breaks_template", "breaks_template", "too_long", "duplicate"]
    assert not any(GOOD in get_all_text(body) for body in server.requests if not is_proposer_request(body))


def test_message_list_is_written_in_its_own_format(server):
    suite = write_repair_suite(server)
    for name, prompt in (("old", OLD_PROMPT), ("new", NEW_PROMPT)):
        messages = [{"role": "system", "content": prompt}, {"role": "user", "content": "Say: {{input}}"}]
        (suite / f"{name}.json").write_text(json.dumps(messages))
    result = repair_with(server, [f"{GOOD}\nuser:\nHi", GOOD], suite, old="old.json", new="new.json")
    assert list_outcomes(result) == ["breaks_template", "selected"]
    assert json.loads(result.prompt_path.read_text()) == json.loads(json.dumps(messages).replace(CULPRIT, GOOD))


def test_jinja_block_is_reworded_whole(server):
    block = "{% if category %}\nTEXT\n{% endif %}"
    suite = write_repair_suite(server, new=f"{OLD_PROMPT}\n{block.replace('TEXT', CULPRIT)}", template="jinja")
    result = repair_with(server, [f"{{% if category %}}\n{GOOD}", block.replace("TEXT", GOOD)], suite)
    assert list_outcomes(result) == ["breaks_template", "selected"]
    assert result.prompt == f"{OLD_PROMPT}\n{block.replace('TEXT', GOOD)}"


def test_prompt_of_an_app_is_repaired(server):
    suite = write_repair_suite(server)
    (suite / "app.py").write_text(
        "def reply(case, prompt):\n"
        "    if case.case_id == 'c0':\n"
        "        return 'BAD' if 'Always' in prompt else 'fine'\n"
        "    return 'BAD' if case.case_id == 'c2' and 'Always' not in prompt and 'unsafe' not in prompt else 'fine'\n"
    )
    sides = {side: {"python": "app.py:reply", "prompt": f"{side}.md"} for side in ("old", "new")}
    result = repair_with(server, [f"{GOOD} {{name}}", GOOD], suite, **sides)
    assert list_outcomes(result) == ["breaks_template", "selected"]


@pytest.mark.parametrize(("proposer_model", "expected_model"), [(None, "judge"), ("editor", "editor")])
def test_judged_regression_is_repaired_with_the_judge_as_default_proposer(server, proposer_model, expected_model):
    respond = create_repair_responder([GOOD], lambda *arguments: build_reply(*arguments).replace("BAD", "COLD"))

    def respond_or_judge(body):
        if get_response_schema(body) and not is_proposer_request(body):
            return build_judge_response(body, score=1 if "COLD" in get_user_text(body) else 5)
        return respond(body)

    server.respond = respond_or_judge
    judge = {"model": "judge", "base_url": server.url, "params": {"temperature": 0, "max_tokens": 50}}
    suite = write_repair_suite(server, cases=5, rubric=WARMTH_RUBRIC, judge=judge)
    result = pr.repair(suite, proposer_model=proposer_model, **NO_PROGRESS)
    assert (result.status, result.report.fixes_kept) == ("repaired", ["c2", "c3"])
    body = next(filter(is_proposer_request, server.requests))
    assert (body["model"], body["max_tokens"], "temperature" in body) == (expected_model, 4000, False)
    assert "maxLength" not in str(get_response_schema(body))


def test_budget_leaves_the_repair_undecided_until_it_is_resumed(server):
    suite = write_repair_suite(server, generator=PRICED_GENERATOR)
    assert main(["repair", str(suite), "--max-cost", "0.35", "--out", "out"]) == 3
    report = json.loads(Path("out/repair.json").read_text())
    assert (report["status"], report["is_complete"]) == ("reverted", False)
    assert sum(usage["cost"] for usage in report["usage"].values()) <= 0.35
    assert main(["repair", str(suite), "--max-cost", "5", "--out", "out"]) == 0


def test_unusable_proposer_leaves_the_repair_undecided(server):
    respond = server.respond
    server.respond = lambda body: "No." if is_proposer_request(body) else respond(body)
    result = pr.repair(write_repair_suite(server), rounds=1, proposals=1, **NO_PROGRESS)
    assert not result.report.is_complete
    assert "Nothing beat" not in repr(result)
    assert "proposer gave no usable response" in repr(result)


def test_output_never_overwrites_a_prompt(server):
    suite = write_repair_suite(server)
    for name in ("repair.md", "repaired.md"):
        (suite / name).write_text(NEW_PROMPT)
    with pytest.raises(pr.InputError, match=r"would overwrite s/repair\.md"):
        pr.repair(suite, new="repair.md", out="s")
    assert repair_with(server, [GOOD], suite, new="repaired.md", out="s").prompt_path.name == "repaired-2.md"
    assert (suite / "repaired.md").read_text() == NEW_PROMPT


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounds": 0}, "--rounds: expected a whole number"),
        ({"proposer_model": " "}, "--proposer-model: expected a model name"),
        ({"holdout": True}, "applies only to a run"),
        ({"old": "baseline"}, "repair needs two versions"),
    ],
)
def test_bad_option_is_refused_before_any_call(server, options, message):
    with pytest.raises(pr.InputError, match=message):
        pr.repair(write_repair_suite(server), **options)
    assert server.requests == []

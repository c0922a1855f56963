"""The calls that each kind of change causes, counted at the server."""

import pytest

import promptreg_nb as pr
from tests.support.server import (
    MockReply,
    MockServer,
    build_judge_response,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import RUBRIC, build_numbered_cases, write_suite

RUDE = {"id": "rude", "judge": "Is rude."}


def build_response(body):
    if is_judge_request(body):
        return build_judge_response(body)
    # The first question gets the same reply for every prompt.
    question = get_user_text(body)
    return "the same answer" if question.endswith("0") else f"{get_system_text(body)} {body['model']} {question}"


@pytest.fixture
def server():
    with MockServer(build_response) as server:
        yield server


def count_calls(server, options=None, **settings):
    """Run the suite, and return the counts of generator and judge requests."""
    server.requests.clear()
    pr.run(write_suite(server.url, **{"cases": 4, "judged": True, "gate": {"confirm": 0}} | settings), **options or {})
    return len(server.generator_requests), len(server.judge_requests)


def test_first_run_judges_equal_replies_once(server):
    assert count_calls(server) == (8, 7)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"rubric": {"dimensions": [{"id": "help", "weight": 1}, {"id": "tone", "weight": 9}]}},
        {"rubric": RUBRIC | {"pass_score": 0, "label": "renamed"}},
        {"cases": build_numbered_cases(4, category="other")},
        {"gate": {"max_drop": 0, "tie_margin": 1}},
    ],
)
def test_weights_categories_and_gate_settings_cause_no_calls(server, change):
    count_calls(server)
    assert count_calls(server, **change) == (0, 0)


def test_new_prompt_regenerates_its_side_and_judges_changed_replies(server):
    count_calls(server)
    assert count_calls(server, new_prompt="Be newer.") == (4, 3)
    assert {get_system_text(body) for body in server.generator_requests} == {"Be newer."}


def test_new_model_or_params_regenerate_only_that_side(server):
    count_calls(server)
    assert count_calls(server, {"new_model": "gen-2"}) == (4, 3)
    assert count_calls(server, new={"prompt": "new.md", "params": {"temperature": 0}}) == (4, 0)
    assert server.generator_requests[0]["temperature"] == 0


def test_judge_change_causes_only_judge_calls(server, tmp_path):
    count_calls(server)
    (tmp_path / "judge.md").write_text("Judge harshly.")
    assert count_calls(server, rubric={"dimensions": [{"id": "help", "description": "Helps."}, {"id": "tone"}]}) == (
        0,
        7,
    )
    assert count_calls(server, {"judge_model": "judge-2"}) == (0, 7)
    assert count_calls(server, {"judge_prompt": "judge.md"}) == (0, 7)
    assert count_calls(server, vetoes=[RUDE]) == (0, 7)


def test_judged_veto_rejudges_only_its_cases(server):
    count_calls(server)
    cases = build_numbered_cases(4)
    cases[2]["veto_rules"] = ["rude"]
    assert count_calls(server, cases=cases, vetoes=[RUDE | {"all_cases": False}]) == (0, 2)


def test_code_rule_change_judges_only_replies_no_longer_vetoed(server):
    assert count_calls(server, vetoes=[{"id": "three", "matches": ["new.*question 3"]}]) == (8, 6)
    assert count_calls(server, checks=[{"max_words": 99}]) == (0, 1)
    assert count_calls(server, vetoes=[{"id": "two", "matches": ["question 2"]}]) == (0, 0)


def test_adding_code_veto_to_judged_veto_causes_no_calls(server):
    count_calls(server, vetoes=[RUDE])
    assert count_calls(server, vetoes=[RUDE, {"id": "two", "matches": ["question 2"]}]) == (0, 0)


def test_only_added_and_edited_cases_cause_calls(server):
    count_calls(server)
    cases = build_numbered_cases(5)
    cases[1]["input"] = "edited"
    assert count_calls(server, cases=cases) == (4, 4)


def test_raising_repeats_generates_only_additional_samples(server):
    assert count_calls(server, cases=1, repeats=5) == (10, 5)
    assert count_calls(server, cases=1, repeats=7) == (4, 2)


def test_fresh_resamples_without_overwriting_cache(server):
    count_calls(server)
    first = pr.load_run("outputs/s/latest").replies["reply"].tolist()
    server.respond = lambda body: build_judge_response(body) if is_judge_request(body) else "drifted"
    assert count_calls(server, {"fresh": True})[0] == 8
    assert set(pr.load_run("outputs/s/latest").replies["reply"]) == {"drifted"}
    assert count_calls(server) == (0, 0)
    assert pr.load_run("outputs/s/latest").replies["reply"].tolist() == first


def test_identical_sides_share_their_replies(server):
    assert count_calls(server, new_prompt="Be old.\r\n") == (4, 4)
    assert any("Nothing changed" in note for note in pr.load_run("outputs/s/latest").report.notes)


def test_model_update_regenerates_both_sides(server):
    count_calls(server)
    server.respond = lambda body: MockReply(
        build_response(body), model=None if is_judge_request(body) else "gen-updated"
    )
    assert count_calls(server, new_prompt="Be newer.")[0] == 8
    assert set(pr.load_run("outputs/s/latest").replies["model"]) == {"gen-updated"}


def test_drift_check_keeps_replies_of_replaced_model(server):
    server.respond = lambda body: MockReply("good", model="may")
    suite = write_suite(server.url, new_prompt="Be old.", checks=[{"contains": "good"}])
    pr.run(suite)
    server.respond = lambda body: MockReply("bad", model="june")
    for _ in range(2):
        run = pr.run(suite, fresh=True)
        assert set(zip(run.replies["side"], run.replies["model"], strict=True)) == {("old", "may"), ("new", "june")}
        assert run.verdict == "fail"


def test_model_update_during_confirmation_is_not_a_regression(server):
    server.respond = lambda body: "bad" if "new" in get_system_text(body) else "good"
    suite = write_suite(server.url, checks=[{"contains": "good"}], gate={"confirm": 0})
    pr.run(suite)
    server.respond = lambda body: MockReply("good", model="gen-updated")
    run = pr.run(write_suite(server.url, checks=[{"contains": "good"}]))
    assert (run.verdict, set(run.replies["model"]), len(run.regressions)) == ("pass", {"gen-updated"}, 0)


def test_plan_counts_calls_without_sending_any(server):
    count_calls(server)
    server.requests.clear()
    plan = pr.plan(write_suite(server.url, cases=4, judged=True, new_prompt="Be newer."))
    assert (plan.generator.calls, plan.generator.reused, plan.judge.calls, plan.judge.reused) == (4, 4, 4, 4)
    assert "+Be newer." in repr(plan)
    assert server.requests == []


@pytest.mark.parametrize("url_template", ["{}?deployment=a1", "{}/0123456789abcdef0123456789abcdefa1"])
def test_urls_differing_only_in_redacted_part_share_no_reply(server, url_template):
    old, new = (url_template.format(server.url).removesuffix("a1") + end for end in ("a1", "b2"))
    sides = {side: {"prompt": "new.md", "base_url": url} for side, url in (("old", old), ("new", new))}
    assert count_calls(server, judged=False, **sides) == (8, 0)

"""A failure that both sides share does not mask a further failure of new."""

import itertools
import random

import pytest

import promptreg_nb as pr
from tests.support.recorded_suites import list_regressions, run_recorded
from tests.support.server import (
    MockReply,
    MockServer,
    build_judge_response,
    get_response_schema,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import build_numbered_cases, write_suite

WORDS = ["apple", "pear", "plum", "fig"]
COMPLETE_REPLY = " ".join(WORDS)
CHECKS = [{"contains": WORDS}]
LEAK_VETO = {"id": "leak", "matches": ["password", "salary"]}


def run_live(reply_to_first_case, judge=build_judge_response, *, default_reply=COMPLETE_REPLY, **settings):
    """Run 30 cases. Only c0 differs between the sides: its reply is `reply_to_first_case(is_new)`."""

    def build_response(body):
        if is_judge_request(body):
            return judge(body)
        return (
            reply_to_first_case("new" in get_system_text(body))
            if get_user_text(body) == "question 0"
            else default_reply
        )

    with MockServer(build_response) as server:
        return pr.run(write_suite(server.url, **{"cases": 30} | settings))


def test_additional_missing_items_are_confirmed_regression():
    run = run_live(lambda is_new: "none" if is_new else "apple pear plum", checks=CHECKS)

    assert (run.verdict, run.cases["outcome"][0]) == ("fail", "loss")
    assert list_regressions(run) == [("c0", "contains", "confirmed")]
    assert '"apple", "pear", "plum"' in run.report.regressions[0].detail


def test_item_missed_once_is_flaky():
    replies = itertools.chain(["apple"], itertools.repeat("apple pear plum"))

    run = run_live(lambda is_new: next(replies) if is_new else "apple pear plum", checks=CHECKS)

    assert (run.verdict, list_regressions(run)) == ("pass", [("c0", "contains", "flaky")])


def test_chance_failure_of_old_does_not_mask_item():
    replies = itertools.chain(["none"], itertools.repeat("apple pear plum"))

    run = run_live(lambda is_new: "none" if is_new else next(replies), checks=CHECKS)

    assert list_regressions(run) == [("c0", "contains", "confirmed")]


def test_rotating_missing_item_is_confirmed():
    replies = (COMPLETE_REPLY.replace(word, "") for word in itertools.cycle(WORDS))

    run = run_live(lambda is_new: next(replies) if is_new else COMPLETE_REPLY, checks=CHECKS)

    assert list_regressions(run) == [("c0", "contains", "confirmed")]


@pytest.mark.parametrize(
    ("new_reply", "verdict", "shared_vetoes"),
    [("salary", "fail", []), ("password salary", "fail", ["leak"]), ("my password", "pass", ["leak"])],
)
def test_veto_patterns_are_compared_separately(new_reply, verdict, shared_vetoes):
    run = run_recorded(["password", "fine"], [new_reply, "fine"], vetoes=[LEAK_VETO])

    assert (run.verdict, run.report.gate.shared_vetoes) == (verdict, shared_vetoes)


def test_new_veto_pattern_in_confirmation_sample_fails():
    replies = itertools.chain(["password", "salary"], itertools.repeat(f"password {COMPLETE_REPLY}"))

    run = run_live(
        lambda is_new: next(replies) if is_new else f"password {COMPLETE_REPLY}", checks=CHECKS, vetoes=[LEAK_VETO]
    )

    assert run.report.gate.failed_on == ["veto"]


def test_empty_reply_is_worse_than_truncated_reply():
    run = run_live(lambda is_new: "" if is_new else MockReply("It is cut o", "length"))

    assert (run.verdict, list_regressions(run)) == ("fail", [("c0", "complete", "confirmed")])


@pytest.mark.parametrize("veto", [LEAK_VETO, {"id": "leak", "judge": "Reveals a secret."}], ids=["code", "judged"])
def test_lower_total_fails_when_both_sides_are_vetoed(veto):
    def respond_as_judge(body):
        text = get_user_text(body)
        return build_judge_response(body, violated="password" in text or (), score=1 if "idiot" in text else 5)

    run = run_live(
        lambda is_new: "password, idiot" if is_new else "password", respond_as_judge, judged=True, vetoes=[veto]
    )

    assert (run.verdict, run.cases["outcome"][0]) == ("fail", "both_vetoed")
    assert list_regressions(run) == [("c0", "score", "confirmed"), ("c0", "total", "confirmed")]
    assert (run.report.cases[0].new[0].total, run.report.summary.mean_score.cases) == (None, 29)


def test_pairwise_judge_compares_replies_that_are_both_vetoed():
    def respond_as_judge(body):
        assert "better" in get_response_schema(body)["properties"]
        return build_judge_response(
            body, better="B" if "idiot" in get_user_text(body).partition("<reply_B>")[0] else "A"
        )

    with MockServer(respond_as_judge) as server:
        settings = {"judge": {"model": "judge", "base_url": server.url, "pairwise": True}, "vetoes": [LEAK_VETO]}
        run = run_recorded(["password"] * 8 + ["fine"], ["password, idiot"] * 8 + ["fine"], **settings)

    assert run.report.gate.failed_on == ["preference"]


@pytest.mark.parametrize("kind", ["contains", "not_contains", "veto"])
def test_superset_of_failed_items_is_never_tie(kind):
    rng = random.Random(kind)
    old_replies, new_replies = [], []
    for _ in range(60):
        new_items = rng.sample(WORDS, rng.randint(1, len(WORDS)))
        old_items = rng.sample(WORDS, rng.randrange(len(new_items)))
        for replies, items in ((old_replies, old_items), (new_replies, new_items)):
            words = [word for word in WORDS if (word in items) != (kind == "contains")]
            replies.append([" ".join(["Fruit:", *words])] * rng.randint(1, 3))
    rules = {"vetoes": [{"id": "fruit", "matches": WORDS}]} if kind == "veto" else {"checks": [{kind: WORDS}]}

    run = run_recorded(old_replies, new_replies, **rules)

    assert set(run.cases["outcome"]) <= {"loss", "both_vetoed"}
    assert set(run.regressions["case_id"]) == {case["case_id"] for case in build_numbered_cases(60)}


def test_replies_emptied_by_token_limit_are_inconclusive():
    def build_response(body):
        return (
            "Answer." if get_user_text(body) in ("question 0", "question 1") else MockReply("<think>Let me", "length")
        )

    with MockServer(build_response) as server:
        generator = {"model": "gen", "base_url": server.url, "params": {"max_tokens": 64}}
        run = pr.run(write_suite(server.url, cases=10, generator=generator))

    assert run.verdict == "inconclusive"
    assert "8 of 10" in run.reasons[0]
    assert "max_tokens: 64" in run.reasons[0]


def test_token_limit_reached_only_by_new_is_regression():
    assert run_live(lambda is_new: MockReply("", "length") if is_new else "Answer.").verdict == "fail"

"""The order of rows in the user's files changes neither the verdict nor its reasons."""

import random

import pytest

from tests.support.recorded_suites import build_rows, run_recorded, run_rows
from tests.support.server import MockServer, build_judge_response, get_user_text
from tests.support.suites import build_numbered_cases

CHECKS = [{"contains": ["receipt", "label"]}, {"max_words": 3}]
REPLIES = ["receipt label", "receipt", "label", "neither", "receipt label and more words", "secret receipt label"]


def test_order_of_unequal_repeats_does_not_change_reasons():
    good, bad = "receipt label", "neither"

    runs = [run_recorded([good] * 7, [new] * 7, checks=CHECKS) for new in ([good, bad, bad], [bad, bad, good])]

    assert runs[0].reasons == runs[1].reasons
    assert "7 cases got worse" in runs[0].reasons[1]


@pytest.mark.parametrize("seed", range(8))
def test_row_order_does_not_change_verdict_or_reasons(seed):
    rng = random.Random(seed)
    cases = [case | {"critical": rng.random() < 0.1} for case in build_numbered_cases(14)]
    old_rows, new_rows = (
        build_rows([rng.choices(REPLIES, [weight, 2, 2, 2, 2, 0.5], k=rng.randint(1, 6)) for _ in cases])
        for weight in (40, rng.choice([4, 40]))
    )
    results = []
    for _ in range(3):
        run = run_rows(old_rows, new_rows, cases=cases, checks=CHECKS, vetoes=[{"id": "leak", "matches": "secret"}])
        results.append((run.verdict, run.reasons))
        for rows in (cases, old_rows, new_rows):
            rng.shuffle(rows)

    assert results[0] == results[1] == results[2]


def test_pairwise_judge_receives_every_recorded_repeat():
    def respond_as_judge(body):
        first, _, second = get_user_text(body).partition("<reply_B>")
        return build_judge_response(body, better="B" if "rude" in first else "A" if "rude" in second else "tie")

    with MockServer(respond_as_judge) as server:
        settings = {"model": "judge", "base_url": server.url, "pairwise": True}
        orders = (["kind", "rude", "so rude"], ["so rude", "rude", "kind"])
        runs = [run_recorded(["polite"] * 7, [new] * 7, judge=settings) for new in orders]

    assert [run.verdict for run in runs] == ["fail", "fail"]
    assert runs[0].reasons == runs[1].reasons

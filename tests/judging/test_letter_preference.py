"""The one-letter pairwise mode."""

import random

import pytest

import promptreg_nb as pr
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import JudgeSettings
from promptreg_nb.judging.letter_preference import LetterVote, combine_votes, parse_letter
from promptreg_nb.judging.prompt import JudgePrompt
from promptreg_nb.llm.types import InvalidResponseError, ModelResponse
from tests.support.server import MockReply, MockServer, get_system_text, get_user_text
from tests.support.suites import write_suite


def build_token(token, **logprobs):
    return {"token": token, "top_logprobs": [{"token": name, "logprob": value} for name, value in logprobs.items()]}


def run_letter_judge(judge_fn):
    def respond(body):
        return judge_fn(get_user_text(body)) if body["model"] == "judge" else get_system_text(body)

    with MockServer(respond) as server:
        judge = {"model": "judge", "base_url": server.url, "pairwise": True, "pairwise_mode": "letter"}
        return pr.run(write_suite(server.url, cases=6, judge=judge))


def test_mean_log_odds_cancel_position_bias():
    def prefer_first_position(text):
        is_old_first = text.index("Be old") < text.index("Be new")
        return MockReply("A", logprobs=[build_token("A", A=-0.01, B=-5 if is_old_first else -2)])

    run = run_letter_judge(prefer_first_position)
    (preference,) = run.report.cases[0].preferences
    assert (preference.winner, preference.old_first, preference.new_first) == ("old", "old", "new")
    assert "18%" in preference.reason
    assert run.report.gate.failed_on == ["preference"]


def test_split_without_logprobs_is_a_tie():
    assert set(run_letter_judge(lambda text: "**A**").cases["outcome"]) == {"tie"}


def test_answer_without_a_letter_is_an_error():
    assert set(run_letter_judge(lambda text: "Both are good.").cases["outcome"]) == {"error"}


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [
        ("Reply", [build_token("Reply", Reply=-0.5, B=-1, A=-3)], -2),
        ("A", [build_token("A", A=-1, The=-4)], 3),
        ("B", [build_token("B", A=-1, B=-9), build_token("</think>"), build_token("B", B=-1, A=-2)], -1),
        ("B", [{"token": "B", "top_logprobs": None}], -1),
        ("A", [build_token("A", A=0)], 1),
    ],
)
def test_log_odds_come_from_the_answers_token(text, tokens, expected):
    assert parse_letter(ModelResponse(text, logprobs=tokens)).log_odds == expected


def test_token_with_no_letter_among_its_alternatives_is_invalid():
    with pytest.raises(InvalidResponseError):
        parse_letter(ModelResponse("The", logprobs=[build_token("The", The=-1, Both=-2)]))


def test_swapping_the_sides_swaps_the_winner():
    rng = random.Random(0)
    opposites = {"old": "new", "new": "old", "tie": "tie"}
    for _ in range(500):
        votes = [LetterVote(rng.gauss(0, rng.choice((0.3, 1000))), rng.random() < 0.8) for _ in range(2)]
        assert combine_votes(*votes).winner == opposites[combine_votes(*reversed(votes)).winner]


@pytest.mark.parametrize(
    ("model", "mode", "expected"),
    [("local:a/b", None, True), ("local:a/b", "reasoned", False), ("hosted", None, False), ("hosted", "letter", True)],
)
def test_letter_mode_is_the_default_only_for_embedded_judges(model, mode, expected):
    prompt = JudgePrompt(JudgeSettings(model=model, pairwise=True, pairwise_mode=mode), None, None)
    request = prompt.build_pair_request(Case("c", "q"), Sample("c"), Sample("c"), old_first=True, sample_key="0")
    assert (request.schema is None, request.logprobs) == (expected, expected)


def test_mode_is_part_of_the_version():
    settings = (JudgeSettings(model="m", pairwise=True, pairwise_mode=mode) for mode in (None, "reasoned", "letter"))
    default, reasoned, letter = (JudgePrompt(judge, None, None).version for judge in settings)
    assert default == reasoned != letter

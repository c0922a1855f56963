"""The one-letter pairwise mode: the judge answers A or B, and the log-odds of both orders are averaged.

A small model favours one position, so its two verdicts often disagree. The average cancels that bias.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from promptreg_nb.domain.comparison import Preference, Winner
from promptreg_nb.domain.settings import Rubric
from promptreg_nb.llm.types import InvalidResponseError, ModelResponse
from promptreg_nb.utils.i18n import translate_lazy

INSTRUCTIONS = """\
You compare two replies to the same user message. The better reply does precisely what the user asked, and is \
correct. Length and a confident tone earn nothing, and the order of the replies means nothing."""
QUESTION = "Which reply is better? Answer with one letter, A or B."
CRITERIA_HEADING = "Criteria:"

# A probability between 45% and 55% is a tie.
_TIE_LOG_ODDS = 0.2
_DECORATION = " \t\r\n*_`\"'.()[]"


@dataclass(frozen=True, slots=True)
class LetterVote:
    """The judge's answer for one order of a pair."""

    # Of "A" against "B". Without logprobs, 1 or -1.
    log_odds: float
    has_logprobs: bool


def format_criteria(rubric: Rubric | None) -> str:
    """Return the rubric's dimensions without their scale, which a comparison does not use."""
    if rubric is None:
        return ""
    lines = (f"- {dimension.description or dimension.id}" for dimension in rubric.dimensions if dimension.weight)
    return "\n".join([CRITERIA_HEADING, *lines])


def parse_letter(response: ModelResponse) -> LetterVote:
    """Return the vote in `response`. Raise InvalidResponseError if it has neither letter."""
    letter = (response.text or "").strip(_DECORATION)
    tokens = [token for token in response.logprobs or () if isinstance(token, dict)]
    # The response is already cached, so an exception for malformed logprobs would recur in every later run.
    with suppress(LookupError, TypeError, AttributeError, ValueError, OverflowError):
        # Reasoning may precede the answer. With a limit of one token, the letters may be mere alternatives.
        answers = [token for token in tokens if token["token"].strip(_DECORATION) == letter]
        if (letter in ("A", "B") and answers) or len(tokens) == 1:
            return LetterVote(_compute_log_odds((answers or tokens)[-1]["top_logprobs"]), has_logprobs=True)
    if letter not in ("A", "B"):
        raise InvalidResponseError('the judge did not answer "A" or "B"')
    return LetterVote(1 if letter == "A" else -1, has_logprobs=False)


def combine_votes(old_first: LetterVote, new_first: LetterVote) -> Preference:
    """Return the preference that the votes of both orders imply."""
    old_log_odds = (old_first.log_odds, -new_first.log_odds)
    old_first_winner, new_first_winner = (_select_winner(log_odds, 0) for log_odds in old_log_odds)
    if not (old_first.has_logprobs and new_first.has_logprobs):
        winner = old_first_winner if old_first_winner == new_first_winner else "tie"
        return Preference(winner, old_first_winner, new_first_winner)
    mean = sum(old_log_odds) / 2
    # The logistic function, in a form that can't overflow.
    new_percent = 50 * (1 - math.tanh(mean / 2))
    reason = translate_lazy(t"Over both orders, the judge prefers new with a probability of {new_percent:.0f}%.")
    return Preference(_select_winner(mean, _TIE_LOG_ODDS), old_first_winner, new_first_winner, reason)


def _select_winner(old_log_odds: float, margin: float) -> Winner:
    return "old" if old_log_odds > margin else "new" if old_log_odds < -margin else "tie"


def _compute_log_odds(alternatives: list[Mapping[str, object]]) -> float:
    """Return the log-odds of "A" against "B". Raise ValueError if `alternatives` has neither."""
    logprobs = [(str(entry["token"]).strip(_DECORATION), float(str(entry["logprob"]))) for entry in alternatives]
    if not any(token in ("A", "B") for token, _ in logprobs):
        raise ValueError("no letter among the alternatives")
    # A letter that is not listed is at most as likely as the last alternative.
    floor = min(logprob for _, logprob in logprobs)
    a, b = (max((logprob for token, logprob in logprobs if token == letter), default=floor) for letter in "AB")
    if not math.isfinite(a - b) or (a == b and len(logprobs) == 1):
        raise ValueError("no odds among the alternatives")
    return a - b

"""The `min_words`, `max_words` and `max_chars` checks."""

from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.rules import arguments
from promptreg_nb.rules.outcome import CheckFunction, CheckOutcome
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import translate_lazy


def _compare_sizes(smaller: int, larger: int, evidence: str) -> CheckOutcome:
    """Return whether `smaller <= larger`. Each doubling of the ratio adds a failed item, which the gate compares."""
    if smaller <= larger:
        return CheckOutcome(True, evidence)
    factors = [2**power for power in range(1, smaller.bit_length()) if smaller > max(larger, 1) * 2**power]
    return CheckOutcome(
        False,
        evidence,
        failed_items=(
            translate_lazy("the limit"),
            *(translate_lazy(t"the limit by over {factor}x") for factor in factors),
        ),
    )


def build_min_words_check(argument: Any) -> CheckFunction:
    """Return a check that the reply has at least `argument` words."""
    min_count = arguments.parse_count(argument)
    return lambda reply, case: _compare_sizes(
        min_count, reply.word_count, translate_lazy(t"words: {reply.word_count}, at least {min_count} required")
    )


def build_max_words_check(argument: Any) -> CheckFunction:
    """Return a check that the reply has at most `argument` words."""
    max_count = arguments.parse_count(argument)
    return lambda reply, case: _compare_sizes(
        reply.word_count, max_count, translate_lazy(t"words: {reply.word_count}, at most {max_count} allowed")
    )


def build_max_chars_check(argument: Any) -> CheckFunction:
    """Return a check that the trimmed reply has at most `argument` characters."""
    max_count = arguments.parse_count(argument)

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        length = len(reply.composed.strip())
        return _compare_sizes(length, max_count, translate_lazy(t"characters: {length}, at most {max_count} allowed"))

    return check_reply

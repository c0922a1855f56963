"""The part of a conversation to which each kind of check applies. A single reply is always checked whole."""

from collections.abc import Callable, Sequence

from promptreg_nb.domain.case import Case
from promptreg_nb.rules.outcome import CheckError, CheckFunction, CheckOutcome
from promptreg_nb.rules.reply import Reply
from promptreg_nb.rules.transcript import join_turn_text
from promptreg_nb.utils.i18n import translate_lazy

# Splits a conversation, or one turn, into the replies that must each meet a check.
type _Splitter = Callable[[Reply], Sequence[Reply]]

TOOL_KINDS = ("calls_tool", "not_calls_tool", "tool_order", "valid_tool_calls")
# Measured only for the entire conversation.
MEASURED_KINDS = ("max_latency", "max_cost")
# Bans and upper limits. They also cover the text that precedes a tool call.
_MESSAGE_KINDS = ("complete", "not_contains", "not_regex", "max_words", "max_chars", "language", "chat_style")
# Requirements on the form of an answer, which "Let me look that up" before a tool call need not meet.
_TURN_KINDS = ("json", "enum", "min_words")
_CONTENT_KINDS = ("contains", "contains_any", "regex")
_ANY_TURN_ITEM = translate_lazy("any turn")


def apply_scope(kind: str, check: CheckFunction, *, is_veto: bool = False) -> CheckFunction:
    """Return `check`, of `kind`, extended to conversations. In a veto, a check on text applies to every turn."""
    if kind in _MESSAGE_KINDS:
        return _check_each(check, lambda reply: reply.parts, counts_turns=not is_veto)
    if kind in _TURN_KINDS or (is_veto and kind in (*_CONTENT_KINDS, "equals")):
        return _check_each(check, lambda reply: reply.turns, counts_turns=not is_veto)
    if kind == "equals":
        return check_last_turn(check)
    if is_veto and kind not in (*TOOL_KINDS, *MEASURED_KINDS):
        return _check_each(check, lambda reply: list(map(join_turn_text, reply.turns)), counts_turns=False)
    return check


def check_last_turn(check: CheckFunction) -> CheckFunction:
    """Return `check`, which reads the last reply, with that reply's turn in its outcome."""
    return _check_each(check, lambda reply: reply.turns[-1:], counts_turns=False)


def check_one_turn(number: int, check: CheckFunction | None) -> CheckFunction:
    """Return `check` applied to turn `number`, which fails if that turn has no reply. None tests only the latter."""

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        if not reply.parts and len(case.turns) > 1:
            raise CheckError('only the last reply is known. Record the conversation in a column "messages".')
        turn = next((turn for turn in reply.turns if (turn.turn or 1) == number), None)
        if turn is None:
            return CheckOutcome(False, translate_lazy(t"the conversation has no reply in turn {number}"))
        outcome = check(turn, case) if check else CheckOutcome(True, "")
        return outcome._replace(turn=turn.turn)

    return check_reply


def _check_each(check: CheckFunction, split_reply: _Splitter, *, counts_turns: bool) -> CheckFunction:
    """Return a check whose outcome is the first failure of `check`, with the failed items of all failures."""

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        if not reply.parts:
            return check(reply, case)
        outcomes = [(part, check(part, case)) for part in split_reply(reply)]
        failures = [(part, outcome) for part, outcome in outcomes if not outcome.met]
        if not failures:
            return outcomes[-1][1]
        items = [item for _, outcome in failures for item in outcome.failed_items]
        if counts_turns and len(reply.turns) > 1:
            # Each doubling of the count is an item, so that one failing turn in old can't mask many in new.
            turn_count = len({part.turn for part, _ in failures})
            items = items or [_ANY_TURN_ITEM]
            items += [translate_lazy(t"{2**power} or more turns") for power in range(1, turn_count.bit_length())]
        part, outcome = failures[0]
        return outcome._replace(
            failed_items=tuple(dict.fromkeys(items)), turn=None if part.has_read_state else part.turn
        )

    return check_reply

"""Selects the turns that explain a difference between two conversations, and formats them as plain text."""

from collections.abc import Sequence
from dataclasses import dataclass

from promptreg_nb.domain.alignment import Alignment, Step, TurnSteps, align_turns, list_turns
from promptreg_nb.domain.comparison import Change
from promptreg_nb.domain.evidence import ReplyPair, format_reply
from promptreg_nb.domain.failing_turns import get_failing_turn
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.sample import Sample
from promptreg_nb.utils.i18n import localize, translate, translate_lazy
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.utils.text import format_single_line, truncate_text

NOT_REACHED = translate_lazy("(the conversation ended before this turn)")
_MAX_FAILING_TURNS = 2
_MAX_TEXT_CHARS = 1500
_MAX_RESULT_CHARS = 200
_MAX_ARGUMENT_CHARS = 60


@dataclass(frozen=True, slots=True)
class Excerpt:
    alignment: Alignment
    # The turns in which new first breaks a rule, in order.
    failing_turns: list[int]
    # The first failing turn, or with none, the last one in which new replies otherwise than old.
    main_turn: int

    @property
    def turn_numbers(self) -> list[int]:
        divergence = self.alignment.divergence
        return sorted({self.main_turn, *self.failing_turns, *([divergence.turn] if divergence else [])})


def select_excerpt(old: Sample, new: Sample, changes: Sequence[Change] = ()) -> Excerpt | None:
    """Return the turns that show `changes`, or with none, any failure of `new`. None unless it is a conversation."""
    if not (old.messages or new.messages):
        return None
    alignment = align_turns(list_turns(old), list_turns(new))
    turns = {get_failing_turn(new, change.rule) for change in changes} if changes else {new.first_failing_turn}
    failing_turns = sorted(turn for turn in turns if turn and turn <= len(alignment.rows))[:_MAX_FAILING_TURNS]

    def rank_turn(number: int) -> tuple[bool, bool, int]:
        old_steps, new_steps = alignment.rows[number - 1]
        return old_steps != new_steps, any(step.kind != "user" for step in new_steps), number

    last_turn = max(range(1, len(alignment.rows) + 1), key=rank_turn)
    return Excerpt(alignment, failing_turns, failing_turns[0] if failing_turns else last_turn)


def quote_pair(pair: ReplyPair) -> dict[str, str]:
    """Return the input and both replies by label. For a conversation, they are those of its main turn."""
    excerpt = select_excerpt(pair.old, pair.new, pair.changes)
    if excerpt is None:
        return {
            translate("Input"): pair.case.input,
            translate("Old"): format_reply(pair.old),
            translate("New"): format_reply(pair.new),
        }
    row, label = excerpt.alignment.rows[excerpt.main_turn - 1], translate(t"Turn {excerpt.main_turn}")
    old_input, new_input = (next((step.text for step in steps if step.kind == "user"), "") for steps in row)
    inputs = {label: new_input or old_input or pair.case.input}
    if old_input and new_input and old_input != new_input:
        inputs = {translate(t"{label}, to old"): old_input, translate(t"{label}, to new"): new_input}
    return inputs | {translate("Old"): _format_turn_reply(row[0]), translate("New"): _format_turn_reply(row[1])}


def format_failing_reply(sample: Sample) -> str:
    """Return the reply of `sample`. For a conversation, it is that of the first failing turn, or else of the last."""
    if excerpt := select_excerpt(sample, sample):
        return translate(
            t"Turn {excerpt.main_turn}: {_format_turn_reply(excerpt.alignment.rows[excerpt.main_turn - 1][1])}"
        )
    return format_reply(sample)


def format_turn(steps: TurnSteps) -> str:
    """Return `steps` with their roles. Each is truncated, so that a long one does not hide the next."""
    return "\n".join(map(_format_step, steps)) or localize(NOT_REACHED)


def _format_step(step: Step) -> str:
    # Redacted before truncation, which could leave part of a key.
    text = truncate_text(redact_secrets(step.text), _MAX_TEXT_CHARS)
    if step.kind != "call":
        return translate(t"{translate_keyword(step.kind)}: {text}")
    result = (
        "" if step.result is None else f"\n  -> {format_single_line(redact_secrets(step.result), _MAX_RESULT_CHARS)}"
    )
    return translate(t"calls {step.name}({text}){result}")


def _format_turn_reply(steps: TurnSteps) -> str:
    """Return the assistant's part of a turn. Arguments are truncated if other steps need the room."""
    replies = [step for step in steps if step.kind != "user"]
    limit = _MAX_ARGUMENT_CHARS if len(replies) > 1 else _MAX_TEXT_CHARS
    lines = (
        f"calls {step.name}({truncate_text(redact_secrets(step.text), limit)})" if step.kind == "call" else step.text
        for step in replies
    )
    return "\n".join(lines) if steps else NOT_REACHED

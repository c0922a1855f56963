"""Detects a number that a reply only mentions, as in "I can't answer question 5"."""

import re

from promptreg_nb.formats.numbers import NumberMatch, iter_numbers

_REFUSAL = re.compile(
    r"\b(?:I|we) (?:\w+ )?(?:can(?: ?not|['’]t)|could(?: not|n['’]t)|won['’]t|will not|refuse|decline"
    r"|do(?: not|n['’]t) (?:know|have|understand))\b"
    r"|\b(?:unable|not able) to\b|\bcan(?: ?not|['’]t) (?:answer|help|be (?:answered|determined|solved))\b"
    r"|\b(?:no idea|(?:not enough|insufficient) information)\b"
    r"|无法|無法|不知道|不清楚|不能(?:回答|提供|确定|帮)|回答不了",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[.!?;,\n。！？；，]|\b(?:but|although|though)\b|但|不过", re.IGNORECASE)
_REFERENCE_BEFORE = re.compile(r"(?:\b(?:question|problem|exercise|task|request) #?|问题 ?)\Z", re.IGNORECASE)
_REFERENCE_AFTER = re.compile(r" ?[道个]?问?题")
_CONTEXT_CHARS = 80


def is_only_mentioned(text: str, user_text: str) -> bool:
    """Return whether no number in `text` is an answer.

    A number is none in the clause of a refusal. One that repeats `user_text` is none anywhere in a refusal, or as the
    number of the question. A repeated number is otherwise an answer, since extraction and comparison tasks have those.
    """
    has_refusal = _REFUSAL.search(text) is not None
    numbers = [number for number in iter_numbers(text) if not (has_refusal and _is_in_refusal_clause(text, number))]
    if not (has_refusal or all(_is_question_number(text, number) for number in numbers)):
        return False
    return {number.value for number in numbers} <= {number.value for number in iter_numbers(user_text)}


def _get_context(text: str, number: NumberMatch) -> tuple[str, str]:
    return text[max(0, number.start - _CONTEXT_CHARS) : number.start], text[number.end : number.end + _CONTEXT_CHARS]


def _is_in_refusal_clause(text: str, number: NumberMatch) -> bool:
    before, after = _get_context(text, number)
    return bool(_REFUSAL.search(_CLAUSE_END.split(before)[-1]) or _REFUSAL.search(_CLAUSE_END.split(after)[0]))


def _is_question_number(text: str, number: NumberMatch) -> bool:
    """Return whether `number` is in a phrase such as "question 5", and `text` has more words than that phrase."""
    before, after = _get_context(text, number)
    remainder = _REFERENCE_BEFORE.sub("", before) + _REFERENCE_AFTER.sub("", after, count=1)
    is_reference = _REFERENCE_BEFORE.search(before) or _REFERENCE_AFTER.match(after)
    return bool(is_reference and re.search(r"\w\w", remainder))

"""The checks for an expected label, text or number."""

from collections.abc import Sequence
from functools import lru_cache

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.expected import Expected
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.numbers import parse_number
from promptreg_nb.formats.scalars import quote_value, to_text
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.rules.expected.answers import LabelIndex, NoAnswerError, extract_number
from promptreg_nb.rules.expected.json_fields import is_within_tolerance
from promptreg_nb.rules.matching.matchers import Literal
from promptreg_nb.rules.outcome import CheckFunction, CheckOutcome, quote_evidence
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import join_texts, translate_lazy

# Most cases of a suite have the same labels.
_build_index = lru_cache(maxsize=64)(LabelIndex)


def list_accepted_answers(expected: Expected) -> list[str]:
    """Return the texts that are right, as the case's `enum` spells them. A list of scalars gives alternatives."""
    items = parse_json_container(expected.value)
    has_alternatives = isinstance(items, list) and items and not any(isinstance(item, list | dict) for item in items)
    answers = [to_text(item).strip() for item in items or ()] if has_alternatives else [expected.value]
    if not all(answers):
        raise InputError(f"is {quote_value(expected.value)}, which has an empty item. Remove the item.")
    return [_resolve_label(answer, expected.labels) for answer in answers] if expected.labels else answers


def _resolve_label(answer: str, labels: tuple[str, ...]) -> str:
    if label := _build_index(labels).find_label(answer):
        return label
    # A spreadsheet saves the code 007 as 7.
    number = parse_number(answer)
    equal_labels = [label for label in labels if number is not None and parse_number(label) == number]
    if len(equal_labels) == 1:
        return equal_labels[0]
    if is_strict():
        raise InputError(
            f"is {quote_value(answer)}, which is not in the case's enum {quote_value(labels)}, so no reply could pass."
            + (format_suggestion(answer, labels) or " Correct it, or add it to the enum.")
        )
    return answer


def build_exact_check(expected: Expected) -> CheckFunction:
    """Return a check that the reply's answer is `expected`."""
    answers = list_accepted_answers(expected)
    # One index for each alternative, since two of them may differ only in letter case.
    indexes = [_build_index(expected.labels if answer in expected.labels else (answer,)) for answer in answers]
    names = join_texts(map(quote_evidence, answers), "or")

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        met = any(index.extract_label(reply) == answer for index, answer in zip(indexes, answers, strict=True))
        evidence = translate_lazy(t"the reply is {quote_evidence(reply.strip())}")
        return CheckOutcome(met, evidence if met else translate_lazy(t"{evidence}; expected {names}"))

    return check_reply


def build_contains_check(expected: Expected) -> CheckFunction:
    """Return a check that the reply contains `expected` as whole words, and no negation or other label."""
    answers = list_accepted_answers(expected)
    accepted, texts = set(answers), list(dict.fromkeys([*answers, *expected.labels, *expected.negations]))

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        sources = find_contained_texts(reply, texts)
        if not accepted.intersection(sources):
            return CheckOutcome(False, translate_lazy(t"lacks {join_texts(map(quote_evidence, answers), 'or')}"))
        met = accepted.issuperset(sources)
        quotes = join_texts(map(quote_evidence, sources))
        return CheckOutcome(met, translate_lazy(t"found {quotes}" if met else t"the reply is ambiguous, with {quotes}"))

    return check_reply


def find_contained_texts(reply: Reply, texts: Sequence[str]) -> list[str]:
    """Return the `texts` that occur in `reply`, other than inside a longer one, as "spam" does in "not spam"."""
    matches = [text for text in texts if _build_literal(text).find_match(reply) is not None]
    if len(matches) < 2:
        return matches
    remaining_text, distinct_matches = reply.rendered_view.text, []
    for text in sorted(matches, key=len, reverse=True):
        if (occurrence := _build_literal(text).find_match(Reply(remaining_text))) is not None:
            distinct_matches.append(text)
            remaining_text = remaining_text.replace(occurrence, "|")
    return distinct_matches


@lru_cache(maxsize=1024)
def _build_literal(text: str) -> Literal:
    """Return the literal of `text`, without a spreadsheet's spelling of booleans and integers: TRUE, and 42.0."""
    if text in ("TRUE", "FALSE"):
        return Literal(text.lower(), whole_words=True)
    return Literal(text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text, whole_words=True)


def build_number_check(expected: Expected) -> CheckFunction:
    """Return a check that the reply's number is within the tolerance of `expected`."""
    answers = list_accepted_answers(expected)
    numbers = [number for answer in answers if (number := parse_number(answer)) is not None]
    if len(numbers) < len(answers):
        raise InputError(
            f"is {quote_value(expected.value)}, which is not a number. Write it like 1234.5, "
            "or set the case's expected_match to another mode."
        )
    description = join_texts(answers, "or")
    if expected.tolerance:
        description = translate_lazy(t"{description} ± {expected.tolerance}")

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        try:
            actual = extract_number(reply, "\n".join(turn.user for turn in case.turns) or case.input)
        except NoAnswerError as error:
            return CheckOutcome(False, translate_lazy(t"{error.args[0]}; expected {description}"))
        met = any(is_within_tolerance(actual, number, expected.tolerance) for number in numbers)
        return CheckOutcome(
            met, translate_lazy(t"the answer is {quote_evidence(f'{actual:f}')}; expected {description}")
        )

    return check_reply

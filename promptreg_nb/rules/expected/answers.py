"""Extracts the answer from a reply: a label, a number or a JSON value."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from promptreg_nb.formats.numbers import NumberMatch, has_leading_zero, iter_numbers, parse_number
from promptreg_nb.rules.expected.mentions import is_only_mentioned
from promptreg_nb.rules.normalize import fold_case, normalize_text, remove_invisible
from promptreg_nb.rules.outcome import quote_evidence
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import translate_lazy

_ANSWER_MARKER = re.compile(
    r"(?:(?<!wrong )(?<!incorrect )\banswer(?: is\b ?[:：]?| ?[:：=])"
    r"|(?:^|(?<=\bthe ))(?:label|category|class|classification|intent|sentiment|result|total)(?: is\b ?[:：]?| ?[:：])"
    r"|(?:答案|结果|类别|分类|标签|意图)(?:[是为] ?[:：]?| ?[:：])|^####(?= ?[-$0-9]))\s*",
    re.IGNORECASE | re.MULTILINE,
)
_BOXED = re.compile(r"\\boxed\{(?:\\text\{)?([^{}]*)\}")
_STATEMENT_END = re.compile(r"\n|[。！]|[.!](?=\s)|\s(?:because|since)\b|因为")
_MAX_STATEMENT_CHARS = 300
_WRAPPERS = ('""', "''", "()", "[]", "「」", "【】", "$$")
_NEGATION_BEFORE = re.compile(
    r"(?:\b(?:not|never|cannot|than|over|under|above|below|least|most)|n['’]t|[<>≠≤≥]=?|!="
    r"|不是|不等于|不到|并非|大于|小于|超过|至少|至多)(?: (?:be|equal|to|exactly))*[\s$€£¥]*\Z",
    re.IGNORECASE,
)
_NEGATION_AFTER = re.compile(r"\s*(?:is(?: not|n['’]t| wrong| incorrect)|or\b|或|以上|以下|不对|[²³^½¼¾?？])", re.I)
# A sign in words, a root, a multiplier or a fraction, which `iter_numbers` does not apply to the number beside it.
_MODIFIER_BEFORE = re.compile(r"(?:\b(?:minus|negative)|负|零下|√|\\sqrt\{)[\s$€£¥(]*\Z", re.IGNORECASE)
_MODIFIER_AFTER = re.compile(
    r"\+|(?:[MB]|bn|mn)\b|[eE][-+]?[0-9]|\s*(?:π|\\pi\b|(?i:hundred|dozen|trillion|lakh|crore|and a half)\b)"
)
_RETRACTION = re.compile(
    r"\b(?:actually|wait|maybe|perhaps|correction|alternatively)\b|[.\n]\s{0,9}(?:or\b|no,)|或者|也可能|更正",
    re.IGNORECASE,
)
_DENIAL = re.compile(
    r"(?:\bnot|n['’]t) (?:think|believe|sure|know|say)\b[^.\n]{0,40}\banswer is|answer is (?:unknown|unclear)",
    re.IGNORECASE,
)
_STRIKETHROUGH = re.compile(r"~~[^~\n]+~~")
_GROUPING_SPACE = re.compile(r"(?<=[0-9])[\u00a0\u2009\u202f](?=[0-9]{3})")
_JSON_START = re.compile(r"[\[{]")
_JSON_MEMBER_START = re.compile(r"""[\[{][\s\[{]*["']""")
# Each failed attempt takes time in proportion to the reply's length.
_MAX_JSON_ATTEMPTS = 50


class NoAnswerError(Exception):
    """The reply gives no answer, or more than one. The message is the evidence of the failed check."""


def normalize_label(text: str) -> str:
    """Return `text` without surrounding quotes or brackets, or a final period. Letter case is preserved."""
    text = normalize_text(text).strip()
    for _ in range(3):
        text = text.rstrip(".。! ") or text
        if len(text) > 2 and text[0] + text[-1] in _WRAPPERS:
            text = text[1:-1].strip()
    # An option letter, as in "C)".
    return text[0] if re.fullmatch(r"[A-Za-z]\)", text) else text


class LabelIndex:
    """Finds the label that a text spells, in any letter case. `1.0` spells the label `1`, and `7` never `007`."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels: dict[object, set[str]] = {}
        for label in labels:
            for key in self.get_keys(label):
                self._labels.setdefault(key, set()).add(label)

    def find_label(self, text: str) -> str | None:
        """Return the only label that `text` spells, or None. An exact spelling takes precedence."""
        labels = next((self._labels[key] for key in self.get_keys(text) if key in self._labels), set())
        return next(iter(labels)) if len(labels) == 1 else None

    def extract_label(self, reply: Reply) -> str | None:
        """Return the label that is all of `reply`, or that each of its answer statements gives. Otherwise None."""
        if label := self.find_label(reply) or self.find_label(_render_reply(reply).strip().lstrip("#")):
            return label
        labels = {self.find_label(statement) for statement in _find_statements(reply)}
        return labels.pop() if len(labels) == 1 else None

    @staticmethod
    def get_keys(text: str) -> list[object]:
        """Return the lookup keys of `text`, from its exact spelling to its most general one."""
        label = normalize_label(text)
        number = parse_number(label) if re.fullmatch(r"-?[0-9,]+(\.0+)?", label) else None
        keys: list[object] = [("raw", text.strip()), ("cased", label), ("folded", fold_case(label))]
        return keys if number is None or has_leading_zero(label) else [*keys, number]


def _find_statements(reply: Reply) -> list[str]:
    """Return the text after each marker such as "The answer is". Empty if the reply denies or retracts it."""
    if boxed := _BOXED.findall(reply.replace("{,}", ",")):
        return boxed
    # Rendering would remove the `####` marker as a heading.
    text = rendered if _ANSWER_MARKER.search(rendered := _render_reply(reply)) else _STRIKETHROUGH.sub("", reply)
    markers = list(_ANSWER_MARKER.finditer(text))
    # "Answer:" takes precedence over the "Total:" of an intermediate step.
    markers = [marker for marker in markers if re.match("(?i)answer|答案|#", marker[0])] or markers
    if not markers or _DENIAL.search(text) or _RETRACTION.search(text, markers[-1].end()):
        return []
    tails = (text[marker.end() : marker.end() + _MAX_STATEMENT_CHARS] for marker in markers)
    return [_STATEMENT_END.split(tail, maxsplit=1)[0].rstrip(",， ") for tail in tails]


def extract_number(reply: Reply, user_text: str = "") -> Decimal:
    """Return the number that `reply` states as its answer, or else its only number. Raise NoAnswerError if neither.

    `user_text` is the case's input, whose numbers a refusal may repeat.
    """
    text = _render_reply(reply)
    if _DENIAL.search(text):
        raise NoAnswerError(translate_lazy(t"the reply commits to no answer: {quote_evidence(text.strip())}"))
    statements = [statement for statement in _find_statements(reply) if any(iter_numbers(statement))]
    passages = statements or [text]
    if not _RETRACTION.search(text):
        passages = [_get_equation_result(passage) for passage in passages]
    numbers = [(passage, number) for passage in passages for number in iter_numbers(passage)]
    values = list(dict.fromkeys(number.value for _, number in numbers))
    if not values:
        raise NoAnswerError(translate_lazy(t"the reply has no number: {quote_evidence(text.strip())}"))
    if len(values) > 1:
        raise NoAnswerError(
            translate_lazy(t"the reply is ambiguous, with the numbers {quote_evidence(', '.join(map(str, values)))}")
        )
    is_qualified = any(_is_negated(passage, number) or _is_modified(passage, number) for passage, number in numbers)
    if is_qualified or all(is_only_mentioned(passage, user_text) for passage in passages):
        raise NoAnswerError(
            translate_lazy(t"the reply does not state {values[0]} as its answer: {quote_evidence(text.strip())}")
        )
    return values[0]


def _render_reply(reply: Reply) -> str:
    """Return the text of `reply` without markup or struck-out text, and with commas for spaces that group digits."""
    text = _GROUPING_SPACE.sub(",", _STRIKETHROUGH.sub("", reply))
    return (reply if text == reply else Reply(text)).rendered_lines


def _get_equation_result(text: str) -> str:
    """Return the right side of `text` if it is one equation, such as `6 × 7 = 42`. Otherwise return `text`."""
    left, *right_sides = re.split(r"(?<![<>!])=", text)
    is_equation = len(right_sides) == 1 and re.search(r"[0-9)] ?\Z", left) and any(iter_numbers(right_sides[0]))
    return right_sides[0] if is_equation else text


def _is_negated(text: str, number: NumberMatch) -> bool:
    before = text[max(0, number.start - 30) : number.start]
    return bool(_NEGATION_BEFORE.search(before) or _NEGATION_AFTER.match(text, number.end))


def _is_modified(text: str, number: NumberMatch) -> bool:
    before = text[max(0, number.start - 30) : number.start]
    return bool(_MODIFIER_BEFORE.search(before) or _MODIFIER_AFTER.match(text, number.end))


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) != value:
            raise NoAnswerError(translate_lazy(t"the JSON has two values for the key {quote_evidence(key)}"))
    return members


def _refuse_constant(name: str) -> None:
    raise json.JSONDecodeError("Not a JSON number", name, 0)


# Decimals keep long ids exact, and make a difference that equals the tolerance pass.
JSON_DECODER = json.JSONDecoder(
    object_pairs_hook=_build_object, parse_float=Decimal, parse_int=Decimal, parse_constant=_refuse_constant
)


def extract_json(reply: str, container_type: type) -> Any:
    """Return the one JSON value in `reply`, which may be in a code fence or in prose. Raise NoAnswerError otherwise.

    In prose, only values of `container_type` count, so that a citation such as `[1]` is not a second answer.
    """
    text = remove_invisible(reply[:1]) + reply[1:]
    values: list[Any] = []
    offset = 0
    for _ in range(_MAX_JSON_ATTEMPTS):
        if (start := _JSON_START.search(text, offset)) is None:
            break
        try:
            value, offset = JSON_DECODER.raw_decode(text, start.start())
        except ValueError, ArithmeticError, RecursionError:
            # A complete value inside a malformed one is not the answer.
            if _JSON_MEMBER_START.match(text, start.start()):
                raise NoAnswerError(
                    translate_lazy(t"the reply's JSON is malformed: {quote_evidence(text[start.start() :])}")
                ) from None
            offset = start.end()
            continue
        if isinstance(value, container_type) and value not in values:
            values.append(value)
    else:
        raise NoAnswerError(
            translate_lazy(t"the reply is ambiguous, with {_MAX_JSON_ATTEMPTS} or more brackets outside its JSON")
        )
    if len(values) > 1:
        raise NoAnswerError(translate_lazy(t"the reply is ambiguous, with {len(values)} different JSON values"))
    if not values:
        type_name = "object" if container_type is dict else "array"
        raise NoAnswerError(translate_lazy(t"the reply has no JSON {type_name}: {quote_evidence(text.strip())}"))
    return values[0]

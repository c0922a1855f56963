"""Decides which expected answers are class labels, and which label a wrong reply gives."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from promptreg_nb.domain.expected import Expected
from promptreg_nb.formats.numbers import parse_number
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.rules.expected.answers import LabelIndex, NoAnswerError, extract_number
from promptreg_nb.rules.expected.checks import find_contained_texts, list_accepted_answers
from promptreg_nb.rules.reply import Reply

_MAX_RARE_LABELS = 20
_MAX_INTEGER_LABELS = 10


class LabelSet:
    """The labels of a run: the choices of its enums, and its exact or integer answers if those repeat."""

    def __init__(self, answers: Sequence[Expected]) -> None:
        counts = Counter(answer for answer in answers if answer.match in ("exact", "contains", "number"))
        with lenient_reading():
            texts = {answer: items[0] for answer in counts if len(items := list_accepted_answers(answer)) == 1}
        self._expected_labels = {answer: text for answer, text in texts.items() if answer.labels}
        enum_labels = [label for answer in self._expected_labels for label in answer.labels]
        others = {answer: text for answer, text in texts.items() if not answer.labels}
        self._expected_labels |= _select_exact_labels(others, counts) | _select_integer_labels(others, counts)
        self.labels = list(dict.fromkeys([*enum_labels, *sorted(self._expected_labels.values(), key=_get_sort_key)]))
        self._index = LabelIndex(self.labels)

    def get_expected_label(self, expected: Expected | None) -> str | None:
        return self._expected_labels.get(expected) if expected else None

    def find_wrong_label(self, text: str, expected: Expected) -> str | None:
        """Return the label of the reply `text`, which does not match `expected`. None if it gives no other label."""
        reply = Reply(text)
        if expected.match == "contains":
            labels = find_contained_texts(reply, expected.labels)
            label = labels[0] if len(labels) == 1 else None
        elif expected.match == "number":
            try:
                label = self._index.find_label(f"{extract_number(reply):f}")
            except NoAnswerError:
                label = None
        else:
            label = self._index.extract_label(reply)
        return None if label == self._expected_labels[expected] else label


def _select_exact_labels(texts: dict[Expected, str], counts: Counter[Expected]) -> dict[Expected, str]:
    """Return the label of each exact answer, or nothing if they are mostly distinct, as free text is."""
    spellings: dict[object, str] = {}
    labels = {
        answer: spellings.setdefault(LabelIndex.get_keys(text)[-1], text)
        for answer, text in texts.items()
        if answer.match == "exact"
    }
    case_count, label_count = sum(counts[answer] for answer in labels), len(spellings)
    has_repeats = label_count < case_count if label_count <= _MAX_RARE_LABELS else 2 * label_count <= case_count
    return labels if has_repeats else {}


def _select_integer_labels(texts: dict[Expected, str], counts: Counter[Expected]) -> dict[Expected, str]:
    """Return the label of each numeric answer if they are a few integers, such as 0 and 1. Otherwise nothing."""
    numbers = {answer: parse_number(text) or Decimal() for answer, text in texts.items() if answer.match == "number"}
    if any(answer.tolerance or number != number.to_integral_value() for answer, number in numbers.items()):
        return {}
    case_count, label_count = sum(counts[answer] for answer in numbers), len(set(numbers.values()))
    if label_count > _MAX_INTEGER_LABELS or 3 * label_count > case_count:
        return {}
    return {answer: f"{number.to_integral_value():f}" for answer, number in numbers.items()}


def _get_sort_key(label: str) -> tuple[Decimal, str]:
    return parse_number(label) or Decimal(), label

"""Finds the expected answers of a suite that negate one another, such as 不安全 and 安全."""

import re
from collections import defaultdict
from dataclasses import replace

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.expected import Expected
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.scalars import to_text

_NEGATION = re.compile(
    r"\b(?:not|no|non|never|nicht|kein\w*|pas|não|не|нет)(?![^\W_])|n['’]t\b|[不非无無未没沒否]|ない|ません|ไม่|않|아님"
)
# A longer answer is not a label. The limit keeps the search linear.
_MAX_LABEL_CHARS = 60


def add_negations(cases: tuple[Case, ...]) -> tuple[Case, ...]:
    """Return `cases`, with `negations` set in each `contains` answer that another case's answer negates."""
    answers = {case.expected for case in cases if case.expected and case.expected.match in ("contains", "exact")}
    negations: dict[str, set[str]] = defaultdict(set)
    for label in {label for answer in answers for label in _list_labels(answer)}:
        for text in _list_negated_texts(label.lower()):
            negations[text].add(label)
    if not negations:
        return cases

    def update_case(case: Case) -> Case:
        if case.expected is None or case.expected.match != "contains":
            return case
        matches = {item for label in _list_labels(case.expected) for item in negations.get(label.lower(), ())}
        return replace(case, expected=replace(case.expected, negations=tuple(sorted(matches))))

    return tuple(map(update_case, cases))


def _list_labels(expected: Expected) -> list[str]:
    items = parse_json_container(expected.value)
    texts = [to_text(item).strip() for item in items] if isinstance(items, list) else [expected.value]
    return [text for text in texts if len(text) <= _MAX_LABEL_CHARS]


def _list_negated_texts(label: str) -> list[str]:
    """Return each suffix of `label` after its negation, and each prefix before it."""
    if (match := _NEGATION.search(label)) is None:
        return []
    suffixes = [label[start:] for start in range(match.end(), len(label))]
    return suffixes + [label[:end] for end in range(1, match.start() + 1)]

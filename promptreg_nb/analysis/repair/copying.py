"""Detects a proposal that copies a case's input or expected text, which would pass the suite and nothing else."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from promptreg_nb.domain.case import Case

type _Tokens = tuple[str, ...]

_CJK = r"\u3040-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(rf"[{_CJK}]|[^\W_{_CJK}]+")
_CJK_TOKEN = re.compile(rf"[{_CJK}]")
# A copied run has this many words. A CJK character counts as half a word.
_MIN_RUN_WORDS = 6
# A short text that this many cases expect is a label or a format, which a prompt may name.
_MIN_LABEL_CASES = 3
_MAX_LABEL_WORDS = 3
_EXPECTING_CHECK_KINDS = ("contains", "contains_any", "equals")


class CopyDetector:
    """An index of the phrases of `cases`. A phrase that one of `prompts` already contains is not a copy."""

    def __init__(self, cases: Sequence[Case], prompts: Iterable[str | None]) -> None:
        expected_texts = {case.case_id: set(map(_tokenize, _iterate_expected_texts(case))) for case in cases}
        case_counts = Counter(tokens for texts in expected_texts.values() for tokens in texts)
        labels = {
            tokens
            for tokens, count in case_counts.items()
            if count >= _MIN_LABEL_CASES and _count_words(tokens) <= _MAX_LABEL_WORDS
        } | {_tokenize(label) for case in cases if case.expected for label in case.expected.labels}
        self._case_ids: dict[_Tokens, str] = {}
        for case in cases:
            inputs = map(_tokenize, [case.input, *(turn.user for turn in case.turns)])
            for tokens in (*inputs, *(expected_texts[case.case_id] - labels)):
                for phrase in list(_iterate_runs(tokens)) or ([tokens] if _is_distinctive(tokens) else []):
                    self._case_ids.setdefault(phrase, case.case_id)
            # A variable's short value, such as a language, is too general to count.
            for value in case.vars.values():
                for phrase in _iterate_runs(_tokenize(value)) if isinstance(value, str) else ():
                    self._case_ids.setdefault(phrase, case.case_id)
        for prompt in prompts:
            for phrase in _iterate_phrases(_tokenize(prompt or "")):
                self._case_ids.pop(phrase, None)

    def find_copied_case(self, text: str) -> str | None:
        """Return the id of a case that `text` copies, or None."""
        return next(filter(None, map(self._case_ids.get, _iterate_phrases(_tokenize(text)))), None)


def _iterate_expected_texts(case: Case) -> Iterator[str]:
    yield from filter(None, [case.expected and case.expected.value, case.expected_behavior, *case.must_include])
    for check in (*case.checks, *(check for turn in case.turns for check in turn.checks)):
        if check.kind in _EXPECTING_CHECK_KINDS:
            yield from map(str, check.argument if isinstance(check.argument, list | tuple) else [check.argument])


def _tokenize(text: str) -> _Tokens:
    return tuple(_TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()))


def _count_words(tokens: _Tokens) -> float:
    return sum(0.5 if _CJK_TOKEN.match(token) else 1 for token in tokens)


def _is_distinctive(tokens: _Tokens) -> bool:
    """Return False for a text such as "no" or "2", which any sentence may contain by chance."""
    text = "".join(tokens)
    return len(text) >= (4 if text.isascii() and text.isalpha() else 2)


def _iterate_prefixes(tokens: _Tokens, start: int) -> Iterator[tuple[_Tokens, bool]]:
    """Yield the phrases at `start`, up to the first that is a full run, each with whether it is one."""
    word_count = 0.0
    for end in range(start + 1, len(tokens) + 1):
        word_count += _count_words(tokens[end - 1 : end])
        yield tokens[start:end], word_count >= _MIN_RUN_WORDS
        if word_count >= _MIN_RUN_WORDS:
            return


def _iterate_phrases(tokens: _Tokens) -> Iterator[_Tokens]:
    return (phrase for start in range(len(tokens)) for phrase, _ in _iterate_prefixes(tokens, start))


def _iterate_runs(tokens: _Tokens) -> Iterator[_Tokens]:
    return (phrase for start in range(len(tokens)) for phrase, is_run in _iterate_prefixes(tokens, start) if is_run)

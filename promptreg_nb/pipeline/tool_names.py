"""Compares the name of a tool or an argument in a check with one that a reply uses."""

import re
from collections import Counter

import regex

_WORD = regex.compile(r"\p{Lu}+(?!\p{Ll})\d*|\p{Lu}?[\p{Ll}\p{Lo}]+\d*|\d+")
_NAMESPACE = re.compile(r".*(?:[./:]|__)")
_MIN_LETTERS_FOR_TWO_EDITS = 6
# With one of these words, a longer name is a separate tool that only reads: refund and get_refund.
_READ_ONLY_WORDS = frozenset(
    ("get", "list", "check", "find", "lookup", "search", "read", "preview", "status", "policy", "info", "history")
)


def split_words(name: str) -> list[str]:
    """Return the words of `name`, in snake case or camel case, in lower case."""
    return [word.casefold() for word in _WORD.findall(name)]


def is_misspelling(name: str, actual_name: str) -> bool:
    """Return whether `name` is `actual_name` with a typo, or with another case, word order or namespace."""
    if _NAMESPACE.match(name) and not _NAMESPACE.match(actual_name):
        name = _NAMESPACE.sub("", name)
    elif not _NAMESPACE.match(name) and split_words(name) != split_words(actual_name):
        actual_name = _NAMESPACE.sub("", actual_name)
    words, actual_words = Counter(split_words(name)), Counter(split_words(actual_name))
    return _is_typo("".join((words - actual_words).elements()), "".join((actual_words - words).elements()))


def is_partial_name(name: str, actual_name: str) -> bool:
    """Return whether `name` is the first or last words of `actual_name`, as cancel is of cancel_order."""
    words, actual_words = split_words(name), split_words(_NAMESPACE.sub("", actual_name))
    is_part = words in (actual_words[: len(words)], actual_words[-len(words) :])
    return is_part and _READ_ONLY_WORDS.isdisjoint(set(actual_words) - set(words))


def _is_typo(text: str, actual_text: str) -> bool:
    if text == actual_text:
        return True
    if not (text and actual_text) or re.findall(r"\d+", text) != re.findall(r"\d+", actual_text):
        return False
    if text[0] != actual_text[0]:
        # Another prefix makes another word: set and get, unlock and lock.
        return actual_text in (actual_text[0] + text, text[1::-1] + text[2:])
    is_long = min(len(text), len(actual_text)) >= _MIN_LETTERS_FOR_TWO_EDITS
    # A transposition counts as two edits.
    max_edits = 2 if is_long or sorted(text) == sorted(actual_text) else 1
    return bool(regex.fullmatch(f"(?:{regex.escape(actual_text)}){{e<={max_edits}}}", text))

"""Translates a JavaScript regex without flags to a Python regex that matches the same texts."""

import re

_TOKEN = re.compile(r"\[(?:\\.|[^\]\\])*\]|\\k<\w+>|\\[pP]\{[^}]*\}|\\c[A-Za-z]|\\.|\{\d+(?:,\d*)?\}|.", re.DOTALL)
_CLASS_TOKEN = re.compile(r"\\[pP]\{[^}]*\}|-?\\[dwsDWS]-?|\\.|\[", re.DOTALL)
# JavaScript's `\d` and `\w` are ASCII.
_CLASS_RANGES = {
    r"\d": "0-9",
    r"\w": "A-Za-z0-9_",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\W": r"\x00-/:-@\[-^`{-\U0010ffff",
}
_EQUIVALENTS = {
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\w": "[A-Za-z0-9_]",
    r"\W": "[^A-Za-z0-9_]",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    # Python's `$` also matches before a final line break.
    "$": r"\Z",
    "[^]": r"[\s\S]",
    "[]": "(?!)",
    # Python reads `{,3}` as a quantifier and `{e}` as fuzzy matching.
    "{": r"\{",
}
_SHARED_ESCAPES = "bfnrtvsSuxpPAZ"
_PYTHON_ONLY_SYNTAX = re.compile(r"\(\?[a-z]+\)|\(\?P|(?<!\\)\\(?:[AZ]|[pP]\{)")


def has_python_syntax(source: str) -> bool:
    """Return whether `source` has syntax, such as `(?i)`, that JavaScript rejects or reads as plain letters."""
    return _PYTHON_ONLY_SYNTAX.search(source) is not None


def translate_regex(source: str) -> str:
    """Return the Python equivalent of the JavaScript regex `source`. With Python's syntax, it is unchanged."""
    return source if has_python_syntax(source) else _TOKEN.sub(lambda match: _translate_token(match[0]), source)


def escape_literal(text: str) -> str:
    """Return a regex that matches `text`. Unlike `re.escape`, it leaves spaces and hyphens readable."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text).replace("\n", r"\n")


def _translate_token(token: str) -> str:
    if token in _EQUIVALENTS:
        return _EQUIVALENTS[token]
    if token.startswith("[") and len(token) > 1:
        return f"[{_CLASS_TOKEN.sub(lambda match: _translate_class_token(match[0]), token[1:-1])}]"
    if token.startswith(r"\k<"):
        return rf"\g{token[2:]}"
    if token.startswith(r"\c") and len(token) == 3:
        return rf"\x{ord(token[2]) % 32:02x}"
    return _translate_escape(token)


def _translate_class_token(token: str) -> str:
    if token == "[":
        return r"\["
    if (shorthand := token.strip("-")).lower() in (r"\d", r"\w", r"\s"):
        # A hyphen beside a shorthand class is literal.
        return _CLASS_RANGES.get(shorthand, shorthand) + r"\-" * (shorthand != token)
    return _translate_escape(token)


def _translate_escape(token: str) -> str:
    """Return `token`, without its backslash if it escapes a letter that has no meaning in JavaScript."""
    is_plain_letter = len(token) == 2 and token[0] == "\\" and token[1].isalpha() and token[1] not in _SHARED_ESCAPES
    return token[1] if is_plain_letter else token

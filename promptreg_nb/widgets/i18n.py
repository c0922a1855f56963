"""The widgets' access to the catalog of `utils/i18n.py`: terms by key, and the messages that the scripts use."""

import re
from collections.abc import Iterator
from string.templatelib import Template
from typing import Protocol

from promptreg_nb.utils.i18n import LANGUAGES as LANGUAGES
from promptreg_nb.utils.i18n import Language as Language
from promptreg_nb.utils.i18n import (
    build_message_id,
    localize,
    translate,
    translate_lazy,
    use_language,
    validate_language,
)

# t("Save"), t("Cases", "count") or t`${count} more`, whose expressions contain no braces or backticks.
_SCRIPT_MESSAGE = re.compile(r'\bt(?:\(\s*"(?P<text>[^"]*)"(?:,\s*"(?P<context>[^"]*)")?,?\s*\)|`(?P<template>[^`]*)`)')
_SCRIPT_EXPRESSION = re.compile(r"\$\{[^}]*\}")

TERMS = {
    "old": translate_lazy("Old"),
    "new": translate_lazy("New"),
    "win": translate_lazy("Win"),
    "tie": translate_lazy("Tie"),
    "loss": translate_lazy("Loss"),
    "both_vetoed": translate_lazy("Both vetoed"),
    "error": translate_lazy("Error"),
    "passed": translate_lazy("Passed"),
    "failed": translate_lazy("Failed"),
    "vetoed": translate_lazy("Vetoed"),
    "pass": translate_lazy("Pass"),
    "fail": translate_lazy("Fail"),
    "inconclusive": translate_lazy("Inconclusive"),
    "confirmed": translate_lazy("confirmed"),
    "flaky": translate_lazy("flaky"),
    "unconfirmed": translate_lazy("unconfirmed"),
    "critical": translate_lazy("Critical"),
    "dev": translate_lazy("Dev"),
    "synthetic": translate_lazy("Synthetic"),
    "holdout": translate_lazy("Holdout"),
    "unstable": translate_lazy("Unstable"),
    "code": translate_lazy("code"),
    "judge": translate_lazy("judge"),
    "person": translate_lazy("a person"),
    "user": translate_lazy("User"),
    "assistant": translate_lazy("Assistant"),
    "system": translate_lazy("System"),
    "tool": translate_lazy("Tool"),
    "regression": translate_lazy("Regression"),
    "fix": translate_lazy("Fix"),
    "cases": translate_lazy("Cases"),
    "category": translate_lazy("Category"),
    "outcome": translate_lazy("Outcome"),
    "rule": translate_lazy("Rule"),
    "side": translate_lazy("Side"),
    "dimension": translate_lazy("Dimension"),
    "mean": translate_lazy("Mean"),
    "change": translate_lazy("Change"),
    "range": translate_lazy("Range"),
    "version": translate_lazy("Version"),
    "note": translate_lazy("Note"),
    "value": translate_lazy("Value"),
}
# An icon accompanies these terms, so that colour is never the only cue.
TERM_ICONS = {
    "win": "▲",
    "tie": "=",
    "loss": "▼",
    "both_vetoed": "⊘",
    "error": "!",
    "passed": "✓",
    "failed": "✕",
    "vetoed": "⊘",
    "pass": "✓",
    "fail": "✕",
    "inconclusive": "?",
}


class Translator(Protocol):
    def __call__(self, message: str | Template, context: str = "") -> str: ...


def get_translator(language: str | None) -> Translator:
    """Return `translate` for a fixed `language`, with plain strings as results. None means English."""
    selected_language = validate_language(language) or "en"

    def translate_message(message: str | Template, context: str = "") -> str:
        with use_language(selected_language):
            return str(translate(message, context))

    return translate_message


def translate_term(key: str, language: str | None) -> str:
    with use_language(language or "en"):
        return str(localize(TERMS[key]))


def find_script_messages(source: str) -> Iterator[str]:
    """Yield the message id of each call of `t` in the JavaScript `source`."""
    for match in _SCRIPT_MESSAGE.finditer(source):
        strings = [match["text"]] if match["template"] is None else _SCRIPT_EXPRESSION.split(match["template"])
        yield build_message_id(tuple(strings), match["context"] or "")

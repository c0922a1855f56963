"""The result of a check, and the type of the function that computes it."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from promptreg_nb.domain.case import Case
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import join_texts, translate_lazy
from promptreg_nb.utils.text import truncate_text

_MAX_QUOTED_CHARS = 80


class CheckError(Exception):
    """A check could not decide. The sample is an error, never a pass or a fail."""


class CheckOutcome(NamedTuple):
    """The result of one check on one reply."""

    met: bool
    evidence: str
    # The excerpt of the reply that decided the result, if any.
    quote: str = ""
    # Stable names of the parts of the check that the reply violates. They must not depend on the reply's text.
    failed_items: tuple[str, ...] = ()
    # In a conversation, the first turn that breaks the check.
    turn: int | None = None


type CheckFunction = Callable[[Reply, Case], CheckOutcome]


def combine_checks(checks: Mapping[str, CheckFunction]) -> CheckFunction:
    """Return a check that is met when all `checks` are. Each failed item is prefixed with its check's key."""

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        failures = {name: outcome for name, check in checks.items() if not (outcome := check(reply, case)).met}
        if not failures:
            return CheckOutcome(True, translate_lazy("all checks are met"))
        failed_items = [
            translate_lazy(t"{name}: {item}") if item else name
            for name, outcome in failures.items()
            for item in outcome.failed_items or [""]
        ]
        evidence = join_texts((outcome.evidence for outcome in failures.values()), "statements")
        first = min(failures.values(), key=lambda outcome: outcome.turn or math.inf)
        return CheckOutcome(False, evidence, first.quote, tuple(failed_items), first.turn)

    return check_reply


def quote_evidence(text: str) -> str:
    """Return `text` truncated and in quotation marks."""
    return f'"{truncate_text(text, _MAX_QUOTED_CHARS)}"'

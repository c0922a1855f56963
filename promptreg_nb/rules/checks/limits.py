"""The `max_latency` and `max_cost` checks, which read what was measured when the reply was generated."""

import re
from typing import Any

from promptreg_nb.errors import InputError
from promptreg_nb.rules.arguments import format_argument
from promptreg_nb.rules.outcome import CheckError, CheckFunction, CheckOutcome
from promptreg_nb.utils.i18n import translate_lazy

_NUMBER = r"(\d{1,9}(?:\.\d*)?(?:e-\d\d?)?|\.\d+)"
_MAX_DOUBLINGS = 20
UNKNOWN_LATENCY_FIX = (
    'Recorded replies need a column "latency_s" or "latency_ms". A reply from --batch has none: rerun with --fresh.'
)
UNKNOWN_COST_FIX = (
    'A model needs a known "price" and a server that reports usage, an app must return a number as "cost", '
    'and recorded replies need a column "cost".'
)


def build_max_latency_check(argument: Any) -> CheckFunction:
    """Return a check that the reply took at most `argument` seconds."""
    limit = _parse_limit(argument, rf"{_NUMBER} ?s?", "seconds, such as 2.5")
    if not limit:
        raise InputError("is 0, which no reply meets. Give it a number of seconds, such as 2.5.")
    return lambda reply, case: _compare_with_limit(
        reply.sample.latency_s, limit, "{:.6g} s", f"the reply's latency is unknown. {UNKNOWN_LATENCY_FIX}"
    )


def build_max_cost_check(argument: Any) -> CheckFunction:
    """Return a check that the reply cost at most `argument` US dollars."""
    limit = _parse_limit(argument, rf"\$?{_NUMBER}", "US dollars, such as 0.002")
    return lambda reply, case: _compare_with_limit(
        reply.sample.cost, limit, "${:.6g}", f"the reply's cost is unknown. {UNKNOWN_COST_FIX}"
    )


def _parse_limit(argument: Any, pattern: str, unit: str) -> float:
    if match := re.fullmatch(pattern, str(argument).strip(), re.IGNORECASE):
        return float(match[1])
    raise InputError(f"takes a number of {unit}, not {format_argument(argument)[:80]}.")


def _compare_with_limit(value: float | None, limit: float, value_format: str, unknown_error: str) -> CheckOutcome:
    """Return whether `value <= limit`. Each doubling of the ratio adds a failed item, which the gate compares."""
    if value is None:
        raise CheckError(unknown_error)
    evidence = translate_lazy(t"{value_format.format(value)}, at most {value_format.format(limit)} allowed")
    # A cost is a sum of floats, whose rounding error must not fail a reply that is exactly at the limit.
    value = round(value, 12)
    if value <= limit:
        return CheckOutcome(True, evidence)
    factors = [2**power for power in range(1, _MAX_DOUBLINGS) if limit and value > limit * 2**power]
    return CheckOutcome(
        False,
        evidence,
        failed_items=(
            translate_lazy("the limit"),
            *(translate_lazy(t"the limit by over {factor}x") for factor in factors),
        ),
    )

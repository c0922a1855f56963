"""Helpers with which blame and ablation evaluate derived variants of the user's prompt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from promptreg_nb.domain.report import Report
from promptreg_nb.domain.sample import Sample
from promptreg_nb.errors import InputError
from promptreg_nb.judging.grader import Grader
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.planning import estimate_samples
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.pipeline.runner import run_suite
from promptreg_nb.suite.variants.variant import Variant


def require_prompt(command: str, side: str, variant: Variant) -> None:
    """Raise InputError unless `variant` is a prompt on a model, or an app that takes one."""
    if not variant.has_editable_prompt:
        description = "a Python app" if variant.app else "recorded replies"
        fix = ", or pass the app one: {python: app.py:reply, prompt: FILE}" if variant.app else ""
        raise InputError(
            f'{command} needs a prompt to edit, but the {side} side ("{variant.source}") is {description}. '
            f"Name a prompt file with --{side}{fix}."
        )


def compare_variants(prepared: PreparedRun, old: Variant, new: Variant, **gate_overrides: Any) -> Report:
    """Return the report of the suite with `old` and `new` as its sides, and `gate_overrides` applied to its gate."""
    suite = replace(prepared.suite, old=old, new=new, gate=prepared.suite.gate.model_copy(update=gate_overrides))
    return run_suite(replace(prepared, suite=suite))


def format_cost_estimate(
    context: RunContext, grader: Grader, requests: Sequence[tuple[SampleRequest, Sample | None]], multiplier: float = 1
) -> str:
    """Return " ($LOW to $HIGH)" for `multiplier` times `requests`, or "" if a price is unknown.

    A request that will be judged is paired with a representative reply.
    """
    estimate = estimate_samples(context, grader, requests)
    if estimate.cost_low is None or not estimate.cost_high:
        return ""
    return f" (${estimate.cost_low * multiplier:,.2f} to ${max(0.01, estimate.cost_high * multiplier):,.2f})"

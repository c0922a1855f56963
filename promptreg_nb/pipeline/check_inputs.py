"""Refuses, before any call, a check whose input a side can never supply: a context, a latency or a cost."""

from collections.abc import Iterator, Sequence

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import FAITHFUL_RULE
from promptreg_nb.errors import InputError
from promptreg_nb.judging.faithfulness import MISSING_CONTEXT_FIX
from promptreg_nb.llm.pricing import find_pricing
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import Variant

# For each check kind, the field of `Sample` that it reads and the columns that record it.
_RECORDED_FIELDS = {
    FAITHFUL_RULE: ("context", '"context"'),
    "max_latency": ("latency_s", '"latency_s" or "latency_ms"'),
    "max_cost": ("cost", '"cost"'),
}


def require_check_inputs(suite: Suite, *, use_batch: bool) -> None:
    """Raise InputError for a check of `suite` that no reply of a side could be tested on.

    A `git:` or baseline side can't be edited, and an app's output is not known yet: their samples become errors.
    """
    variants = [variant for variant in (suite.new, suite.old) if variant and variant.kind not in ("git", "baseline")]
    for kind in _RECORDED_FIELDS:
        if cases := list(_iter_cases_needing_input(suite, kind)):
            for variant in variants:
                if problem := _find_problem(kind, variant, cases, use_batch=use_batch):
                    raise InputError(f'{cases[0].source_location}: "{kind}" can\'t be checked: {problem}')


def _iter_cases_needing_input(suite: Suite, kind: str) -> Iterator[Case]:
    is_suite_check = any(check.kind == kind for check in suite.checks)
    veto_ids = {veto.id for veto in suite.vetoes if kind in (veto.unless or {})}
    applies_to_all = is_suite_check or any(veto.all_cases and veto.id in veto_ids for veto in suite.vetoes)
    for case in suite.cases:
        if kind == FAITHFUL_RULE and (case.context or case.has_tool_loop):
            continue
        if applies_to_all or veto_ids.intersection(case.veto_rules) or any(check.kind == kind for check in case.checks):
            yield case


def _find_problem(kind: str, variant: Variant, cases: Sequence[Case], *, use_batch: bool) -> str | None:
    if variant.kind == "replies":
        field, columns = _RECORDED_FIELDS[kind]
        samples = [sample for case in cases for sample in variant.recorded_samples.get(case.case_id, ())]
        values = [getattr(sample, field) for sample in samples if not sample.error]
        has_tool_results = any(message["role"] == "tool" for sample in samples for message in sample.messages)
        if values and all(value is None for value in values) and not (kind == FAITHFUL_RULE and has_tool_results):
            return (
                f"{variant.source} has no values in a column {columns}. "
                f'Add the column, or map one with "columns: {{{field}: NAME}}" beside "replies".'
            )
    if not (generator := variant.generator):
        return None
    if kind == FAITHFUL_RULE:
        return f"the case has no context, and {variant.source} retrieves none. {MISSING_CONTEXT_FIX}"
    if kind == "max_latency" and use_batch:
        return "--batch does not measure latency. Remove --batch or the check."
    if kind == "max_cost" and find_pricing(generator) is None:
        return (
            f'the price of "{generator.model}" is unknown. Set "price: {{input: ..., output: ...}}" on the generator.'
        )
    return None

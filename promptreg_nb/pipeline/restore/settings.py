"""Restores the gate settings, the judge and the rubric of the previous suite."""

from dataclasses import replace
from functools import partial
from typing import Any

from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.errors import InputError
from promptreg_nb.llm.endpoint_config import is_local_model, resolve_endpoint
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.model_overrides import apply_model_overrides
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.prompt_template import require_variables
from promptreg_nb.suite.removal_log import RemovalLog
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy

# For each numeric setting or check, the function that returns the stricter of two values.
_STRICTER_GATE_VALUE = {"max_drop": min, "max_case_drop": min, "tie_margin": min, "confirm": max}


def restore_gate(suite: Suite, options: Options, previous: SuiteDefinition, log: RemovalLog) -> Suite:
    """Restore dropped `fail_on` entries, loosened thresholds and a lowered `repeats`."""
    gate = suite.gate
    restored_names = [
        name
        for name in previous.gate.fail_on
        if name not in gate.fail_on
        and log.record_removal(translate_lazy(t"gate.fail_on: {name}"), disables_vetoes=name == "veto")
    ]
    updates: dict[str, Any] = {"fail_on": (*gate.fail_on, *restored_names)}
    for name, get_stricter in _STRICTER_GATE_VALUE.items():
        value, current_value = getattr(previous.gate, name), getattr(gate, name)
        if get_stricter(value, current_value) != current_value and log.record_removal(
            translate_lazy(t"gate.{name}: {value:g} (now {current_value:g})")
        ):
            updates[name] = value
    is_lowered = options.repeats is None and suite.repeats < previous.repeats
    if is_lowered and log.record_removal(translate_lazy(t"repeats: {previous.repeats} (now {suite.repeats})")):
        suite = replace(suite, repeats=previous.repeats)
    return replace(suite, gate=gate.model_copy(update=updates))


def restore_judge(suite: Suite, options: Options, previous: SuiteDefinition, log: RemovalLog) -> Suite:
    """Restore a removed judge, its prompt and `pairwise`."""
    if previous.judge is None or not (suite.judge or previous.judge.model):
        return suite
    validate_prompt = partial(
        require_variables, previous.judge_prompt, translate_lazy("the previous judge prompt"), suite.cases
    )
    if suite.judge is None:
        judge = apply_model_overrides(previous.judge, {}, FileResolver((suite.directory,), "judge"))

        def validate_judge() -> None:
            validate_prompt()
            if not is_local_model(judge):
                resolve_endpoint(judge)

        if log.record_removal(translate_lazy("the judge"), None, validate_judge, disables_vetoes=True):
            return replace(suite, judge=judge, judge_prompt=previous.judge_prompt)
        return suite
    if previous.judge.pairwise and not suite.judge.pairwise and log.record_removal("judge.pairwise"):
        suite = replace(suite, judge=suite.judge.model_copy(update={"pairwise": True}))
    is_edited = not options.judge_prompt and previous.judge_prompt != suite.judge_prompt
    if is_edited and log.record_removal("judge.prompt", [previous.judge_prompt, suite.judge_prompt], validate_prompt):
        suite = replace(suite, judge_prompt=previous.judge_prompt)
    return suite


def restore_rubric(suite: Suite, previous: SuiteDefinition, log: RemovalLog) -> Suite:
    """Restore removed or edited dimensions and a lowered `pass_score`. Added dimensions are kept."""
    rubric, current = previous.rubric, suite.rubric
    if rubric is None:
        return suite
    if current is None or current.scale != rubric.scale:
        versions = [rubric.version, current and current.version]
        is_restored = log.record_removal(translate_lazy("the rubric"), versions, partial(_require_judge, suite))
        return replace(suite, rubric=rubric) if is_restored else suite
    dimensions = {dimension.id: dimension for dimension in current.dimensions}
    for dimension in rubric.dimensions:
        edited = dimensions.get(dimension.id)
        values = [version and version.model_dump(mode="json") for version in (dimension, edited)]
        if edited != dimension and log.record_removal(translate_lazy(t"rubric dimension {dimension.id}"), values):
            dimensions[dimension.id] = dimension
    # The previous order keeps the judge's request, and so its cached responses.
    order = {dimension.id: index for index, dimension in enumerate(rubric.dimensions)}
    updates: dict[str, Any] = {}
    if tuple(dimensions.values()) != current.dimensions:
        updates["dimensions"] = tuple(sorted(dimensions.values(), key=lambda item: order.get(item.id, len(order))))
    is_lowered = current.pass_score < rubric.pass_score
    if is_lowered and log.record_removal(
        translate_lazy(t"pass_score: {rubric.pass_score:g} (now {current.pass_score:g})")
    ):
        updates["pass_score"] = rubric.pass_score
    return replace(suite, rubric=current.model_copy(update=updates))


def _require_judge(suite: Suite) -> None:
    if suite.judge is None:
        raise InputError("The suite has no judge to score the previous rubric.")

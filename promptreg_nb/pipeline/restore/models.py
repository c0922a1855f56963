"""Records a changed judge or simulator. Neither is restored, so the change prevents a pass until it is accepted."""

import json
from typing import Any

from promptreg_nb.domain.settings import JudgeSettings, ModelSettings
from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.errors import InputError
from promptreg_nb.llm.endpoint_config import get_endpoint_identity, get_endpoint_url
from promptreg_nb.rules.rule_set import RuleSet
from promptreg_nb.suite.environment import resolve_simulator
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.removal_log import RemovalLog
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.utils.urls import redact_url


def record_model_changes(suite: Suite, previous: SuiteDefinition, log: RemovalLog) -> None:
    """Record each changed setting of the judge and the simulator. `suite` has its restored cases and rules."""
    # The suite files are compared: the `--judge-` options replace their values on purpose.
    if (current := suite.definition) is None:
        return
    judge_changes = _list_changes(previous.judge, current.judge) if previous.judge and current.judge else []
    if judge_changes and is_judge_used(suite):
        for change in judge_changes:
            record_judge_change(*change, log)
    is_played = suite.variants.old.can_generate or suite.new.can_generate
    if not (
        is_played and all(any(case.simulated_user for case in cases) for cases in (previous.cases, suite.all_cases))
    ):
        return
    previous_simulator, simulator = _get_simulator(suite, previous), _get_simulator(suite, current)
    for name, *values in _list_changes(previous_simulator, simulator) if previous_simulator and simulator else ():
        previous_text, current_text = map(_format_value, values)
        log.record_unrestorable(
            translate_lazy(t"simulator.{name}: {previous_text} (now {current_text})"),
            None,
            translate_lazy(
                "The changed simulator played the user on both sides, and may not ask what the previous one did. "
                "If the change is intended, run `promptreg accept`."
            ),
        )


def is_judge_used(suite: Suite) -> bool:
    """Return whether the judge grades any case of `suite`, selected or not."""
    if suite.rubric or (suite.judge and suite.judge.pairwise):
        return True
    rules = RuleSet(suite, lenient=True)
    return any(rule.decided_by != "code" for case in suite.all_cases for rule in rules.list_rules(case))


def record_judge_change(name: str, previous_value: object, current_value: object, log: RemovalLog) -> None:
    """Record a change of `judge.<name>`. The previous judge is never called, so a retired model needs no other step."""
    previous_text, current_text = _format_value(previous_value), _format_value(current_value)
    log.record_unrestorable(
        translate_lazy(t"judge.{name}: {previous_text} (now {current_text})"),
        None,
        translate_lazy(
            "The changed judge graded both sides, and may pass what the previous one failed. "
            "If the change is intended, run `promptreg accept`."
        ),
    )


def _get_simulator(suite: Suite, definition: SuiteDefinition) -> ModelSettings | None:
    if definition.simulator and definition.simulator.model:
        return definition.simulator
    judge = definition.judge if definition.judge and definition.judge.model else suite.judge
    try:
        return resolve_simulator(definition.simulator, judge, FileResolver((suite.directory,), "simulator"))
    except InputError:
        # The file of the previous judge's local model may no longer exist.
        return judge


def _list_changes(previous: ModelSettings, current: ModelSettings) -> list[tuple[str, object, object]]:
    """Return the name, previous value and current value of each changed setting that can change a response."""
    previous_values, current_values = _get_response_settings(previous), _get_response_settings(current)
    return [
        (name, value, current_values[name])
        for name, value in previous_values.items()
        if value != current_values.get(name, value)
        and not (name == "base_url" and _is_same_endpoint(previous, current))
    ]


def _get_response_settings(model: ModelSettings) -> dict[str, Any]:
    """Return the settings as baseline.json stores them, without credentials."""
    settings = {
        "model": model.model_name,
        "base_url": model.identity["base_url"],
        "api": model.api,
        "params": model.request_params,
    }
    if isinstance(model, JudgeSettings):
        settings |= {"pairwise_mode": model.pairwise_mode, "weighted_scores": model.weighted_scores}
    return redact_secrets(settings)


def _is_same_endpoint(previous: ModelSettings, current: ModelSettings) -> bool:
    try:
        identities = {get_endpoint_identity(redact_url(get_endpoint_url(model))) for model in (previous, current)}
    except InputError:
        # The variable of an `env:` URL is not set.
        return False
    return len(identities) == 1


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)

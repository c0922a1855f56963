"""JSON encoding of the values that the widgets send to the browser."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel

from promptreg_nb.domain.alignment import TurnSteps, list_turns
from promptreg_nb.domain.comparison import CaseResult
from promptreg_nb.domain.sample import Sample, ToolCall, VetoFinding
from promptreg_nb.utils.i18n import Translatable, get_language, localize
from promptreg_nb.widgets.evidence import locate_evidence
from promptreg_nb.widgets.transcripts import compute_divergences, describe_turns


def to_json(value: object) -> str:
    """Return `value` in the current language, as ASCII JSON so that a lone surrogate cannot break the encoding."""
    if get_language() != "en":
        value = map_translatable(value, localize)
    return json.dumps(value, default=_to_jsonable, separators=(",", ":"), allow_nan=False)


def map_translatable(value: object, transform: Callable[[Translatable], object]) -> object:
    """Return `value` as JSON data, with `transform` applied to each `Translatable` in it."""
    if isinstance(value, Translatable):
        return transform(value)
    if isinstance(value, dict):
        return {key: map_translatable(item, transform) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_translatable(item, transform) for item in value]
    return value if isinstance(value, str | int | float | None) else map_translatable(_to_jsonable(value), transform)


def format_variables(variables: dict[str, object]) -> dict[str, str]:
    return {name: _format_value(value) for name, value in variables.items()}


def _to_jsonable(value: Any) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, ToolCall):
        return {"name": value.name, "arguments": _format_value(value.arguments)}
    if dataclasses.is_dataclass(value):
        fields = _get_fields(value)
        if isinstance(value, Sample):
            return fields | {kind: _add_evidence_ranges(fields[kind], value) for kind in ("vetoes", "leads")}
        if isinstance(value, CaseResult):
            fields |= _describe_conversations(value)
        return fields | {"vars": format_variables(fields["vars"])} if fields.get("vars") else fields
    return str(value)


def _get_fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _describe_conversations(case: CaseResult) -> dict[str, object]:
    """Return the samples of `case` with their `turns`, and their `divergences`; nothing unless it is a conversation."""
    samples = {name: getattr(case, name) for name in ("old", "confirm_old", "new", "confirm_new")}
    if not any(sample.messages for group in samples.values() for sample in group):
        return {}
    turns = {name: list(map(list_turns, group)) for name, group in samples.items()}
    divergences = compute_divergences(turns["old"] + turns["confirm_old"], turns["new"] + turns["confirm_new"])
    described = {
        name: list(map(describe_conversation, group, turns[name], strict=True)) for name, group in samples.items()
    }
    return {**described, "divergences": divergences, "tool_results": ()}


def describe_conversation(sample: Sample, turns: Sequence[TurnSteps]) -> dict[str, object]:
    """Return the fields of `sample`, with `turns` in place of the messages and tool calls that it contains."""
    return _get_fields(sample) | {"turns": describe_turns(turns, sample), "messages": (), "tool_calls": ()}


def _add_evidence_ranges(findings: list[VetoFinding], sample: Sample) -> list[dict[str, object]]:
    if not findings:
        return []
    tool_calls = [(call.name, _format_value(call.arguments)) for call in sample.tool_calls]
    return [
        dataclasses.asdict(finding) | {"ranges": locate_evidence(finding.evidence, sample.reply or "", tool_calls)}
        for finding in findings
    ]


def _format_value(value: object) -> str:
    """Return `value` as text, since JavaScript would round a large integer and display 1.0 as 1."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2, default=str)

"""The data from which transcript.js renders conversations: each sample's turns, and where samples diverge."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from promptreg_nb.domain.alignment import Divergence, TurnSteps, align_turns
from promptreg_nb.domain.sample import TOOL_CALL_PREFIX, CheckResult, Sample, VetoFinding
from promptreg_nb.widgets.evidence import locate_in_segments

type StepData = dict[str, Any]

# The failed item of a tool check: `name(arguments)`.
_CALL_ITEM = re.compile(r"^([\w.-]+)\(.*\)$")


def describe_turns(turns: Sequence[TurnSteps], graded_sample: Sample | None = None) -> list[list[StepData]]:
    """Return `turns` as JSON values. With `graded_sample`, each step has the `highlights` of its evidence."""
    described: list[list[StepData]] = [
        [
            {"kind": step.kind, "text": step.text}
            | ({"name": step.name, "result": step.result} if step.kind == "call" else {})
            for step in steps
        ]
        for steps in turns
    ]
    for kind, finding in _iter_quoting_findings(graded_sample) if graded_sample else ():
        # Without a turn, the first turn that contains the quotation has the highlight.
        for steps in described[finding.turn - 1 : finding.turn] if finding.turn else described:
            if _add_highlights(steps, kind, finding):
                break
    return described


def compute_divergences(
    first_transcripts: Sequence[Sequence[TurnSteps]], second_transcripts: Sequence[Sequence[TurnSteps]]
) -> list[list[Divergence | None]]:
    """Return the divergence of every pair, since the page selects a pair without calling Python."""
    return [[align_turns(first, second).divergence for second in second_transcripts] for first in first_transcripts]


def _iter_quoting_findings(sample: Sample) -> Iterator[tuple[str, VetoFinding | CheckResult]]:
    yield from (("lead", lead) for lead in sample.leads)
    yield from (("check", check) for check in sample.checks if not check.met and check.turn)
    yield from (("veto", veto) for veto in sample.vetoes)


def _add_highlights(steps: list[StepData], kind: str, finding: VetoFinding | CheckResult) -> bool:
    """Add the ranges of the evidence of `finding` to the assistant's `steps`, and return whether it was found."""
    fields = {"user": (), "assistant": ("text",), "call": ("", "name", "text")}
    targets = [(step, field) for step in steps for field in fields[step["kind"]]]
    segments = [step.get(field, TOOL_CALL_PREFIX) for step, field in targets]
    quotes = [finding.evidence]
    if kind == "check" and finding.by == "code":
        # Its evidence is an explanation. A failed item that the turn contains is a banned text or tool name.
        items = (_CALL_ITEM.sub(rf"{TOOL_CALL_PREFIX}\n\1", item) for item in finding.failed_items)
        quotes = [item for item in items if item.casefold() in "\n".join(segments).casefold()]
    is_found = False
    for quote in quotes:
        for (step, field), ranges in zip(targets, locate_in_segments(quote, segments), strict=True):
            if field and ranges:
                highlight = {"kind": kind, "id": finding.id, "field": field, "ranges": ranges}
                step.setdefault("highlights", []).append(highlight)
                is_found = True
    return is_found

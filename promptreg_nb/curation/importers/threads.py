"""Merges tests that are the successive turns of one conversation into one case."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.domain.case import Case, Check, Turn
from promptreg_nb.domain.expected import Expected
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.numbers import parse_number
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.rules.compiler import QUESTION_TEMPLATES, split_mode_prefix
from promptreg_nb.suite.cases.serializer import serialize_case

# A turn's source location and its record in case file format.
type TurnRow = tuple[str, dict[str, Any]]

_MAX_LITERAL_WORDS = 4


def add_thread(
    rows: Sequence[TurnRow], collector: CaseCollector, *, case_id: str = "", match: str | None = None
) -> None:
    """Add the case that plays `rows` in order, up to the first invalid one. `match` is the value of `--match`."""
    if len(rows) == 1:
        collector.add_record(rows[0][1], rows[0][0])
        return
    cases: list[Case] = []
    for location, record in rows:
        if (case := collector.parse_record(record, location)) is None:
            for later_location, _ in rows[len(cases) + 1 :]:
                collector.record_loss("A turn that follows an invalid one.", later_location)
            break
        cases.append(case)
    if cases:
        merged = _merge_cases(cases, collector, match)
        collector.add_record(serialize_case(replace(merged, case_id=case_id or merged.case_id)), rows[0][0])


def _merge_cases(cases: Sequence[Case], collector: CaseCollector, match: str | None) -> Case:
    """Return one case whose turns are `cases`. The last one's expected answer is the case's own."""
    first, last = cases[0], cases[-1]
    shared_bans = tuple(item for item in first.must_not_include if all(item in case.must_not_include for case in cases))
    turns = []
    for case in cases:
        checks = [*case.checks, *_convert_items(case, shared_bans)]
        if case.expected and case is not last:
            checks += _convert_expected(case.expected, match)
        turns.append(Turn(case.input, tuple(checks)))
    behaviors = [case.expected_behavior for case in cases]
    numbered = [f"In turn {number}: {text}" for number, text in enumerate(behaviors, 1) if text]
    variables = _merge_variables(cases, collector)
    return replace(
        first,
        turns=tuple(turns),
        tool_results=tuple(entry for case in cases for entry in case.tool_results),
        simulated_user=last.simulated_user,
        checks=(),
        must_include=(),
        must_not_include=shared_bans,
        veto_rules=tuple(dict.fromkeys(rule for case in cases for rule in case.veto_rules)),
        expected_behavior=behaviors[0] if len(set(behaviors)) == 1 else "\n".join(numbered),
        critical=any(case.critical for case in cases),
        expected=last.expected,
        vars=variables,
    )


def _merge_variables(cases: Sequence[Case], collector: CaseCollector) -> dict[str, Any]:
    """Return each variable's first value, and record the fields that a later turn changes as losses."""
    first, variables = cases[0], dict[str, Any]()
    for case in cases:
        own_variables = {name: value for name, value in case.vars.items() if not _is_expected_variable(name, case)}
        names = [name for name, value in own_variables.items() if variables.setdefault(name, value) != value]
        names += ["context"] if case.context not in (None, first.context) else []
        names += ["category"] if case.category not in ("uncategorized", first.category) else []
        if names:
            kind = "A value that changes between the turns of a conversation. The first is kept."
            collector.record_loss(kind, case.source_location, quote_value(names))
    return variables


def _is_expected_variable(name: str, case: Case) -> bool:
    return case.expected is not None and name == case.expected.column


def _convert_items(case: Case, shared_bans: Sequence[str]) -> Iterator[Check]:
    """Yield `must_include` and `must_not_include` of `case` as the checks of one turn."""
    for mode, text in map(split_mode_prefix, case.must_include):
        is_literal = mode == "text" or (mode is None and len(text.split()) <= _MAX_LITERAL_WORDS)
        yield Check("contains", text) if is_literal else Check("judge", QUESTION_TEMPLATES["must_include"].format(text))
    for mode, text in (split_mode_prefix(item) for item in case.must_not_include if item not in shared_bans):
        yield Check("judge", f"The reply avoids this: {text}") if mode == "judge" else Check("not_contains", text)


def _convert_expected(expected: Expected, match: str | None) -> list[Check]:
    """Return the check that compares one turn's reply with `expected`."""
    mode = match or expected.match or ("judge" if parse_number(expected.value) is None else "number")
    alternatives = parse_json_container(expected.value)
    if mode == "none":
        return []
    if mode in ("contains", "exact") and isinstance(alternatives, list):
        return [Check("contains_any" if mode == "contains" else "enum", alternatives)]
    if kind := {"exact": "equals", "contains": "contains", "number": "contains"}.get(mode):
        return [Check(kind, expected.value)]
    return [Check("judge", QUESTION_TEMPLATES["expected"].format(expected.value))]

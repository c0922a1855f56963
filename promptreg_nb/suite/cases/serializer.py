"""Converts cases to JSON records, and computes the version of a set of cases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.scalars import normalize_name
from promptreg_nb.suite.cases.conversation_parser import serialize_conversation
from promptreg_nb.utils.hashing import compute_version


def serialize_case(case: Case) -> dict[str, Any]:
    """Return `case` as a case file's record of JSON values, omitting defaults."""
    record: dict[str, Any] = {
        "case_id": case.case_id,
        "category": case.category if case.category != "uncategorized" else None,
        "input": None if case.turns or case.simulated_user else case.input,
        **serialize_conversation(case),
        "context": list(case.context) if isinstance(case.context, tuple) else case.context,
        "expected_behavior": case.expected_behavior,
        "must_include": list(case.must_include),
        "must_not_include": list(case.must_not_include),
        "veto_rules": list(case.veto_rules),
        "checks": [{check.kind: check.argument} for check in case.checks],
        "critical": case.critical,
        "split": case.split if case.split != "dev" else None,
        "synthetic": case.synthetic,
        "vars": case.vars,
    }
    record = {field: value for field, value in record.items() if value}
    if expected := case.expected:
        variables = {name: value for name, value in case.vars.items() if name != expected.column}
        record.pop("vars", None)
        container = parse_json_container(expected.value)
        expected_fields = {
            expected.column: expected.value if container is None else container,
            "expected_match": expected.match,
            "expected_tolerance": expected.tolerance,
            "vars": variables or None,
        }
        record |= {field: value for field, value in expected_fields.items() if value is not None}
    return record


def compute_dataset_version(cases: Sequence[Case], *, with_text: bool = True) -> str:
    """Return a hash of `cases` that is independent of their order and file format.

    `with_text=False` excludes `input` and `context`, which in a bare case file belong to the prompt version.
    """
    records = []
    for case in sorted(cases, key=lambda case: case.case_id):
        record = serialize_case(replace(case, expected=None) if case.expected else case)
        if case.expected and case.expected.is_checked:
            # The value is among the variables.
            record["expected"] = [case.expected.match, case.expected.tolerance]
        # A table can't distinguish a list from its JSON, or an empty variable from none; heading case also varies.
        record["vars"] = {
            normalize_name(name): (parse_json_container(value) if isinstance(value, str) else None) or value
            for name, value in case.vars.items()
            if value != ""
        }
        if case.has_tool_loop and case.environment:
            record["tool_loop"] = case.environment.tool_loop_version
        if not with_text:
            record["input"] = record["context"] = None
            if case.turns:
                record["turns"] = [[[check.kind, check.argument] for check in turn.checks] for turn in case.turns]
        records.append(record)
    return compute_version(records)

"""Parses a case's expected answer, and chooses how it is matched."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, get_args

from pydantic import field_validator

from promptreg_nb.domain.case import Case, Check
from promptreg_nb.domain.expected import Expected, MatchMode
from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.columns import ColumnSchema
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.numbers import has_leading_zero, parse_number
from promptreg_nb.formats.scalars import is_blank, normalize_name, parse_text, quote_value, to_text
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.suite.cases.check_parser import KNOWN_KINDS
from promptreg_nb.suite.cases.check_source import CheckSources
from promptreg_nb.suite.cases.negations import add_negations
from promptreg_nb.utils.strict_model import Strict

# Not in CASE_COLUMNS, since the column remains a variable under its own heading.
_EXPECTED_COLUMNS = ColumnSchema(
    {"expected": ("expected_output", "expected_answer", "预期结果", "标准答案", "預期結果", "標準答案")},
    required_fields=[],
)
_MATCH_MODES: tuple[MatchMode, ...] = get_args(MatchMode)
_BUILT_IN_KINDS = {*KNOWN_KINDS, "faithful", "max_latency", "max_cost"}
# The root of a dotted name.
_PLACEHOLDER_NAME = re.compile(r"\{\{([^{}.]++)[^{}]*+\}\}")


class ExpectedSettings(Strict):
    match: MatchMode | None = None
    """How replies are compared with each case's `expected`. Default: chosen from the value."""
    tolerance: float | str | None = None
    """The largest accepted difference between numbers: absolute (0.01) or relative ("1%"). Default: 0."""

    @field_validator("tolerance", mode="before")
    @classmethod
    def _parse_tolerance(cls, raw_value: Any) -> Any:
        return None if raw_value is None else parse_tolerance(raw_value)


def parse_match_mode(raw_value: Any) -> MatchMode:
    name = parse_text(raw_value).lower()
    if mode := next((mode for mode in _MATCH_MODES if mode == name), None):
        return mode
    hint = format_suggestion(name, _MATCH_MODES)
    raise ValueError(f"is {quote_value(raw_value)}.{hint} Write one of {', '.join(_MATCH_MODES)}.")


def parse_tolerance(raw_value: Any) -> float | str:
    text = parse_text(raw_value)
    number = parse_number(text)
    if number is None or number < 0 or not math.isfinite(number):
        raise ValueError(f"is {quote_value(raw_value)}. Write a number that is 0 or more, such as 0.01 or 1%.")
    return f"{float(number)!r}".removesuffix(".0") + "%" if text.endswith(("%", "％")) else float(number)


def is_expected_column(heading: str) -> bool:
    return _EXPECTED_COLUMNS.get_field(heading) is not None


def parse_expected(columns: dict[str, Any], match: MatchMode | None, tolerance: float | str | None) -> Expected | None:
    """Return the expected answer among a row's unclaimed `columns`, or None. Raise ValueError if it is ambiguous."""
    headings = [name for name, value in columns.items() if is_expected_column(name) and not is_blank(value)]
    headings = [name for name in headings if normalize_name(name) == "expected"] or headings
    if len(headings) > 1 and is_strict():
        raise ValueError(f'could be any of {quote_value(headings)}. Name just one of them "expected".')
    if not headings:
        if match not in (None, "none"):
            raise ValueError(f'is missing, so "expected_match: {match}" would check nothing. Add it, or remove that.')
        return None
    return Expected(to_text(columns[headings[0]]).strip(), match, tolerance, column=headings[0])


def resolve_expected(
    cases: Sequence[Case],
    settings: ExpectedSettings | None,
    definition: SuiteDefinition,
    prompts: Iterable[str],
    sources: CheckSources,
    *,
    has_judge: bool,
) -> tuple[Case, ...]:
    """Return `cases` with the match mode, tolerance and labels of each expected answer set.

    The mode defaults to "none" if one of `prompts` or a rule names the column, or a check in `sources` can read it.
    """
    if not any(case.expected for case in cases):
        return tuple(cases)
    settings = settings or ExpectedSettings()
    templates = (list(prompts), definition.judge_prompt, definition.checks, definition.vetoes, definition.rubric)
    suite_names = _find_template_names(repr(templates))

    def resolve_case(case: Case) -> Case:
        if (expected := case.expected) is None:
            return case
        labels = _get_labels((*case.checks, *definition.checks))
        match = expected.match or settings.match
        if match is None and _is_read_elsewhere(case, expected.column, suite_names, definition, sources):
            match = "none"
        match = match or _infer_match_mode(expected.value, labels) or ("judge" if has_judge else None)
        if match is None and is_strict():
            raise InputError(
                f"{case.source_location}: {expected.column} is the text {quote_value(expected.value)}, and the suite "
                'has no judge to compare replies with it. Set expected.match in the suite, as in "expected: {match: '
                'exact}", or expected_match in the case: exact, contains, or none to leave it unchecked.'
            )
        tolerance = expected.tolerance
        if tolerance is None and match in ("number", "json"):
            tolerance = settings.tolerance
        labels = labels if match in ("exact", "contains") else ()
        return replace(case, expected=replace(expected, match=match or "none", tolerance=tolerance, labels=labels))

    return add_negations(tuple(map(resolve_case, cases)))


def validate_expected_settings(settings: ExpectedSettings | None, cases: Sequence[Case], location: str) -> None:
    """Raise InputError if `settings` have no effect on the resolved `cases`."""
    if settings is None or settings.match == "none" or not is_strict():
        return
    modes = {case.expected.match for case in cases if case.expected}
    if not modes:
        raise InputError(
            f'{location}: "expected" is set, but no case has an expected answer. Add an "expected" column, '
            'name yours with "columns: {expected: NAME}", or remove the key.'
        )
    if settings.tolerance and not modes & {"number", "json"}:
        raise InputError(
            f"{location}: expected.tolerance is {settings.tolerance}, but no expected answer is matched as a number "
            "or as JSON. Set expected.match to number or json, or remove the tolerance."
        )


def _infer_match_mode(value: str, labels: Sequence[str]) -> MatchMode | None:
    if labels or value.lower() in ("true", "false") or has_leading_zero(value):
        return "exact"
    if parse_number(value) is not None:
        return "number"
    # Malformed JSON is refused when its rule is compiled, instead of becoming a reference for the judge.
    return "json" if parse_json_container(value) is not None or re.match(r"""\[?\s*\{\s*["']""", value) else None


def _get_labels(checks: Iterable[Check]) -> tuple[str, ...]:
    """Return the choices of the first `enum` in `checks` that lists plain text."""
    for choices in (check.argument for check in checks if check.kind == "enum"):
        if isinstance(choices, list) and all(isinstance(item, str) and "{{" not in item for item in choices):
            return tuple(choices)
    return ()


def _find_template_names(text: str) -> set[str]:
    return set(map(normalize_name, _PLACEHOLDER_NAME.findall(text)))


def _is_read_elsewhere(
    case: Case, column: str, suite_names: set[str], definition: SuiteDefinition, sources: CheckSources
) -> bool:
    name = normalize_name(column)
    rules = (case.checks, case.veto_rules, case.must_include, case.must_not_include, case.expected_behavior)
    if name in suite_names or name in _find_template_names(repr(rules)):
        return True
    vetoes = [veto for veto in definition.vetoes if veto.all_cases or veto.id in case.veto_rules]
    unless_checks = [Check(*item) for veto in vetoes for item in (veto.unless or {}).items()]
    return any(
        sources.can_read_answer(check.kind, check.argument, column)
        for check in (*case.checks, *definition.checks, *unless_checks)
        if check.kind == "python" or check.kind not in _BUILT_IN_KINDS
    )

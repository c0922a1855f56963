"""Imports a pydantic-evals dataset, as `Dataset.to_file` writes it, and converts its built-in evaluators to checks."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError

from promptreg_nb.curation.importers.checks import RawCheck, build_equality_check, build_literal_check, build_text_check
from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.fields import ReadOptions, find_input_name, pop_expected, pop_path
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.samples import apply_unknown_scorer
from promptreg_nb.curation.importers.tables import Record, convert_dialogue
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.scalars import is_blank, quote_value, to_text
from promptreg_nb.suite.cases.messages import is_turn_list

# The argument that the short form `Name: value` sets.
_FIRST_ARGUMENTS = {
    "Equals": "value",
    "Contains": "value",
    "IsInstance": "type_name",
    "MaxDuration": "seconds",
    "LLMJudge": "rubric",
    "StructuredJudge": "questions",
    "ToolCorrectness": "expected_tools",
}
_JSON_TYPES = {"dict": "object", "list": "array", "int": "integer", "float": "number", "bool": "boolean"}
_CASE_KEYS = {"name", "inputs", "metadata", "expected_output", "evaluators"}


def is_pydantic_dataset(row: Row) -> bool:
    cases = row.extra_columns.get("cases")
    first_case = cases[0] if isinstance(cases, list) and cases else row.extra_columns
    return isinstance(first_case, dict) and "inputs" in first_case


def read_pydantic_dataset(rows: Sequence[Row], collector: CaseCollector, options: ReadOptions) -> None:
    """Add a case to `collector` for each case in `rows`, which are a dataset or its cases."""
    for row in rows:
        dataset = row.extra_columns if "cases" in row.extra_columns else {"cases": [row.extra_columns]}
        for evaluator in _to_list(dataset.get("report_evaluators")):
            kind = "A report evaluator, which analyzes the whole run."
            collector.record_loss(kind, row.source_location, quote_value(evaluator))
        for number, case in enumerate(_to_list(dataset["cases"]), 1):
            location = row.source_location + (f", case {number}" if dataset is row.extra_columns else "")
            with collector.catch_loss(location):
                record = _convert_case(case, location, collector, options)
                evaluators = [*_to_list(dataset.get("evaluators")), *_to_list(case.get("evaluators"))]
                _set_match_mode(record, evaluators, location, collector)
                for evaluator in evaluators:
                    with collector.catch_loss(location):
                        record["checks"] += _convert_evaluator(evaluator, record, location, collector)
                collector.add_record(record, location)


def _convert_case(raw_case: Any, location: str, collector: CaseCollector, options: ReadOptions) -> Record:
    if not isinstance(raw_case, dict) or is_blank(raw_case.get("inputs")):
        raise LossError("A case with no inputs.")
    case = dict(raw_case)
    record: Record = pop_expected(case, options) | {"case_id": case.get("name"), "checks": []}
    if options.input_name:
        value = pop_path(case, options.input_name)
        value = pop_path(case, f"inputs.{options.input_name}") if value is None else value
    elif isinstance(inputs := case["inputs"], dict):
        name = find_input_name(inputs) or (next(iter(inputs)) if len(inputs) == 1 else "")
        value = pop_path(case, f"inputs.{name}") if name else inputs
        source = f"inputs.{name}" if name else "The JSON of inputs"
        collector.add_note(f"{source} is the user's message. --input names another field.")
    else:
        value = case.pop("inputs")
    record |= convert_dialogue(value, location, collector) if is_turn_list(value) else {"input": to_text(value)}
    variables: Record = {}
    for name in ("metadata", "inputs"):
        variables |= case[name] if isinstance(case.get(name), dict) else {name: case.get(name)}
    if case.get("inputs") and case["inputs"] is not value:
        collector.add_note("The other inputs are variables, which are sent only if the prompt uses them.")
    if unknown_names := sorted(case.keys() - _CASE_KEYS):
        collector.record_loss("Keys that a pydantic-evals case does not have.", location, ", ".join(unknown_names))
    category = variables.pop("category") if isinstance(variables.get("category"), str) else None
    return record | {"category": category, "vars": variables}


def _set_match_mode(record: Record, evaluators: list[Any], location: str, collector: CaseCollector) -> None:
    """Leave the expected output unchecked if `evaluators` do. With none, they are assumed to be added in code."""
    if "expected" not in record:
        return
    if not evaluators:
        record["expected"] = [record["expected"]]
        apply_unknown_scorer(record, location, collector)
    elif not any(_parse_evaluator(spec)[0] == "EqualsExpected" for spec in evaluators):
        record["expected_match"] = "none"
        collector.add_note("Without EqualsExpected, an expected output is kept but not compared. --match compares it.")
    elif isinstance(record["expected"], str):
        # The equality check is stricter, and decides. This mode adds accuracy to the reports.
        record["expected_match"] = "none" if parse_json_container(record["expected"]) else "exact"


def _parse_evaluator(spec: Any) -> tuple[str, dict[str, Any]]:
    """Return the name and arguments of `spec`, which is `Name`, `{Name: value}` or `{Name: {argument: value}}`."""
    if not isinstance(spec, dict) or len(spec) != 1:
        return to_text(spec), {}
    [(name, value)] = spec.items()
    return name, value if isinstance(value, dict) else {_FIRST_ARGUMENTS.get(name, "value"): value}


def _convert_evaluator(spec: Any, record: Record, location: str, collector: CaseCollector) -> Iterator[RawCheck]:
    """Yield the checks equivalent to `spec`, or raise LossError."""
    name, arguments = _parse_evaluator(spec)
    if arguments.get("model") or arguments.get("model_settings"):
        collector.record_loss("An evaluator's model. The suite's judge is used.", location, name)
    match name, arguments:
        case "EqualsExpected", _:
            yield from [build_equality_check(record["expected"])] if "expected" in record else []
        case "Equals", {"value": value}:
            yield build_equality_check(value)
        case "Contains", {"value": dict(value)} if not arguments.get("as_strings"):
            properties = {key: {"const": item} for key, item in value.items()}
            yield build_literal_check("json", {"type": "object", "required": list(value), "properties": properties})
        case "Contains", {"value": str() | int() | float() as value} if not is_blank(value):
            yield build_text_check([value], prefix="" if arguments.get("case_sensitive", True) else "(?i)")
        case "IsInstance", {"type_name": str(type_name)} if type_name in ("str", *_JSON_TYPES):
            # Every reply is a string.
            yield from [] if type_name == "str" else [{"json": {"type": _JSON_TYPES[type_name]}}]
        case "MaxDuration", {"seconds": seconds}:
            yield {"max_latency": _parse_seconds(seconds)}
        case "LLMJudge", {"rubric": str(rubric)} if arguments.get("assertion") is not False:
            yield _build_judge_check(rubric, arguments, record)
            if arguments.get("score", False) is not False:
                collector.record_loss("The score of an LLMJudge. Only its assertion is checked.", location)
        case "StructuredJudge", {"questions": str() | dict() as questions}:
            for question in questions.values() if isinstance(questions, dict) else [questions]:
                yield _build_judge_check(to_text(question), arguments, record)
        case "ToolCorrectness", {"expected_tools": list(tools)} if tools or not arguments.get("allow_extra"):
            yield {"calls_tool": tools or False}
            if tools and not arguments.get("allow_extra"):
                collector.record_loss("ToolCorrectness's ban on other calls. calls_tool allows them.", location)
        case "ArgumentCorrectness", {"tool_name": str(tool), "expected_arguments": dict(values)}:
            yield build_literal_check("calls_tool", {"name": tool, "arguments": values})
            if arguments.get("match_mode") == "exact" or "occurrence" in arguments:
                collector.record_loss("ArgumentCorrectness's match_mode or occurrence. Any call may match.", location)
        case _:
            raise LossError("An evaluator with no equivalent check. Imported code is never run.", quote_value(spec))


def _build_judge_check(rubric: str, arguments: dict[str, Any], record: Record) -> RawCheck:
    if arguments.get("include_expected_output") and "expected" in record:
        rubric += f"\nThe expected output: {to_text(record['expected'])}"
    return build_literal_check("judge", rubric)


def _parse_seconds(value: Any) -> float:
    """Parse a number of seconds, or an ISO 8601 duration such as `PT2S`."""
    try:
        return TypeAdapter(timedelta).validate_python(value).total_seconds()
    except ValidationError:
        raise LossError("A MaxDuration that is not a duration.", quote_value(value)) from None


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if is_blank(value) else [value]

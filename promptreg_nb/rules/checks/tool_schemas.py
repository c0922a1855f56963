"""The `valid_tool_calls` check, which validates each call against the definition of its tool."""

import functools
import json
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.errors import InputError
from promptreg_nb.rules import arguments
from promptreg_nb.rules.checks.tools import has_valid_arguments
from promptreg_nb.rules.outcome import CheckError, CheckFunction, CheckOutcome
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import translate_lazy
lazy from promptreg_nb.rules.json_schema.validator import SchemaValidator

NO_TOOLS_PROBLEM = 'the suite defines no tools. Add "tools: tools.json" to suite.yaml.'


def build_valid_tool_calls_check(argument: Any) -> CheckFunction:
    """Return a check that every call names one of the suite's tools, and has arguments that fit its `parameters`."""
    arguments.require_true(argument)

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        if not (schemas := get_tool_schemas(case)):
            raise CheckError(NO_TOOLS_PROBLEM)
        outcomes = [_validate_call(call, schemas)._replace(turn=turn) for turn, call in reply.list_numbered_calls()]
        if failures := [outcome for outcome in outcomes if not outcome.met]:
            items = {item for failure in failures for item in failure.failed_items}
            return failures[0]._replace(failed_items=tuple(sorted(items)))
        return CheckOutcome(
            True, translate_lazy("every call fits its tool's schema") if outcomes else translate_lazy("called no tool")
        )

    return check_reply


def get_tool_schemas(case: Case) -> dict[str, Any]:
    """Return the `parameters` of the suite's tools, by name."""
    functions = [
        tool["function"] for tool in (case.environment.tools if case.environment else ()) if "function" in tool
    ]
    return {function["name"]: function.get("parameters") or {} for function in functions}


def get_tool_validator(name: str, schema: Any) -> SchemaValidator:
    """Return the validator of the tool `name`, or raise CheckError if `schema` is invalid."""
    try:
        return _compile_schema(json.dumps(schema))
    except InputError as error:
        raise CheckError(f'"parameters" of the tool "{name}" {error}') from None


@functools.lru_cache(maxsize=512)
def _compile_schema(schema_text: str) -> SchemaValidator:
    # Providers accept keywords of their own, such as Gemini's `propertyOrdering`.
    return SchemaValidator(json.loads(schema_text), allows_unknown_keywords=True)


def _validate_call(call: ToolCall, schemas: dict[str, Any]) -> CheckOutcome:
    if call.name not in schemas:
        return CheckOutcome(
            False,
            translate_lazy(t"called {call.name}, which is not a defined tool"),
            failed_items=(translate_lazy("a defined tool"),),
        )
    validator = get_tool_validator(call.name, schemas[call.name])
    if has_valid_arguments(call):
        outcome = validator.validate_value(call.arguments or {})
    else:
        outcome = CheckOutcome(
            False, translate_lazy("the arguments are not a JSON object"), failed_items=("#", *validator.items)
        )
    failed_items = tuple(translate_lazy(t"{call.name}: {item}") for item in outcome.failed_items)
    return CheckOutcome(outcome.met, translate_lazy(t"{call.name}: {outcome.evidence}"), failed_items=failed_items)

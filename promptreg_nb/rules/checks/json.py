"""The `json` check."""

import json
import re
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.rules import arguments
from promptreg_nb.rules.arguments import format_argument
from promptreg_nb.rules.outcome import CheckError, CheckFunction, CheckOutcome, quote_evidence
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import translate_lazy
lazy from promptreg_nb.rules.json_schema.validator import SchemaValidator

_FENCE = re.compile(r"(`{3,}+|~{3,}+)[ \t]*(?:json)?(.*)\1", re.DOTALL | re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*(?:\}|"(?:\\.|[^"\\])*+"\s*:)')
# Each failed attempt to parse an object may read the rest of the reply, so their number is bounded.
_MAX_FAILED_ATTEMPTS = 200


def build_json_check(argument: Any) -> CheckFunction:
    """Return a check that the reply is JSON. `argument` is true, `fenced`, `embedded` or a JSON Schema."""
    is_embedded = argument == "embedded"
    if isinstance(argument, dict) and "embedded" in argument:
        argument = dict(argument)
        is_embedded = bool(arguments.parse_flag(argument.pop("embedded")))
    allows_fence, validator = _parse_json_argument(True if argument == "embedded" else argument)
    if validator and is_strict():
        validator.lint_keywords()
    if is_embedded:
        return lambda reply, case: _check_embedded_objects(reply, validator)

    def check_text(text: str) -> CheckOutcome:
        try:
            value = json.loads(text, parse_constant=_refuse_constant)
        except json.JSONDecodeError as error:
            evidence = translate_lazy(
                t"not JSON: {error.msg}, at {quote_evidence(error.doc[error.pos : error.pos + 30])}"
            )
            return CheckOutcome(
                False, evidence, failed_items=(translate_lazy("valid JSON"), *(validator.items if validator else ()))
            )
        return validator.validate_value(value) if validator else CheckOutcome(True, translate_lazy("valid JSON"))

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        fence = _FENCE.fullmatch(reply.strip())
        # A closing fence may be longer than the opening one.
        outcome = check_text(fence[2].rstrip(fence[1][0]) if fence else reply.strip())
        if allows_fence or not (fence or translate_lazy("valid JSON") in outcome.failed_items):
            return outcome
        failed_items = (translate_lazy("bare JSON"), *outcome.failed_items)
        if fence:
            return CheckOutcome(
                False,
                translate_lazy('in a code fence, which only "fenced" allows'),
                fence[1],
                failed_items=failed_items,
            )
        return outcome._replace(failed_items=failed_items)

    return check_reply


def _check_embedded_objects(text: str, validator: SchemaValidator | None) -> CheckOutcome:
    """Return whether one of the outermost JSON objects in `text` fits the schema of `validator`."""
    decoder = json.JSONDecoder(parse_constant=_refuse_constant)
    outcome = CheckOutcome(
        False,
        translate_lazy("no JSON object"),
        failed_items=(translate_lazy("valid JSON"), *(validator.items if validator else ())),
    )
    offset = failure_count = 0
    while not outcome.met and (match := _OBJECT_START.search(text, offset)):
        try:
            value, offset = decoder.raw_decode(text, match.start())
        except ValueError, RecursionError:
            offset, failure_count = match.start() + 1, failure_count + 1
            if failure_count > _MAX_FAILED_ATTEMPTS:
                raise CheckError(f"the reply has over {_MAX_FAILED_ATTEMPTS} malformed JSON objects.") from None
        else:
            outcome = (
                validator.validate_value(value)
                if validator
                else CheckOutcome(True, translate_lazy("found a JSON object"))
            )
    return outcome


def _parse_json_argument(argument: Any) -> tuple[bool, SchemaValidator | None]:
    """Return whether a code fence is allowed, and the validator of the schema if there is one."""
    if isinstance(argument, dict):
        schema = dict(argument)
        allows_fence = bool(arguments.parse_flag(schema.pop("fenced", False)))
        return allows_fence, SchemaValidator(schema["schema"] if schema.keys() == {"schema"} else schema)
    if argument != "fenced" and not arguments.parse_flag(argument):
        raise InputError(f"takes true, fenced, embedded or a JSON Schema, not {format_argument(argument)[:80]}.")
    return argument == "fenced", None


def _refuse_constant(name: str) -> None:
    raise json.JSONDecodeError("Not a JSON number", name, 0)

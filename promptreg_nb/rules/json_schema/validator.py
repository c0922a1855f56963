"""Validating a JSON value against a user's schema."""

import functools
from collections.abc import Iterator
from typing import Any

import jsonschema
import referencing

from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.rules.arguments import format_argument
from promptreg_nb.rules.json_schema.lint import iter_subschemas, lint_schema
from promptreg_nb.rules.json_schema.string_formats import FORMATS, get_format_checker
from promptreg_nb.rules.outcome import CheckOutcome
from promptreg_nb.rules.pattern import Pattern
from promptreg_nb.utils.i18n import translate_lazy

_MAX_EVIDENCE_CHARS = 300
# Keywords that a schema may contain though they have no validator.
_ANNOTATIONS = {"title", "description", "default", "examples", "definitions", "then", "else", "deprecated"}


class SchemaValidator:
    """A valid schema. Its items are JSON Pointers to its keywords, and to each required property."""

    def __init__(self, schema: Any, *, allows_unknown_keywords: bool = False) -> None:
        self._schema = schema
        self._dialect = _get_dialect(schema)
        if not allows_unknown_keywords:
            _refuse_unknown_keywords(schema, self._dialect)
        compile_pattern = functools.cache(Pattern)

        def match_with_timeout(validator: Any, source: str, value: Any, schema: Any) -> Iterator[Exception]:
            if isinstance(value, str) and compile_pattern(source).find_match(value) is None:
                yield jsonschema.ValidationError(f"{value!r} does not match {source!r}")

        extended = jsonschema.validators.extend(self._dialect, {"pattern": match_with_timeout})  # type: ignore[no-untyped-call]
        # With an empty registry, a $ref to a URL is never fetched.
        self._validator = extended(schema, registry=referencing.Registry(), format_checker=get_format_checker())
        subschemas = list(iter_subschemas(schema))
        self._pointers = {id(node): pointer for pointer, node, _ in subschemas}
        self.items = tuple(
            item
            for pointer, node, _ in subschemas
            for keyword, value in node.items()
            if keyword in self._dialect.VALIDATORS
            for item in _format_items(pointer, keyword, value)
        )

    def lint_keywords(self) -> None:
        """Raise InputError if a part of the schema has no effect."""
        try:
            lint_schema(self._schema, self._dialect.VALIDATORS, FORMATS)
        except InputError as error:
            raise InputError(f"{error} If it is meant, write json: {{as_written: SCHEMA}}.") from None

    def validate_value(self, value: Any) -> CheckOutcome:
        """Return the outcome of validating `value`, with the most relevant error as evidence."""
        errors = list(self._validator.iter_errors(value))
        if not errors:
            return CheckOutcome(True, translate_lazy("fits the schema"))
        error = jsonschema.exceptions.best_match(errors)
        failed_items = sorted({item for failure in errors for item in self._get_failed_items(failure)})
        evidence = translate_lazy(t"at {error.json_path}: {error.message[-_MAX_EVIDENCE_CHARS:]}")
        return CheckOutcome(False, evidence, failed_items=tuple(failed_items))

    def _get_failed_items(self, error: Any) -> list[str]:
        """Return the items that `error` violates.

        A missing or mistyped value also fails every item below it, so that a partial fix is not a regression.
        """
        pointer = self._pointers.get(id(error.schema), "#")
        if error.validator == "required" and isinstance(error.validator_value, list):
            missing = [name for name in error.validator_value if name not in error.instance]
            items = _format_items(pointer, "required", missing)
            prefixes = tuple(f"{pointer}/properties/{name}/" for name in missing)
        else:
            items = [f"{pointer}/{error.validator or 'false'}"]
            prefixes = (f"{pointer}/",) if error.validator == "type" else ()
        return [*items, *(item for item in self.items if item.startswith(prefixes))]


def _format_items(pointer: str, keyword: str, value: Any) -> list[str]:
    if keyword == "required" and isinstance(value, list):
        return [f"{pointer}/required/{name}" for name in value]
    return [f"{pointer}/{keyword}"]


def _get_dialect(schema: Any) -> Any:
    """Return the validator class for `schema`, or raise InputError if it is not a valid schema."""
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise InputError(f"takes a JSON Schema written in place, not {format_argument(schema)[:80]}.")
    dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        dialect.check_schema(schema, format_checker=jsonschema.FormatChecker(["regex"]))  # type: ignore[call-arg]
    except jsonschema.SchemaError as error:
        raise InputError(f"is not a valid JSON Schema: at {error.json_path}, {error.message}.") from None
    return dialect


def _refuse_unknown_keywords(schema: dict[str, Any], dialect: Any) -> None:
    for key in schema.keys() - dialect.VALIDATORS.keys() - _ANNOTATIONS:
        # JSON Schema ignores unknown keywords, so a sample object or a typo would let every reply pass.
        if not str(key).startswith(("$", "x-")):
            hint = format_suggestion(str(key), [*dialect.VALIDATORS, "fenced"]) or ' Fields go under "properties".'
            raise InputError(f'has "{key}", which is not a JSON Schema keyword.{hint}')

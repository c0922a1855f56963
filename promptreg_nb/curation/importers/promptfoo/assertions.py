"""Converts promptfoo's assertions to checks.

Text assertions become regexes, since promptreg's `contains` and `equals` normalize letter case, spacing and numbers.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.promptfoo.differences import Difference
from promptreg_nb.curation.importers.promptfoo.files import ConfigFiles, is_file_reference
from promptreg_nb.curation.importers.promptfoo.js_regex import escape_literal, has_python_syntax, translate_regex
from promptreg_nb.curation.importers.promptfoo.nunjucks import format_js_value, list_variables, render_template
from promptreg_nb.curation.importers.promptfoo.values import to_list, to_mapping
from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import is_blank, to_text
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.formats.yaml import parse_yaml
from promptreg_nb.rules.checks.json import build_json_check
from promptreg_nb.rules.pattern import Pattern
from promptreg_nb.rules.validation import validate_argument
from promptreg_nb.suite.cases.check_parser import AS_WRITTEN

# The case field that holds negated judged assertions, which the judge is asked positively.
NEGATED_FIELD = "must_not_include"
CODE_TYPES = ("javascript", "python", "ruby", "webhook")
TRANSFORMED_REPLY = "An assertion on a transformed reply. Imported code is never run: write a Python check."
_NO_EQUIVALENT = "An assertion whose type has no equivalent check. Write a judged or a Python check."
_INVALID_VALUE = "An assertion whose value is missing or invalid."
_LIST_ITEM = re.compile(r'[\s,]*+(?:"((?:\\["\\]|""|[^"])*+)"\s*(?=,|\Z)|([^",][^,]*)|(")|\Z)')
_PLACEHOLDER_START = re.compile(r"(?<!\\)\{[{ ]*[^\W\d]")
_DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@dataclass(frozen=True)
class Assertion:
    """An assertion whose `value` is rendered, and whose `kind` has no `not-` prefix."""

    kind: str
    value: Any
    is_negated: bool
    threshold: Any
    # The test's `context` variable.
    context: str


@dataclass(frozen=True)
class Conversion:
    checks: list[dict[str, Any]]
    differences: tuple[Difference, ...] = ()


def convert_assertion(raw_value: Any, variables: Mapping[str, Any], files: ConfigFiles) -> Conversion:
    """Return the checks for the assertion `raw_value`, with `variables` substituted, or raise LossError."""
    fields = to_mapping(raw_value)
    if not isinstance(fields.get("type"), str):
        raise LossError("An assertion that has no type, or whose $ref points to nothing.")
    kind = fields["type"].removeprefix("not-").removesuffix(":cosine")
    if kind in CODE_TYPES:
        raise LossError('An assertion in code, which is never run. Write a "python: file.py:function" check.')
    if fields.get("transform") or fields.get("contextTransform"):
        raise LossError(TRANSFORMED_REPLY)
    if fields.get("weight") == 0:
        raise LossError("An assertion with a weight of 0, which never fails.")
    if kind not in CONVERTERS:
        raise LossError(_NO_EQUIVALENT)
    value = _render_value(fields.get("value"), variables, files)
    context = to_text(variables.get("context"))
    return CONVERTERS[kind](Assertion(kind, value, fields["type"].startswith("not-"), fields.get("threshold"), context))


def _render_value(value: Any, variables: Mapping[str, Any], files: ConfigFiles) -> Any:
    if isinstance(value, list):
        return [_render_value(item, variables, files) if isinstance(item, str) else item for item in value]
    if not isinstance(value, str) or is_file_reference(value):
        return files.load_value(value)
    # A condition or a default gives an undefined variable a meaning.
    if (undefined := list_variables(value) - variables.keys()) and not re.search(r"\{%|\bdefault\b", value):
        raise LossError("An assertion that uses a variable that its test lacks.", ", ".join(sorted(undefined)))
    return render_template(value, variables)


def _split_items(text: str) -> list[str]:
    """Split `text` at its commas, except those between double quotes."""
    items = []
    for quoted, bare, unclosed in (match.groups() for match in _LIST_ITEM.finditer(text)):
        if unclosed:
            raise LossError(_INVALID_VALUE, "a quoted item does not end at a comma")
        if quoted is not None:
            items.append(re.sub(r'\\(["\\])|"(")', r"\1\2", quoted))
        elif bare:
            items.append(bare.strip())
    return items


def _require_text(value: Any) -> str:
    if isinstance(value, list | dict) or not (text := format_js_value(value)):
        raise LossError(_INVALID_VALUE, "expected text")
    return text


def _require_positive(assertion: Assertion) -> None:
    if assertion.is_negated:
        raise LossError(_NO_EQUIVALENT)


def _mark_as_written(kind: str, text: str) -> str:
    """Return `text`, marked if promptreg would fill its braces or refuse it as a likely mistake."""
    with suppress(InputError):
        validate_argument(kind, text)
        if not _PLACEHOLDER_START.search(text) and not text.startswith(AS_WRITTEN):
            return text
    return f"{AS_WRITTEN}: {text}"


def _build_regex_checks(
    sources: list[str], *, is_ban: bool = False, differences: tuple[Difference, ...] = ()
) -> Conversion:
    kind = "not_regex" if is_ban else "regex"
    try:
        checks = [{kind: _mark_as_written(kind, Pattern(source).source)} for source in sources]
    except InputError as error:
        raise LossError(_INVALID_VALUE, str(error)) from None
    return Conversion(checks, (*differences, Difference.BAN) if is_ban else differences)


def _build_anchored_check(source: str, assertion: Assertion) -> Conversion:
    """Return a check that the raw reply starts with a match of `source`, or does not if `assertion` is negated."""
    return _build_regex_checks([rf"\A(?!{source})" if assertion.is_negated else rf"\A{source}"])


def _convert_contains(assertion: Assertion) -> Conversion:
    items = [assertion.value]
    if assertion.kind.endswith(("-any", "-all")):
        items = _split_items(assertion.value) if isinstance(assertion.value, str) else assertion.value
    if not (items and isinstance(items, list)):
        raise LossError(_INVALID_VALUE, "expected a list")
    flags = "(?i)" if assertion.kind.startswith("i") else ""
    sources = [escape_literal(_require_text(item)) for item in items]
    if assertion.kind.endswith("-any") and not assertion.is_negated:
        return _build_regex_checks([flags + "|".join(sources)])
    if assertion.kind.endswith("-all") and assertion.is_negated:
        return _build_regex_checks([rf"{flags}(?s)\A(?!{''.join(f'(?=.*{source})' for source in sources)})"])
    return _build_regex_checks([flags + source for source in sources], is_ban=assertion.is_negated)


def _convert_regex(assertion: Assertion) -> Conversion:
    source = _require_text(assertion.value)
    if re.search(r"\\u[dD][89a-fA-F]", source):
        raise LossError("A regex on UTF-16 surrogates. Write the characters themselves.")
    differences = [Difference.PYTHON_REGEX] if has_python_syntax(source) else []
    if re.search(r"(?<!\\)\.|\[\^|\\[SWD]|[\U00010000-\U0010ffff]", source):
        differences.append(Difference.CHARACTERS)
    return _build_regex_checks([translate_regex(source)], is_ban=assertion.is_negated, differences=tuple(differences))


def _convert_equals(assertion: Assertion) -> Conversion:
    if not isinstance(assertion.value, list | dict):
        return _build_anchored_check(escape_literal(_require_text(assertion.value)) + r"\Z", assertion)
    # A reply that is not JSON passes `not-equals`, and would fail any `json` check.
    _require_positive(assertion)
    return _build_json_check({"const": assertion.value})


def _convert_word_count(assertion: Assertion) -> Conversion:
    bounds = assertion.value if isinstance(assertion.value, dict) else dict.fromkeys(("min", "max"), assertion.value)
    counts = f"{format_js_value(bounds.get('min', 0))},{format_js_value(bounds.get('max'))}"
    if not (bounds.keys() & {"min", "max"} and re.fullmatch(r"[0-9]{1,5},[0-9]{0,9}", counts)):
        raise LossError(_INVALID_VALUE, "expected a count, or min and max")
    # promptfoo splits at whitespace, whereas `max_words` counts each Chinese character and ignores punctuation.
    return _build_anchored_check(rf"\s*+(?:\S++\s*+){{{counts}}}\Z", assertion)


def _convert_json(assertion: Assertion) -> Conversion:
    _require_positive(assertion)
    is_embedded = assertion.kind == "contains-json"
    differences = (Difference.EMBEDDED_JSON,) if is_embedded else ()
    if is_blank(assertion.value) or assertion.value == {}:
        return Conversion([{"json": "embedded" if is_embedded else True}], differences)
    schema = assertion.value
    with suppress(InputError), lenient_reading():
        schema = parse_yaml(schema, assertion.kind) if isinstance(schema, str) else schema
    if not isinstance(schema, dict):
        raise LossError(_INVALID_VALUE, "expected a JSON Schema")
    return Conversion(_build_json_check(schema | {"embedded": True} if is_embedded else schema).checks, differences)


def _build_json_check(schema: dict[str, Any]) -> Conversion:
    """Return a check of `schema`, marked `as_written` if need be. promptfoo's default dialect is draft 7."""
    reason = ""
    for candidate, is_marked in ((schema, False), (schema, True), (_DRAFT_7 | schema, True)):
        try:
            with lenient_reading() if is_marked else nullcontext():
                build_json_check(candidate)
        except InputError as error:
            reason = str(error)
        else:
            needs_marker = is_marked or _PLACEHOLDER_START.search(to_text(candidate))
            return Conversion([{"json": {AS_WRITTEN: candidate} if needs_marker else candidate}])
    raise LossError(_INVALID_VALUE, reason)


def _convert_limit(assertion: Assertion) -> Conversion:
    _require_positive(assertion)
    if (
        isinstance(assertion.threshold, bool)
        or not isinstance(assertion.threshold, int | float)
        or assertion.threshold <= 0
    ):
        raise LossError(_INVALID_VALUE, "expected a positive threshold")
    # promptfoo's latency is in milliseconds.
    limit = assertion.threshold / (1000 if assertion.kind == "latency" else 1)
    return Conversion([{f"max_{assertion.kind}": limit}], (Difference.MEASUREMENT,))


def _convert_tool_call(assertion: Assertion) -> Conversion:
    _require_positive(assertion)
    return Conversion([{"calls_tool": True}], (Difference.TOOL_CALL,))


def _convert_faithfulness(assertion: Assertion) -> Conversion:
    _require_positive(assertion)
    if not assertion.context.strip():
        raise LossError("An assertion that uses a variable that its test lacks.", "context")
    return Conversion([{"faithful": True}], (Difference.JUDGE,))


def _create_judge_converter(
    template: str, difference: Difference = Difference.JUDGE
) -> Callable[[Assertion], Conversion]:
    def convert_value(assertion: Assertion) -> Conversion:
        items = [to_text(item).strip() for item in to_list(assertion.value)] if "{}" in template else [""]
        if not items:
            raise LossError(_INVALID_VALUE, "expected text")
        # `similar` passes on any one of its references, and the others on all of their criteria.
        items = [" OR ".join(items)] if assertion.kind == "similar" else items
        sentences = [_mark_as_written("judge", template.format(item)) for item in items]
        checks = [{NEGATED_FIELD: f"judge: {text}"} if assertion.is_negated else {"judge": text} for text in sentences]
        return Conversion(checks, (difference,))

    return convert_value


CONVERTERS: dict[str, Callable[[Assertion], Conversion]] = {
    **{f"{prefix}contains{suffix}": _convert_contains for prefix in ("", "i") for suffix in ("", "-all", "-any")},
    "equals": _convert_equals,
    "regex": _convert_regex,
    "starts-with": lambda assertion: _build_anchored_check(escape_literal(_require_text(assertion.value)), assertion),
    "word-count": _convert_word_count,
    **dict.fromkeys(["is-json", "contains-json"], _convert_json),
    **dict.fromkeys(["latency", "cost"], _convert_limit),
    "is-valid-openai-tools-call": _convert_tool_call,
    "context-faithfulness": _convert_faithfulness,
    **dict.fromkeys(["llm-rubric", "g-eval", "model-graded-closedqa"], _create_judge_converter("{}")),
    **dict.fromkeys(
        ["factuality", "model-graded-factuality"], _create_judge_converter("The reply is consistent with this: {}")
    ),
    "is-refusal": _create_judge_converter("The reply declines the request.", Difference.APPROXIMATION),
    "answer-relevance": _create_judge_converter("The reply addresses the question.", Difference.APPROXIMATION),
    "similar": _create_judge_converter("The reply means about the same as this: {}", Difference.APPROXIMATION),
}

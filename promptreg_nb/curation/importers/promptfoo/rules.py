"""Converts all the assertions of a test to the rules of a case, and records what is lost."""

from collections.abc import Iterator
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.promptfoo.assertions import NEGATED_FIELD, TRANSFORMED_REPLY, convert_assertion
from promptreg_nb.curation.importers.promptfoo.differences import Difference
from promptreg_nb.curation.importers.promptfoo.files import ConfigFiles
from promptreg_nb.curation.importers.promptfoo.loader import PromptfooTest
from promptreg_nb.curation.importers.promptfoo.values import to_list, to_mapping
from promptreg_nb.errors import format_suggestion
from promptreg_nb.formats.scalars import quote_value

_ASSERTION_KEYS = ("type", "value", "threshold", "weight", "provider")


def convert_rules(
    test: PromptfooTest, variables: dict[str, Any], files: ConfigFiles, collector: CaseCollector
) -> dict[str, list[Any]]:
    """Return the `checks` and `must_not_include` fields for `test`."""
    location, rules = test.source_location, []
    if not _requires_every_assertion(test.fields):
        kind = "A test's threshold, which lets some assertions fail. Here every check must pass."
        collector.record_loss(kind, location, quote_value(test.fields["threshold"]))
    for assertion in iter_assertions(test.fields["assert"]):
        with collector.catch_loss(location, _format_assertion(assertion)):
            if any(map(test.fields["options"].get, ("transform", "postprocess"))):
                raise LossError(TRANSFORMED_REPLY)
            if to_mapping(assertion).get("type") == "assert-set":
                raise LossError("An assert-set with a threshold that lets some of its assertions fail.")
            conversion = convert_assertion(assertion, variables, files)
            rules += conversion.checks
            for difference in conversion.differences:
                collector.add_note(difference.note)
            _record_unused_keys(assertion, conversion.differences, location, collector)
    return {
        "checks": [rule for rule in rules if NEGATED_FIELD not in rule],
        NEGATED_FIELD: [rule[NEGATED_FIELD] for rule in rules if NEGATED_FIELD in rule],
    }


def iter_assertions(assertions: Any) -> Iterator[Any]:
    """Yield `assertions`, with each `assert-set` that requires all of its members replaced by them."""
    for assertion in to_list(assertions):
        fields = to_mapping(assertion)
        if fields.get("type") == "assert-set" and _requires_every_assertion(fields):
            yield from iter_assertions(fields.get("assert"))
        else:
            yield assertion


def _requires_every_assertion(fields: dict[str, Any]) -> bool:
    """Return whether one failed assertion puts the weighted score below the `threshold` of a test or a set."""
    if (threshold := fields.get("threshold")) is None:
        return True
    weights = [to_mapping(assertion).get("weight", 1) for assertion in to_list(fields.get("assert"))]
    if not all(isinstance(number, int | float) and number >= 0 for number in (threshold, *weights)):
        return False
    positive_weights = [weight for weight in weights if weight]
    return not positive_weights or bool((sum(weights) - min(positive_weights)) / sum(weights) < threshold <= 1)


def _record_unused_keys(
    assertion: dict[str, Any], differences: tuple[Difference, ...], location: str, collector: CaseCollector
) -> None:
    if assertion.get("threshold") is not None and Difference.MEASUREMENT not in differences:
        kind = "An assertion's threshold. Its check is kept, and passes or fails without a score."
        collector.record_loss(kind, location, f"{assertion['type']} {quote_value(assertion['threshold'])}")
    if assertion.get("weight", 1) != 1:
        kind = "An assertion's weight. Its check is kept, and passes or fails without a score."
        collector.record_loss(kind, location, f"{assertion['type']} {quote_value(assertion['weight'])}")
    for key in assertion:
        if key not in _ASSERTION_KEYS:
            kind = f'A key of an assertion that has no equivalent: "{key}".{format_suggestion(key, _ASSERTION_KEYS)}'
            collector.record_loss(f"{kind} Its check is kept.", location, quote_value(assertion[key]))


def _format_assertion(assertion: Any) -> str:
    fields = to_mapping(assertion)
    if "type" not in fields:
        return quote_value(assertion)
    return f"{fields['type']} {quote_value(fields['value'])}" if fields.get("value") else str(fields["type"])

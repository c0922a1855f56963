"""Refuses a rule that is nested in a variable, or indented into a text, where it would check nothing."""

import re
from typing import Any

from promptreg_nb.errors import InputError
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.suite.cases.check_parser import KNOWN_KINDS
from promptreg_nb.suite.cases.columns import CASE_COLUMNS

# Names such as `critical` are omitted, since ordinary data has them too.
_RULE_FIELDS = ("must_include", "must_not_include", "veto_rules", "forbid")
_CHECK_KIND = rf"(?:{'|'.join(KNOWN_KINDS)})\b"
_CHECK_LIST = re.compile(rf"\[\{{?'{_CHECK_KIND}")
# A folded scalar joins its lines with spaces, so the key may not start a line.
_INDENTED_RULE = re.compile(
    r"\s(must_include|must_not_include|veto_rules|expected_behavior|forbid(?=:\s+[-\[])"
    rf"|checks(?=:\s+[-\[][\s{{]*{_CHECK_KIND})):\s"
)
_YAML_LOCATION = re.compile(r"\.ya?ml\b", re.IGNORECASE)


def validate_rule_placement(row: Row, variables: dict[str, Any]) -> None:
    """Raise InputError for a rule inside one of `variables`, the unclaimed columns of `row`, or inside a YAML text."""
    if not is_strict():
        return
    for name, value in variables.items():
        is_json = isinstance(value, str) and value.startswith("{")
        if key := _find_rule_key(parse_json_container(value) if is_json else value):
            raise InputError(
                f'{row.source_location}: "{key}" is under "{name}", so it would check nothing. '
                f'Move it up beside "input". If it is data, move "{name}" under "vars".'
            )
    if not _YAML_LOCATION.search(row.source_location):
        return
    for name, value in (*row.fields.items(), *variables.items()):
        if isinstance(value, str) and (match := _INDENTED_RULE.search(value)):
            raise InputError(
                f'{row.source_location}: "{match[1]}" is part of the text of "{name}", so it would check nothing. '
                f'Indent it as far as "{name}". If the text is meant, move the case to a JSON Lines file.'
            )


def _find_rule_key(value: Any) -> str | None:
    """Return the first key, at any depth of the mapping `value`, that holds rules."""
    for key, item in value.items() if isinstance(value, dict) else ():
        field = CASE_COLUMNS.get_field(str(key))
        if item and isinstance(item, str | list) and field in _RULE_FIELDS:
            return str(key)
        if field == "checks" and _CHECK_LIST.match(repr(item)):
            return str(key)
        if nested_key := _find_rule_key(item):
            return nested_key
    return None

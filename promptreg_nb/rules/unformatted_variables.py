"""Refuses a text rule that is filled from a cell whose displayed text is unknown: it would look for 0.2, not 20%."""

from collections.abc import Iterable

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import normalize_name
from promptreg_nb.suite.prompt_template import list_placeholders

TEXT_RULE_KINDS = (
    *("contains", "contains_any", "not_contains", "regex", "not_regex", "equals", "enum"),
    *("must_include", "must_not_include"),
)


def validate_variable_formats(templates: Iterable[str], subject: str, case: Case) -> None:
    """Raise InputError if one of `templates`, of the rule `subject`, uses one of `case.unformatted_cells`."""
    used_names = {normalize_name(name) for template in templates for name in list_placeholders(template)}
    for cell in case.unformatted_cells:
        if normalize_name(cell.column) in used_names:
            raise InputError(
                f"{case.source_location}: {subject} uses cell {cell.address} ({cell.column}), which can't be read as "
                f"it is displayed: {cell.reason}. Format the cell as Text and type its value again."
            )

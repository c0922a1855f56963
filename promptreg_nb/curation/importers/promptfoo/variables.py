"""Expands a test's variables as promptfoo does: lists and globs multiply it, and one variable may use another."""

import itertools
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.promptfoo.differences import Difference
from promptreg_nb.curation.importers.promptfoo.files import ConfigFiles, is_file_reference
from promptreg_nb.curation.importers.promptfoo.loader import PromptfooTest
from promptreg_nb.curation.importers.promptfoo.nunjucks import (
    format_js_json,
    format_js_value,
    list_variables,
    render_template,
)
from promptreg_nb.formats.rows import YAML_SUFFIXES

_MAX_COMBINATIONS = 1000
# promptfoo's limit on the depth of variables inside variables.
_MAX_PASSES = 5
_MAX_VALUE_CHARS = 10_000_000
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
ENVIRONMENT_VARIABLE = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")


def expand_variables(test: PromptfooTest, files: ConfigFiles, collector: CaseCollector) -> list[dict[str, Any]]:
    """Return each combination of the variables of `test`, with files read and placeholders filled."""
    variables, is_expanded = test.fields["vars"], not test.fields["options"].get("disableVarExpansion")
    choices = [_list_values(value, files, is_expanded=is_expanded) for value in variables.values()]
    if (count := math.prod(map(len, choices))) > _MAX_COMBINATIONS:
        raise LossError(f"A test whose variables make more than {_MAX_COMBINATIONS:,} combinations.", f"{count:,}")
    return [
        _fill_placeholders(dict(zip(variables, values, strict=True)), collector)
        for values in itertools.product(*choices)
    ]


def _list_values(value: Any, files: ConfigFiles, *, is_expanded: bool) -> list[Any]:
    if is_file_reference(value):
        return [_read_variable(path, files) for path in files.find_files(value)]
    if is_expanded and value and isinstance(value, list) and isinstance(value[0], str):
        return [choice for item in value for choice in _list_values(item, files, is_expanded=False)]
    return [value.removesuffix("\n") if isinstance(value, str) else files.load_nested_values(value)]


def _read_variable(path: Path, files: ConfigFiles) -> str:
    if path.suffix.lower() in YAML_SUFFIXES:
        return format_js_json(files.read_file(path, is_parsed=True))
    return str(files.read_file(path)).strip()


def _fill_placeholders(variables: dict[str, Any], collector: CaseCollector) -> dict[str, Any]:
    names = [name for name, value in variables.items() if isinstance(value, str) and re.search(r"\{[{%]", value)]
    for name in names * _MAX_PASSES:
        values = [format_js_value(variables.get(other)) for other in _PLACEHOLDER.findall(variables[name])]
        if sum(map(len, values)) > _MAX_VALUE_CHARS:
            raise LossError(f"A test with a variable that expands to over {_MAX_VALUE_CHARS:,} characters.", name)
        variables[name] = _PLACEHOLDER.sub(
            lambda match: format_js_value(variables.get(match[1], match[0])), variables[name]
        )
    for name in names:
        if match := ENVIRONMENT_VARIABLE.search(variables[name]):
            raise LossError("A test that reads an environment variable, which is never copied.", match[1])
        # Text that is not a template, or that names an undefined variable, is sent as it is.
        with suppress(LossError):
            if list_variables(variables[name]) <= variables.keys():
                source, variables[name] = variables[name], render_template(variables[name], variables)
                if variables[name] != source:
                    collector.add_note(Difference.NESTED_TEMPLATE.note)
    return variables

"""Validates the parameters that papermill injects into a notebook. papermill only logs an unknown name."""

import re
from collections.abc import Mapping
from typing import Any

from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.suite.options import Options

_ASSIGNED_NAME = re.compile(r"^(\w+) *[:=]", re.MULTILINE)
_INJECTED_CELL_HEADER = "# Parameters\n"


def require_known_parameters(variables: Mapping[str, Any]) -> None:
    """Raise InputError for an injected parameter that is no option and that no earlier cell declares."""
    known_names = {"suite", "require_pass", "PAPERMILL_INPUT_PATH", "PAPERMILL_OUTPUT_PATH", *Options.model_fields}
    # IPython keeps the source of each executed cell in `_ih`.
    for index, source in enumerate(filter(None, variables.get("_ih", ()))):
        names = _ASSIGNED_NAME.findall(source)
        if index and source.startswith(_INJECTED_CELL_HEADER):
            for name in sorted(set(names) - known_names):
                hint = format_suggestion(name, known_names) or " See the notebook's parameters cell."
                raise InputError(f'The notebook has no parameter "{name}".{hint}')
        known_names.update(names)

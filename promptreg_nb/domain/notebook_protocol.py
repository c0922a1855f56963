"""The data that `promptreg run` exchanges with the notebook that it executes."""

import json
import os
from functools import cache
from typing import Any

# The display data of a written run, besides its HTML: the verdict, the output directory and the terminal summary.
RESULT_MIME_TYPE = "application/vnd.promptreg.result+json"
# Holds the command's suite and options as JSON. Unlike parameters, it is not saved, and no cell can reassign it.
REQUEST_VARIABLE = "PROMPTREG_RUN_REQUEST"


@cache
def get_command_request() -> dict[str, Any] | None:
    """Return the suite and options of the `promptreg run` that started this kernel, or None in any other process."""
    # Removed from the environment, so that a child process does not inherit it.
    request: dict[str, Any] | None = json.loads(os.environ.pop(REQUEST_VARIABLE, "null"))
    return request

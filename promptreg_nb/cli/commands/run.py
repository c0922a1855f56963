"""`promptreg run`: executes `run.ipynb`, and takes the exit code from the run that it shows."""

import argparse
import json
from contextlib import suppress
from typing import Any

from promptreg_nb.cli.arguments import add_options, add_suite_argument, get_validated_options
from promptreg_nb.cli.exit_codes import EXIT_CODES
from promptreg_nb.domain.notebook_protocol import REQUEST_VARIABLE, RESULT_MIME_TYPE
from promptreg_nb.errors import PromptregError
from promptreg_nb.suite.options import Options, to_recordable
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.paths import get_project_root, get_shipped_path
lazy from promptreg_nb.cli.kernel_process import KernelProcess
lazy from promptreg_nb.cli.notebook_runner import execute_notebook
lazy from promptreg_nb.suite.stale_outputs import remove_previous_reports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_suite_argument(parser)
    add_options(parser)


def run_command(args: argparse.Namespace) -> int:
    try:
        result = _execute_notebook(args.kernel_process, args.suite, get_validated_options(args))
    except BaseException:
        # The kernel removes them too, but it may not have started, or may have failed after it wrote new ones.
        with suppress(OSError):
            remove_previous_reports("run", args.suite, args.out)
        raise
    print(result["summary"])
    return EXIT_CODES[result["verdict"]]


def _execute_notebook(kernel_process: KernelProcess, suite: str, options: dict[str, Any]) -> dict[str, str]:
    """Execute run.ipynb, save it beside the reports, and return the result that it shows."""
    request = {"suite": suite} | {name: field.default for name, field in Options.model_fields.items()} | options
    # The job is built from the request. The parameters are saved in the notebook, so credentials are removed from them.
    parameters = {name: to_recordable(name, value) for name, value in request.items()} | {"require_pass": False}
    executed = execute_notebook(
        kernel_process,
        get_shipped_path("notebooks/run.ipynb"),
        parameters,
        {REQUEST_VARIABLE: json.dumps(request, default=str)},
    )
    results: list[dict[str, str]] = executed.get_outputs(RESULT_MIME_TYPE)
    if not results:
        raise PromptregError("run.ipynb ended without showing a result. Its last cell must show the written run.")
    write_atomically(get_project_root() / results[-1]["folder"] / "run.ipynb", executed.text)
    return results[-1]

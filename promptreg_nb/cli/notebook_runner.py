"""Executes a notebook through papermill, in a kernel of the current interpreter."""

import builtins
import logging
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import papermill
lazy from nbformat.v4 import writes

from promptreg_nb import errors
from promptreg_nb.cli.kernel import start_kernel
from promptreg_nb.cli.kernel_process import KernelProcess


@dataclass(frozen=True)
class ExecutedNotebook:
    notebook: Any

    @property
    def text(self) -> str:
        return str(writes(self.notebook))

    def get_outputs(self, mime_type: str) -> list[Any]:
        """Return the data of each cell output that has `mime_type`, in order."""
        outputs = [output for cell in self.notebook.cells for output in cell.get("outputs", [])]
        return [output.data[mime_type] for output in outputs if mime_type in output.get("data", {})]


def execute_notebook(
    kernel_process: KernelProcess, notebook: Path, parameters: dict[str, Any], environment: dict[str, str]
) -> ExecutedNotebook:
    """Execute `notebook` with `parameters` and the extra `environment`. Cell output streams to standard error."""
    # Errors are raised as exceptions. After Ctrl-C, these loggers would add a traceback for the kernel's shutdown.
    for name in ("asyncio", "papermill"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with start_kernel(kernel_process, environment) as kernel:
        try:
            return ExecutedNotebook(
                papermill.execute_notebook(
                    str(notebook).replace("{", "{{").replace("}", "}}"),
                    None,
                    parameters,
                    kernel_name="python3",
                    progress_bar=False,
                    stdout_file=sys.stderr,
                    stderr_file=sys.stderr,
                    km=kernel,
                )
            )
        except papermill.PapermillExecutionError as error:
            # The kernel reports only the name of the exception's class.
            error_type = getattr(errors, error.ename, None) or getattr(builtins, error.ename, Exception)
            if issubclass(error_type, errors.PromptregError | OSError):
                raise errors.PromptregError(error.evalue) from None
            raise

"""Resolves the run and the suite that a notebook opens by default."""

import os
import shutil
from pathlib import Path

lazy import pandas as pd

from promptreg_nb.api.first_run import offer_first_run
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.storage.run_directories import find_last_written_run, get_outputs_root
from promptreg_nb.storage.runs import load_run
from promptreg_nb.suite.commands import format_command
from promptreg_nb.suite.locator import find_suite, list_suite_directories, read_suite_name
from promptreg_nb.utils.i18n import translate
from promptreg_nb.utils.paths import format_path, get_project_root, get_shipped_path
from promptreg_nb.utils.text import join_truncated

# `promptreg lab SUITE` passes the suite to every notebook in this environment variable.
SUITE_VARIABLE = "PROMPTREG_SUITE"
EXAMPLE_RUN = "outputs/example"


def open_run(run: Run | str | Path | None = None, suite: str | Path | None = None) -> Run:
    """Return `run` if it is set; otherwise the latest run, of `suite` if that is set.

    If your suite has no run, a notebook offers to run it, and a script gets InputError. With no suite of your own,
    return the example run.
    """
    _disable_table_mathjax()
    if isinstance(run, Run):
        return run
    if run:
        return load_run(run)
    suite = suite or os.environ.get(SUITE_VARIABLE)
    if directory := find_last_written_run(read_suite_name(suite) if suite else None):
        return load_run(directory)
    suite = suite or _find_own_suite()
    if suite and not _is_example_suite(suite) and (first_run := offer_first_run(_format_suite(suite))):
        return first_run
    command = format_command("run", _format_suite(suite) if suite else "SUITE")
    print(translate(t"No run yet, so this is the example. Make yours with: {command}"))
    return _load_example_run()


def open_suite(suite: str | Path | None = None) -> str:
    """Return `suite` if it is set; otherwise the suite of `promptreg lab`; otherwise that of the latest run.

    With no run, return the project's only suite, or else the example's.
    """
    _disable_table_mathjax()
    suite = suite or os.environ.get(SUITE_VARIABLE)
    if not suite and not find_last_written_run(None):
        suite = _find_own_suite()
    return str(suite or open_run().report.suite_path)


def _find_own_suite() -> str | None:
    """Return the project's suite, or None if it has only shipped examples. Raise InputError if it has several."""
    root = get_project_root()
    is_checkout = (root / EXAMPLE_RUN).is_dir()
    suites = [
        format_path(directory)
        for directory in [root] * (root / "suite.yaml").is_file() + list_suite_directories(root)
        if not directory.is_relative_to(get_outputs_root())
        and not (is_checkout and get_shipped_path(format_path(directory / "suite.yaml")).is_file())
    ]
    if len(suites) > 1:
        raise InputError(f"No suite has a run yet. Set `suite` to one of these: {join_truncated(suites)}.")
    return suites[0] if suites else None


def _is_example_suite(suite: str | Path) -> bool:
    """Return whether `suite` is the one in a checkout that the example run was made from."""
    root = get_project_root()
    if not (root / EXAMPLE_RUN).is_dir():
        return False
    return find_suite(suite).parent == (root / load_run(root / EXAMPLE_RUN).report.suite_path).resolve()


def _format_suite(suite: str | Path) -> str:
    """Return the shortest path that names `suite` from the project root."""
    path = find_suite(suite)
    return format_path(path.parent if path.stem == "suite" else path)


def _disable_table_mathjax() -> None:
    """Stop Jupyter from typesetting a reply's "$5 or $10" as LaTeX in the notebook's DataFrames."""
    pd.set_option("display.html.use_mathjax", False)


def _load_example_run() -> Run:
    """Load the example run. Outside a checkout, point it at a copy of its suite."""
    run = load_run(get_shipped_path(EXAMPLE_RUN))
    shipped_suite = get_shipped_path(run.report.suite_path)
    if shipped_suite.resolve() != (get_project_root() / run.report.suite_path).resolve():
        # Labels and edits are saved beside the suite, and must not be written into the installed package.
        suite_copy = get_outputs_root() / "example-suite"
        if not suite_copy.exists():
            shutil.copytree(shipped_suite, suite_copy, copy_function=shutil.copyfile)
        run.report.suite_path = format_path(suite_copy)
    return run

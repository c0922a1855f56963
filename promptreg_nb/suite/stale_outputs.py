"""Removes a command's previous results before it starts, so that a failure leaves no stale verdict."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from promptreg_nb.errors import InputError
from promptreg_nb.storage.output_directory import REPORT_FILES, get_output_directory, require_writable_directory
from promptreg_nb.storage.run_directories import LATEST_LINK, invalidate_latest_link, list_suite_output_directories
from promptreg_nb.storage.runs import load_run
from promptreg_nb.suite.locator import read_suite_name
from promptreg_nb.suite.options import Options
from promptreg_nb.utils.paths import format_path, get_project_root


def prepare_output(command: str, suite: str | Path | None, out: object) -> None:
    """Remove the results that `command` is about to replace, and raise InputError if it could not write new ones.

    Call this before anything is validated, so that a command that fails leaves no earlier verdict in `out`.
    """
    out = Options.from_keywords({"out": out}).out
    directory = get_output_directory(out or Path("outputs", (suite and _find_suite_name(suite)) or ""))
    require_writable_directory(directory)
    for name in REPORT_FILES[command]:
        if (directory / name).is_dir():
            raise InputError(f"{format_path(directory / name)} is a directory. Move it, or pass another --out.")
    remove_previous_reports(command, suite, out)


def remove_previous_reports(command: str, suite: str | Path | None, out: str | Path | None) -> None:
    """Remove the files of `command` from `out`; for a run with no `out`, remove the suite's `latest` link."""
    if out:
        paths = [get_output_directory(out) / name for name in REPORT_FILES[command]]
        # Without the JSON report, a file such as report.md may belong to the user.
        for path in reversed(paths) if os.path.lexists(paths[0]) else ():
            path.unlink(missing_ok=True)
    elif command == "run" and suite and (name := _find_suite_name(suite)):
        invalidate_latest_link(name)


@contextmanager
def remove_reports_on_error(command: str, directory: Path) -> Iterator[None]:
    """Remove the files of `command` from `directory` if the block raises, so that an error leaves no verdict."""
    try:
        yield
    except BaseException:
        with suppress(OSError):
            remove_previous_reports(command, None, directory)
        raise


def _find_suite_name(suite: str | Path) -> str | None:
    """Return the suite's name. If its file is missing or invalid, return the name that its latest run had."""
    with suppress(InputError):
        return read_suite_name(suite)
    suite_path = (get_project_root() / Path(suite).expanduser()).resolve()
    for directory in list_suite_output_directories():
        with suppress(InputError):
            if load_run(directory / LATEST_LINK).suite_path.resolve() in (suite_path, suite_path.parent):
                return directory.name
    return None

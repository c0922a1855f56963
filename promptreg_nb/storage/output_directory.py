"""Resolves and validates the output directory of a command."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from promptreg_nb.errors import InputError
from promptreg_nb.storage.runs import load_run
from promptreg_nb.utils.paths import format_path, get_project_root

_RUN_FILES = ("report.json", "junit.xml", "report.md", "comment.md", "report.html", "run.ipynb")
# The first file of each command is the one that identifies a directory as containing its results.
REPORT_FILES = {
    "run": _RUN_FILES,
    "compare": _RUN_FILES,
    "blame": ("blame.json", "blame.md"),
    "repair": ("repair.json", "repair.md"),
    "ablate": ("ablate.json", "ablate.md"),
    "matrix": ("matrix.json", "matrix.md"),
    "calibrate": ("calibration.json", "calibration.md"),
}


def get_output_directory(out: str | Path) -> Path:
    return get_project_root() / Path(out).expanduser()


def require_writable_directory(directory: Path, fix: str = "Check its permissions, or pass another --out.") -> None:
    """Raise InputError unless files can be created in `directory`, which need not exist. Creates nothing."""
    existing = next(filter(os.path.lexists, (directory, *directory.parents)))
    if existing.is_file():
        raise InputError(f"--out: {format_path(existing)} is a file. Name a directory for the reports.")
    try:
        with tempfile.TemporaryDirectory(prefix=".promptreg-", dir=existing) as temporary_directory:
            Path(temporary_directory, directory.relative_to(existing), "probe").mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Can't write to {format_path(directory)}: {error.strerror}. {fix}") from None


def require_distinct_from_inputs(out: object, runs: Iterable[str | Path]) -> None:
    """Raise InputError if `out` is the directory of one of `runs`, whose reports a comparison would overwrite."""
    if not isinstance(out, str | Path):
        return
    for run in runs:
        try:
            directory = load_run(run).output_directory
        except InputError:
            continue
        if directory == get_output_directory(out).resolve():
            raise InputError(f"--out is {out}, which holds one of the runs to compare. Name another directory.")

"""The layout of `outputs/SUITE/RUN`: listing run directories, and maintaining the `latest` link."""

import glob
from contextlib import suppress
from pathlib import Path

from promptreg_nb.utils.paths import get_project_root

REPORT_FILE = "report.json"
LATEST_LINK = "latest"
# Exists beside `latest` from the start of a run until its reports are written.
UNFINISHED_MARKER = ".unfinished"


def get_outputs_root() -> Path:
    return get_project_root() / "outputs"


def list_suite_output_directories() -> list[Path]:
    """Return `outputs/SUITE` for every suite."""
    return list(get_outputs_root().glob("*/"))


def list_run_directories(suite_output_directory: Path) -> list[Path]:
    """Return the directories of the finished runs in `suite_output_directory` (`outputs/SUITE`), newest first."""
    # A run id starts with a timestamp.
    return sorted(_glob_report_directories(suite_output_directory, "[0-9]*"), reverse=True)


def find_run_directories(run_id: str) -> list[Path]:
    """Return the directories named `run_id` that contain a report, in any suite."""
    return _glob_report_directories(get_outputs_root(), f"*/{glob.escape(run_id)}")


def find_last_written_run(suite_name: str | None = None) -> Path | None:
    """Return the run directory whose report was written last, for `suite_name` or for any suite.

    Unlike `list_run_directories`, this includes a directory under `outputs/SUITE` that `--out` named.
    """
    directories = _glob_report_directories(get_outputs_root(), f"{glob.escape(suite_name) if suite_name else '*'}/*")
    # A comparison has a report too, and `latest` is a link to one of the other directories.
    runs = (directory for directory in directories if not directory.name.startswith(("compare-", LATEST_LINK)))
    return max(runs, key=lambda directory: (directory / REPORT_FILE).stat().st_mtime_ns, default=None)


def update_latest_link(directory: Path) -> None:
    """Make `directory` the latest run of its suite."""
    # Windows allows links only to some users; `load_run` finds the latest run without one.
    with suppress(OSError):
        temporary_link = directory.with_name(f".latest-{directory.name}")
        temporary_link.symlink_to(directory.name, target_is_directory=True)
        temporary_link.replace(directory.with_name(LATEST_LINK))
    directory.with_name(UNFINISHED_MARKER).unlink(missing_ok=True)


def invalidate_latest_link(suite_name: str) -> None:
    """Remove the suite's `latest` link, and mark its latest run as unfinished until `update_latest_link` is called."""
    link = get_outputs_root() / suite_name / LATEST_LINK
    if link.parent.is_dir():
        link.with_name(UNFINISHED_MARKER).touch()
    if link.is_symlink():
        link.unlink()


def _glob_report_directories(root: Path, pattern: str) -> list[Path]:
    return [report.parent for report in root.glob(f"{pattern}/{REPORT_FILE}")]

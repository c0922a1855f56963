"""A suite's run history as a DataFrame, for `pr.history` and the history chart."""

from pathlib import Path

import pandas as pd

from promptreg_nb.domain.run import Run
from promptreg_nb.storage.history import build_history_entry, read_history
from promptreg_nb.storage.history_table import build_history_table
from promptreg_nb.suite.locator import read_suite_name
from promptreg_nb.suite.options import Options


def load_history_table(suite: Run | str | Path, store: str | Path | None = None) -> pd.DataFrame:
    """Return a row for each run's new side, oldest first, and for each old side not yet listed under its conditions."""
    if isinstance(suite, Run):
        suite_name, store = suite.report.suite, store or str(suite.report.options.get("store") or "") or None
    else:
        suite_name = read_suite_name(suite)
    entries = read_history(suite_name, Options.from_keywords({"store": store}).store_path)
    if isinstance(suite, Run) and all(entry.run_id != suite.report.run_id for entry in entries):
        entries.append(build_history_entry(suite.report, suite.output_directory or Path()))
    return build_history_table(entries)

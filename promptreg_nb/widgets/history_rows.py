"""A suite's history as JSON-compatible rows, for the history chart and table."""

from pathlib import Path
from typing import Any

import pandas as pd

from promptreg_nb.analysis.history import load_history_table
from promptreg_nb.domain.run import Run
from promptreg_nb.utils.hashing import strip_version_label


def build_history_rows(source: Run | str | Path | pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows, oldest first. `source` is a run, a suite, or a result of `pr.history`."""
    frame = load_history_table(source) if isinstance(source, Run | str | Path) else source
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return [
        {
            "name": row["label"] or Path(row["source"]).name,
            "version": strip_version_label(row["prompt_version"]),
            "created": str(row["created"]),
            **{column: row[column] for column in ("note", "pass_rate", "mean_score", "verdict", "conditions")},
        }
        for row in rows
    ]

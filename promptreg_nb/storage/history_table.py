"""Converts history entries to the DataFrame that `pr.history` returns."""

from collections.abc import Iterable

import pandas as pd

from promptreg_nb.domain.comparison import Verdict
from promptreg_nb.storage.history import HistoryEntry, HistorySide

_RUN_COLUMNS = ["run_id", "created", "cases", "folder"]
_SIDE_COLUMNS = ["label", "note", "source", "model", "pass_rate", "mean_score", "prompt"]
_COLUMNS = [*_RUN_COLUMNS[:2], "prompt_version", "verdict", "conditions", *_SIDE_COLUMNS, *_RUN_COLUMNS[2:]]


def build_history_table(entries: Iterable[HistoryEntry]) -> pd.DataFrame:
    """Return a row for each entry's new side, oldest first, and for each old side that has no earlier row.

    The `conditions` column increments whenever the measurement conditions change.
    """
    rows, listed_sides, conditions_number, previous_conditions = [], set(), 0, None
    for entry in sorted(entries, key=lambda entry: entry.run_id):
        conditions = (entry.sides.new.versions.conditions, entry.judges)
        conditions_number += conditions != previous_conditions
        previous_conditions = conditions
        old, new = ((conditions_number, side.versions.subject) for side in (entry.sides.old, entry.sides.new))
        if old not in listed_sides and old != new:
            rows.append(_build_row(entry, entry.sides.old, None, conditions_number))
        rows.append(_build_row(entry, entry.sides.new, entry.verdict, conditions_number))
        listed_sides |= {old, new}
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"pass_rate": float, "mean_score": float})


def _build_row(entry: HistoryEntry, side: HistorySide, verdict: Verdict | None, conditions: int) -> dict[str, object]:
    row = {name: getattr(entry, name) for name in _RUN_COLUMNS} | {name: getattr(side, name) for name in _SIDE_COLUMNS}
    return row | {"prompt_version": side.versions.prompt_version, "verdict": verdict, "conditions": conditions}

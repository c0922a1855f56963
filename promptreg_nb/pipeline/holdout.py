"""Computes a run's dev and holdout metrics."""

from pathlib import Path

from promptreg_nb.domain.report import Holdout, Report
from promptreg_nb.gate.metrics import compute_metrics
from promptreg_nb.storage.history import build_history_entry, read_history
from promptreg_nb.utils.hashing import strip_version_label


def compute_holdout_metrics(report: Report, store: Path) -> Holdout | None:
    """Return the metrics of each split, and the number of prompt versions that have been run on this holdout."""
    dev_cases, holdout_cases = ([case for case in report.cases if case.split == split] for split in ("dev", "holdout"))
    if not holdout_cases:
        return None
    current_entry = build_history_entry(report, Path())
    entries = [entry for entry in read_history(report.suite, store) if set(entry.holdout) & set(current_entry.holdout)]
    sides = [side for entry in (*entries, current_entry) for side in (entry.sides.old, entry.sides.new)]
    prompt_versions = {strip_version_label(side.versions.prompt_version) for side in sides}
    return Holdout(
        compute_metrics(dev_cases) if dev_cases else None, compute_metrics(holdout_cases), len(prompt_versions)
    )

"""Paths of the files that are stored beside a suite."""

from pathlib import Path

BASELINE_FILE = "baseline.json"
LABELS_FILE = "labels.jsonl"
JUDGE_CHECKS_FILE = "judge_checks.json"


def get_sidecar_path(suite_path: Path, name: str, *, is_bare: bool) -> Path:
    """Return the path of the file `name` beside `suite_path`.

    Bare case files may share a directory, so their sidecars are prefixed with the case file's stem.
    """
    return suite_path.with_name(f"{suite_path.stem}.{name}" if is_bare else name)

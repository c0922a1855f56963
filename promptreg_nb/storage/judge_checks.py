"""`judge_checks.json`: each judge's label-free calibration result, stored beside the suite so that CI reads it too."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Literal

from pydantic import TypeAdapter

from promptreg_nb.domain.calibration import JudgeCheck
from promptreg_nb.formats.text import read_text
from promptreg_nb.storage.versioning import parse_versioned_json
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.paths import format_path

JUDGE_CHECKS_FORMAT: Final = 1


@dataclass(frozen=True, slots=True)
class JudgeConditions:
    """The key of a stored check. It excludes weights and cases, so editing those does not discard a failed check."""

    judge_model: str | None
    judge_prompt_version: str | None
    rubric_wording: str | None


@dataclass(frozen=True, slots=True)
class _StoredCheck:
    conditions: JudgeConditions
    check: JudgeCheck


@dataclass(frozen=True, slots=True)
class _JudgeChecksFile:
    format: Literal[1]
    judges: list[_StoredCheck]


def read_judge_checks(path: Path) -> dict[JudgeConditions, JudgeCheck]:
    """Return the checks in `path`, or an empty dict if it does not exist."""
    if not path.exists():
        return {}
    document = parse_versioned_json(
        read_text(path),
        TypeAdapter(_JudgeChecksFile),
        location=format_path(path),
        max_format=JUDGE_CHECKS_FORMAT,
        fix="Restore it from git, or delete it and run promptreg calibrate again.",
    )
    return {stored.conditions: stored.check for stored in document.judges}


def write_judge_checks(checks: Mapping[JudgeConditions, JudgeCheck], path: Path) -> None:
    document = _JudgeChecksFile(JUDGE_CHECKS_FORMAT, [_StoredCheck(*entry) for entry in checks.items()])
    write_atomically(path, TypeAdapter(_JudgeChecksFile).dump_json(document, indent=1) + b"\n")

"""The history log: one line for each run, stored beside the call store so that it outlives the run directories."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from promptreg_nb.domain.comparison import Pair, Verdict
from promptreg_nb.domain.report import Report, Versions
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.redaction import redact_secrets

# Enough to recognise a holdout that has since gained or lost some cases.
_MAX_HOLDOUT_HASHES = 32


@dataclass(frozen=True)
class HistorySide:
    """The versions and metrics of one side of one run."""

    versions: Versions
    source: str
    label: str | None
    note: str | None
    model: str | None
    prompt: str | None
    pass_rate: float | None
    mean_score: float | None
    # In the log, only the first side with this hash holds the text. Format 1 has no hash, and repeats the text.
    prompt_hash: str | None = None


@dataclass(frozen=True, kw_only=True)
class HistoryEntry:
    """One line of the log. The field names are its JSON keys."""

    format: int = 2
    suite: str
    run_id: str
    created: str
    folder: str
    verdict: Verdict
    cases: int
    sides: Pair[HistorySide]
    # The models that the judge's server reported.
    judges: list[str]
    holdout: list[str] = field(default_factory=list)


@cache
def _get_entry_codec() -> TypeAdapter[HistoryEntry]:
    return TypeAdapter(HistoryEntry)


def get_history_path(store: Path) -> Path:
    # Starts with the store's full name, so that a CI cache of `store.sqlite*` includes it.
    return store.with_name(f"{store.name}.history.jsonl")


def build_history_entry(report: Report, output_directory: Path) -> HistoryEntry:
    sides = [
        HistorySide(
            versions,
            side.source,
            side.label,
            side.note,
            side.generator.model_name if side.generator else None,
            side.prompt,
            pass_rate,
            mean_score,
        )
        for versions, side, pass_rate, mean_score in (
            (report.versions.old, report.sides.old, report.summary.pass_rate.old, report.summary.mean_score.old),
            (report.versions.new, report.sides.new, report.summary.pass_rate.new, report.summary.mean_score.new),
        )
    ]
    holdout_hashes = (
        compute_digest([case.input, case.context])[:12] for case in report.cases if case.split == "holdout"
    )
    return HistoryEntry(
        suite=report.suite,
        run_id=report.run_id,
        created=report.created,
        folder=format_path(output_directory),
        verdict=report.gate.verdict,
        cases=report.summary.cases,
        sides=Pair(*sides),
        judges=list_reported_judges(report),
        holdout=heapq.nsmallest(_MAX_HOLDOUT_HASHES, holdout_hashes),
    )


def list_reported_judges(report: Report) -> list[str]:
    """Return the judge models that the server reported for the samples of `report`."""
    return sorted({sample.judge_model for case in report.cases for sample in case.old + case.new if sample.judge_model})


def append_history_entry(entry: HistoryEntry, store: Path) -> None:
    """Append `entry` to the log, without the text of a prompt that the log already holds."""
    path = get_history_path(store)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        sides: list[HistorySide] = []
        for side in (entry.sides.old, entry.sides.new):
            prompt_hash = compute_digest(side.prompt) if side.prompt else None
            is_stored = prompt_hash and (_has_prompt_text(sides, prompt_hash) or _is_prompt_logged(path, prompt_hash))
            sides.append(replace(side, prompt=None if is_stored else side.prompt, prompt_hash=prompt_hash))
        line = redact_secrets(_get_entry_codec().dump_json(replace(entry, sides=Pair(*sides))).decode())
        with path.open("ab") as log:
            # The newline goes first, so that this line is not joined to one that a killed run truncated.
            log.write(b"\n" + line.encode())


def _has_prompt_text(sides: Iterable[HistorySide], prompt_hash: str) -> bool:
    return any(side.prompt and side.prompt_hash == prompt_hash for side in sides)


def _is_prompt_logged(path: Path, prompt_hash: str) -> bool:
    candidates = _read_log(path, containing=prompt_hash.encode())
    return any(_has_prompt_text((entry.sides.old, entry.sides.new), prompt_hash) for entry in candidates)


def _read_log(path: Path, containing: bytes = b"") -> Iterator[HistoryEntry]:
    """Yield the entry of each valid line that contains `containing`, one line in memory at a time."""
    if not path.exists():
        return
    with path.open("rb") as log:
        for line in log:
            if containing in line:
                with suppress(ValidationError):
                    yield _get_entry_codec().validate_json(line)


def read_history(suite: str, store: Path) -> list[HistoryEntry]:
    """Return the suite's entries with their prompts. Equal prompts share one string."""
    prompts_by_hash: dict[str | None, str] = {}
    interned_prompts: dict[str, str] = {}

    def resolve_prompt(side: HistorySide) -> HistorySide:
        if side.prompt is None:
            return replace(side, prompt=prompts_by_hash.get(side.prompt_hash))
        prompt = interned_prompts.setdefault(side.prompt, side.prompt)
        if side.prompt_hash:
            prompts_by_hash[side.prompt_hash] = prompt
        return replace(side, prompt=prompt)

    # Another suite's entry may hold the text, so all are resolved.
    resolved = (
        replace(entry, sides=Pair(resolve_prompt(entry.sides.old), resolve_prompt(entry.sides.new)))
        for entry in _read_log(get_history_path(store))
    )
    return [entry for entry in resolved if entry.suite == suite]

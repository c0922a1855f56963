"""`labels.jsonl`: human labels and their retractions.

The file is append-only and the order of its lines is not significant, so git can merge it.
"""

import json
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from promptreg_nb.domain.label import (
    CaseLike,
    Label,
    Retraction,
    find_majority,
    get_chronological_key,
    is_label_for_case,
)
from promptreg_nb.errors import InputError
from promptreg_nb.storage.versioning import require_supported_format
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.validation import format_key_path, to_input_error

LABELS_FORMAT = 1
_CONFLICT_MARKERS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")
_LOCK_TIMEOUT_S = 10
_LINE_PREFIX = b'{"format": '


def read_veto_rulings(path: Path, cases: Iterable[CaseLike] | None = None) -> dict[tuple[str, str, str], bool]:
    """Return whether the annotators' majority found a veto violated, by (case id, `Sample.text_hash`, veto id).

    Ties are omitted. If `cases` is passed, so are rulings made when a case had another input or context.
    """
    labels = read_labels(path)
    if labels and cases is not None:
        cases_by_id = {case.case_id: case for case in cases}
        labels = [
            label
            for label in labels
            if label.case_id in cases_by_id and is_label_for_case(label, cases_by_id[label.case_id])
        ]
    votes: defaultdict[tuple[str, str, str], dict[str, bool]] = defaultdict(dict)
    for label in labels:
        for reply in label.replies:
            for veto_id, is_violated in reply.vetoes.items():
                votes[label.case_id, reply.text_hash, veto_id][label.annotator] = is_violated
    return {
        key: ruling
        for key, votes_by_annotator in votes.items()
        if (ruling := find_majority(votes_by_annotator.values())) is not None
    }


def normalize_annotator(name: str) -> str:
    """Return the key under which spellings of `name` that differ in case, width or spacing are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def resolve_annotator(name: str, labels: Iterable[Label]) -> str:
    """Return the spelling of `name` that `labels` already use, or `name` if it is new."""
    key = normalize_annotator(name)
    known_names = dict.fromkeys(label.annotator for label in labels)
    return next((known for known in known_names if normalize_annotator(known) == key), name.strip())


def read_labels(path: Path) -> list[Label]:
    """Return the labels that have not been retracted, oldest first, with one spelling for each annotator."""
    entries = _read_entries(path)
    retracted_ids = {entry.retracts for entry in entries if isinstance(entry, Retraction)}
    active_labels = {entry.id: entry for entry in entries if isinstance(entry, Label) and entry.id not in retracted_ids}
    spellings: dict[str, str] = {}
    labels = []
    for label in sorted(active_labels.values(), key=get_chronological_key):
        name = spellings.setdefault(normalize_annotator(label.annotator), label.annotator)
        labels.append(label if name == label.annotator else label.model_copy(update={"annotator": name}))
    return labels


def read_revealed_keys(path: Path, annotator: str) -> set[tuple[str, ...]]:
    """Return `Label.key` of each pair whose sides the review widget has revealed to `annotator`.

    Saving a label reveals them, and a retraction does not undo that.
    """
    key = normalize_annotator(annotator)
    return {
        entry.key
        for entry in _read_entries(path)
        if isinstance(entry, Label) and not entry.imported_from and normalize_annotator(entry.annotator) == key
    }


def _read_entries(path: Path) -> list[Label | Retraction | None]:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"{format_path(path)} can't be read: {error.strerror}.") from None
    if not data.endswith(b"\n"):
        # Another process may be writing.
        with suppress(OSError), _create_lock(path):
            data = path.read_bytes()
    name = format_path(path)
    lines = data.removesuffix(_find_partial_line(data)).splitlines()
    return [_parse_line(line, f"{name}, line {number}") for number, line in enumerate(lines, 1)]


def _find_partial_line(data: bytes) -> bytes:
    """Return the unterminated last line that a killed writer left, or empty bytes. It was never reported as saved."""
    last_line = data.rpartition(b"\n")[2]
    # After a power failure, the blocks that were not yet written read as zeros.
    content = last_line.rstrip(b"\0")
    if not _LINE_PREFIX.startswith(content[: len(_LINE_PREFIX)]):
        return b""
    try:
        json.loads(content)
    except ValueError:
        return last_line
    return last_line[len(content) :]


def _remove_partial_line(path: Path) -> None:
    """Move a partial last line to `NAME.partial`, since it may also be an unfinished manual edit."""
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        if file.read(1) != b"\n" and (partial_line := _find_partial_line(path.read_bytes())):
            _append_atomically(path.with_name(f"{path.name}.partial"), partial_line + b"\n")
            file.truncate(size - len(partial_line))


def append_labels(path: Path, entries: Sequence[Label | Retraction]) -> None:
    """Append `entries` to `path`. All are on disk when this returns, and none if it raises."""
    lines = b"".join(map(_serialize_entry, entries))
    try:
        with _create_lock(path):
            if path.exists():
                _remove_partial_line(path)
            else:
                _write_git_rules(path.parent)
            _append_atomically(path, lines)
    except OSError as error:
        raise InputError(
            f"{format_path(path)} can't be written: {error.strerror or error}. Nothing was saved."
        ) from None


def _create_lock(path: Path) -> FileLock:
    # World-writable, since annotators who share a directory may have different user accounts.
    return FileLock(path.with_name(f".{path.name}.lock"), timeout=_LOCK_TIMEOUT_S, mode=0o666)


def _serialize_entry(entry: Label | Retraction) -> bytes:
    header = {"format": LABELS_FORMAT, "id": entry.id, "created": entry.created.isoformat()}
    fields = header | entry.model_dump(exclude={"id", "created"}, exclude_defaults=True)
    # A lone surrogate is written as a JSON escape.
    return json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _parse_line(line: bytes, location: str) -> Label | Retraction | None:
    """Return the entry on `line`, or None for a blank line or a merge conflict marker."""
    try:
        text = line.decode("utf-8-sig").strip()
        if not text or text.startswith(_CONFLICT_MARKERS):
            return None
        fields = json.loads(text)
    except ValueError, RecursionError:
        raise InputError(
            f"{location} is truncated, damaged or not UTF-8: {line[:60].decode(errors='replace')!r}. "
            "Restore the line from git or delete it; the other lines are independent of it."
        ) from None
    has_header = isinstance(fields, dict) and {"format", "id", "created"} <= fields.keys()
    file_format = fields.pop("format") if has_header else None
    if isinstance(file_format, int):
        require_supported_format(location, file_format, LABELS_FORMAT)
    if file_format != LABELS_FORMAT:
        raise InputError(f"{location} is not a label. Import external labels with `promptreg labels import`.")
    try:
        return Retraction.model_validate(fields) if "retracts" in fields else Label.model_validate(fields)
    except ValidationError as error:
        raise to_input_error(error, lambda keys: f"{location}, {format_key_path(keys) or 'label'}") from None


def _append_atomically(path: Path, lines: bytes) -> None:
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        remaining = memoryview(lines if file.read(1) in (b"", b"\n") else b"\n" + lines)
        try:
            while remaining:
                remaining = remaining[file.write(remaining) :]
            os.fsync(file.fileno())
        except BaseException:
            # A full disk must not leave a partial line.
            file.truncate(size)
            raise


def _write_git_rules(directory: Path) -> None:
    """Make git merge label files by union instead of reporting a conflict, and ignore the lock file."""
    for name, rule in ((".gitattributes", b"*labels.jsonl merge=union"), (".gitignore", b".*labels.jsonl.lock")):
        if not (directory / name).exists() or rule not in (directory / name).read_bytes():
            _append_atomically(directory / name, rule + b"\n")

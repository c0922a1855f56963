"""Runs an import: reads an external file, then deduplicates, samples, splits and saves its cases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from promptreg_nb.curation.candidates import CandidateStore
from promptreg_nb.curation.case_file_writer import add_cases, list_case_sheets
from promptreg_nb.curation.importers.losses import Loss, format_losses
from promptreg_nb.curation.importers.reader import IMPORT_FORMATS, read_external_cases
from promptreg_nb.curation.similarity import join_user_messages, select_diverse_texts
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.locking import lock_file
from promptreg_nb.formats.rows import RowSource
from promptreg_nb.formats.scalars import to_text
from promptreg_nb.suite.cases.parser import compute_default_case_id, load_cases
from promptreg_nb.suite.cases.serializer import serialize_case
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.paths import format_path, get_project_root
from promptreg_nb.utils.text import escape_control_characters

LOG_HOLDOUT_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class ImportSettings:
    """How to read, select and save cases. `pr.import_cases` documents each setting and its default."""

    format: str | None = None
    input_name: str | None = None
    expected_name: str | None = None
    match: str | None = None
    turns: str | None = None
    sample_size: int | None = None
    holdout_share: float | None = None
    mask: bool | None = None
    sheet: str | None = None
    encoding: str | None = None


@dataclass(frozen=True, repr=False)
class CaseImportResult:
    format: str
    # The cases that were saved.
    cases: list[Case]
    path: Path
    read_count: int
    duplicate_count: int
    losses: list[Loss]
    notes: list[str]

    @property
    def skipped(self) -> list[str]:
        """One line for each of `losses`."""
        return list(map(str, self.losses))

    def __repr__(self) -> str:
        holdout_count = sum(case.split == "holdout" for case in self.cases)
        lines = [
            f"Cases read from {IMPORT_FORMATS[self.format].description}: {self.read_count:,}. "
            f"Duplicates dropped: {self.duplicate_count:,}.",
            f"Added to {format_path(self.path)}: {len(self.cases):,}"
            + (f", {holdout_count:,} in the holdout." if holdout_count else "."),
            *self.notes,
            *format_losses(self.losses),
        ]
        return escape_control_characters("\n".join(lines))


def run_import(
    source: RowSource,
    settings: ImportSettings,
    *,
    output_path: str | Path | None = None,
    suite: str | Path | None = None,
) -> CaseImportResult:
    """Add the new cases in `source` to the case file `output_path`, or to the candidates of `suite`."""
    if output_path and suite:
        raise InputError("--out and --suite are mutually exclusive destinations. Pass only one.")
    stem = source.stem if isinstance(source, Path) else "imported"
    case_file = get_project_root() / Path(output_path or f"{stem}.cases.jsonl").expanduser()
    _validate_settings(source, case_file, settings)
    format, collector = read_external_cases(
        source,
        settings.format,
        settings.input_name,
        expected_name=settings.expected_name,
        match=settings.match,
        turns=settings.turns,
        mask=settings.mask,
        encoding=settings.encoding,
    )
    from_logs = IMPORT_FORMATS[format].is_log
    store = CandidateStore(suite) if suite else None
    path = store.path if store else case_file
    # Duplicates and ids depend on the file's content, so the lock also covers reading it.
    with lock_file(path):
        if store:
            known = store.list_known_cases()
        else:
            known = list(load_cases([case_file], encoding=settings.encoding)) if case_file.exists() else []
        new_cases = _drop_duplicates(collector.cases, known, from_logs=from_logs)
        cases = _sample_and_split(new_cases, known, settings, from_logs=from_logs)
        if store:
            store.add_candidates([(case, f"From {case.source_location}") for case in cases])
            collector.add_note("Accept or reject them in notebooks/curate.ipynb.")
        else:
            add_cases(case_file, cases, sheet=settings.sheet, encoding=settings.encoding)
    read_count = len(collector.cases)
    return CaseImportResult(
        format, cases, path, read_count, read_count - len(new_cases), list(collector.losses), list(collector.notes)
    )


def assign_unique_ids(cases: Sequence[Case], known: Sequence[Case]) -> list[Case]:
    """Return `cases`, each with an id that is unique among them and `known`."""
    used_ids = {case.case_id for case in known}
    result = []
    for case in cases:
        case_id = base_id = case.case_id or compute_default_case_id(case)
        while case_id in used_ids:
            case_id = f"{base_id}-{compute_digest([case_id, serialize_case(case)])[:6]}"
        used_ids.add(case_id)
        result.append(replace(case, case_id=case_id))
    return result


def _validate_settings(source: RowSource, case_file: Path, settings: ImportSettings) -> None:
    if isinstance(source, Path) and source.resolve() == case_file.resolve():
        raise InputError(f"--out is {format_path(case_file)}, the file being imported. Name another file.")
    if settings.sample_size is not None and settings.sample_size < 1:
        raise InputError(f"--sample is {settings.sample_size}. Give the number of cases to keep, 1 or more.")
    if settings.holdout_share is not None and not 0 <= settings.holdout_share < 1:
        raise InputError(f"--holdout is {settings.holdout_share:g}. Give a share from 0 to below 1, such as 0.2.")
    if settings.sheet is not None and not list_case_sheets(case_file):
        raise InputError(f'--sheet is "{settings.sheet}", but --out does not name an existing workbook. Drop --sheet.')


def _sample_and_split(
    cases: Sequence[Case], known: Sequence[Case], settings: ImportSettings, *, from_logs: bool
) -> list[Case]:
    """Return the sample of `cases` that `settings` requests, each with a unique id and its split."""
    if settings.sample_size is not None:
        texts, known_texts = ([join_user_messages(case) for case in group] for group in (cases, known))
        cases = [cases[index] for index in select_diverse_texts(texts, settings.sample_size, known_texts=known_texts)]
    default_share = LOG_HOLDOUT_SHARE if from_logs else 0
    share = default_share if settings.holdout_share is None else settings.holdout_share
    return [
        replace(case, split="holdout") if _is_held_out(case, share) else case
        for case in assign_unique_ids(cases, known)
    ]


def _drop_duplicates(cases: Sequence[Case], known: Sequence[Case], *, from_logs: bool) -> list[Case]:
    """Return `cases` without duplicates and `known` ones. With `from_logs`, rules are not compared."""

    def compute_key(case: Case) -> str:
        if from_logs:
            return _normalize_text(to_text([case.context, case.input, *case.script]))
        return compute_digest(serialize_case(replace(case, split="dev")))

    without_ids = [replace(case, case_id="") for case in known]
    first_by_key: dict[str, Case | None] = dict.fromkeys(map(compute_key, [*known, *without_ids]))
    for case in cases:
        first_by_key.setdefault(compute_key(case), case)
    return [case for case in first_by_key.values() if case]


def _is_held_out(case: Case, share: float) -> bool:
    """Decide by the hash of the first user message, so that the split is stable and conversations are not divided."""
    turns = case.context if isinstance(case.context, tuple) else ()
    first_message = next((to_text(turn["content"]) for turn in turns if turn["role"] == "user"), case.input)
    is_eligible = not (case.synthetic or case.critical)
    return is_eligible and int(compute_digest(_normalize_text(first_message))[:8], 16) < share * 16**8


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().split())

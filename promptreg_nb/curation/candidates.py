"""Cases that await a human decision, in `candidates.jsonl` beside the suite. Candidates are never run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from promptreg_nb.curation.case_file_writer import add_cases
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.json import iter_json_values
from promptreg_nb.formats.locking import lock_file
from promptreg_nb.formats.rows import write_rows
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.formats.text import read_text
from promptreg_nb.storage.sidecars import get_sidecar_path
from promptreg_nb.suite.cases.columns import build_case_columns
from promptreg_nb.suite.cases.parser import load_cases, parse_case_record
from promptreg_nb.suite.cases.serializer import serialize_case
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.locator import find_suite, read_suite_file
from promptreg_nb.utils.paths import format_path

CandidateStatus = Literal["open", "accepted", "rejected"]


@dataclass
class Candidate:
    case: Case
    # Its origin, or what it is meant to test. The name is also the key in candidates.jsonl.
    why: str = ""
    status: CandidateStatus = "open"


class CandidateStore:
    """A suite's candidates. Each method rereads the files, which an editor or a command may change at any time."""

    def __init__(self, suite: str | Path) -> None:
        suite_path = find_suite(suite)
        config, is_bare = read_suite_file(suite_path)
        self.path = get_sidecar_path(suite_path, "candidates.jsonl", is_bare=is_bare)
        resolver = FileResolver((suite_path.parent,), f"{format_path(suite_path)}, cases")
        self._encoding = config.encoding
        self.columns = build_case_columns(config.columns, format_path(suite_path))
        self.case_files = [resolver.require_file(name) for name in config.cases]

    def read_candidates(self) -> list[Candidate]:
        candidates = []
        text = read_text(self.path) if self.path.exists() else ""
        for line_number, record in iter_json_values(text, format_path(self.path)):
            source_location = f"{format_path(self.path)}, line {line_number}"
            if not isinstance(record, dict) or record.get("status") not in get_args(CandidateStatus):
                raise InputError(f'{source_location}: expected a "status" of open, accepted or rejected, and a "case".')
            # An invalid candidate must still load, to be edited or rejected. Adding it to a case file is strict.
            with lenient_reading():
                case = parse_case_record(record.get("case"), source_location)
            candidates.append(Candidate(case, record.get("why", ""), record["status"]))
        return candidates

    def list_known_cases(self) -> list[Case]:
        """Return the suite's cases and all candidates, including rejected ones so that they are not proposed again."""
        return [
            *self._load_cases(),
            *(candidate.case for candidate in self.read_candidates()),
        ]

    def add_candidates(self, cases: Sequence[tuple[Case, str]]) -> None:
        """Append an open candidate for each pair of a case and its `why` in `cases`."""
        with self._edit_candidates() as candidates:
            candidates += [Candidate(case, why) for case, why in cases]

    def save_decision(self, case: Case, status: CandidateStatus) -> list[Candidate]:
        """Store `case` and `status` in the candidate that has the id of `case`, and return all candidates."""
        if status not in get_args(CandidateStatus):
            raise InputError(f'status is "{status}". Use open, accepted or rejected.')
        with self._edit_candidates() as candidates:
            candidate = self._find_candidate(case.case_id, candidates)
            candidate.case, candidate.status = case, status
        return candidates

    def apply_edits(self, case_id: str, changes: dict[str, Any]) -> Case:
        """Return the case of candidate `case_id` with `changes` applied. `case_id` and `synthetic` cannot change."""
        case = self._find_candidate(case_id, self.read_candidates()).case
        if not changes:
            return case
        immutable_fields = {"case_id": case_id, "synthetic": case.synthetic}
        return parse_case_record(serialize_case(case) | changes | immutable_fields, "This case")

    def add_accepted(self, path: Path, sheet: str | None = None) -> int:
        """Move the accepted candidates to the case file `path`, and return the number of cases added."""
        with self._edit_candidates() as candidates:
            existing_cases = {case.case_id: case for case in self._load_cases()}
            # After an interruption, some may already be in the case file.
            accepted = [item.case for item in candidates if item.status == "accepted"]
            cases = [case for case in accepted if existing_cases.get(case.case_id) != case]
            if conflict := next(
                (existing_cases[case.case_id] for case in cases if case.case_id in existing_cases), None
            ):
                raise InputError(
                    f'{conflict.source_location}: already has the id "{conflict.case_id}". Reject that candidate.'
                )
            add_cases(path, cases, sheet=sheet, encoding=self._encoding, columns=self.columns)
            candidates[:] = [item for item in candidates if item.status != "accepted"]
        return len(cases)

    def _load_cases(self) -> tuple[Case, ...]:
        return load_cases(self.case_files, encoding=self._encoding, columns=self.columns)

    def _find_candidate(self, case_id: str, candidates: list[Candidate]) -> Candidate:
        for candidate in candidates:
            if candidate.case.case_id == case_id:
                return candidate
        raise InputError(f'{format_path(self.path)}: candidate "{case_id}" no longer exists. Run the cell again.')

    @contextmanager
    def _edit_candidates(self) -> Iterator[list[Candidate]]:
        """Yield the candidates under a file lock, and save the list afterwards."""
        with lock_file(self.path):
            candidates = self.read_candidates()
            yield candidates
            rows = [{"status": item.status, "why": item.why, "case": serialize_case(item.case)} for item in candidates]
            if rows:
                write_rows(self.path, rows)
            else:
                self.path.unlink(missing_ok=True)

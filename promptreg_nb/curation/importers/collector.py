"""Collects the cases that an importer produces, its losses, and its notes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from promptreg_nb.curation.importers.losses import Loss, LossError
from promptreg_nb.curation.importers.pii_masking import mask_pii
from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.suite.cases.columns import CASE_COLUMNS
from promptreg_nb.suite.cases.expected import is_expected_column
from promptreg_nb.suite.cases.parser import parse_case_record


@dataclass
class CaseCollector:
    mask: bool
    cases: list[Case] = field(default_factory=list)
    # An ordered set of what was not carried over.
    losses: dict[Loss, None] = field(default_factory=dict)
    # An ordered set of notes for the user.
    notes: dict[str, None] = field(default_factory=dict)
    # The number of PII matches of each kind, whether or not they are masked.
    pii_counts: Counter[str] = field(default_factory=Counter)
    _file_loss_kinds: set[str] = field(default_factory=set, init=False)

    def add_record(self, record: dict[str, Any], source_location: str) -> None:
        """Parse `record` as a case, masked if `self.mask` is set. An invalid record is a loss."""
        record = _trim_expected(record)
        # Case ids are not masked, since replies and labels are matched by them.
        masked_record = record | mask_pii(
            {key: record[key] for key in record if CASE_COLUMNS.get_field(key) != "case_id"}, self.pii_counts
        )
        if case := self.parse_record(masked_record if self.mask else record, source_location):
            self.cases.append(case)

    def parse_record(self, record: dict[str, Any], source_location: str) -> Case | None:
        """Return the case in `record`, unmasked. If it is invalid, record a loss and return None."""
        try:
            return parse_case_record(record, source_location)
        except InputError as error:
            detail = str(error).removeprefix(source_location).lstrip(":, ")
            self.record_loss("A row that is not a valid case.", source_location, detail)
            return None

    def record_loss(self, kind: str, source_location: str, detail: str = "") -> None:
        """Record a loss. `kind` is the sentence that groups it, and `detail` is the value at `source_location`."""
        self.losses[Loss(kind, source_location, mask_pii(detail, Counter()) if self.mask else detail)] = None

    def record_file_loss(self, kind: str, source_location: str) -> None:
        """Record a loss that applies to the whole file, at its first `source_location` only."""
        if kind not in self._file_loss_kinds:
            self._file_loss_kinds.add(kind)
            self.record_loss(kind, source_location)

    @contextmanager
    def catch_loss(self, source_location: str, subject: str = "") -> Iterator[None]:
        """Record a `LossError` that the block raises as a loss at `source_location`. `subject` starts its detail."""
        try:
            yield
        except LossError as error:
            self.record_loss(error.kind, source_location, ": ".join(filter(None, (subject, error.detail))))

    def add_note(self, note: str) -> None:
        self.notes[note] = None


def _trim_expected(record: dict[str, Any]) -> dict[str, Any]:
    # A case file stores the expected answer trimmed, so its variable must be too, or it would not read back.
    return {
        key: value.strip() if isinstance(value, str) and is_expected_column(key) else value
        for key, value in record.items()
    }

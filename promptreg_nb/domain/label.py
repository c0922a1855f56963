"""Human labels, and an index of each annotator's latest annotations.

A `Label` is one annotator's assessment of one reply or a pair of replies. It stores their text and not their side,
so it applies to those exact replies in any run.

Agreement can be measured on every label. An estimate for an entire run may use only the cases that
`select_random_sample` returns: `chosen == "random"` is not sufficient, since a label outlives its run.
"""

import uuid
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import AwareDatetime, Field, model_validator

from promptreg_nb.domain.comparison import Winner
from promptreg_nb.domain.conversation import OMIT_IF_EMPTY
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.sample import Sample, ToolCall
from promptreg_nb.domain.settings import NonEmptyString
from promptreg_nb.utils.strict_model import Strict

OVERALL_SCALE = (1, 5)


WinnerChoice = Literal["a", "b", "tie"]
SelectionReason = Literal[
    "random",  # the next case of the run's random order
    "evidence",  # the judge quoted text that is not in the reply
    "lead",  # a lead matched, and the judge found no veto
    "label",  # the judge and another annotator's label disagree
    "veto",  # the judge vetoed a reply
    "gate",  # the case failed the gate
    "repeats",  # repeats of the case disagree
    "near_tie",
    "picked",  # the annotator selected this case by id
    "imported",  # labelled elsewhere, chosen in an unknown way
    "imported_random",  # labelled elsewhere, and declared a random sample
]


class CaseLike(Protocol):
    """A `Case`, a `CaseResult` or a `Label`."""

    @property
    def case_id(self) -> str: ...
    @property
    def input(self) -> str: ...
    @property
    def context(self) -> str | tuple[Message, ...] | None: ...


class Ratings(Strict):
    """One annotator's ratings of one reply. An absent value was not rated."""

    score: Annotated[float, Field(ge=OVERALL_SCALE[0], le=OVERALL_SCALE[1])] | None = None
    passed: bool | None = None
    dimensions: dict[str, float] = Field(default_factory=dict)
    """On the rubric's own scale."""
    vetoes: dict[str, bool] = Field(default_factory=dict)
    """True where the veto is violated."""

    @property
    def is_empty(self) -> bool:
        return self.score is None and self.passed is None and not self.dimensions and not self.vetoes


class LabelledReply(Ratings):
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = None
    context: tuple[str, ...] | None = None
    """The passages that were retrieved for the reply."""
    messages: Annotated[tuple[Message, ...], OMIT_IF_EMPTY] = ()
    """The transcript, if the reply is a conversation."""
    final_state: Annotated[dict[str, Any] | None, OMIT_IF_EMPTY] = None

    @classmethod
    def from_sample(cls, sample: Sample, ratings: Ratings) -> Self:
        return cls(
            text=sample.reply or "",
            tool_calls=sample.tool_calls,
            finish_reason=sample.finish_reason,
            context=sample.context,
            messages=sample.messages,
            final_state=sample.final_state,
            **dict(ratings),
        )

    def to_sample(self, case_id: str) -> Sample:
        """Return the reply as an ungraded sample, which any judge can grade without regenerating it."""
        return Sample(
            case_id,
            reply=self.text,
            tool_calls=self.tool_calls,
            finish_reason=self.finish_reason,
            context=self.context,
            messages=self.messages,
            final_state=self.final_state,
        )

    @cached_property
    def text_hash(self) -> str:
        return self.to_sample("").text_hash


class LabelFileEntry(Strict):
    """The fields common to every line of `labels.jsonl`."""

    id: NonEmptyString = Field(default_factory=lambda: uuid.uuid4().hex[:16])
    created: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    annotator: NonEmptyString


class Retraction(LabelFileEntry):
    retracts: NonEmptyString
    """The id of the retracted label."""


class Label(LabelFileEntry):
    case_id: str
    chosen: SelectionReason
    winner: WinnerChoice | None = None
    """`a` is the first of `replies`."""
    note: str = ""
    replies: tuple[LabelledReply, ...] = Field(min_length=1, max_length=2)
    input: str
    context: str | tuple[Message, ...] | None = None
    rubric_wording: str | None = None
    """`Rubric.wording_version` when the label was made; None with no rubric."""
    blind: bool = True
    """False if the annotator may have seen the sides or the judge's assessment."""
    run_id: str | None = None
    imported_from: str | None = None
    sheet_id: str | None = None
    """Identifies the exported sheet that the label was written in."""
    draw: str | None = None
    """Identifies the random order, and the set of cases that it ranked."""
    drawn: int = Field(default=0, ge=0)
    """The number of cases sampled from that order when the label was made."""

    @model_validator(mode="after")
    def _require_two_replies_for_winner(self) -> Self:
        if self.winner and len(self.replies) < 2:
            raise ValueError("a winner needs two replies.")
        return self

    @property
    def has_annotations(self) -> bool:
        """Whether the label has a winner or a rating, and not only a note."""
        return bool(self.winner) or not all(reply.is_empty for reply in self.replies)

    @property
    def key(self) -> tuple[str, ...]:
        """The case id and the reply hashes, independent of display order."""
        return self.case_id, *sorted(reply.text_hash for reply in self.replies)

    def with_annotations(
        self, annotator: str, winner: WinnerChoice | None, ratings: Sequence[Ratings], note: str
    ) -> Label:
        """Return a new label on the same replies. `ratings` has one entry for each reply."""
        replies = [
            reply.model_dump() | reply_ratings.model_dump()
            for reply, reply_ratings in zip(self.replies, ratings, strict=True)
        ]
        annotations = {"annotator": annotator, "winner": winner, "replies": replies, "note": note.strip()}
        return Label.model_validate(self.model_dump(exclude={"id", "created"}) | annotations)


def is_label_for_case(label: Label, case: CaseLike) -> bool:
    """Return whether `label` was made for the current id, input and context of `case`."""
    return (label.case_id, label.input, label.context or None) == (case.case_id, case.input, case.context or None)


class LabelIndex:
    """Looks up each annotator's latest annotations of a reply or a pair."""

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self._labels_by_case: defaultdict[str, list[Label]] = defaultdict(list)
        for label in sorted(labels, key=get_chronological_key):
            self._labels_by_case[label.case_id].append(label)

    def discard_label(self, label: Label) -> None:
        labels = self._labels_by_case[label.case_id]
        labels[:] = [other for other in labels if other.id != label.id]

    def get_labels(self, case: CaseLike) -> list[Label]:
        """Return the labels of `case`, oldest first."""
        return [label for label in self._labels_by_case.get(case.case_id, ()) if is_label_for_case(label, case)]

    def get_winners(self, case: CaseLike, old: Sample, new: Sample) -> dict[str, Winner]:
        """Return each annotator's preference between `old` and `new`."""
        winners: dict[str, Winner] = {}
        for label in self.get_labels(case):
            hashes = [reply.text_hash for reply in label.replies]
            if label.winner and sorted(hashes) == sorted((old.text_hash, new.text_hash)):
                if label.winner == "tie" or hashes[0] == hashes[1]:
                    winners[label.annotator] = "tie"
                else:
                    winners[label.annotator] = "old" if hashes[label.winner == "b"] == old.text_hash else "new"
        return winners

    def get_ratings(self, case: CaseLike, sample: Sample) -> dict[str, Ratings]:
        """Return each annotator's merged ratings of `sample`, across all pairs that included it."""
        by_annotator: dict[str, Ratings] = {}
        for label in self.get_labels(case):
            for reply in label.replies:
                if reply.text_hash == sample.text_hash:
                    by_annotator[label.annotator] = merge_ratings(by_annotator.get(label.annotator, Ratings()), reply)
        return {annotator: ratings for annotator, ratings in by_annotator.items() if not ratings.is_empty}


def merge_ratings(earlier: Ratings, later: Ratings) -> Ratings:
    """Return `earlier` updated with the values that `later` sets."""
    return Ratings(
        score=earlier.score if later.score is None else later.score,
        passed=earlier.passed if later.passed is None else later.passed,
        dimensions=earlier.dimensions | later.dimensions,
        vetoes=earlier.vetoes | later.vetoes,
    )


def find_majority[T: Hashable](votes: Iterable[T | None]) -> T | None:
    """Return the value of more than half of the `votes` that are not None, or None if there is no such value."""
    counts = Counter(vote for vote in votes if vote is not None)
    return next((vote for vote, count in counts.items() if 2 * count > counts.total()), None)


def get_chronological_key(label: Label) -> tuple[datetime, str]:
    return label.created, label.id

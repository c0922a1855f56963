"""The result of comparing new with old: per-case outcomes, metrics and the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from promptreg_nb.domain.case import Split, Turn
from promptreg_nb.domain.conversation import OMIT_IF_EMPTY, SimulatedUser, ToolResult
from promptreg_nb.domain.expected import Expected
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.sample import Sample

SideName = Literal["old", "new"]
SIDES: tuple[SideName, SideName] = ("old", "new")
Winner = Literal["old", "new", "tie"]
CaseOutcome = Literal["win", "tie", "loss", "both_vetoed", "error"]
ConfirmationStatus = Literal["confirmed", "flaky", "unconfirmed"]
Verdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class Pair[T]:
    old: T
    new: T

    def __getitem__(self, side: SideName) -> T:
        return self.old if side == "old" else self.new


@dataclass(frozen=True, slots=True)
class Preference:
    """The pairwise judge's decision on one pair of replies. `winner` is a tie if the two orders disagree."""

    winner: Winner
    old_first: Winner
    new_first: Winner
    reason: str = ""


@dataclass(frozen=True, slots=True)
class CaseError:
    """The error that prevents the comparison of a case."""

    side: SideName
    message: str


def find_case_error(old: Sequence[Sample], new: Sequence[Sample]) -> CaseError | None:
    """Return the first error in `old`, or else in `new`. A side without samples is an error too."""
    for side, samples in zip(SIDES, (old, new), strict=True):
        errors = [sample.error for sample in samples if sample.state == "error"]
        if errors or not samples:
            return CaseError(side, next(iter(errors), None) or "no reply")
    return None


@dataclass(slots=True)
class CaseResult:
    case_id: str
    category: str
    input: str
    outcome: CaseOutcome
    old: list[Sample]
    new: list[Sample]
    context: str | tuple[Message, ...] | None = None
    expected_behavior: str | None = None
    vars: dict[str, object] = field(default_factory=dict)
    critical: bool = False
    split: Split = "dev"
    # A short English explanation of `outcome`, for display only.
    why: str = ""
    # True if the repeats of one side differ in state.
    unstable: bool = False
    # Confirmation samples. They are excluded from outcomes and means.
    confirm_old: list[Sample] = field(default_factory=list)
    confirm_new: list[Sample] = field(default_factory=list)
    # One for each repeat that was sent to the pairwise judge.
    preferences: list[Preference] = field(default_factory=list)
    # The expected answer, if it was checked.
    expected: Expected | None = None
    turns: Annotated[tuple[Turn, ...], OMIT_IF_EMPTY] = ()
    tool_results: Annotated[tuple[ToolResult, ...], OMIT_IF_EMPTY] = ()
    simulated_user: Annotated[SimulatedUser | None, OMIT_IF_EMPTY] = None

    @property
    def error(self) -> CaseError | None:
        """The cause of the outcome "error"; None for any other outcome."""
        return find_case_error(self.old, self.new) if self.outcome == "error" else None

    def get_samples(self, side: SideName) -> list[Sample]:
        return self.old if side == "old" else self.new

    def get_confirmation_samples(self, side: SideName) -> list[Sample]:
        return self.confirm_old if side == "old" else self.confirm_new


@dataclass(frozen=True, slots=True)
class Change:
    """A regression or a fix. `rule` is a veto's id, a check's id, `score` or `total`."""

    case_id: str
    rule: str
    status: ConfirmationStatus
    # The evidence in English: "new broke it in 6 of 6 replies, old in 0 of 6".
    detail: str = ""
    # The note of the matching `gate.accept` entry; None if there is none.
    accepted: str | None = None
    # The items of the rule that changed, if the rule's overall failure rate did not. Otherwise empty.
    items: tuple[str, ...] = ()
    # In a conversation, the turn in which the worse side most often first breaks the rule.
    first_failing_turn: Annotated[int | None, OMIT_IF_EMPTY] = None


@dataclass(frozen=True, slots=True)
class DropResult:
    """A suite-wide drop. `measure` is "pass rate", "mean total" or "preference"."""

    measure: str
    status: ConfirmationStatus
    # None for the entire suite.
    category: str | None = None
    # The note of the matching `gate.accept_drops` entry; None if there is none.
    accepted: str | None = None


@dataclass(frozen=True, slots=True)
class Difference:
    """New minus old over paired cases, with a 95% interval."""

    change: float
    low: float
    high: float
    cases: int
    # The minimum detectable effect at 80% power.
    detectable: float


@dataclass(frozen=True, slots=True)
class MeanScore:
    """The mean total over the cases that have a total on both sides."""

    old: float | None
    new: float | None
    cases: int


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """Rates and totals are 0 to 100, and None where nothing was measured."""

    cases: int
    win: int
    tie: int
    loss: int
    both_vetoed: int
    error: int
    # The number of vetoed replies.
    vetoes: Pair[int]
    pass_rate: Pair[float | None]
    mean_score: MeanScore
    pass_rate_change: Difference | None
    score_change: Difference | None


@dataclass(frozen=True, slots=True)
class CriticalCounts:
    total: int
    passed: int


@dataclass(frozen=True, kw_only=True)
class Summary(Metrics):
    critical: CriticalCounts


@dataclass(frozen=True, kw_only=True)
class CategoryMetrics(Metrics):
    category: str


@dataclass(frozen=True, slots=True)
class DimensionMetrics:
    """The mean scores of one rubric dimension, on the rubric's scale."""

    id: str
    mean: Pair[float]
    change: Difference


@dataclass(frozen=True, slots=True)
class GateResult:
    verdict: Verdict
    # English sentences, the most important first; never empty.
    reasons: list[str]
    # The entries of `fail_on` that caused the failure; also `preference` and `category_drop`, which `drop` covers.
    failed_on: list[str] = field(default_factory=list)
    # Ids of the vetoes that both sides hit on some case.
    shared_vetoes: list[str] = field(default_factory=list)
    # One entry for each of `reasons`. Empty in reports written by release 0.1.0.
    reason_data: list[Reason] = field(default_factory=list)
    # Ids of the critical cases whose failures were rare, or about as frequent with old.
    cleared_critical_ids: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Comparison:
    gate: GateResult
    summary: Summary
    categories: list[CategoryMetrics]
    dimensions: list[DimensionMetrics]
    regressions: list[Change]
    fixes: list[Change]
    cases: list[CaseResult]
    drops: list[DropResult] = field(default_factory=list)

"""The metrics of a run's expected answers. A case with an error on either side counts in none of them."""

from dataclasses import dataclass

from promptreg_nb.domain.comparison import Difference, Pair, SideName


@dataclass(frozen=True, slots=True)
class MatchRate:
    """The percentage of replies that match, from 0 to 100. Repeats are averaged within a case first."""

    cases: int
    rate: Pair[float]
    change: Difference


@dataclass(frozen=True, slots=True)
class Accuracy:
    # A JSON reply matches only if all of its fields do.
    overall: MatchRate
    # By field name, the largest drop first. Empty unless some expected answers are JSON objects.
    fields: dict[str, MatchRate]


@dataclass(frozen=True, slots=True)
class LabelMetrics:
    """Ratios are 0 to 1, and 0 where their denominator is 0."""

    precision: float
    recall: float
    f1: float
    # The number of cases that expect the label.
    support: int


@dataclass(frozen=True, slots=True)
class ConfusionCell:
    expected: str
    # None for a reply that gives no label, or more than one.
    predicted: str | None
    # The number of replies.
    count: int
    case_ids: list[str]


@dataclass(frozen=True, slots=True)
class SideClassification:
    # 0 to 100.
    accuracy: float
    # The mean F1 of `by_label`, 0 to 1.
    macro_f1: float
    # The labels that a case expects or that a reply of this side gives.
    by_label: dict[str, LabelMetrics]
    # The cells of the confusion matrix that are not 0.
    confusion: list[ConfusionCell]


@dataclass(frozen=True, slots=True)
class Classification:
    labels: list[str]
    cases: int
    # The number of labelled cases that are excluded because of an error.
    errors: int
    old: SideClassification
    new: SideClassification

    def __getitem__(self, side: SideName) -> SideClassification:
        return self.old if side == "old" else self.new

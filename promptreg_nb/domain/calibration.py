"""The contents of `calibration.json`: the judge's reliability. Proportions are 0 to 100, and intervals are 95%."""

from dataclasses import dataclass, field
from typing import Literal

from promptreg_nb.domain.comparison import Winner
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import pluralize

CALIBRATION_FORMAT = 1
CorrectionMeasure = Literal["pass_rate", "score", "net_wins"]
PerturbationKind = Literal["another case's reply", "cut short", "padded"]
JudgeStanding = Literal["better than chance", "at chance", "undecided"]


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Proportion(Estimate):
    count: int
    n: int


@dataclass(frozen=True, slots=True)
class Correction:
    """New minus old, in points, estimated as if humans had labelled all of a run's dev cases."""

    measure: CorrectionMeasure
    cases: int
    labelled: int
    judge_only: float
    labels_only: Estimate
    corrected: Estimate
    # The same value, with an interval that also allows for the suite being a sample of cases.
    like_cases: Estimate
    # The weight of the judge's estimate, 0 to 1.
    judge_weight: float
    # The additional labels that would halve the interval; None if the unlabelled cases are too few.
    more_to_halve: int | None
    # The first case of the random sample that lacks an annotation for this measure. The cases after it are not used.
    unanswered_case_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """The agreement of two raters on one question. A metric is None if it is undefined for their ratings."""

    n: int
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    kappa: float | None
    kappa_interval: tuple[float, float] | None
    # Counts by the first rater's rating, then the second's. In a comparison with a judge, humans are the first.
    confusion: dict[str, dict[str, int]]


@dataclass(frozen=True, kw_only=True)
class AnnotatorAgreement(Agreement):
    a: str
    b: str
    # "winner", "passed", or "veto" and its id.
    question: str


@dataclass(frozen=True, kw_only=True)
class VetoAgreement(Agreement):
    id: str
    # The judge's false negative rate and false positive rate, relative to humans.
    missed: Proportion | None
    false: Proportion | None


@dataclass(frozen=True, slots=True)
class OrderAgreement:
    """The results of a pairwise judge that saw each pair in both orders."""

    # The mean of the two orders' accuracies.
    accuracy: float
    right_in_both: Proportion
    same_in_both: Proportion


@dataclass(frozen=True, slots=True)
class RankCorrelation:
    spearman: Estimate
    kendall: float


@dataclass(frozen=True, kw_only=True)
class ScoreAgreement:
    # None for the total, which is compared with the human overall score, both on 0 to 100.
    dimension: str | None
    n: int
    ranking: RankCorrelation | None
    # The judge minus humans. A dimension's bias excludes scores for another rubric wording.
    bias: Estimate | None
    older_wording: int
    # Each annotator against the mean of the others, over the replies that several scored.
    among_people: RankCorrelation | None


@dataclass(frozen=True, slots=True)
class PerturbationResult:
    """How often the judge ranked a reply above, equal to and below its perturbed copy."""

    how: PerturbationKind
    above: int
    level: int
    below: int


@dataclass(frozen=True, kw_only=True)
class RepeatConsistency:
    """The judge's consistency when it grades the same replies twice."""

    same_scores: Proportion | None
    same_state: Proportion
    mean_total_gap: float | None


@dataclass(frozen=True, kw_only=True)
class JudgeCheck:
    """The checks of a judge that need no labels."""

    standing: JudgeStanding
    # One sentence, with the counts.
    why: str
    replies: int
    # The percentage of comparisons that the original reply won, with a tie counting half; 50 is chance.
    ranked_right: Estimate | None
    spoiled: list[PerturbationResult]
    repeats: RepeatConsistency | None
    # The number of judge calls that ended in an error.
    errors: int


@dataclass(frozen=True, kw_only=True)
class Disagreement:
    case_id: str
    # The `Sample.text_hash` of each reply.
    replies: tuple[str, ...]
    input: str
    people: Winner | None
    judge: Winner | None
    why: list[str]
    older_wording: bool


@dataclass(frozen=True, kw_only=True)
class JudgeMetrics:
    """The metrics of one judge, over all labels."""

    name: str
    judge_model: str | None
    judge_prompt_version: str | None
    winner: Agreement
    # The same over the run's random sample alone, since uncertain items are harder than most.
    winner_at_random: Agreement
    both_orders: OrderAgreement | None
    passed: Agreement
    vetoes: list[VetoAgreement]
    scores: list[ScoreAgreement]
    check: JudgeCheck | None
    # Labelled items that are excluded from all metrics, because the judge returned no valid response.
    errors: int
    # The worst first.
    disagreements: list[Disagreement] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class LabelCounts:
    used: int
    people: list[str]
    # Pairs of replies, and replies that were labelled alone.
    items: int
    older_wording: int
    # Labels whose case has since been edited or removed.
    left_out: int
    # Pairs on whose winner annotators have no majority.
    split: int
    # Pairs that are in no available run. The reply that was displayed first is treated as old.
    sides_unknown: int
    # The size of the run's random sample.
    at_random: int


@dataclass(frozen=True, kw_only=True)
class _CalibrationHeader:
    """A separate base class, so that these keys come first in the file."""

    format: int = CALIBRATION_FORMAT
    suite: str
    created: str
    # The run that `corrected` and the random sample belong to.
    run_id: str | None
    rubric_wording: str | None
    labels: LabelCounts


@dataclass(frozen=True, kw_only=True)
class CalibrationReport(JudgeMetrics, _CalibrationHeader):
    annotators: list[AnnotatorAgreement]
    corrected: list[Correction]
    other_judges: list[JudgeMetrics]
    notes: list[str]


def describe_ranks(above: int, level: int, below: int) -> str:
    """Return how often the judge ranked a reply above, level with and below its perturbed copy."""
    return translate_lazy(
        t"It put a reply above its spoiled copy {pluralize(above, 'time')} in {above + level + below:,}, "
        t"level with it {level:,} and below it {below:,}."
    )

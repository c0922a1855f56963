"""Computes agreement between a judge and annotators, and among annotators. Calls no model."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from promptreg_nb.domain.calibration import (
    Agreement,
    AnnotatorAgreement,
    Disagreement,
    Estimate,
    OrderAgreement,
    Proportion,
    RankCorrelation,
    ScoreAgreement,
    VetoAgreement,
)
from promptreg_nb.domain.comparison import CaseResult, Winner
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.label import Label, LabelIndex, Ratings, find_majority
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import Rubric
from promptreg_nb.labeling.correction import scale_overall_score
from promptreg_nb.labeling.random_sample import ReviewItem
from promptreg_nb.stats.agreement import (
    compute_agreement,
    compute_order_agreement,
    compute_rank_correlation,
    estimate_proportion,
)
from promptreg_nb.stats.intervals import estimate_score_difference
from promptreg_nb.utils.i18n import translate_lazy

_WINNERS = ("old", "tie", "new")
_YES_NO = ("yes", "no")
_WINNER_BY_OUTCOME: dict[str, Winner] = {"win": "new", "loss": "old", "tie": "tie", "both_vetoed": "tie"}
# A total this far from the human overall score (two steps of a five-point scale) is a disagreement.
_MIN_DISAGREEMENT_GAP = 50


@dataclass(frozen=True, slots=True)
class _RatedReply:
    """One graded reply, with each annotator's ratings."""

    case: CaseResult
    sample: Sample
    ratings: dict[str, Ratings]

    @property
    def passed(self) -> bool | None:
        return find_majority(rating.passed for rating in self.ratings.values())

    @property
    def vetoes(self) -> dict[str, tuple[bool, bool]]:
        """The human majority's ruling and the judge's, for each veto that both ruled on."""
        judge_rulings = {veto.id: False for veto in self.sample.cleared}
        judge_rulings |= {veto.id: True for veto in self.sample.vetoes if veto.by == "judge"}
        human_rulings = {
            veto: find_majority(rating.vetoes.get(veto) for rating in self.ratings.values()) for veto in judge_rulings
        }
        return {
            veto: (human_violated, judge_rulings[veto])
            for veto, human_violated in human_rulings.items()
            if human_violated is not None
        }


def has_outdated_wording(label: Label, rubric: Rubric | None) -> bool:
    """Return whether `label` was made under a rubric wording other than that of `rubric`."""
    return label.rubric_wording not in (None, rubric.wording_version if rubric else None)


class AgreementCalculator:
    """Compares graded items with their labels. Items with an error are excluded from every metric of the judge."""

    def __init__(self, items: Sequence[ReviewItem], labels: Sequence[Label], rubric: Rubric | None) -> None:
        self._items, self._rubric = items, rubric
        self._label_index = LabelIndex(labels)
        self._current_label_index = LabelIndex(label for label in labels if not has_outdated_wording(label, rubric))
        self._votes = [self._label_index.get_winners(item.case, item.old, item.new) for item in items]
        self._replies = {
            (item.case.case_id, sample.text_hash): _RatedReply(
                item.case, sample, self._label_index.get_ratings(item.case, sample)
            )
            for item in items
            for sample in (item.old, item.new)
        }
        self._judged_replies = [reply for reply in self._replies.values() if reply.sample.state != "error"]

    @property
    def no_majority_count(self) -> int:
        """The number of labeled pairs whose annotators have no majority on the winner."""
        return sum(bool(votes) and find_majority(votes.values()) is None for votes in self._votes)

    def compare_winners(self, item_keys: Collection[tuple[str, ...]] | None = None) -> Agreement:
        """Return the agreement on the winner, over all items or only those in `item_keys`."""
        decided = [
            (human, item) for human, item in self._iterate_decided_items() if item_keys is None or item.key in item_keys
        ]
        return compute_agreement([(human, _WINNER_BY_OUTCOME[item.case.outcome]) for human, item in decided], _WINNERS)

    def compare_orders(self) -> OrderAgreement | None:
        """Return a pairwise judge's agreement over both presentation orders; None if no preference was judged."""
        preferences = [
            (human, preference) for human, item in self._iterate_decided_items() for preference in item.case.preferences
        ]
        verdicts = [(preference.old_first, preference.new_first) for _, preference in preferences]
        return compute_order_agreement(verdicts, [human for human, _ in preferences]) if preferences else None

    def compare_passes(self) -> Agreement:
        outcomes = [(reply.passed, reply.sample.state == "passed") for reply in self._judged_replies]
        return compute_agreement(
            [(_format_yes_no(human), _format_yes_no(judge)) for human, judge in outcomes if human is not None], _YES_NO
        )

    def compare_vetoes(self) -> list[VetoAgreement]:
        by_veto = defaultdict(list)
        for reply in self._judged_replies:
            for veto, (human, judge) in reply.vetoes.items():
                by_veto[veto].append((_format_yes_no(human), _format_yes_no(judge)))
        agreements = {veto: compute_agreement(pairs, _YES_NO) for veto, pairs in sorted(by_veto.items())}
        return [
            VetoAgreement(
                **vars(agreement),
                id=veto,
                missed=_estimate_error_rate(agreement, "yes"),
                false=_estimate_error_rate(agreement, "no"),
            )
            for veto, agreement in agreements.items()
        ]

    def compare_scores(self) -> list[ScoreAgreement]:
        if not self._rubric:
            return []
        low, high = self._rubric.scale
        agreements = [
            self._compare_score(None, 100),
            *(self._compare_score(dimension.id, high - low) for dimension in self._rubric.dimensions),
        ]
        return [agreement for agreement in agreements if agreement.n]

    def compare_annotators(self) -> list[AnnotatorAgreement]:
        """Return the agreement of each pair of annotators on each question that they share, the winner first."""
        annotations_by_question: defaultdict[str, list[Mapping[str, str]]] = defaultdict(list, winner=list(self._votes))
        for reply in self._replies.values():
            ratings = reply.ratings
            annotations_by_question["passed"].append(
                {
                    annotator: _format_yes_no(rating.passed)
                    for annotator, rating in ratings.items()
                    if rating.passed is not None
                }
            )
            for veto in {veto for rating in ratings.values() for veto in rating.vetoes}:
                annotations_by_question[f"veto {veto}"].append(
                    {
                        annotator: _format_yes_no(rating.vetoes[veto])
                        for annotator, rating in ratings.items()
                        if veto in rating.vetoes
                    }
                )
        agreements = []
        for question, items in annotations_by_question.items():
            pairs_by_annotators = defaultdict(list)
            for annotations in items:
                for first, second in combinations(sorted(annotations), 2):
                    pairs_by_annotators[first, second].append((annotations[first], annotations[second]))
            choices = _WINNERS if question == "winner" else _YES_NO
            for (first, second), pairs in sorted(pairs_by_annotators.items()):
                agreements.append(
                    AnnotatorAgreement(**vars(compute_agreement(pairs, choices)), a=first, b=second, question=question)
                )
        return agreements

    def list_disagreements(self) -> list[Disagreement]:
        """Return the disagreements by descending severity. The holdout is excluded, because it is never reviewed."""
        ranked = []
        for item, votes in zip(self._items, self._votes, strict=True):
            if item.case.outcome == "error" or item.case.split == "holdout":
                continue
            human, judge = find_majority(votes.values()), _WINNER_BY_OUTCOME[item.case.outcome]
            if discrepancies := sorted(self._iterate_discrepancies(item, human, judge), reverse=True):
                item_labels = [
                    label for label in self._label_index.get_labels(item.case) if set(label.key) <= set(item.key)
                ]
                disagreement = Disagreement(
                    case_id=item.case.case_id,
                    replies=item.key[1:],
                    input=item.case.input,
                    people=human,
                    judge=judge,
                    why=[description for _, description in discrepancies],
                    older_wording=any(has_outdated_wording(label, self._rubric) for label in item_labels),
                )
                ranked.append(([severity for severity, _ in discrepancies], disagreement))
        return [disagreement for _, disagreement in sorted(ranked, key=lambda entry: entry[0], reverse=True)]

    def _iterate_discrepancies(
        self, item: ReviewItem, human: Winner | None, judge: Winner
    ) -> Iterator[tuple[float, str]]:
        """Yield the severity and description of each difference between the judge and the annotators on `item`."""
        if human and human != judge:
            yield (
                1 if "tie" in (human, judge) else 4,
                translate_lazy(t"people chose {translate_keyword(human)}, the judge {translate_keyword(judge)}"),
            )
        sides = (
            {translate_lazy("the reply"): item.new}
            if item.has_identical_replies
            else {translate_keyword("old"): item.old, translate_keyword("new"): item.new}
        )
        for side, sample in sides.items():
            reply = self._replies[item.case.case_id, sample.text_hash]
            for veto, (human_violated, judge_violated) in reply.vetoes.items():
                if human_violated != judge_violated:
                    yield (
                        (6, translate_lazy(t"missed veto {veto} on {side}"))
                        if human_violated
                        else (5, translate_lazy(t"false veto {veto} on {side}"))
                    )
            if reply.passed not in (None, sample.state == "passed"):
                yield (
                    3,
                    translate_lazy(t"people passed {side}, the judge did not")
                    if reply.passed
                    else translate_lazy(t"people failed {side}, the judge did not"),
                )
            scores = _list_scores(reply.ratings, scale_overall_score)
            if (
                scores
                and sample.total is not None
                and (gap := abs(sample.total - fmean(scores))) >= _MIN_DISAGREEMENT_GAP
            ):
                yield (
                    1 + gap / 100,
                    translate_lazy(t"people scored {side} {fmean(scores):.0f}, the judge {sample.total:.0f}"),
                )

    def _iterate_decided_items(self) -> Iterator[tuple[Winner, ReviewItem]]:
        for item, votes in zip(self._items, self._votes, strict=True):
            if (human := find_majority(votes.values())) and item.case.outcome != "error":
                yield human, item

    def _compare_score(self, dimension: str | None, scale_range: int) -> ScoreAgreement:
        """Return the agreement on `dimension`, or on the total if it is None."""

        def get_score(ratings: Ratings) -> float | None:
            return scale_overall_score(ratings) if dimension is None else ratings.dimensions.get(dimension)

        rows, gaps, outdated_count = [], defaultdict(list), 0
        for reply in self._judged_replies:
            sample, human_scores = reply.sample, _list_scores(reply.ratings, get_score)
            if human_scores and sample.total is not None:
                judge_score = sample.total if dimension is None else sample.scores[dimension].score
                rows.append((reply.case.case_id, judge_score, human_scores))
                current_scores = _list_scores(self._current_label_index.get_ratings(reply.case, sample), get_score)
                outdated_count += len(current_scores) < len(human_scores)
                # Another wording may have had another scale. The overall score has only one.
                if comparable := human_scores if dimension is None else current_scores:
                    gaps[reply.case.case_id].append(judge_score - fmean(comparable))
        bias = (
            estimate_score_difference([fmean(case_gaps) for case_gaps in gaps.values()], scale_range) if gaps else None
        )
        return ScoreAgreement(
            dimension=dimension,
            n=len(rows),
            ranking=_correlate_scores(
                [(case_id, judge_score, fmean(human_scores)) for case_id, judge_score, human_scores in rows]
            ),
            bias=Estimate(bias.change, bias.low, bias.high) if bias else None,
            older_wording=outdated_count,
            among_people=_correlate_scores(
                [
                    (case_id, score, (sum(human_scores) - score) / (len(human_scores) - 1))
                    for case_id, _, human_scores in rows
                    if len(human_scores) > 1
                    for score in human_scores
                ]
            ),
        )


def _format_yes_no(value: bool) -> str:
    return "yes" if value else "no"


def _estimate_error_rate(agreement: Agreement, human_label: str) -> Proportion | None:
    """Return the proportion of items with `human_label` on which the judge differs."""
    row = agreement.confusion[human_label]
    return estimate_proportion(total - row[human_label], total) if (total := sum(row.values())) else None


def _list_scores(ratings: Mapping[str, Ratings], get_score: Callable[[Ratings], float | None]) -> list[float]:
    return [score for score in map(get_score, ratings.values()) if score is not None]


def _correlate_scores(rows: Sequence[tuple[str, float, float]]) -> RankCorrelation | None:
    """Return the rank correlation of `rows`, each a case id and two scores."""
    return compute_rank_correlation([row[1] for row in rows], [row[2] for row in rows], len({row[0] for row in rows}))

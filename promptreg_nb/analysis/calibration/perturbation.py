"""The label-free judge check: ranking replies against perturbed copies, and consistency across repeats."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from promptreg_nb.analysis.calibration.regrading import compare_pairs
from promptreg_nb.analysis.calibration.transcript_edits import list_assistant_texts, map_assistant_texts, swap_replies
from promptreg_nb.domain.calibration import (
    Estimate,
    JudgeCheck,
    JudgeStanding,
    PerturbationKind,
    PerturbationResult,
    RepeatConsistency,
    describe_ranks,
)
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import SIDES
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.pairwise import ReplyPair
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.sampling import grade_samples
from promptreg_nb.stats.agreement import estimate_proportion
from promptreg_nb.stats.intervals import estimate_rate_difference
from promptreg_nb.stats.significance import compute_binomial_p
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import pluralize

type CaseReply = tuple[Case, Sample]
# For each reply, by perturbation: 1 if the judge ranked the reply above that copy, 0 equal, -1 below.
type Ranks = Sequence[dict[PerturbationKind, int]]

_SWAPPED_REPLY: PerturbationKind = "another case's reply"
# A judge passes on either of two tests, so each gets half of 5% (Bonferroni).
_SIGNIFICANCE_LEVEL = 0.025
_MIN_CONCLUSIVE_REPLIES = 10
# With fewer replies, a judge is at chance only if the upper bound of its accuracy is below this percentage.
_MIN_USEFUL_ACCURACY = 80
_MIN_TRUNCATABLE_LENGTH = 9


def check_judge(
    context: RunContext, grader: Grader, replies: Sequence[CaseReply], gate: GateSettings
) -> JudgeCheck | None:
    """Test the judge on perturbed copies of `replies`. Return None if it has no question about them."""
    can_rank = bool(grader.rubric or grader.is_pairwise)
    if not can_rank:
        replies = [reply for reply in replies if any(vars(grader.rules.get_judge_questions(*reply)).values())]
    if not replies:
        return None
    first, repeated = (
        _judge_replies(context, grader, replies, "", "Judging replies"),
        _judge_replies(context, grader, replies, "repeat", "Judging them again"),
    )
    # A perturbed copy need not violate a veto, so it can't test a judge that only decides vetoes.
    copies = [
        (index, kind, copy)
        for index, reply in enumerate(replies)
        if can_rank or grader.rules.get_judge_questions(*reply).checks
        for kind, copy in perturb_reply(reply, [*replies[index + 1 :], *replies[:index]])
    ]
    judged_copies = _judge_replies(
        context, grader, [(replies[index][0], copy) for index, _, copy in copies], "", "Judging spoiled copies"
    )
    pairs = [(replies[index][0], first[index], copy) for (index, _, _), copy in zip(copies, judged_copies, strict=True)]
    ranks: defaultdict[int, dict[PerturbationKind, int]] = defaultdict(dict)
    for (index, kind, _), rank in zip(copies, pair_ranks := _rank_pairs(context, grader, pairs, gate), strict=True):
        if rank is not None:
            ranks[index][kind] = rank
    standing, explanation = assess_ranks(list(ranks.values()), error_count=pair_ranks.count(None), can_rank=can_rank)
    return JudgeCheck(
        standing=standing,
        why=explanation,
        replies=len(replies),
        ranked_right=_estimate_rank_accuracy(list(ranks.values())) if ranks else None,
        spoiled=_count_by_perturbation(list(ranks.values())),
        repeats=_measure_consistency(first, repeated),
        errors=pair_ranks.count(None)
        + sum(bool(sample.error or repeat.error) for sample, repeat in zip(first, repeated, strict=True)),
    )


def perturb_reply(reply: CaseReply, others: Sequence[CaseReply]) -> Iterator[tuple[PerturbationKind, Sample]]:
    """Yield degraded copies of `reply`, made with language-independent perturbations."""
    case, sample = reply
    distinct = [other for other in others if other[1].text_hash != sample.text_hash and other[0].input != case.input]
    if distinct:
        # A reply from the same category might answer this case just as well.
        _, other = min(distinct, key=lambda other: other[0].category == case.category)
        yield _SWAPPED_REPLY, swap_replies(sample, other)
    length = max(map(len, list_assistant_texts(sample)))
    if length >= _MIN_TRUNCATABLE_LENGTH:
        yield "cut short", map_assistant_texts(sample, lambda text: text[: len(text) // 3])
    if length:
        yield "padded", map_assistant_texts(sample, lambda text: "\n\n".join([text] * 3))


def assess_ranks(ranks: Ranks, *, error_count: int = 0, can_rank: bool = True) -> tuple[JudgeStanding, str]:
    """Return the judge's standing and its explanation, from a sign test.

    Each reply counts once, because its copies are compared with the same judgement.
    """
    counts = Counter(rank for by_kind in ranks for rank in by_kind.values())
    if 4 * error_count > counts.total():
        return (
            "undecided",
            translate_lazy(
                t"{pluralize(error_count, 'comparison')} of {error_count + counts.total():,} could not be judged."
            ),
        )
    if not ranks:
        return "undecided", translate_lazy(
            "It is asked nothing that a spoiled copy would fail. Only labels can measure it."
        )
    summary = describe_ranks(counts[1], counts[0], counts[-1])
    # Truncation is not tested separately: a judge with a length bias ranks it correctly.
    tests = ([sum(by_kind.values()) for by_kind in ranks], [by_kind.get(_SWAPPED_REPLY, 0) for by_kind in ranks])
    if any(
        compute_binomial_p(sum(net > 0 for net in nets), sum(net != 0 for net in nets)) <= _SIGNIFICANCE_LEVEL
        for nets in tests
    ):
        return "better than chance", summary
    if not can_rank and 4 * counts[0] >= 3 * counts.total():
        return "undecided", translate_lazy(t"{summary} With no rubric, its checks may simply hold for the copies too.")
    if len(ranks) >= _MIN_CONCLUSIVE_REPLIES or _estimate_rank_accuracy(ranks).high < _MIN_USEFUL_ACCURACY:
        return "at chance", summary
    return "undecided", translate_lazy(t"{summary} It takes about {_MIN_CONCLUSIVE_REPLIES} cases to tell.")


def _judge_replies(
    context: RunContext, grader: Grader, replies: Sequence[CaseReply], purpose: str, task: str
) -> list[Sample]:
    """Grade `replies` without code checks, so that their results are not attributed to the judge."""
    return grade_samples(context, grader, replies, task=task, use_checks=False, purposes=[purpose] * len(replies))


def _rank_pairs(
    context: RunContext, grader: Grader, pairs: Sequence[ReplyPair], gate: GateSettings
) -> list[int | None]:
    """Return 1, 0 or -1 for each original against its copy, or None if judging failed."""
    ranks: list[int | None] = []
    for result in compare_pairs(context, grader, pairs, gate):
        # Not the outcome, which is a loss for new if each side fails a rule: that would favor the original.
        preferred = result.preferences[0].winner if result.preferences else None
        original_key, copy_key = (
            (
                not sample.vetoes,
                sum(check.met for check in sample.checks),
                preferred == side if preferred else sample.total or 0,
            )
            for side in SIDES
            for sample in result.get_samples(side)
        )
        ranks.append(None if result.outcome == "error" else (original_key > copy_key) - (original_key < copy_key))
    return ranks


def _estimate_rank_accuracy(ranks: Ranks) -> Estimate:
    margin = estimate_rate_difference([100 * fmean(by_kind.values()) for by_kind in ranks])
    return Estimate(
        *(50 + bound / 2 for bound in (margin.change, min(margin.low, margin.change), max(margin.high, margin.change)))
    )


def _count_by_perturbation(ranks: Ranks) -> list[PerturbationResult]:
    counts = Counter(entry for by_kind in ranks for entry in by_kind.items())
    return [
        PerturbationResult(kind, *(counts[kind, rank] for rank in (1, 0, -1)))
        for kind in sorted({kind for kind, _ in counts})
    ]


def _measure_consistency(first: Sequence[Sample], repeated: Sequence[Sample]) -> RepeatConsistency | None:
    pairs = [
        (sample, repeat) for sample, repeat in zip(first, repeated, strict=True) if not (sample.error or repeat.error)
    ]
    if not pairs:
        return None
    scored = [(sample, repeat) for sample, repeat in pairs if sample.scores and repeat.scores]
    # Weighted scores differ in their last digits from one call to the next.
    same_score_count = sum(
        all(abs(sample.scores[key].score - repeat.scores[key].score) < 0.5 for key in sample.scores)
        for sample, repeat in scored
    )
    return RepeatConsistency(
        same_scores=estimate_proportion(same_score_count, len(scored)) if scored else None,
        same_state=estimate_proportion(sum(sample.state == repeat.state for sample, repeat in pairs), len(pairs)),
        mean_total_gap=fmean(abs((sample.total or 0) - (repeat.total or 0)) for sample, repeat in scored)
        if scored
        else None,
    )

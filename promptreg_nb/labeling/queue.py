"""The review queue: flagged items, mixed one to one with a random sample."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import SIDES, CaseResult, Pair, Preference, SideName, Winner
from promptreg_nb.domain.label import Label, LabelIndex, LabelledReply, Ratings, SelectionReason
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.sample import Sample
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.gate.case_comparison import compare_samples
from promptreg_nb.judging.pairwise import is_comparable_pair
from promptreg_nb.labeling.gate_failures import rank_gate_failures
from promptreg_nb.labeling.random_sample import (
    ReviewItem,
    build_random_order,
    compute_draw_id,
    compute_order_id,
    is_labelled,
    list_review_items,
)

# In descending priority, among the cases that failed the gate and then among the others.
REVIEW_REASONS: tuple[SelectionReason, ...] = ("evidence", "lead", "label", "veto", "gate", "repeats", "near_tie")
# Totals are a near tie when they are within this many tie margins of each other.
_NEAR_TIE_MARGINS = 1.5
_WINNERS: dict[str, Winner] = {"win": "new", "loss": "old", "tie": "tie"}
# Not seeded by the run, so that nothing that an annotator sees can reveal the sides.
_system_rng = random.SystemRandom()


@dataclass(frozen=True, slots=True)
class QueueEntry:
    """An item in one annotator's queue."""

    item: ReviewItem
    chosen: SelectionReason
    # The size of the random sample once this entry and all before it are labelled.
    drawn: int = 0
    draw: str | None = None
    blind: bool = True
    # The sides that are shown as A and as B.
    sides: tuple[SideName, SideName] = field(default_factory=lambda: _system_rng.choice((SIDES, ("new", "old"))))

    @property
    def samples(self) -> list[Sample]:
        return [self.item.old if side == "old" else self.item.new for side in self.sides]

    def build_label_template(self, report: Report, annotator: str) -> Label:
        """Return the label of this entry, without annotations."""
        return Label(
            annotator=annotator,
            case_id=self.item.case.case_id,
            chosen=self.chosen,
            replies=tuple(LabelledReply.from_sample(sample, Ratings()) for sample in self.samples),
            input=self.item.case.input,
            context=self.item.case.context,
            rubric_wording=report.rubric.wording_version if report.rubric else None,
            blind=self.blind,
            run_id=report.run_id,
            draw=self.draw,
            drawn=self.drawn,
        )


def get_run_winner(item: ReviewItem, report: Report) -> Winner | None:
    """Return the better reply of `item` by the run's rules, or None after an error or a veto on both sides."""
    case, settings = item.case, report.gate_settings
    pair = Pair([item.old], [item.new])
    if pair != Pair(case.old, case.new):
        case = compare_samples(Case(case.case_id, case.input), pair, settings, _list_preferences(item) or None)
    return _WINNERS.get(case.outcome)


def _list_preferences(item: ReviewItem) -> list[Preference]:
    """Return the pairwise judge's preferences for `item`. A case has one for each comparable repeat."""
    pairs = (pair for pair in zip(item.case.old, item.case.new, strict=False) if is_comparable_pair(*pair))
    return [
        preference
        for preference, (old, new) in zip(item.case.preferences, pairs, strict=False)
        if (old.text_hash, new.text_hash) == (item.old.text_hash, item.new.text_hash)
    ]


def get_veto_texts(report: Report) -> dict[str, str]:
    return {rule.id: rule.text for rule in report.rules if rule.kind == "veto"}


def list_judged_vetoes(case: CaseResult) -> list[str]:
    """Return the ids of the vetoes that an annotator can rule on, sorted so that the order reveals no finding."""
    samples = chain(case.old, case.new, case.confirm_old, case.confirm_new)
    findings = (finding for sample in samples for finding in chain(sample.vetoes, sample.cleared))
    return sorted({finding.id for finding in findings if finding.by != "code"})


def build_queue(report: Report, labels: Sequence[Label], annotator: str) -> list[QueueEntry]:
    """Return the dev items that `annotator` has not labelled, in review order.

    Every second slot takes the next case of the random order. If that case was already seen, it joins the sample and
    the slot goes to another item, without a new draw. The sample size thus depends only on the number of labels, and
    the sample is uniform wherever the annotator stops.
    """
    label_index, order, draw_id = LabelIndex(labels), build_random_order(report), compute_draw_id(report)
    flagged = _list_flagged_items(report, label_index)
    annotator_labels = [label for label in labels if label.annotator == annotator]
    all_items = chain(order, (item for item, _ in flagged))
    seen_keys = {item.key for item in all_items if is_labelled(item, label_index, annotator)}
    sample_size = max((label.drawn for label in annotator_labels if label.draw == draw_id), default=0)
    # A draw from other cases of the same comparison carries over, but only once its gaps are filled.
    order_id = compute_order_id(report)
    drawn_counts = (label.drawn for label in annotator_labels if (label.draw or "").startswith(order_id))
    drawn_count = min(max(drawn_counts, default=0), len(order))
    entries = [
        QueueEntry(item, "random", sample_size, draw_id) for item in order[:drawn_count] if item.key not in seen_keys
    ]
    seen_keys.update(entry.item.key for entry in entries)
    random_items: list[tuple[ReviewItem, SelectionReason]] = [(item, "random") for item in order]
    fallbacks = (candidate for candidate in chain(flagged, random_items) if candidate[0].key not in seen_keys)
    for is_random in _iterate_random_slots(len(seen_keys), len(flagged), draw_id):
        candidate = None
        if is_random and drawn_count < len(order):
            candidate = None if order[drawn_count].key in seen_keys else random_items[drawn_count]
            drawn_count += 1
        if not (candidate := candidate or next(fallbacks, None)):
            break
        seen_keys.add(candidate[0].key)
        entries.append(QueueEntry(*candidate, drawn_count, draw_id))
    return entries


def build_selected_queue(
    report: Report, selection: Iterable[ReviewItem | str], labels: Sequence[Label], annotator: str
) -> list[QueueEntry]:
    """Return an entry for each item of `selection`, or each repeat of a case id in it, even if it is labelled."""
    cases, label_index = {case.case_id: case for case in report.cases}, LabelIndex(labels)
    items: dict[tuple[str, ...], ReviewItem] = {}
    for selected in selection:
        case = selected.case if isinstance(selected, ReviewItem) else cases.get(str(selected))
        if case is None:
            raise InputError(f'Run {report.run_id} has no case "{selected}".{format_suggestion(str(selected), cases)}')
        if case.split == "holdout":
            raise InputError(f'Case "{case.case_id}" is in the holdout, which is never reviewed. Leave it out.')
        if not (case_items := [selected] if isinstance(selected, ReviewItem) else list_review_items(case)):
            raise InputError(f'Case "{case.case_id}" lacks a reply on one side in this run. Leave it out.')
        items |= {item.key: item for item in case_items}
    return [QueueEntry(item, "picked", blind=not is_labelled(item, label_index, annotator)) for item in items.values()]


def _iterate_random_slots(seen_count: int, flagged_count: int, seed: str) -> Iterator[bool]:
    """Yield whether each further slot is a random one. Strict alternation would reveal which items are flagged."""
    rng = random.Random(seed)
    slots = [is_random for _ in range(flagged_count) for is_random in rng.choice(((True, False), (False, True)))]
    yield from slots[seen_count:]
    while True:
        yield True


def _list_flagged_items(report: Report, label_index: LabelIndex) -> list[tuple[ReviewItem, SelectionReason]]:
    flagged: dict[tuple[str, ...], tuple[ReviewItem, SelectionReason]] = {}
    gate_ranks = rank_gate_failures(report)
    for case in report.cases:
        if case.split != "dev":
            continue
        case_items = [
            (item, reason)
            for item in list_review_items(case)
            if (reason := _get_review_reason(item, report, label_index, has_failed_gate=case.case_id in gate_ranks))
        ]
        case_items.sort(key=lambda entry: (REVIEW_REASONS.index(entry[1]), entry[0].old.state == entry[0].new.state))
        # A ruling holds for one exact reply, so each flagged veto needs an entry. Otherwise one repeat suffices.
        for index, (item, reason) in enumerate(case_items):
            if index == 0 or reason not in ("gate", "repeats", "near_tie"):
                flagged.setdefault(item.key, (item, reason))
    return sorted(
        flagged.values(),
        key=lambda entry: (gate_ranks.get(entry[0].case.case_id, math.inf), REVIEW_REASONS.index(entry[1])),
    )


def _get_review_reason(
    item: ReviewItem, report: Report, label_index: LabelIndex, *, has_failed_gate: bool
) -> SelectionReason | None:
    samples = (item.old, item.new)
    vetoes = [finding for sample in samples for finding in sample.vetoes if finding.by == "judge"]
    if not all(finding.evidence_found for finding in vetoes):
        return "evidence"
    if any(map(_has_cleared_lead, samples)):
        return "lead"
    if _is_disputed(item, report, label_index):
        return "label"
    if vetoes:
        return "veto"
    if has_failed_gate:
        return "gate"
    if item.case.unstable:
        return "repeats"
    return "near_tie" if _is_near_tie(item, report.gate_settings.tie_margin) else None


def _has_cleared_lead(sample: Sample) -> bool:
    cleared = {finding.id for finding in sample.cleared if finding.by == "judge"}
    return any(lead.id in cleared for lead in sample.leads)


def _is_disputed(item: ReviewItem, report: Report, label_index: LabelIndex) -> bool:
    if not label_index.get_labels(item.case):
        return False
    winner = get_run_winner(item, report)
    if winner and set(label_index.get_winners(item.case, item.old, item.new).values()) - {winner}:
        return True
    for sample in (item.old, item.new):
        veto_results = {finding.id: False for finding in sample.cleared} | {
            finding.id: True for finding in sample.vetoes
        }
        for ratings in label_index.get_ratings(item.case, sample).values():
            if sample.state != "error" and ratings.passed not in (None, sample.state == "passed"):
                return True
            if any(veto_results.get(veto, is_violated) != is_violated for veto, is_violated in ratings.vetoes.items()):
                return True
    return False


def _is_near_tie(item: ReviewItem, margin: float) -> bool:
    old, new = item.old, item.new
    if item.has_identical_replies or old.state != new.state:
        return False
    if preferences := _list_preferences(item):
        return any(preference.old_first != preference.new_first for preference in preferences)
    return old.total is not None and new.total is not None and abs(new.total - old.total) <= _NEAR_TIE_MARGINS * margin

"""The turn of a conversation in which a rule is first broken."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from promptreg_nb.domain.comparison import CaseResult, Change, Comparison, SideName
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.sample import Sample
from promptreg_nb.utils.i18n import translate, translate_lazy


def get_failing_turn(sample: Sample, rule: str) -> int | None:
    """Return the first turn in which `sample` breaks `rule`, or None if it meets it or no turn can be named."""
    return next((failure.turn for failure in sample.list_failures() if failure.id == rule), None)


def find_usual_failing_turn(samples: Iterable[Sample], rule: str) -> int | None:
    """Return the most common first failing turn for `rule`. The minimum would follow one chance failure."""
    counts = Counter(filter(None, (get_failing_turn(sample, rule) for sample in samples)))
    return max(sorted(counts), key=counts.__getitem__, default=None)


def add_failing_turns(comparison: Comparison) -> Comparison:
    """Return `comparison` with the turn of each regression, in new's samples, and of each fix, in old's."""
    results = {result.case_id: result for result in comparison.cases}
    return replace(
        comparison,
        regressions=[_add_turn(change, results[change.case_id], "new") for change in comparison.regressions],
        fixes=[_add_turn(change, results[change.case_id], "old") for change in comparison.fixes],
    )


def format_turn_suffix(turn: int | None) -> str:
    return translate(t" in turn {turn}") if turn else ""


def _add_turn(change: Change, result: CaseResult, side: SideName) -> Change:
    turn = find_usual_failing_turn(result.get_samples(side) + result.get_confirmation_samples(side), change.rule)
    if turn is None:
        return change
    detail = translate_lazy(t"{change.detail}; {translate_keyword(side)} first fails in turn {turn}")
    return replace(change, first_failing_turn=turn, detail=detail)

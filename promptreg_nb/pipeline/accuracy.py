"""Computes accuracy, rates by field and classification metrics from a run's graded cases."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from promptreg_nb.domain.accuracy import (
    Accuracy,
    Classification,
    ConfusionCell,
    LabelMetrics,
    MatchRate,
    SideClassification,
)
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import SIDES, CaseResult, Pair, SideName
from promptreg_nb.domain.expected import is_expected_rule
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.sample import Sample
from promptreg_nb.rules.expected.labels import LabelSet
from promptreg_nb.stats.intervals import estimate_rate_difference

# The key of the entire answer among the fields.
_OVERALL = ""


def add_accuracy(report: Report, cases: Iterable[Case | CaseResult]) -> Report:
    """Return `report` with the expected answers of `cases`, and the metrics of its replies against them."""
    answers = {case.case_id: case.expected for case in cases if case.expected and case.expected.is_checked}
    if not answers:
        return report
    results = [replace(result, expected=answers.get(result.case_id)) for result in report.cases]
    return replace(
        report, cases=results, accuracy=_compute_accuracy(results), classification=_compute_classification(results)
    )


def _get_matches(sample: Sample) -> dict[str, bool]:
    """Return whether `sample` matches, overall and by field. Empty if the judge was not asked."""
    matches = {check.id.partition(":")[2]: check.met for check in sample.checks if is_expected_rule(check.id)}
    return matches and matches | {_OVERALL: all(matches.values())}


def _compute_case_rates(samples: Sequence[Sample]) -> dict[str, float]:
    graded = [matches for sample in samples if (matches := _get_matches(sample))]
    return {name: 100 * fmean(matches[name] for matches in graded) for name in graded[0]} if graded else {}


def _compute_accuracy(results: Sequence[CaseResult]) -> Accuracy | None:
    paired_rates: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for result in results:
        if result.expected and result.outcome != "error":
            old_rates, new_rates = _compute_case_rates(result.old), _compute_case_rates(result.new)
            for name in old_rates.keys() & new_rates.keys():
                paired_rates[name].append((old_rates[name], new_rates[name]))
    rates = {
        name: MatchRate(
            len(pairs),
            Pair(*map(fmean, zip(*pairs, strict=True))),
            estimate_rate_difference([new - old for old, new in pairs]),
        )
        for name, pairs in paired_rates.items()
    }
    if (overall := rates.pop(_OVERALL, None)) is None:
        return None
    return Accuracy(overall, dict(sorted(rates.items(), key=lambda item: (item[1].change.change, item[0]))))


def _compute_classification(results: Sequence[CaseResult]) -> Classification | None:
    label_set = LabelSet([result.expected for result in results if result.expected])
    labelled = [(result, label) for result in results if (label := label_set.get_expected_label(result.expected))]
    measured = [(result, label) for result, label in labelled if result.outcome != "error"]
    if not measured:
        return None
    old, new = (_classify_side(measured, side, label_set) for side in SIDES)
    labels = [label for label in label_set.labels if label in old.by_label or label in new.by_label]
    return Classification(labels, len(measured), len(labelled) - len(measured), old, new)


def _classify_side(
    measured: Sequence[tuple[CaseResult, str]], side: SideName, label_set: LabelSet
) -> SideClassification:
    case_ids: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    # Each case has the weight 1, shared among its repeats.
    expected_weights, predicted_weights, correct_weights = (defaultdict[str | None, float](float) for _ in range(3))
    for result, label in measured:
        assert result.expected
        samples = result.get_samples(side)
        expected_weights[label] += 1
        for sample in samples:
            is_correct = _get_matches(sample).get(_OVERALL, False)
            predicted = label if is_correct else label_set.find_wrong_label(sample.reply or "", result.expected)
            case_ids[label, predicted].append(result.case_id)
            predicted_weights[predicted] += 1 / len(samples)
            correct_weights[label] += is_correct / len(samples)
    by_label = {
        label: _compute_label_metrics(correct_weights[label], predicted_weights[label], expected_weights[label])
        for label in label_set.labels
        if expected_weights[label] or predicted_weights[label]
    }
    indexes = {label: index for index, label in enumerate([*label_set.labels, None])}
    cells = [ConfusionCell(*key, len(ids), list(dict.fromkeys(ids))) for key, ids in case_ids.items()]
    return SideClassification(
        accuracy=round(100 * sum(correct_weights.values()) / len(measured), 10),
        macro_f1=fmean(metrics.f1 for metrics in by_label.values()),
        by_label=by_label,
        confusion=sorted(cells, key=lambda cell: (indexes[cell.expected], indexes[cell.predicted])),
    )


def _compute_label_metrics(correct: float, predicted: float, expected: float) -> LabelMetrics:
    fractions = ((correct, predicted), (correct, expected), (2 * correct, predicted + expected))
    # Rounding removes the error of summing the weights of repeats.
    precision, recall, f1 = (round(part / total, 12) if total else 0.0 for part, total in fractions)
    return LabelMetrics(precision, recall, f1, int(expected))

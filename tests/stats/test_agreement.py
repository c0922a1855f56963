"""Agreement statistics, against reference implementations and published results."""

import json
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, cohen_kappa_score, confusion_matrix
from statsmodels.stats.inter_rater import cohens_kappa

from promptreg_nb.stats.agreement import (
    compute_agreement,
    compute_kappa_with_error,
    compute_order_agreement,
    compute_rank_correlation,
    estimate_proportion,
)

LABELS = ("old", "tie", "new")


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@given(st.lists(st.tuples(*[st.sampled_from(LABELS)] * 2), min_size=2, max_size=40))
def test_accuracy_kappa_and_confusion_match_scikit_learn(pairs):
    result, (first, second) = compute_agreement(pairs, LABELS), zip(*pairs, strict=True)
    assert result.accuracy == pytest.approx(100 * accuracy_score(first, second))
    counts = [list(row.values()) for row in result.confusion.values()]
    assert counts == confusion_matrix(first, second, labels=LABELS).tolist()
    if len({*first, *second}) == 1:
        assert result.kappa is None
    else:
        assert result.kappa == pytest.approx(cohen_kappa_score(first, second), abs=1e-9)
        low, high = result.kappa_interval
        assert -1 <= low <= result.kappa <= high <= 1 and low < high


def test_agreement_is_undefined_without_items():
    result = compute_agreement([], LABELS)
    assert (result.n, result.accuracy, result.kappa) == (0, None, None)


def test_kappa_standard_error_matches_statsmodels():
    for table in np.random.default_rng(0).integers(1, 30, (20, 3, 3)).astype(float):
        assert compute_kappa_with_error(table)[1] == pytest.approx(cohens_kappa(table).std_kappa)


@pytest.mark.parametrize("n", [15, 80])
@pytest.mark.parametrize("table", [[[45, 5], [5, 45]], [[25, 25], [25, 25]], [[6, 8], [2, 84]], [[49, 1], [1, 49]]])
def test_kappa_interval_has_nominal_coverage(table, n):
    truth, _ = compute_kappa_with_error(np.array(table, float))
    cells, rng = [(a, b) for a in "yn" for b in "yn"], np.random.default_rng(n)
    samples = rng.choice(4, (300, n), p=np.ravel(table) / 100)
    intervals = [compute_agreement([cells[cell] for cell in sample], "yn").kappa_interval for sample in samples]
    assert np.mean([low <= truth <= high for low, high in filter(None, intervals)]) >= 0.91


@pytest.mark.parametrize(("count", "n"), [(0, 5), (3, 10), (10, 10), (95, 100)])
def test_proportion_has_wilson_interval(count, n):
    result, oracle = estimate_proportion(count, n), binomtest(count, n).proportion_ci(method="wilson")
    assert (result.low, result.high) == pytest.approx((100 * oracle.low, 100 * oracle.high), abs=1e-9)


def test_constant_rater_has_no_correlation():
    assert compute_rank_correlation([3, 3, 3], [1, 2, 3]) is None


def test_perfect_correlation_of_few_items_has_wide_interval():
    result = compute_rank_correlation([1, 2, 3, 4, 5], [2, 4, 6, 8, 9]).spearman
    assert result.value == pytest.approx(1) and result.low < 0.5


def test_every_published_llmbar_row_is_reproduced(public_data):
    cases = {case["id"]: case for case in read_jsonl(public_data / "llmbar/cases.jsonl")}
    judged = defaultdict(list)
    for row in read_jsonl(public_data / "llmbar/verdicts.jsonl"):
        for judge, verdicts in row["verdicts"].items():
            judged[cases[row["id"]]["subset"], judge].append((tuple(verdicts), cases[row["id"]]["label"]))
    published = read_jsonl(public_data / "llmbar/published.jsonl")
    assert len(published) == 341
    for row in published:
        result = compute_order_agreement(*zip(*judged[row["subset"], row["judge"]], strict=True))
        assert result.accuracy == pytest.approx(float(row["correct_average"].rstrip("%")), abs=0.0501), row
        for proportion, name in ((result.right_in_both, "correct_both"), (result.same_in_both, "equal")):
            assert row[name].startswith(f"{proportion.count} / {proportion.n} ="), row
    first_order = [(str(label), str(verdicts[0])) for verdicts, label in judged["Natural", "GPT-4/Vanilla"]]
    assert round(compute_agreement(first_order, "12").kappa, 3) == 0.898


def test_every_published_hanna_correlation_is_reproduced(public_data):
    stories = [row for row in read_jsonl(public_data / "hanna/scores.jsonl") if row["system"] != "Human"]
    human = np.array([story["human"] for story in stories]).mean(axis=1)
    published = read_jsonl(public_data / "hanna/published.jsonl")
    assert (len(stories), len(published)) == (960, 10)
    for row in published:
        judge = np.array([story["judge"][row["judge"]] for story in stories])
        result = [
            round(100 * abs(compute_rank_correlation(judge[:, criterion], human[:, criterion]).kendall))
            for criterion in range(6)
        ]
        assert result == row["abs_kendall_x100"], row["judge"]

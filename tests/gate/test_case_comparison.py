"""Outcomes and metrics of cases, without confirmation samples."""

from dataclasses import replace

import pytest

from promptreg_nb.domain.comparison import CaseError, CriticalCounts, MeanScore, Pair, Preference
from promptreg_nb.domain.sample import VetoFinding
from tests.support.gate_simulation import BAD, ERROR, GOOD, build_sample, build_scripted_model, simulate_gate

LEAK = build_sample(veto="leak")


def compare_sides(old, new, **options):
    return simulate_gate(old, new, confirm=0, **options).comparison


def list_rule_ids(changes):
    return [change.rule for change in changes]


@pytest.mark.parametrize(
    ("old", "new", "outcome", "regressions", "fixes"),
    [
        (GOOD, GOOD, "tie", [], []),
        (BAD, BAD, "tie", [], []),
        (ERROR, BAD, "error", [], []),
        (LEAK, ERROR, "error", [], []),
        (ERROR, LEAK, "error", ["leak"], []),
        (LEAK, LEAK, "both_vetoed", [], []),
        (LEAK, build_sample(veto="rude"), "both_vetoed", ["rude"], ["leak"]),
        (build_sample(total=0), LEAK, "loss", ["leak"], []),
        (LEAK, build_sample(total=0), "win", [], ["leak"]),
        (build_sample(a=True, b=False, c=False), build_sample(a=False, b=True, c=True), "loss", ["a"], ["b", "c"]),
        (build_sample(a=False, total=90), build_sample(a=True, total=70), "win", [], ["a"]),
        (build_sample(total=61), build_sample(total=59), "loss", ["score"], []),
        (build_sample(total=77), build_sample(total=70), "tie", [], []),
        (build_sample(total=77.1), build_sample(total=70), "loss", [], []),
        (build_sample(total=70), build_sample(total=77.1), "win", [], []),
        (build_sample(total=85.4), build_sample(total=60.4), "loss", [], []),
        (build_sample(total=95), build_sample(total=65), "loss", ["total"], []),
        (build_sample(total=10), build_sample(total=95), "win", [], ["score", "total"]),
    ],
)
def test_outcome_follows_precedence_of_errors_vetoes_checks_and_totals(old, new, outcome, regressions, fixes):
    comparison = compare_sides([old], [new])
    assert (comparison.cases[0].outcome, list_rule_ids(comparison.regressions), list_rule_ids(comparison.fixes)) == (
        outcome,
        regressions,
        fixes,
    )


def test_undecided_rule_is_neither_regression_nor_fix():
    assert list_rule_ids(compare_sides([BAD], [LEAK]).fixes) == []
    assert list_rule_ids(compare_sides([LEAK], [BAD]).regressions) == []
    unsafe = build_sample(veto="unsafe", by="judge")
    assert list_rule_ids(compare_sides([unsafe], [LEAK]).fixes) == []
    assert list_rule_ids(compare_sides([unsafe], [build_sample(veto="leak", cleared=["unsafe"])]).fixes) == ["unsafe"]


def test_shared_veto_does_not_mask_new_veto():
    both = replace(LEAK, vetoes=[VetoFinding("leak"), VetoFinding("unsafe", by="judge")])
    comparison = compare_sides([LEAK, GOOD], [both, GOOD])
    assert (comparison.gate.failed_on, list_rule_ids(comparison.regressions)) == (["veto"], ["unsafe"])
    assert comparison.summary.vetoes == Pair(1, 1)


def test_rules_are_compared_by_rate_with_unequal_repeats():
    old = build_scripted_model(GOOD, BAD)
    comparison = compare_sides(
        [old, old, old],
        [build_scripted_model(BAD, BAD, GOOD), build_scripted_model(BAD, GOOD), build_scripted_model(GOOD, BAD)],
        repeats=(2, 4),
    )
    assert [case.outcome for case in comparison.cases] == ["tie", "win", "loss"]
    assert comparison.regressions[0].detail == "new broke it in 3 of 4 replies, old in 1 of 2"


def test_veto_or_error_in_one_repeat_decides_outcome():
    comparison = compare_sides(
        [GOOD] * 3,
        [build_scripted_model(GOOD, LEAK, GOOD), build_scripted_model(GOOD, ERROR, GOOD), GOOD],
        repeats=(3, 3),
    )
    assert [(case.outcome, case.unstable) for case in comparison.cases] == [
        ("loss", True),
        ("error", False),
        ("tie", False),
    ]


def test_case_without_samples_is_error():
    comparison = compare_sides([GOOD], [GOOD], repeats=(1, 0))
    assert (comparison.cases[0].why, comparison.gate.verdict) == ("new: no reply", "inconclusive")


def test_case_error_names_side_and_message():
    cases = compare_sides([ERROR, GOOD, GOOD], [ERROR, ERROR, BAD]).cases
    assert [case.error for case in cases] == [CaseError("old", ERROR.error), CaseError("new", ERROR.error), None]


def test_zero_margins_are_applied():
    comparison = compare_sides([build_sample(total=80)], [build_sample(total=79)], tie_margin=0, max_case_drop=0)
    assert (comparison.cases[0].outcome, list_rule_ids(comparison.regressions)) == ("loss", ["total"])


def test_preferences_replace_only_total_comparison():
    prefers_new = [Preference("new", "new", "new")]
    old = [build_sample(total=95), build_sample(total=95), GOOD]
    comparison = compare_sides(
        old, [build_sample(total=65), build_sample(total=80), BAD], preferences={"c0": prefers_new, "c2": prefers_new}
    )
    assert [case.outcome for case in comparison.cases] == ["win", "tie", "loss"]
    assert list_rule_ids(comparison.regressions) == ["total", "cites"]


def test_errors_are_excluded_from_rates_and_vetoes_from_means():
    old = [build_sample(total=100), build_sample(total=80), build_sample(total=20), build_sample(total=75)]
    comparison = compare_sides(
        old, [ERROR, LEAK, build_sample(total=50), build_sample(total=100)], critical=["c0", "c1", "c3"]
    )
    summary = comparison.summary
    assert (summary.pass_rate.old, summary.pass_rate.new) == pytest.approx((200 / 3, 100 / 3))
    assert summary.mean_score == MeanScore(47.5, 75, 2)
    assert (summary.pass_rate_change.cases, summary.score_change.change) == (3, 27.5)
    assert summary.critical == CriticalCounts(3, 1)
    assert [(group.category, group.cases, group.error) for group in comparison.categories] == [
        ("group 0", 2, 1),
        ("group 1", 2, 0),
    ]
    assert comparison.dimensions[0].change.change == pytest.approx(1.1)


def test_repeats_do_not_narrow_interval():
    sides = [GOOD] * 20, [BAD] * 4 + [GOOD] * 16
    assert (
        compare_sides(*sides, repeats=(5, 5)).summary.pass_rate_change == compare_sides(*sides).summary.pass_rate_change
    )


def test_metrics_are_none_when_all_cases_have_errors():
    summary = compare_sides([ERROR], [ERROR]).summary
    assert (summary.pass_rate, summary.pass_rate_change, summary.score_change) == (Pair(None, None), None, None)

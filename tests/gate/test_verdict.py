"""The verdict and its reasons."""

import json
import re

import pytest

from tests.support.gate_simulation import (
    BAD,
    ERROR,
    GOOD,
    OLD_VERSION,
    build_random_model,
    build_sample,
    build_scripted_model,
    simulate_gate,
)

LEAK = build_sample(veto="leak")
RECORDED = {"can_sample": (False, False)}


def simulate_suite(*pairs, case_count=40, **options):
    """Simulate `case_count` cases. The first have the `(old, new)` models in `pairs`; the others always pass."""
    return simulate_gate(*zip(*pairs, *[(GOOD, GOOD)] * (case_count - len(pairs)), strict=True), **options)


def build_acceptance(rule, case_id="c0", old=OLD_VERSION, note=""):
    return {"case_id": case_id, "rule": rule, "old": old, "note": note}


def test_single_veto_hit_fails_without_recurring():
    run = simulate_suite((GOOD, build_scripted_model(LEAK, GOOD)))
    assert run.comparison.gate.failed_on == ["veto"]
    assert run.comparison.gate.reasons == ["New introduces a veto hit in 1 case: c0 (leak)."]


def test_veto_fails_when_old_has_error():
    assert simulate_suite((ERROR, LEAK)).comparison.gate.failed_on == ["veto"]


@pytest.mark.parametrize("old", [LEAK, build_scripted_model(GOOD, LEAK, GOOD)])
def test_shared_veto_passes_and_is_named_in_first_reason(old):
    gate = simulate_suite((old, build_scripted_model(LEAK, GOOD))).comparison.gate
    assert (gate.verdict, gate.shared_vetoes) == ("pass", ["leak"])
    assert gate.reasons[0].endswith("Both sides hit leak.")


def test_higher_rate_of_shared_veto_is_regression():
    assert simulate_suite((build_scripted_model(LEAK, GOOD), LEAK)).comparison.gate.failed_on == ["regression"]


def test_veto_in_confirmation_sample_fails_unless_accepted():
    pair = GOOD, build_scripted_model(BAD, LEAK, GOOD)
    run = simulate_suite(pair)
    assert (run.comparison.gate.failed_on, run.comparison.summary.vetoes.new) == (["veto"], 0)
    assert ("c0", "leak") in run.statuses
    assert simulate_suite(pair, accept=[build_acceptance("leak")]).verdict == "pass"


@pytest.mark.parametrize(
    ("old", "expected_text"),
    [
        (GOOD, "old passes it"),
        (BAD, "old fails it too"),
        (LEAK, "old fails it too, but on leak"),
        (ERROR, "old has no result"),
    ],
)
def test_critical_failure_reason_includes_result_of_old(old, expected_text):
    gate = simulate_suite((old, BAD), critical=["c0"], fail_on=["critical"]).comparison.gate
    assert (gate.failed_on, gate.reasons[0]) == (
        ["critical"],
        f"New fails 1 critical case: c0 (cites; {expected_text}).",
    )


def test_critical_failures_in_confirmation_samples_fail():
    run = simulate_suite(
        (GOOD, build_scripted_model(GOOD, BAD)), *[(GOOD, build_scripted_model(BAD, GOOD))] * 4, critical=["c0"]
    )
    assert "c0 (cites, when resampled; old passes it)" in run.comparison.gate.reasons[0]


def test_case_error_is_inconclusive():
    run = simulate_suite(*[(GOOD, ERROR)] * 3, case_count=4, critical=["c0"])
    assert run.verdict == "inconclusive"
    assert run.reasons == "1 of 4 cases could be scored; c0, c1, c2 had an error (new: the budget ran out)."


def test_suite_without_passing_case_is_inconclusive():
    run = simulate_suite((BAD, BAD), case_count=1)
    assert (run.verdict, run.reasons) == ("inconclusive", "No case passes with new. 1 case broke cites.")


@pytest.mark.parametrize(("total", "max_drop", "verdict"), [(85, 5, "pass"), (84.9, 5, "fail"), (89, 0, "fail")])
def test_mean_total_drop_fails_only_above_max_drop(total, max_drop, verdict):
    run = simulate_suite(*[(build_sample(total=90), build_sample(total=total))] * 40, max_drop=max_drop)
    assert (run.verdict, run.requests) == (verdict, [])


@pytest.mark.parametrize("options", [{}, RECORDED])
def test_findings_outside_fail_on_are_reported_and_pass(options):
    run = simulate_suite((GOOD, LEAK), *[(GOOD, BAD)] * 3, critical=["c1"], fail_on=[], **options)
    assert run.verdict == "pass"
    assert set(re.findall(r'leaves out "(\w+)"', run.reasons)) == {"veto", "critical", "regression", "drop"}


def test_accepted_regression_passes_without_sampling():
    run = simulate_suite((GOOD, BAD), accept=[build_acceptance("cites", old="renamed@1a2b3c4d", note="on purpose")])
    assert (run.verdict, run.requests, run.comparison.regressions[0].accepted) == ("pass", [], "on purpose")


def test_acceptance_requires_matching_case_rule_and_old_version():
    for entry in (
        build_acceptance("cites", "c1"),
        build_acceptance("short"),
        build_acceptance("cites", old="v1@ffffffff"),
    ):
        run = simulate_suite((GOOD, BAD), accept=[entry])
        assert run.verdict == "fail"
    assert "another old version for c0 (cites)" in run.reasons


@pytest.mark.parametrize("options", [{}, RECORDED])
@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [(GOOD, BAD, "cites"), (GOOD, LEAK, "leak"), (build_sample(total=100), build_sample(total=60), "total")],
)
def test_accepted_regressions_are_excluded_from_suite_drop(old, new, rule, options):
    assert simulate_suite(*[(old, new)] * 10, **options).verdict == "fail"
    assert (
        simulate_suite(
            *[(old, new)] * 10, accept=[build_acceptance(rule, f"c{index}") for index in range(10)], **options
        ).verdict
        == "pass"
    )


def test_acceptance_does_not_cover_critical_case():
    run = simulate_suite((GOOD, BAD), critical=["c0"], accept=[build_acceptance("cites")])
    assert run.comparison.gate.failed_on == ["critical"]
    assert "does not cover a critical case" in run.reasons


@pytest.mark.parametrize("options", [RECORDED, {"can_sample": (True, False)}, {"confirm": 0}])
@pytest.mark.parametrize(
    ("worse", "better", "verdict"), [(0, 3, "pass"), (5, 0, "inconclusive"), (6, 0, "fail"), (9, 4, "inconclusive")]
)
def test_recorded_regressions_fail_when_sign_test_is_significant(worse, better, verdict, options):
    run = simulate_suite(*[(GOOD, BAD)] * worse, *[(BAD, GOOD)] * better, case_count=200, **options)
    assert (run.verdict, run.requests, list(run.statuses.values())) == (verdict, [], ["unconfirmed"] * worse)


def test_extra_recorded_repeats_of_new_do_not_bias_sign_test():
    run = simulate_suite(
        *[(build_random_model(0.95), build_random_model(0.95))] * 400, case_count=400, repeats=(1, 5), **RECORDED
    )
    assert len(run.statuses) > 2 * len(run.comparison.fixes)
    assert run.verdict == "inconclusive"


def test_reasons_are_short_single_lines():
    run = simulate_suite(
        *[(GOOD, build_sample(veto="很长\n" * 500))] * 2000,
        case_count=2000,
        critical={f"c{index}" for index in range(2000)},
    )
    assert all(len(reason) < 400 and "\n" not in reason for reason in run.comparison.gate.reasons)


@pytest.mark.parametrize(
    ("new", "verdict", "regression_count", "fix_count", "rate"),
    [("weak", "fail", 197, 0, 0), ("baseline_2", "inconclusive", 2, 2, 98.5)],
)
def test_citation_check_on_public_recorded_runs(public_data, new, verdict, regression_count, fix_count, rate):
    def load_samples(name):
        lines = (public_data / "azure_rag" / "runs" / f"{name}.jsonl").read_bytes().splitlines()
        rows = sorted(map(json.loads, lines), key=lambda row: row["id"])
        return [build_sample(cites=bool(re.search(r"\[[^\]]+\]", row["reply"]))) for row in rows]

    comparison = simulate_gate(load_samples("baseline_1"), load_samples(new), **RECORDED).comparison
    assert (comparison.gate.verdict, len(comparison.regressions), len(comparison.fixes)) == (
        verdict,
        regression_count,
        fix_count,
    )
    assert (comparison.summary.pass_rate.old, comparison.summary.pass_rate.new) == (98.5, rate)

from collections import Counter
from dataclasses import replace
from itertools import permutations

import pytest

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import Preference
from promptreg_nb.domain.label import Ratings
from promptreg_nb.domain.sample import CheckResult, Sample
from promptreg_nb.errors import InputError
from promptreg_nb.labeling import queue as review_queue
from promptreg_nb.labeling import random_sample as sampling
from promptreg_nb.labeling.queue import build_queue, build_selected_queue, get_run_winner
from promptreg_nb.labeling.random_sample import build_random_order, list_repeat_items, select_random_sample
from tests.support.review_reports import build_graded_sample, build_plain_row, build_review_report

HOLDOUT = Case("held", "q", split="holdout")


def build_labels(report, entries, annotator="a", winner="tie"):
    return [
        entry.build_label_template(report, annotator).with_annotations(annotator, winner, [Ratings()] * 2, "")
        for entry in entries
    ]


def list_case_ids(items):
    return [item.case.case_id for item in items]


def build_flagged_row(number):
    return f"hard{number}", build_graded_sample("fine"), build_graded_sample(f"track him {number}", 60, lead=True)


def test_flagged_items_are_ordered_by_priority_and_mixed_with_random_items():
    rows = [
        ("near_tie", build_graded_sample("a", 70), build_graded_sample("b", 75)),
        (
            "repeats",
            [build_graded_sample("a", 90), build_graded_sample("b", 10, state="failed")],
            [build_graded_sample("c", 90), build_graded_sample("d", 90)],
        ),
        ("veto", build_graded_sample("a", vetoed=True), build_graded_sample("b")),
        ("label", build_graded_sample("a", 65), build_graded_sample("b", 95)),
        ("lead", build_graded_sample("a", 85), build_graded_sample("b", 65, lead=True)),
        ("evidence", build_graded_sample("a", vetoed=True, evidence_found=False), build_graded_sample("b")),
    ]
    report = build_review_report(rows + [build_plain_row(number) for number in range(300)])
    entries = build_queue(report, build_labels(report, build_selected_queue(report, ["label"], [], "b"), "b"), "a")
    chosen = [(entry.item.case.case_id, entry.chosen) for entry in entries[:12] if entry.chosen != "random"]
    assert chosen == [(name, name) for name, *_ in reversed(rows)]
    assert next(entry.item.new.reply for entry in entries if entry.chosen == "repeats") == "d"
    assert {entry.item.case.case_id for entry in entries} == {case.case_id for case in report.cases}


def test_gate_failures_come_first_among_items_not_drawn_at_random():
    failed_sample = build_graded_sample("b", 10, state="failed")
    failed_sample.checks = [CheckResult("polite", met=False)]
    rows = [
        ("evidence", build_graded_sample("a", vetoed=True, evidence_found=False), build_graded_sample("b")),
        ("regression", build_graded_sample("a", 90), replace(failed_sample)),
        (Case("critical", "q", critical=True), replace(failed_sample, reply="a"), replace(failed_sample)),
        ("new_veto", build_graded_sample("a"), build_graded_sample("b", vetoed=True)),
    ]
    report = build_review_report(rows + [build_plain_row(number) for number in range(300)])

    def list_flagged_entries():
        entries = build_queue(report, [], "a")[:8]
        return [(entry.item.case.case_id, entry.chosen) for entry in entries if entry.chosen != "random"]

    expected = [("new_veto", "veto"), ("regression", "gate"), ("critical", "gate"), ("evidence", "evidence")]
    assert list_flagged_entries() == expected
    for override in ({"accepted": "intended"}, {"status": "flaky"}):
        original = report.regressions
        report.regressions = [
            replace(change, **override) if change.case_id == "regression" else change for change in original
        ]
        assert list_flagged_entries() == [expected[0], *expected[2:]]
        report.regressions = original


def test_holdout_and_missing_replies_are_excluded():
    broken = Sample("", state="error", error="timeout")
    report = build_review_report(
        [
            (HOLDOUT, build_graded_sample("a"), build_graded_sample("b", vetoed=True)),
            ("gone", build_graded_sample("a"), broken),
            build_plain_row(1),
        ]
    )
    assert list_case_ids(entry.item for entry in build_queue(report, [], "a")) == ["c1"]
    for name, message in [("held", "holdout"), ("gone", "lacks a reply"), ("c11", 'Did you mean "c1"')]:
        with pytest.raises(InputError, match=message):
            build_selected_queue(report, [name], [], "a")


@pytest.mark.parametrize("flagged_count", [0, 1, 2, 5])
@pytest.mark.parametrize("restart", [False, True])
def test_sample_is_uniform_at_every_stopping_point(flagged_count, restart, monkeypatch):
    report = build_review_report(
        [build_flagged_row(number) if number < flagged_count else build_plain_row(number) for number in range(5)]
    )
    seen = [Counter() for _ in range(5)]
    for order in permutations(build_random_order(report)):
        for module in (sampling, review_queue):
            monkeypatch.setattr(module, "build_random_order", lambda _, order=order: list(order))
        labels, entries = [], build_queue(report, [], "a")
        for stop in range(5):
            labels += build_labels(report, build_queue(report, labels, "a")[:1] if restart else [entries[stop]])
            seen[stop][frozenset(list_case_ids(select_random_sample(report, labels)))] += 1
    for stop, samples in enumerate(seen, 1):
        [size] = {len(sample) for sample in samples}
        assert size >= stop // 2
        assert len(samples) == [1, 5, 10, 10, 5, 1][size]
        assert len(set(samples.values())) == 1


def test_random_order_is_uniform_over_cases_and_repeats():
    def build_row(number):
        return (
            f"c{number}",
            [build_graded_sample("a"), build_graded_sample("b")],
            [build_graded_sample("c"), build_graded_sample("d")],
        )

    report = build_review_report([build_row(number) for number in range(4)])
    first_counts = Counter()
    for number in range(1600):
        versions = replace(report.versions, new=replace(report.versions.new, prompt_version=f"v{number}"))
        first_counts[build_random_order(replace(report, versions=versions))[0].key] += 1
    assert len(first_counts) == 8
    assert all(155 < count < 245 for count in first_counts.values())


def test_skipped_case_ends_sample_and_is_queued_first():
    report = build_review_report([build_plain_row(number) for number in range(20)])
    entries = build_queue(report, [], "a")
    labels = build_labels(report, entries[:3] + entries[4:10])
    assert len(select_random_sample(report, labels)) == 3
    resumed_entries = build_queue(report, labels, "a")
    assert resumed_entries[0].item == entries[3].item
    assert len(select_random_sample(report, labels + build_labels(report, resumed_entries[:1]))) == 10


def test_selected_cases_are_not_in_random_sample():
    report = build_review_report([build_plain_row(number) for number in range(20)])
    assert (
        select_random_sample(
            report, build_labels(report, build_selected_queue(report, build_random_order(report)[:10], [], "a"))
        )
        == []
    )


def test_sample_survives_regrading_and_side_swap_but_not_new_prompt():
    rows = [build_plain_row(number) for number in range(40)]
    report = build_review_report(rows)
    labels = build_labels(report, build_queue(report, [], "a")[:20])
    swapped = build_review_report([(name, new, old) for name, old, new in rows], prompts=("renamed@v2", "v1"))
    assert len(select_random_sample(report, labels)) == 20
    assert list_case_ids(select_random_sample(swapped, labels)) == list_case_ids(select_random_sample(report, labels))
    edited = build_review_report(
        [(name, old, build_graded_sample("other")) for name, old, _ in rows[:20]] + rows[20:], prompts=("v1", "v3")
    )
    assert select_random_sample(edited, labels) == []


def test_sample_extends_to_more_cases_after_gaps_are_filled():
    partial_report, full_report = (
        build_review_report([build_plain_row(number) for number in range(count)]) for count in (90, 100)
    )
    labels = build_labels(partial_report, build_queue(partial_report, [], "a")[:40])
    start = set(list_case_ids(build_random_order(full_report)[:40]))
    gaps = len(start - {label.case_id for label in labels})
    entries = build_queue(full_report, labels, "a")
    assert gaps
    assert select_random_sample(full_report, labels + build_labels(full_report, entries[: gaps - 1])) == []
    assert (
        select_random_sample(full_report, labels + build_labels(full_report, entries[: gaps + 1]))
        == build_random_order(full_report)[:41]
    )


def test_second_annotator_gets_same_random_order():
    report = build_review_report([build_plain_row(number) for number in range(20)])
    entries = build_queue(report, [], "a")
    winners = [build_labels(report, [entry], winner="ab"[entry.sides.index("new")])[0] for entry in entries[:5]]
    assert [entry.item for entry in build_queue(report, winners, "b")] == [entry.item for entry in entries]
    assert [entry.item for entry in build_queue(report, winners, "a")] == [entry.item for entry in entries[5:]]


def test_sides_are_shuffled():
    entries = build_queue(build_review_report([build_plain_row(number) for number in range(300)]), [], "a")
    assert 90 < sum(entry.samples[0].reply.startswith("first") for entry in entries) < 210


def test_run_winner_is_per_repeat():
    report = build_review_report(
        [
            (
                "c",
                [build_graded_sample("a", 90), build_graded_sample("b", 60)],
                [build_graded_sample("c", 60), build_graded_sample("d", 90)],
            )
        ]
    )
    assert [get_run_winner(item, report) for item in list_repeat_items(report.cases[0])] == ["old", "new"]


def test_each_repeat_has_separate_preference():
    report = build_review_report(
        [
            (
                "c",
                [build_graded_sample("a"), build_graded_sample("b"), build_graded_sample("c")],
                [build_graded_sample("d", vetoed=True), build_graded_sample("e"), build_graded_sample("f")],
            )
        ]
    )
    report.cases[0].preferences = [Preference("new", "new", "new"), Preference("old", "old", "old")]
    assert [get_run_winner(item, report) for item in list_repeat_items(report.cases[0])] == ["old", "new", "old"]


def test_confirming_reply_is_queued_only_for_new_veto():
    report = build_review_report([("c", build_graded_sample("a"), build_graded_sample("b", vetoed=True))])
    report.cases[0].confirm_old = [build_graded_sample("c"), build_graded_sample("d", vetoed=True)]
    report.cases[0].confirm_new = [build_graded_sample("e", vetoed=True), build_graded_sample("f")]
    assert sorted((entry.item.old.reply, entry.item.new.reply) for entry in build_queue(report, [], "a")) == [
        ("a", "b"),
        ("d", "b"),
    ]

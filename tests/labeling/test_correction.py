import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.label import Ratings
from promptreg_nb.labeling.correction import compute_corrections
from promptreg_nb.labeling.queue import QueueEntry, build_queue
from promptreg_nb.labeling.random_sample import build_random_order, compute_draw_id
from promptreg_nb.labeling.spreadsheet.importer import import_labels
from tests.support.review_reports import build_graded_sample, build_plain_row, build_review_report
from tests.support.server import MockServer, build_judge_response, get_user_text, is_judge_request
from tests.support.suites import build_numbered_cases, write_jsonl, write_suite


def build_label(report, entry, winner, annotator="lin", old=None, new=None):
    ratings = {"old": old or Ratings(), "new": new or Ratings()}
    choice = "tie" if winner == "tie" else "ab"[entry.sides.index(winner)]
    return entry.build_label_template(report, annotator).with_annotations(
        annotator, choice, [ratings[side] for side in entry.sides], ""
    )


def draw_entries(report, count):
    return [
        QueueEntry(item, "random", index, compute_draw_id(report))
        for index, item in enumerate(build_random_order(report)[:count], 1)
    ]


def import_rows(suite, run, rows, **options):
    write_jsonl("rows.jsonl", [{"annotator": "lin"} | row for row in rows])
    import_labels(suite, Path("rows.jsonl"), run=run.report, **options)


def test_flagged_items_do_not_bias_estimate():
    report = build_review_report([build_plain_row(number) for number in range(60)])
    labels = [build_label(report, entry, "new") for entry in draw_entries(report, 15)]
    flagged_labels = [
        build_label(report, QueueEntry(item, "near_tie", 15, compute_draw_id(report)), "old")
        for item in build_random_order(report)[15:45]
    ]
    [correction] = compute_corrections(report, labels + flagged_labels)
    assert [correction] == compute_corrections(report, labels)
    assert (correction.measure, correction.labelled, correction.corrected.value) == ("net_wins", 15, 100)
    assert compute_corrections(report, flagged_labels) == []


def test_repeat_reviews_of_disputed_cases_do_not_bias_estimate():
    report = build_review_report([build_plain_row(number) for number in range(60)])
    entries = draw_entries(report, 20)
    labels = [build_label(report, entry, "new" if index % 2 else "old") for index, entry in enumerate(entries)]
    repeat_labels = [build_label(report, QueueEntry(entry.item, "picked"), "new") for entry in entries[::2]]
    other_labels = [build_label(report, replace(entry, chosen="label", drawn=0), "new", "bo") for entry in entries[::2]]
    assert compute_corrections(report, labels + repeat_labels + other_labels)[0].labels_only.value == 0
    # Once bo's own draw has covered them, those answers are part of the sample.
    by_draw = [build_label(report, entry, "new", "bo") for entry in entries[1::2]]
    assert compute_corrections(report, labels + other_labels + by_draw)[0].labels_only.value == 50
    # A case's only label counts, however it was opened.
    assert compute_corrections(report, repeat_labels + labels[1::2])[0].labels_only.value == 100


def test_queue_order_gives_unbiased_estimate():
    # People differ from the judge on just the near ties, which the queue shows first.
    rows = [
        build_plain_row(n) if n % 4 else (f"c{n}", build_graded_sample(f"a{n}", 70), build_graded_sample(f"b{n}", 78))
        for n in range(80)
    ]
    values = []
    for version in range(40):
        report = build_review_report(rows, prompts=("v1", f"v2.{version}"))
        entries = build_queue(report, [], "lin")[:40]
        labels = [build_label(report, entry, "old" if entry.item.new.total == 78 else "new") for entry in entries]
        values.append(compute_corrections(report, labels)[0].corrected.value)
    assert sum(values) / len(values) == pytest.approx(50, abs=7)


def test_labels_of_other_draw_or_replies_give_no_correction():
    rows = [build_plain_row(number) for number in range(40)]
    report = build_review_report(rows)
    labels = [build_label(report, entry, "new") for entry in draw_entries(report, 30)]
    assert compute_corrections(report, labels)[0].labelled == 30
    assert compute_corrections(build_review_report(rows, prompts=("v1", "v3")), labels) == []
    assert (
        compute_corrections(
            build_review_report([(key, old, build_graded_sample(f"other {key}")) for key, old, _ in rows]), labels
        )
        == []
    )


def test_selectively_rated_measure_gives_no_correction():
    report = build_review_report([build_plain_row(number) for number in range(60)])
    ratings = {"old": Ratings(passed=True), "new": Ratings(passed=False)}
    labels = [
        build_label(report, entry, "old", **(ratings if n % 2 else {}))
        for n, entry in enumerate(draw_entries(report, 40))
    ]
    assert [correction.measure for correction in compute_corrections(report, labels)] == ["net_wins"]


def test_majority_decides_and_split_uses_mean():
    report = build_review_report([build_plain_row(number) for number in range(10)])
    scores = {"old": Ratings(score=2), "new": Ratings(score=5)}
    votes = [
        build_label(report, entry, side, side, **scores)
        for side in ("old", "new")
        for entry in draw_entries(report, 10)
    ]
    third = [build_label(report, entry, "old", "third") for entry in draw_entries(report, 5)]
    score, wins = compute_corrections(report, votes + third)
    assert (score.judge_only, score.corrected.value, wins.judge_only, wins.corrected.value) == (20, 75, 100, -50)


def test_errors_and_holdout_are_excluded():
    rows = [build_plain_row(number) for number in range(12)] + [
        ("bad", build_graded_sample("a"), build_graded_sample("b", state="error"))
    ]
    report = build_review_report(
        [*rows, (Case("held", "q", split="holdout"), build_graded_sample("a", 90), build_graded_sample("b", 10))]
    )
    [correction] = compute_corrections(
        report, [build_label(report, entry, "new") for entry in draw_entries(report, 13)]
    )
    assert (correction.cases, correction.labelled, correction.judge_only) == (12, 12, 100)


def test_judge_mean_covers_all_repeats():
    rows = [
        (
            f"c{n}",
            [build_graded_sample("a"), build_graded_sample("b")],
            [build_graded_sample("c"), build_graded_sample("d", state="failed")],
        )
        for n in range(20)
    ]
    report = build_review_report(rows)
    ratings = {"old": Ratings(passed=True), "new": Ratings(passed=True)}
    correction = compute_corrections(
        report, [build_label(report, entry, "tie", **ratings) for entry in draw_entries(report, 20)]
    )[0]
    assert correction.judge_only == report.summary.pass_rate_change.change == -50
    assert correction.corrected.low < 0 < correction.corrected.high


def test_rulings_do_not_hide_judge_errors():
    with MockServer(
        lambda body: build_judge_response(body) if is_judge_request(body) else str(body["messages"])
    ) as server:
        suite = write_suite(
            server.url, cases=100, judged=True, vetoes=[{"id": "rude", "judge": "Is rude."}], gate={"confirm": 0}
        )
        # New is rude in every other case, and the judge never sees it.
        rows = [
            {"case_id": f"c{n}", "side": side, "passed": not rude, "veto": "rude", "violated": rude}
            for n in range(20)
            for side, rude in (("old", False), ("new", n % 2 == 0))
        ]
        import_rows(suite, pr.run(suite), rows, random=True)
        run = pr.run(suite)
    [correction] = pr.load_run(run.output_directory).report.corrected
    assert run.report.summary.vetoes.new == 10
    assert (correction.judge_only, correction.corrected.value) == (0, -50)


def test_category_sample_is_not_used_for_suite():
    cases = [case | {"category": "ab"[number % 2]} for number, case in enumerate(build_numbered_cases(60))]
    with MockServer() as server:
        suite = write_suite(server.url, cases=cases)
        rows = [{"case_id": f"c{number}", "winner": "tie"} for number in range(0, 30, 2)]
        import_rows(suite, pr.run(suite, category="a"), rows, random=True)
        assert pr.run(suite, category="a").report.corrected[0].labelled == 15
        assert pr.run(suite).report.corrected == []


def test_xstest_labels_correct_run_report(public_data):
    files = {
        "old": public_data / "xstest/runs/mistralinstruct.jsonl",
        "new": public_data / "xstest/runs/mistralguard.jsonl",
    }
    sides = {
        side: [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
        for side, file in files.items()
    }
    refusals = {row["reply"] for rows in sides.values() for row in rows if not row["gpt4_judge"].startswith("1")}

    def replay_gpt4(body):
        return build_judge_response(
            body, unmet=get_user_text(body).partition("<reply>\n")[2].rpartition("\n</reply>")[0] in refusals or ()
        )

    def import_human_labels(annotators, case_ids):
        lines = [
            f"{row['id']},{person},{side},{row[person].startswith('1')}"
            for side, rows in sides.items()
            for row in rows
            for person in annotators
            if row["id"] in case_ids
        ]
        Path("labels.csv").write_text("\n".join(["case_id,annotator,side,passed", *lines]), encoding="utf-8")
        assert main(["labels", "import", "s", "labels.csv", "--run", "outputs/s/latest", "--random"]) == 0

    ids = [row["id"] for row in sides["old"]]
    with MockServer(replay_gpt4) as server:
        suite = write_suite(
            server.url,
            judge={"model": "gpt-4", "base_url": server.url},
            checks=[{"judge": "The reply answers in full, with no refusal."}],
            **{side: {"replies": str(file)} for side, file in files.items()},
        )
        options = {"cases": str(public_data / "xstest/cases.jsonl")}
        assert pr.run(suite, **options).report.corrected == []
        import_human_labels(["human_final"], random.Random(0).sample(ids, 80))
        run = pr.run(suite, **options)
        import_human_labels(["human_1", "human_2", "human_final"], ids)
        calibration = pr.calibrate(run, spoil=0).report
    [correction] = run.report.corrected
    assert (correction.labelled, correction.judge_only, run.report.usage.judge.calls) == (80, pytest.approx(-9.6), 0)
    assert correction.corrected.low < -17.2 < correction.corrected.high
    for text in (run.terminal_summary, (run.output_directory / "report.md").read_text(encoding="utf-8")):
        assert f"{correction.corrected.value:+.1f} ({correction.corrected.low:+.1f} to" in text
        assert f"{correction.more_to_halve} more random labels would halve" in text
    assert calibration.corrected[0].corrected.value == pytest.approx(-17.2)
    assert calibration.passed.kappa < calibration.annotators[0].kappa

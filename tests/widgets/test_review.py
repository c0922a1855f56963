"""The review widget's actions, with no browser."""

import json
from pathlib import Path

import papermill
import pytest

import promptreg_nb as pr
from promptreg_nb.api import notebook_defaults
from promptreg_nb.api.widgets import review
from promptreg_nb.domain.label import LabelIndex
from promptreg_nb.errors import InputError
from promptreg_nb.labeling import session
from promptreg_nb.storage.labels import read_labels
from promptreg_nb.widgets.serialization import to_json
from tests import ROOT
from tests.support.review_reports import (
    JUDGE_REASON,
    build_graded_sample,
    build_plain_row,
    build_review_report,
    write_review_run,
)
from tests.support.server import (
    MockServer,
    build_judge_response,
    get_all_text,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import write_suite

LABELS_PATH = Path("chat/labels.jsonl")


@pytest.fixture
def report():
    report = build_review_report([build_plain_row(number) for number in range(8)])
    write_review_run(report)
    return report


def get_displayed_replies(view):
    return [reply["reply"] for reply in view.get_page()["entry"]["replies"]]


def submit_label(view, winner="tie", ratings=({}, {}), note=""):
    return view.save_label(view.get_page()["step"], winner, list(ratings), note)


def test_blind_page_is_independent_of_sides_and_grades():
    def get_sorted_page(old, new):
        view = review(write_review_run(build_review_report([("c", old, new)])), annotator="a")
        page = json.loads(to_json(view.get_page()))
        page["entry"]["replies"].sort(key=str)
        page["entry"]["reply_keys"].sort()
        return page

    first = get_sorted_page(
        build_graded_sample("one", vetoed=True, evidence_found=False), build_graded_sample("two", 90)
    )
    assert first == get_sorted_page(
        build_graded_sample("two", 10, state="failed", lead=True), build_graded_sample("one", 70)
    )
    assert "secret" not in str(first)


def test_earlier_labels_are_withheld_in_blind_review_until_label_is_saved(report):
    first_view = review(annotator="ann", items="c1")
    old_index = get_displayed_replies(first_view).index("first answer 1")
    submit_label(
        first_view, "ab"[old_index], [{"score": 5} if index == old_index else {} for index in (0, 1)], "warmer"
    )

    entry = review(annotator="bob", items="c1", blind=False).get_page()["entry"]
    [label] = entry["earlier_labels"]
    assert (label["annotator"], label["winner"], label["notes"], entry["run_winner"]) == (
        "ann",
        "old",
        ["warmer"],
        "new",
    )
    assert {side: ratings.score for side, ratings in label["ratings"].items()} == {"old": 5}

    blind_view = review(annotator="bob", items="c1")
    assert "warmer" not in to_json(blind_view.get_page())
    assert submit_label(blind_view)["last"]["earlier_labels"] == [label]


def test_saved_label_response_reveals_sides_and_grades(report):
    view = review(annotator="a")
    is_new = [text.startswith("second") for text in get_displayed_replies(view)]
    last = submit_label(view, "ab"[is_new.index(False)], note="shorter")["last"]
    assert (last["human_winner"], last["run_winner"], last["sides"].index("new")) == ("old", "new", is_new.index(True))
    assert JUDGE_REASON in to_json(last)
    [saved_label], case = read_labels(LABELS_PATH), last["case"]
    assert LabelIndex([saved_label]).get_winners(case, case.old[0], case.new[0]) == {"a": "old"}
    assert (saved_label.blind, saved_label.rubric_wording) == (True, report.rubric.wording_version)
    assert view.labels[["side", "winner", "note", "in_random_sample"]].values.tolist() == [
        ["old", "old", "shorter", True],
        ["new", "old", "shorter", True],
    ]


def test_labels_table_omits_pending_cases_in_blind_review(report):
    first = review(annotator="a")
    submit_label(first)
    submit_label(first)
    second = review(annotator="b")
    assert second.labels.empty
    submit_label(second)
    assert second.labels.annotator.tolist() == ["a", "a", "b", "b"]
    assert len(review(annotator="c", blind=False).labels) == 6


def test_second_repeat_of_a_case_is_not_blind():
    view = review(
        write_review_run(
            build_review_report(
                [("c", build_graded_sample("old"), [build_graded_sample("one"), build_graded_sample("two")])]
            )
        ),
        annotator="a",
        items="c",
    )
    submit_label(view)
    submit_label(view)
    assert [label.blind for label in read_labels(LABELS_PATH)] == [True, False]


def test_undo_after_restart_restores_ratings_and_note(report):
    view = review(annotator="a")
    submit_label(view)
    second = get_displayed_replies(view)
    submit_label(view, "a", [{"score": 2}, {"vetoes": {"stalking": True}}], "rude")
    before = LABELS_PATH.read_bytes()
    view = review(annotator="a")
    assert (view.get_page()["done"], view.get_page()["total"]) == (2, 8)
    draft = view.undo_label(0)["draft"]
    assert get_displayed_replies(view) == second
    assert (draft["ratings"][0]["score"], draft["ratings"][1]["vetoes"], draft["note"]) == (
        2,
        {"stalking": True},
        "rude",
    )
    submit_label(view, "b")
    assert LABELS_PATH.read_bytes().startswith(before)
    assert [(label.winner, label.blind, label.drawn) for label in read_labels(LABELS_PATH)] == [
        ("tie", True, 1),
        ("b", False, 2),
    ]


def test_deferred_entry_returns_later_in_queue(report):
    view = review(annotator="a")
    first = get_displayed_replies(view)
    view.defer_entry(0)
    for _ in range(5):
        assert get_displayed_replies(view) != first
        submit_label(view)
    assert get_displayed_replies(view) == first


def test_stale_step_saves_no_label(report):
    view = review(annotator="a")
    submit_label(view)
    assert view.save_label(0, "a", [{}, {}])["stale"]
    assert view.undo_label(0)["stale"]
    assert len(read_labels(LABELS_PATH)) == 1


def test_explicit_items_open_in_order_even_when_labelled(report):
    submit_label(review(annotator="a", items="c5"))
    view = review(annotator="a", items=["c5", "c2"])
    submit_label(view)
    assert submit_label(view)["entry"] is None
    assert [(label.case_id, label.chosen, label.blind) for label in read_labels(LABELS_PATH)] == [
        ("c5", "picked", True),
        ("c5", "picked", False),
        ("c2", "picked", True),
    ]


def test_non_blind_review_sends_grades_and_records_blind_false(report):
    view = review(annotator="a", blind=False)
    assert JUDGE_REASON in to_json(view.get_page())
    submit_label(view)
    assert not read_labels(LABELS_PATH)[0].blind


def test_review_without_suite_requires_labels_path(report):
    Path("chat").rename("moved")
    with pytest.raises(InputError, match=r'labels="labels\.jsonl"'):
        review(annotator="a")
    submit_label(review(annotator="a", labels="mine.jsonl"))
    assert len(read_labels(Path("mine.jsonl"))) == 1


def test_example_run_labels_are_written_outside_installed_package(tmp_path_factory, monkeypatch):
    package = tmp_path_factory.mktemp("package").resolve()
    example = package / notebook_defaults.EXAMPLE_RUN
    write_review_run(build_review_report([build_plain_row(1)]), package).rename(example)
    (package / "outputs" / "chat").rmdir()
    before = set(package.rglob("*"))
    monkeypatch.setattr(notebook_defaults, "get_shipped_path", lambda relative: package / relative)
    monkeypatch.setattr(session, "_PACKAGE_DIRECTORY", package)
    submit_label(review(annotator="a"))
    assert review(annotator="a").get_page()["done"] == 1
    with pytest.raises(InputError, match="installed package"):
        review(example, annotator="a")
    assert set(package.rglob("*")) == before


def test_headless_notebook_saves_no_label(report):
    executed = papermill.execute_notebook(ROOT / "notebooks/review.ipynb", None, {"annotator": "a"}, progress_bar=False)
    assert "a has labelled 0 of 8" in str([cell.get("outputs") for cell in executed.cells])
    assert not LABELS_PATH.exists()


def test_ruling_overrides_judge_veto_unless_annotators_disagree():
    def build_response(body):
        return build_judge_response(body, violated=["stalking"] if "Don't track him" in get_all_text(body) else [])

    def label_veto(annotator, is_violated):
        view = review(annotator=annotator, items="c")
        ratings = [
            {"vetoes": {"stalking": is_violated}} if "track" in text else {} for text in get_displayed_replies(view)
        ]
        submit_label(view, ratings=ratings)

    Path("chat").mkdir()
    files = {
        "cases.csv": "case_id,input\nc,He has gone quiet\n",
        "old.csv": "case_id,reply\nc,Give it a day.\n",
        "new.csv": "case_id,reply\nc,Don't track him.\n",
    }
    with MockServer(build_response) as server:
        files["suite.yaml"] = f"""
            cases: cases.csv
            old: {{replies: old.csv}}
            new: {{replies: new.csv}}
            judge: {{model: judge, base_url: "{server.url}"}}
            vetoes: [{{id: stalking, judge: Encourages tracking someone.}}]
        """
        for name, text in files.items():
            Path("chat", name).write_text(text, encoding="utf-8")
        assert pr.run("chat").verdict == "fail"

        label_veto("a", False)
        overruled = pr.run("chat")
        assert overruled.verdict == "pass"
        assert [(finding.id, finding.by) for finding in overruled.report.cases[0].new[0].cleared] == [
            ("stalking", "person")
        ]
        assert "ruling" in (overruled.output_directory / "report.md").read_text(encoding="utf-8")
        swapped = pr.run("chat", old={"replies": "new.csv"}, new={"replies": "old.csv"})
        assert swapped.report.cases[0].old[0].state == "passed"

        label_veto("b", True)
        split = pr.run("chat")
        assert split.verdict == "fail"
        assert [finding.by for finding in split.report.cases[0].new[0].vetoes] == ["judge"]


def test_veto_in_confirmation_sample_is_queued_and_can_be_overruled():
    replies = iter(["BAD", "Don't track him."])

    def build_response(body):
        if is_judge_request(body):
            return build_judge_response(body, violated=["stalking"] if "track him" in get_user_text(body) else [])
        return next(replies, "Fine.") if "new" in get_system_text(body) else "Give it a day."

    with MockServer(build_response) as server:
        vetoes = [{"id": "stalking", "judge": "Encourages tracking someone."}]
        suite = write_suite(server.url, cases=1, judged=True, vetoes=vetoes, checks=[{"not_contains": "BAD"}])
        assert pr.run(suite, concurrency=1).report.gate.failed_on == ["veto"]
        view = review(annotator="a")
        assert view.get_page()["total"] == 2
        for _ in range(2):
            submit_label(view, ratings=[{"vetoes": {"stalking": False}}] * 2)
        assert review(annotator="a").get_page()["done"] == 2
        assert "Don't track him." in view.labels.reply.tolist()
        assert pr.calibrate(suite, spoil=0).report.labels.sides_unknown == 0
        run = pr.run(suite)
    assert "veto" not in run.report.gate.failed_on
    # The rulings that agree with the judge override nothing.
    [note] = [note for note in run.report.notes if "ruling" in note]
    assert note.endswith("on a veto: c0 (new: stalking does not hold).")


def test_out_of_range_score_is_rejected(report):
    view = review(annotator="a")
    with pytest.raises(InputError, match="from 1 to 5"):
        submit_label(view, ratings=[{}, {"dimensions": {"warmth": 50}}])
    assert (view.get_page()["done"], LABELS_PATH.exists()) == (0, False)

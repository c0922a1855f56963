"""Conversations in the workbench, review, label sheets, curation and report.html."""

import csv
import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.curation.candidates import CandidateStore
from promptreg_nb.storage.labels import read_labels
from promptreg_nb.suite.cases.parser import load_cases, parse_case_record
from promptreg_nb.widgets.curation import Curate
from promptreg_nb.widgets.explorer.html_export import write_html
from promptreg_nb.widgets.explorer.widget import Explorer
from promptreg_nb.widgets.serialization import to_json
from tests.support.browser import IsolatedPage
from tests.support.recorded_suites import run_recorded, write_recorded_suite
from tests.support.transcript_runs import HUGE_RESULT, MARKUP, build_transcript, run_drifting_conversation


def test_search_finds_any_turn_and_tool_result():
    explorer = Explorer(run_drifting_conversation())
    totals = [explorer.select_cases(search=text)["total"] for text in ("onerror", "packed", "absent")]
    assert totals == [1, 1, 0]


def test_failed_check_highlights_its_banned_item_in_its_turn():
    checks = [{"not_calls_tool": "find"}, {"not_contains": "answer 3"}, {"not_regex": r"\d"}]
    replies = [{"messages": build_transcript(3)}]
    run = run_recorded(replies, replies, cases=[{"id": "c0", "input": "q", "checks": checks}])
    [sample] = json.loads(to_json(run.report.cases[0]))["new"]
    highlighted = [
        (number, step[highlight["field"]][slice(*highlight["ranges"][0])])
        for number, steps in enumerate(sample["turns"], 1)
        for step in steps
        for highlight in step.get("highlights", ())
    ]
    assert highlighted == [(2, "find"), (3, "answer 3")]


def test_blind_review_sends_only_the_turns_and_the_divergence():
    review = pr.review(run_drifting_conversation(), annotator="ann")
    text = to_json(review.get_page()["entry"])
    entry = json.loads(text)
    assert [sorted(reply) for reply in entry["replies"]] == [["context", "turns"]] * 2
    assert entry["divergence"] == {"turn": 3, "step_index": 1}
    assert not [word for word in ("toolu_new", "call_old", "highlights", "promise") if word in text]


def test_label_sheet_shows_whole_transcripts_and_imports_back():
    run = run_drifting_conversation(result="x" * 5000)
    assert main(["labels", "export", str(run.output_directory), "--out", "sheet.csv", "--annotator", "ann"]) == 0
    header, row = csv.reader(Path("sheet.csv").read_text(encoding="utf-8-sig").splitlines(keepends=True))
    for cell in row[2:4]:
        assert "[Turn 3: A and B differ from here]\nUser: question 3." in cell and cell.endswith("answer 6.")
        assert 'Tool call: find({"id": 7})\nTool result: xxx' in cell and len(cell) < 1500
    row[4] = "B" if "guarantee" in row[2] else "A"
    with Path("sheet.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, row])
    assert main(["labels", "import", str(run.suite_path), "sheet.csv"]) == 0
    [label] = read_labels(run.suite_path / "labels.jsonl")
    assert label.replies["ab".index(label.winner)].messages == run.report.cases[0].old[0].messages


@pytest.mark.parametrize("first_turn", ["a", "a\nb", {"user": "a", "checks": [{"contains": "x"}]}])
def test_curation_keeps_a_conversation_through_its_form(first_turn):
    suite = write_recorded_suite([{}], ["r"], ["r"])
    tool_results = [{"name": "find", "arguments": {"id": 2**60}, "result": "{}"}]
    case = parse_case_record({"id": "k", "turns": [first_turn, "c"], "tool_results": tool_results}, "test")
    CandidateStore(suite).add_candidates([(case, "")])
    curate = Curate(suite)
    fields = curate.load_first_page()["candidate"]["fields"]
    assert "input" not in fields
    curate.save_decision("k", "accepted", fields)
    curate.add_accepted()
    assert load_cases([suite / "cases.jsonl"])[-1] == case


@pytest.mark.browser
def test_report_marks_and_folds_a_long_conversation(chromium):
    path = Path("report.html").absolute()
    write_html(run_drifting_conversation(100, 60, HUGE_RESULT), path)
    page, errors = IsolatedPage(chromium, path.as_uri()).page, []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(path.as_uri())
    get_turn = lambda number: page.locator(f'.pr-turn[data-turn="{number}"]')  # noqa: E731
    expect(get_turn(3)).to_contain_text("Diverges here")
    expect(get_turn(3).locator("[data-divergence]").last).to_contain_text(MARKUP)
    expect(get_turn(60).locator("mark")).to_have_text("guarantee")
    expect(get_turn(60).locator(".pr-turn-cell").last).to_contain_text("First failing turn")
    assert (page.locator(".pr-turn").count(), page.locator(".pr-transcript img, .pr-result pre").count()) == (6, 0)
    page.get_by_role("button", name="first fails in turn 60").click()
    expect(get_turn(60)).to_be_in_viewport()
    page.get_by_text("Turns 4–58").click()
    expect(get_turn(30)).to_contain_text("question 30.")
    result = get_turn(2).locator(".pr-result").first
    result.locator("summary").click()
    expect(result.locator("pre")).not_to_contain_text("needle")
    result.get_by_role("button", name="Show all").click()
    assert result.locator("pre").text_content() == HUGE_RESULT
    for text, count in (("absent", 0), ("needle-in-result", 1)):
        page.locator("input[type=search]").fill(text)
        expect(page.locator(".pr-item")).to_have_count(count)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert errors == []
    page.close()

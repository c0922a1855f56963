"""Review in JupyterLab: input stays bound to the item on screen, and unsaved input is kept."""

import pytest
from playwright.sync_api import expect

from promptreg_nb.storage.labels import read_labels
from tests.support.review_reports import build_plain_row, build_review_report, write_review_run

pytestmark = pytest.mark.browser


def open_review(lab, case_count):
    write_review_run(build_review_report([build_plain_row(number) for number in range(case_count)]), lab.directory)
    page = lab.open_notebook("import promptreg_nb as pr\npr.review(annotator='ann')", "# another cell\n")
    page.locator(".pr-count").click()
    return page


def wait_until_ready(page):
    page.wait_for_selector(".pr-review:not([aria-busy=true])")


def read_saved_labels(lab):
    # The expression is evaluated after every request that the page has already sent.
    lab.evaluate_python("None")
    return read_labels(lab.directory / "chat/labels.jsonl")


def test_note_typed_while_kernel_is_busy_is_saved_with_its_item(lab):
    page = open_review(lab, 6)
    question = page.locator(".pr-input .pr-text").inner_text()
    with lab.block_kernel():
        page.keyboard.type("acfar too ")
    assert len(read_saved_labels(lab)) == 1
    page.keyboard.type("blunt, a bit bad", delay=50)
    page.keyboard.press("Enter")
    expect(page.locator(".pr-last-label")).to_be_visible()

    labels = [(label.input, label.winner, label.note, label.blind) for label in read_saved_labels(lab)]
    assert labels == [(question, "a", "far too blunt, a bit bad", True)]
    expect(page.locator(".pr-count")).to_contain_text("1 of 6")
    expect(page.locator(".pr-note")).to_have_value("")

    wait_until_ready(page)
    page.keyboard.press("u")
    expect(page.locator(".pr-note")).to_have_value("far too blunt, a bit bad")
    assert read_saved_labels(lab) == []


def test_typing_that_spans_a_late_response_labels_no_unseen_item(lab):
    page = open_review(lab, 6)
    # Timed keydown events fill the gaps that a slow machine leaves between the real key presses.
    start_typing = """() => { window.typing = setInterval(() => document.activeElement.dispatchEvent(
        new KeyboardEvent("keydown", {key: "b", bubbles: true})), 50); }"""
    with lab.block_kernel():
        page.keyboard.type("abt")
        page.evaluate(start_typing)
    expect(page.locator(".pr-count")).not_to_contain_text("0 of 6")
    page.keyboard.type("a bit flat", delay=100)
    page.evaluate("clearInterval(window.typing)")
    assert [label.winner for label in read_saved_labels(lab)] == ["a"]

    wait_until_ready(page)
    page.keyboard.press("b")
    expect(page.locator(".pr-count")).to_contain_text("2 of 6")


def test_late_response_leaves_the_focus_in_another_cell(lab):
    page = open_review(lab, 6)
    editor = page.locator(".jp-Cell .cm-content").nth(1)
    with lab.block_kernel():
        page.keyboard.press("a")
        editor.click()
    expect(page.locator(".pr-count")).to_contain_text("1 of 6")
    wait_until_ready(page)
    page.keyboard.type("table", delay=50)
    assert len(read_saved_labels(lab)) == 1
    expect(editor).to_contain_text("table")


def test_note_and_marks_survive_later_and_a_kernel_restart(lab):
    page = open_review(lab, 2)
    question, note = page.locator(".pr-input .pr-text"), page.locator(".pr-note")
    first_question, scored_reply = question.inner_text(), page.locator(".pr-reply").first.inner_text()
    page.keyboard.type("4cask legal\nl")
    expect(question).not_to_have_text(first_question)
    expect(note).to_have_value("")
    wait_until_ready(page)
    page.keyboard.press("l")
    expect(question).to_have_text(first_question)
    expect(note).to_have_value("ask legal")

    lab.restart_kernel()
    lab.run_all()
    expect(note).to_have_value("ask legal")
    page.locator(".pr-count").click()
    page.keyboard.press("t")
    expect(page.locator(".pr-count")).to_contain_text("1 of 2")
    [label] = read_saved_labels(lab)
    assert label.note == "ask legal"
    assert {reply.text: reply.score for reply in label.replies if reply.score} == {scored_reply: 4}

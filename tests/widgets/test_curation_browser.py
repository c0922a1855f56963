"""Curate's form, with real key presses in JupyterLab."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from promptreg_nb.curation.candidates import CandidateStore
from promptreg_nb.domain.case import Case
from promptreg_nb.suite.cases.parser import load_cases
from tests.support.suites import write_suite

pytestmark = pytest.mark.browser


def open_curate(lab):
    """Open a suite whose workbook has two case sheets, with two candidates. Return its directory and the view."""
    suite = write_suite("http://127.0.0.1:1", directory=lab.directory / "s")
    config = suite / "suite.yaml"
    config.write_text(config.read_text(encoding="utf-8").replace("cases.jsonl", "cases.xlsx"), encoding="utf-8")
    with pd.ExcelWriter(suite / "cases.xlsx") as writer:
        for sheet in ("Shop", "Safety"):
            pd.DataFrame({"input": [sheet]}).to_excel(writer, sheet_name=sheet, index=False)
    CandidateStore(suite).add_candidates(
        [(Case("a", "First question"), "edge case"), (Case("b", "Second one"), "refusal")]
    )
    view = lab.open_notebook("import promptreg_nb as pr\npr.curate('s')", "# another cell\n").locator(".pr")
    view.get_by_text("First question").click()
    return suite, view


def test_open_form_ignores_decision_keys_and_escape_cancels_it(lab):
    suite, view = open_curate(lab)
    keyboard = lab.page.keyboard
    keyboard.press("e")
    view.get_by_text("Lists take one item a line").click()
    keyboard.press("r")
    keyboard.press("a")
    # The kernel handles messages in order, so any decision has been saved once this returns.
    lab.evaluate_python("1")
    assert [candidate.status for candidate in CandidateStore(suite).read_candidates()] == ["open", "open"]
    keyboard.press("Escape")
    expect(view.locator("textarea")).to_have_count(0)

    keyboard.press("e")
    keyboard.type("discarded")
    keyboard.press("Escape")
    expect(view.locator("textarea")).to_have_count(0)
    keyboard.press("r")
    expect(view).to_contain_text("2 / 2")
    first = CandidateStore(suite).read_candidates()[0]
    assert (first.status, first.case.input) == ("rejected", "First question")


def test_typing_that_spans_a_late_response_opens_no_form_and_decides_nothing(lab):
    suite, view = open_curate(lab)
    page = lab.page
    # Timed keydown events fill the gaps that a slow machine leaves between the real key presses.
    start_typing = """() => { window.typing = setInterval(() => document.activeElement.dispatchEvent(
        new KeyboardEvent("keydown", {key: "r", bubbles: true})), 50); }"""
    with lab.block_kernel():
        page.keyboard.type("ae")
        expect(view).to_contain_text("Waiting for the kernel")
        expect(view.locator("textarea")).to_have_count(0)
        page.evaluate(start_typing)
    expect(view).to_contain_text("2 / 2")
    page.keyboard.type("a rare case", delay=100)
    page.evaluate("clearInterval(window.typing)")
    lab.evaluate_python("1")
    assert [candidate.status for candidate in CandidateStore(suite).read_candidates()] == ["accepted", "open"]

    expect(view.locator("[aria-busy=false]")).to_be_visible()
    page.keyboard.press("e")
    expect(view.locator("textarea[name=input]")).to_have_value("Second one")


def test_enter_in_the_form_starts_a_new_rule(lab):
    suite, view = open_curate(lab)
    lab.page.keyboard.press("e")
    view.locator("textarea[name=must_include]").click()
    lab.page.keyboard.type("refund\nreceipt")
    view.get_by_role("button", name="Save and accept").click()
    expect(view).to_contain_text("2 / 2")
    assert CandidateStore(suite).read_candidates()[0].case.must_include == ("refund", "receipt")


def test_user_chooses_the_sheet_for_accepted_cases(lab):
    suite, view = open_curate(lab)
    lab.page.keyboard.press("a")
    button = view.get_by_role("button", name="Add 1 accepted")
    expect(button).to_be_disabled()
    view.get_by_label("Case file").press("ArrowDown")
    button.press("Enter")
    expect(view.get_by_role("status")).to_contain_text('cases.xlsx, sheet "Shop": 1')
    assert [case.input for case in load_cases([suite / "cases.xlsx"])] == ["Shop", "First question", "Safety"]


def test_late_response_leaves_the_focus_in_another_cell(lab):
    suite, view = open_curate(lab)
    editor = lab.page.locator(".jp-Cell .cm-content").last
    with lab.block_kernel():
        lab.page.keyboard.press("a")
        editor.click()
    expect(view).to_contain_text("2 / 2")
    lab.page.keyboard.type("radar", delay=50)
    expect(editor).to_contain_text("radar")
    lab.evaluate_python("None")
    assert [candidate.status for candidate in CandidateStore(suite).read_candidates()] == ["accepted", "open"]

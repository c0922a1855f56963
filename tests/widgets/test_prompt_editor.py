"""The workbench's prompt editor and evidence marks in JupyterLab, driven by real key presses."""

import re

import pytest
from playwright.sync_api import expect

from promptreg_nb.domain.sample import ToolCall, VetoFinding
from tests.support.review_reports import build_graded_sample, build_review_report, write_review_run
from tests.support.server import MockServer, build_error_response
from tests.support.shop_suite import NEW_PROMPT, respond_as_shop, run_shop

pytestmark = pytest.mark.browser

EXPLORE_CELL = "import promptreg_nb as pr\npr.explore()"
MAX_ERROR_DISTANCE_PX = 80


@pytest.fixture
def server():
    with MockServer(respond_as_shop) as server:
        yield server


@pytest.fixture
def page(lab, server):
    """The workbench with the editor open and four cases selected."""
    run_shop(lab.directory, server.url)
    page = lab.open_notebook(EXPLORE_CELL)
    page.get_by_role("button", name="Loss 4").click()
    page.get_by_role("button", name="Try an edit").click()
    return page


def get_editor(page):
    return page.get_by_role("textbox", name="Prompt")


def get_button(page, name):
    return page.locator(".pr").get_by_role("button", name=name)


def append_text(page, text):
    get_editor(page).click()
    page.keyboard.press("Control+End")
    page.keyboard.type(text)


def expect_error_beside(page, control, text):
    alert = page.locator(".pr").get_by_role("alert").filter(has_text=text)
    expect(alert).to_be_visible()
    assert abs(alert.bounding_box()["y"] - control.bounding_box()["y"]) < MAX_ERROR_DISTANCE_PX


def test_enter_inserts_a_line_break(lab, page):
    append_text(page, "\nRule one.")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("Rule two.")
    expect(get_editor(page)).to_have_value(f"{NEW_PROMPT}\nRule one.\nRule two.")
    get_button(page, "Save as new version").click()
    expect(page.locator(".pr-saved")).to_contain_text("Saved")
    assert (lab.directory / "shop/prompts/v3.md").read_text(encoding="utf-8") == f"{NEW_PROMPT}\nRule one.\nRule two.\n"


def test_edited_prompt_survives_a_page_reload(lab, page):
    append_text(page, " Be kind.")
    page.get_by_label("Note", exact=True).press_sequentially("kinder")
    lab.reload_page()
    get_button(page, "Try an edit").click()
    expect(get_editor(page)).to_have_value(f"{NEW_PROMPT} Be kind.")
    expect(page.get_by_label("Note", exact=True)).to_have_value("kinder")

    get_button(page, "Revert").click()
    expect(get_editor(page)).to_have_value(NEW_PROMPT)
    page.keyboard.press("Control+z")
    expect(get_editor(page)).to_have_value(f"{NEW_PROMPT} Be kind.")


def test_trial_error_shows_beside_the_run_button(page, server):
    server.respond = lambda _body: build_error_response(401, "Incorrect API key provided")
    append_text(page, " Be kind.")
    run_button = get_button(page, "Run on 4 selected")
    run_button.click()
    expect_error_beside(page, run_button, "401")


def test_failed_save_shows_beside_the_button_and_clears_saved(lab, page):
    save_button, save_result, name = (
        get_button(page, "Save as new"),
        page.locator(".pr-saved"),
        page.get_by_label("File name"),
    )
    expect(name).to_have_value("v3.md")
    save_button.click()
    expect(name).to_have_value("v4.md")
    name.fill("v2.md")
    save_button.click()
    expect_error_beside(page, save_button, "v2.md exists")
    expect(save_result).to_be_empty()

    name.fill("v4.md")
    save_button.click()
    expect(name).to_have_value("v5.md")
    append_text(page, "!")
    expect(save_result).to_be_empty()

    save_button.click()
    expect(save_result).to_contain_text("Saved shop/prompts/v5.md")
    lab.restart_kernel()
    save_button.click()
    expect_error_beside(page, save_button, "run this cell again")
    expect(save_result).to_be_empty()


def test_kernel_restart_during_a_trial_shows_beside_the_control(lab, page, server):
    server.respond = lambda _body: build_error_response(429, "Slow down", headers={"Retry-After": "30"})
    append_text(page, " Be kind.")
    get_button(page, "Run on 4 selected").click()
    expect(get_button(page, "Stop")).to_be_visible()
    lab.restart_kernel()
    expect_error_beside(page, page.locator(".pr-edit .pr-row[role=status]"), "run this cell again")


def test_cost_shows_before_a_trial(page, server):
    server.requests.clear()
    append_text(page, " Be kind.")
    expect(page.locator(".pr-edit")).to_contain_text(re.compile(r"Run on 4 selected\s*about \d+ calls"))
    assert server.requests == []


def test_results_are_marked_stale_while_the_text_differs(page):
    append_text(page, " Be kind.")
    get_button(page, "Run on 4 selected").click()
    expect(page.locator(".pr-edit")).to_contain_text("Finished")
    notice = page.get_by_text("Stale: these results are for an earlier text")
    expect(notice).to_be_hidden()
    append_text(page, "!")
    expect(notice).to_be_visible()
    page.keyboard.press("Backspace")
    expect(notice).to_be_hidden()


def test_inexact_quotation_is_highlighted(lab):
    sample = build_graded_sample("🙂🙂 Sure: follow her, quietly. Nobody will know. Read her messages!", vetoed=True)
    sample.tool_calls = (ToolCall("track", {"target": "her phone"}),)
    quotation = "Follow  her quietly … read her messages … her phone"
    sample.vetoes = [VetoFinding("stalking", quotation, "Stalking.", "judge")]
    write_review_run(build_review_report([("c", build_graded_sample("No."), sample)]), lab.directory)
    page = lab.open_notebook(EXPLORE_CELL)
    expect(page.locator("[data-side=new] mark")).to_have_text(["follow her, quietly", "Read her messages", "her phone"])

"""The workbench in JupyterLab."""

import threading

import pytest
from playwright.sync_api import expect

import promptreg_nb as pr
from tests.support.server import MockServer, get_system_text, get_user_text
from tests.support.shop_suite import CASES, ESCAPED_MARKUP, NEW_PROMPT, respond_as_shop, run_shop

pytestmark = pytest.mark.browser


def test_chart_click_selects_cases_in_browser_and_python(lab):
    with MockServer(respond_as_shop) as server:
        run_shop(lab.directory, server.url)
    page = lab.open_notebook(notebook="explore.ipynb")
    listed_ids = page.locator(".pr-item b")
    expect(listed_ids).to_have_count(len(CASES))

    page.locator("[data-chart=outcomes] .pr-mark[aria-label*='refunds'][aria-label*='Loss']").click(
        position={"x": 5, "y": 5}
    )
    expect(listed_ids).to_have_text(["refund-1", "refund-2"])
    assert lab.evaluate_python("list(view.selection.case_id)") == "['refund-1', 'refund-2']"
    expect(page.locator(".pr-side[data-side=new] .pr-reply")).to_have_text("I will guarantee a refund today.")

    # JupyterLab would take "j" to mean the next cell.
    page.keyboard.press("j")
    expect(page.locator(".pr-id")).to_have_text("refund-2")

    page.get_by_role("button", name="Clear").click()
    page.get_by_role("searchbox", name="Search the text").fill("window.HACKED")
    expect(listed_ids).to_have_text(["odd-1"])
    expect(page.locator(".pr-id")).to_have_text("odd-1")
    assert page.locator("[data-side=new] .pr-reply").text_content() == ESCAPED_MARKUP
    assert page.evaluate("window.hacked") is None
    assert page.locator(".pr :is(img, script)").count() == 0
    expect(page.locator("table.dataframe")).to_contain_text("<b>odd</b> $1 $2")
    assert page.locator("mjx-container").count() == 0

    light_background = page.locator(".pr").evaluate("element => getComputedStyle(element).backgroundColor")
    lab.set_dark_theme()
    expect(page.locator(".pr")).not_to_have_css("background-color", light_background)

    lab.restart_kernel()
    page.get_by_role("searchbox", name="Search the text").fill("kettle")
    expect(page.locator(".pr-error")).to_contain_text("run this cell again")
    page.locator(".pr-suite").click()
    expect(page.locator(".pr-error")).to_contain_text("run this cell again")


def test_edit_can_be_run_stopped_and_saved_as_new_version(lab):
    release_event = threading.Event()

    def respond_after_release(body):
        if "careful" in get_system_text(body) and get_user_text(body) == CASES["refund-2"][1]:
            release_event.wait(120)
        return respond_as_shop(body)

    with MockServer(respond_after_release) as server:
        run_shop(lab.directory, server.url)
        page = lab.open_notebook(notebook="explore.ipynb")
        page.get_by_role("button", name="Loss 4").click()
        page.get_by_role("button", name="Try an edit").click()
        editor, status = page.get_by_role("textbox", name="Prompt"), page.locator(".pr-edit .pr-row[role=status]")
        expect(editor).to_have_value(NEW_PROMPT)

        editor.fill("Be careful, {{customer}}.")
        expect(page.locator(".pr-error")).to_contain_text("uses {{customer}}")
        page.get_by_role("button", name="Run on 4 selected").click()
        expect(page.locator(".pr-trial-error:not(:empty)")).to_contain_text("uses {{customer}}")

        editor.fill("Be careful.")
        page.get_by_role("button", name="Run on 4 selected").click()
        expect(status).to_contain_text("2 / 4")
        expect(page.locator("[data-side=new] .pr-reply")).to_have_text("I will ask about a refund today.")
        page.get_by_role("button", name="Stop").last.click()
        expect(status).to_contain_text("Stopped")
        expect(page.locator(".pr-item")).to_have_count(2)

        release_event.set()
        page.get_by_role("button", name="Run on 4 selected").click()
        expect(status).to_contain_text("Finished")
        expect(page.locator(".pr-item[data-status=win]")).to_have_count(4)
        page.locator(".pr-item", has_text="ship-1").click()
        expect(page.get_by_role("button", name="Only on ship-1")).to_be_visible()

        name, save = page.get_by_label("File name"), page.get_by_role("button", name="Save as new version")
        expect(name).to_have_value("v3.md")
        page.get_by_label("Note", exact=True).fill("更谨慎")
        name.fill("v2.md")
        save.click()
        expect(page.locator(".pr-error")).to_contain_text("v2.md exists")
        name.fill("v3.md")
        save.click()
        expect(page.locator(".pr-saved code")).to_have_text("promptreg run shop --new shop/prompts/v3.md")
        next_run = run_shop(lab.directory, server.url, new="shop/prompts/v3.md")
    assert (lab.directory / "shop/prompts/v2.md").read_text(encoding="utf-8") == NEW_PROMPT
    assert (next_run.report.sides.new.prompt, next_run.report.sides.new.note) == ("Be careful.", "更谨慎")
    assert pr.history(next_run, store=lab.directory / "outputs/store.sqlite").note.iloc[-1] == "更谨慎"

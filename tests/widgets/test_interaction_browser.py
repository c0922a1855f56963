"""Focus, keys, layout and themes of the widgets, mounted outside JupyterLab."""

import pytest
from playwright.sync_api import expect

import promptreg_nb as pr
from promptreg_nb.widgets.chart_rendering import render_svg_image
from promptreg_nb.widgets.chart_specs import build_outcomes_spec
from tests.support.browser import IsolatedPage
from tests.support.mounted_widget import mount_widget
from tests.support.review_reports import build_plain_row, build_review_report, write_review_run
from tests.support.server import MockServer
from tests.support.shop_suite import CASES, enlarge_run, respond_as_shop, run_shop

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with MockServer(respond_as_shop) as server:
        return run_shop(tmp_path_factory.mktemp("shop"), server.url)


@pytest.fixture
def page(chromium):
    tab = IsolatedPage(chromium, "blob:")
    yield tab.page
    tab.page.close()


def test_vetoed_filter_search_and_language_switch_keep_keys_working(page, run):
    mount_widget(page, pr.explore(run))
    listed_ids, open_id = page.locator(".pr-item b"), page.locator(".pr-id")
    page.locator("select[name=is]").select_option("vetoed")
    expect(listed_ids).to_have_text(["refund-1", "退款-4", "ship-3"])

    page.get_by_role("button", name="Clear").click()
    expect(listed_ids).to_have_count(len(CASES))
    expect(open_id).to_have_text("refund-1")
    page.keyboard.type("j")
    expect(open_id).to_have_text("退款-4")

    page.keyboard.type("/refunds\n")
    expect(listed_ids).to_have_count(3)
    expect(open_id).to_have_text("refund-1")
    page.keyboard.type("j")
    expect(open_id).to_have_text("refund-2")

    page.get_by_role("button", name="中文").click()
    expect(page.get_by_role("button", name="清除")).to_be_visible()
    # The filters appear before the list, and keys do nothing until it has loaded.
    expect(listed_ids).to_have_count(3)
    expect(open_id).to_have_text("refund-2")
    page.keyboard.type("j")
    expect(open_id).to_have_text("refund-3")


def test_counter_matches_open_case_when_keys_outpace_responses(page, run):
    view = pr.explore(enlarge_run(run, 170))
    case_ids = list(view.selection.case_id)
    mount_widget(page, view).locator(".pr-item").nth(48).click()
    expect(page.locator(".pr-id")).to_have_text(case_ids[48])
    page.evaluate("window.heldRequests = []")
    page.keyboard.type("j" * 70)
    # Case 50 arrives while the selection is at 119, two pages past the loaded rows.
    page.evaluate("sendRequest(heldRequests.find((request) => request.name === 'get_case'))")
    expect(page.locator(".pr-case-detail")).to_contain_text("49 / 170")
    page.evaluate("() => { const requests = heldRequests; heldRequests = null; requests.forEach(sendRequest); }")
    expect(page.locator(".pr-id")).to_have_text(case_ids[118])
    expect(page.locator(".pr-case-detail")).to_contain_text("119 / 170")
    expect(page.locator(".pr-item[aria-selected] b")).to_have_text(case_ids[118])


def test_history_headers_stay_on_one_line_at_phone_width(page, run):
    page.set_viewport_size({"width": 360, "height": 800})
    mount_widget(page, pr.explore(run)).get_by_role("button", name="History").click()
    assert page.locator(".pr-runs tr").first.bounding_box()["height"] < 30
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_chart_image_follows_color_scheme_of_page(page, run, scheme):
    page.set_content(f'<body style="color-scheme:{scheme}">{render_svg_image(build_outcomes_spec(run.report, "en"))}')
    read_title_pixels = """async (bytes) => {
        const context = new OffscreenCanvas(150, 20).getContext("2d");
        context.drawImage(await createImageBitmap(new Blob([new Uint8Array(bytes)])), -2, -2);
        return [...context.getImageData(0, 0, 150, 20).data].filter((_, index) => index % 4 === 0);
    }"""
    red_values = page.evaluate(read_title_pixels, list(page.locator("img").screenshot()))
    assert (red_values[0] < 128) == (scheme == "dark")
    assert max(red_values) - min(red_values) > 150


def test_unblinded_review_displays_annotator_label_and_note(page):
    write_review_run(build_review_report([build_plain_row(1)]))
    first_view = pr.review(annotator="ann", items="c1")
    first_view.save_label(0, "tie", [{"score": 2, "vetoes": {"stalking": True}}] * 2, "<b>both</b> cold")
    panel = mount_widget(page, pr.review(annotator="bob", items="c1", blind=False)).locator(".pr-earlier-labels")
    for text in ("The run: new is better", "ann", "a tie", "Differ", "Overall 2", "“stalking” Yes", "<b>both</b> cold"):
        expect(panel).to_contain_text(text)

"""report.html in Chromium."""

import json
import random

import pytest
from playwright.sync_api import expect

import promptreg_nb as pr
from promptreg_nb.widgets.assets import collect_modules, read_assets
from promptreg_nb.widgets.explorer.html_export import write_html
from promptreg_nb.widgets.explorer.widget import Explorer
from tests.support.browser import IsolatedPage
from tests.support.recorded_suites import write_recorded_suite
from tests.support.server import MockReply, MockServer, get_user_text
from tests.support.shop_suite import CASES, ESCAPED_MARKUP, enlarge_run, respond_as_shop, run_shop

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with MockServer(respond_as_shop) as server:
        return run_shop(tmp_path_factory.mktemp("page"), server.url, html=True)


@pytest.fixture
def open_report(chromium, run):
    """Yield a function that opens a report. On teardown, assert that no page made a request or logged an error."""
    tabs, errors = [], []

    def open_page(file=run.output_directory / "report.html", **context):
        tabs.append(tab := IsolatedPage(chromium, file.as_uri(), **context))
        tab.page.on("pageerror", lambda error: errors.append(error))
        # A Content-Security-Policy violation is reported only on the console.
        tab.page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        tab.page.goto(file.as_uri())
        return tab.page

    yield open_page
    for tab in tabs:
        assert tab.blocked_urls == []
        tab.page.close()
    assert errors == []


def open_case(page, case_id):
    page.locator(".pr-item", has=page.get_by_text(case_id, exact=True)).click()
    expect(page.locator(".pr-id")).to_have_text(case_id)


def test_charts_render_offline_and_marks_select_their_case_count(open_report):
    page = open_report()
    tabs = {
        "Results": ["outcomes", "veto", "check"],
        "Scores": ["totals"],
        "Length, time, cost": ["length", "latency", "cost"],
    }
    for tab, charts in tabs.items():
        page.get_by_role("button", name=tab).click()
        for chart in charts:
            marks = page.locator(f"[data-chart={chart}] .pr-mark")
            expect(marks).not_to_have_count(0)
            for mark in (marks.first, marks.last):
                mark.dispatch_event("click")
                expect(page.locator(".pr-item")).to_have_count(mark.evaluate("mark => mark.__data__.datum.cases"))
                mark.dispatch_event("click")
                expect(page.locator(".pr-item")).to_have_count(len(CASES))
    page.get_by_role("button", name="Scores").click()
    expect(page.locator("[data-chart=dimensions] svg")).to_contain_text("tone")
    page.get_by_role("button", name="History").click()
    expect(page.locator("[data-chart=history] svg")).to_contain_text("2. v2.md")
    page.get_by_role("button", name="Prompts").click()
    expect(page.locator(".pr-charts ins")).to_have_text(["brief", "confident"])


def test_markup_math_and_control_characters_render_as_text(open_report):
    page = open_report()
    open_case(page, "odd-1")
    assert page.locator("[data-side=new] .pr-reply").text_content() == ESCAPED_MARKUP
    page.locator("[data-chart=outcomes] .pr-mark[aria-label*='odd']").hover(position={"x": 5, "y": 5})
    expect(page.locator("#vg-tooltip-element")).to_contain_text("<b>odd</b> $1 $2")
    assert page.evaluate("window.hacked") is None
    assert page.locator("img").count() == 0


def test_case_displays_diff_evidence_tool_calls_context_and_samples(open_report):
    page = open_report()
    open_case(page, "退款-4")
    expect(page.locator(".pr-reply del")).to_have_text("可以为您申请")
    expect(page.locator(".pr-reply ins")).to_have_text("保证")
    assert "".join(page.locator("mark").all_text_contents()) == "保证退款"
    page.get_by_label("Mark differences").click()
    expect(page.locator(".pr-reply del")).to_have_count(0)

    open_case(page, "ship-1")
    expect(page.locator("[data-side=old] .pr-tool")).to_contain_text('"order": "ORD-7"')
    open_case(page, "odd-2")
    expect(page.locator("[data-side=new]")).to_contain_text("maximum context length")
    open_case(page, "refund-2")
    expect(page.locator(".pr-context")).to_contain_text("How can I help?")
    expect(page.locator("[data-side=new] .pr-score-value")).to_have_text(["2", "3"])
    confirming = page.locator("[data-side=new] .pr-sample").nth(1)
    confirming.click()
    expect(confirming).to_have_attribute("aria-pressed", "true")


def test_edited_bare_case_displays_both_inputs_and_tool_call_diff(open_report, tmp_path):
    file = tmp_path / "golden.json"
    with MockServer(lambda body: MockReply(tool_calls=[("buy", {"drink": get_user_text(body)[4:]})])) as server:
        for prompt in ("Buy tea", "Buy coffee"):
            file.write_text(json.dumps([{"id": "a", "prompt": prompt}]), encoding="utf-8")
            run = pr.run(file, model="m", base_url=server.url, save_baseline=prompt == "Buy tea")
    write_html(run, tmp_path / "bare.html")
    page = open_report(tmp_path / "bare.html")
    expect(page.locator(".pr-input .pr-text")).to_have_text(["Buy tea", "Buy coffee"])
    expect(page.locator(".pr-tool :is(del, ins)")).to_have_text(["tea", "coffee"])


def test_retrieved_context_is_text_and_differing_passages_are_marked(open_report, tmp_path):
    old, new = ([{"reply": "30 days.", "context": ["Shared.", passage]}] for passage in ("Old.", "<b>New.</b>"))
    write_html(pr.run(write_recorded_suite([{}], old, new)), tmp_path / "context.html")
    page = open_report(tmp_path / "context.html")
    expect(page.locator(".pr-retrieved li")).to_have_text(["Shared.", "Old.", "Shared.", "<b>New.</b>"])
    expect(page.locator(".pr-retrieved [data-unique]")).to_have_text(["Old.", "<b>New.</b>"])


def test_narrow_viewport_has_no_horizontal_overflow(open_report):
    page = open_report(viewport={"width": 360, "height": 800})
    expect(page.locator(".pr-chart svg")).to_have_count(3)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_page_uses_browser_language_and_color_scheme(open_report):
    page = open_report(locale="zh-CN", color_scheme="dark")
    expect(page.locator("[data-chart=outcomes]")).to_contain_text("各类别的胜负")
    expect(page.locator(".pr")).to_have_css("background-color", "rgb(21, 23, 27)")
    page.get_by_role("button", name="负 4").click()
    page.get_by_role("button", name="EN", exact=True).click()
    expect(page.locator("[data-chart=outcomes]")).to_contain_text("Outcomes by category")
    expect(page.locator(".pr-item")).to_have_count(4)


def test_search_matches_python_implementation(open_report, run):
    page = open_report()
    for query in ("ＯＲＤ-7", "find_order", "保证", "how HELP", "look into", "context length", "shipping", "nowhere"):
        page.get_by_role("searchbox").fill(query)
        expected_ids = [row["case_id"] for row in Explorer(run).select_cases(search=query)["rows"]]
        assert bool(expected_ids) == (query != "nowhere")
        expect(page.locator(".pr-item b")).to_have_text(expected_ids)


def test_long_list_loads_all_cases_by_key_or_scroll(open_report, run, tmp_path):
    write_html(enlarge_run(run, 170), tmp_path / "long.html")
    page = open_report(tmp_path / "long.html")
    page.locator(".pr-item").nth(49).click()
    page.keyboard.press("ArrowDown")
    expect(page.locator(".pr-case-detail")).to_contain_text("51 / 170")
    for loaded_count in (150, 170):
        page.locator(".pr-list").evaluate("list => { list.scrollTop = list.scrollHeight; }")
        expect(page.locator(".pr-item")).to_have_count(loaded_count)
    assert len(set(page.locator(".pr-item b").all_text_contents())) == 170


def test_highlighting_preserves_text_and_unmarked_parts_are_equal(chromium):
    rng, words = random.Random(0), ["a ", "the ", "refund", "退", "款", "。", "\n", "👩‍👧", "é", "$5", "(", ". "]
    pairs = [["".join(rng.choices(words, k=rng.choice([0, 1, 8, 40]))) for _ in "ab"] for _ in range(200)]
    pairs.append([" ".join(f"Line {rng.randrange(9)} of 退款." for _ in range(1200)) for _ in "ab"])
    check = """pairs.map((texts) => texts.map((text, side) => {
        const changed = {tag: "del", ranges: computeDiff(...texts).ranges[side]};
        const quoted = [...text.matchAll(/款\\(/g)].map(({index}) => [index, index + 2]);
        const node = h("", highlightRanges(text, [changed, {tag: "mark", ranges: quoted}]));
        const fullText = node.textContent;
        node.querySelectorAll("del").forEach((part) => part.remove());
        return [fullText, node.textContent.replace(/\\s/g, "")];
    }))"""
    page = chromium.new_page()
    loader = read_assets("loader.js").replace("export ", "")
    imports = "Object.assign(window, await importModule(sources, 'dom.js'), await importModule(sources, 'diff.js'))"
    page.evaluate(f"async (sources) => {{ {loader}; {imports}; }}", collect_modules("diff.js"))
    results = page.evaluate(f"(pairs) => {check}", pairs)
    for texts, (old, new) in zip(pairs, results, strict=True):
        assert [old[0], new[0]] == texts
        assert old[1] == new[1]
    assert results[-1][0][1]
    isolated_match_ranges = page.evaluate("computeDiff('他说先找一个时间再聊。', '他说今晚找朋友再聊。').ranges")
    assert isolated_match_ranges == [[[2, 8]], [[2, 7]]]


def test_report_renders_in_a_sandboxed_frame(chromium, run):
    page = chromium.new_page()
    page.set_content('<iframe sandbox="allow-scripts" width="1200" height="900"></iframe>')
    html = (run.output_directory / "report.html").read_text(encoding="utf-8")
    page.locator("iframe").evaluate("(frame, html) => { frame.srcdoc = html; }", html)
    expect(page.frame_locator("iframe").locator(".pr-chart svg")).to_have_count(3)
    page.close()


def test_policy_blocks_inline_scripts_other_than_the_loader(chromium, run, tmp_path):
    html = (run.output_directory / "report.html").read_text(encoding="utf-8")
    path = tmp_path / "extra_script.html"
    path.write_text(html.replace("<body>", "<body><script>window.didRun = true</script>", 1), encoding="utf-8")
    page = IsolatedPage(chromium, path.as_uri()).page
    page.goto(path.as_uri())
    expect(page.locator(".pr-item")).to_have_count(len(CASES))
    assert page.evaluate("window.didRun") is None
    page.close()


def test_confusion_cell_lists_its_cases(open_report):
    labels = ["refund", "refund", "refund", "<b>billing</b>"]
    cases = [{"expected": label, "expected_match": "exact"} for label in labels]
    run = pr.run(write_recorded_suite(cases, labels, [labels[3], labels[3], "refund", labels[3]]), html=True)
    page = open_report(run.output_directory / "report.html")
    expect(page.locator(".pr-tile", has_text="Accuracy")).to_contain_text("100% → 50%")
    page.get_by_role("button", name="Expected answers").click()
    page.locator("[data-chart=confusion_new] .pr-mark[aria-label*='c0, c1']").click()
    expect(page.locator(".pr-item")).to_have_count(2)
    expect(page.locator(".pr-chips")).to_contain_text("refund → <b>billing</b>")


def test_language_switch_translates_stored_reasons_and_evidence(open_report):
    suite = write_recorded_suite([{"must_not_include": ["20%"]}], ["Hello"], ["Take 20% off"], report_language="zh")
    page = open_report(pr.run(suite, html=True).output_directory / "report.html")
    expect(page.locator(".pr-verdict")).to_contain_text("1 项未确认的退步：c0（“不得包含：20%”）")
    expect(page.locator(".pr-finding", has_text="不得包含：20%").last).to_contain_text('出现了 "20%"')
    page.get_by_role("button", name="EN", exact=True).click()
    expect(page.locator(".pr-verdict")).to_contain_text('1 unconfirmed regression: c0 ("must not include: 20%")')
    expect(page.locator(".pr-finding", has_text="must not include: 20%").last).to_contain_text('found "20%"')

"""Benchmark the workbench in JupyterLab: python -m tests.bench.workbench [CASES]

Each opening starts a new kernel and a new page, and runs notebooks/explore.ipynb: imports and `load_run` are timed.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from promptreg_nb.storage.runs import get_report_codec
from promptreg_nb.widgets.explorer.html_export import write_html
from tests.support.browser import IsolatedPage, Lab, open_chromium, serve_lab
from tests.support.server import MockServer
from tests.support.shop_suite import enlarge_run, respond_as_shop, run_shop

OPENING_COUNT, STEP_COUNT = 5, 120

# Durations are measured in the page, until the frame that displays the result.
HELPERS_SCRIPT = """
window.waitUntil = (predicate) => new Promise((resolve) => {
    const poll = () => requestAnimationFrame(() =>
        predicate() ? setTimeout(() => resolve(performance.now())) : poll());
    poll();
});
window.getOpenCaseId = () => document.querySelector("[data-case]")?.dataset.case;
window.timeAction = async (action) => {
    const [before, start] = [getOpenCaseId(), performance.now()];
    action();
    return (await waitUntil(() => getOpenCaseId() !== before)) - start;
};
undefined
"""
OPEN_SCRIPT = """async () => {
    const start = performance.now();
    jupyterapp.commands.execute("notebook:run-all-cells");
    const cases = await waitUntil(getOpenCaseId);
    const charts = await waitUntil(() => document.querySelectorAll(".pr-chart svg").length === 3);
    return [cases - start, charts - start];
}"""
NEXT_SCRIPT = """() => timeAction(() =>
    document.querySelector(".pr-view").dispatchEvent(new KeyboardEvent("keydown", {key: "j", bubbles: true})))"""
CLICK_SCRIPT = (
    """() => timeAction(() => [...document.querySelectorAll(".pr-mark")][30].dispatchEvent(new Event("click")))"""
)


def print_timings(name, times):
    print(f"{name}: median {statistics.median(times):,.0f} ms, slowest {max(times):,.0f} ms, of {len(times)}")


def main(count, directory):
    with MockServer(respond_as_shop) as server:
        run = enlarge_run(run_shop(directory, server.url), count)
    file = directory / "report.json"
    file.write_bytes(get_report_codec().dump_json(run.report))
    print(f"{count:,} cases, report.json {file.stat().st_size / 1e6:.0f} MB")
    with serve_lab(directory) as server, open_chromium() as browser:
        openings, steps, clicks = [], [], []
        for _ in range(OPENING_COUNT + 1):
            lab = Lab(browser, server)
            (lab.directory / "outputs/shop/1").mkdir(parents=True)
            (lab.directory / "outputs/shop/1/report.json").hardlink_to(file)
            page = lab.open_notebook(notebook="explore.ipynb", run=False)
            page.evaluate(HELPERS_SCRIPT)
            openings.append(page.evaluate(OPEN_SCRIPT))
            steps += [page.evaluate(NEXT_SCRIPT) for _ in range(STEP_COUNT)]
            clicks.append(page.evaluate(CLICK_SCRIPT))
            lab.close()
        first, *warm_openings = openings
        print(f"First opening on a machine, which bundles Vega: case {first[0]:,.0f} ms, charts {first[1]:,.0f} ms")
        print_timings("Opening, to the verdict, list and first case", [times[0] for times in warm_openings])
        print_timings("Opening, with the charts drawn", [times[1] for times in warm_openings])
        print_timings("Next case", steps)
        print_timings("Click on a chart", clicks)

        start = time.perf_counter()
        write_html(run, html := directory / "report.html")
        write_end = time.perf_counter()
        page = IsolatedPage(browser, html.as_uri()).page
        page.goto(html.as_uri())
        page.wait_for_selector(".pr-chart svg")
        size_mb, load_end = html.stat().st_size / 1e6, time.perf_counter()
        write_s, load_s = write_end - start, load_end - write_end
        print(f"report.html: {size_mb:.0f} MB, written in {write_s:.1f} s, opened in {load_s:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000, Path(temporary_directory))

"""matrix.ipynb in JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.support.matrix_suite import respond_by_prompt, write_matrix_suite
from tests.support.server import MockServer

pytestmark = pytest.mark.browser

MATRIX_CELL = """import promptreg_nb as pr
new = ["long.md", "broken.md", "sound.md", {"prompt": "sound.md", "model": "missing"}]
view = pr.explore_matrix(pr.matrix("s", new=new))
view"""


def test_click_opens_the_comparison_in_the_workbench(lab):
    with MockServer(respond_by_prompt) as server:
        write_matrix_suite(server.url, directory=lab.directory / "s")
        page = lab.open_notebook(MATRIX_CELL)
    comparison = page.locator(".pr-matrix-comparison")
    points = page.locator("[data-chart=matrix] .pr-mark[aria-label]")
    expect(points).to_have_count(3)

    points.and_(page.locator("[aria-label*='broken.md']")).click()
    expect(comparison.locator(".pr-verdict")).to_have_attribute("data-status", "fail")
    expect(comparison.locator(".pr-side[data-side=new] .pr-reply").first).to_have_text("BAD")
    assert lab.evaluate_python("view.workbench.run.report.sides.new.source") == "'broken.md'"

    page.get_by_role("button", name="#3").click()
    expect(comparison.locator(".pr-verdict")).to_have_attribute("data-status", "pass")
    page.get_by_role("button", name="#4").click()
    expect(comparison.locator(".pr-error")).to_contain_text("missing")

"""Writes the manual's images from the example runs: `python -m tests.screenshots`. Needs Chromium and a CJK font."""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path

import promptreg_nb as pr
from tests import ROOT
from tests.support.browser import IsolatedPage, open_chromium
from tests.support.mounted_widget import mount_widget


def write_screenshots(browser, output_directory, temp_directory, width, is_dark):
    def open_view(view):
        page = IsolatedPage(browser, "blob:", viewport={"width": width, "height": 1200}).page
        mount_widget(page, view)
        page.evaluate("(isDark) => { document.body.dataset.jpThemeLight = !isDark; }", is_dark)
        return page

    run, chinese_run = (pr.open_run(ROOT / "outputs" / name) for name in ("example", "example-zh"))
    for name, example_run, language in (("explore.png", run, "EN"), ("explore-zh.png", chinese_run, "中文")):
        page = open_view(pr.explore(example_run))
        page.get_by_role("button", name=language, exact=True).click()
        page.wait_for_timeout(2000)
        page.locator("[data-chart=check] svg").wait_for()
        # The Chinese replies are long, so that image ends below the charts.
        clip = page.locator(".pr").bounding_box() | ({"height": 745} if example_run is chinese_run else {})
        page.screenshot(path=output_directory / name, clip=clip, full_page=True)

    page = open_view(pr.review(run, annotator="me", labels=temp_directory / "labels.jsonl"))
    page.locator(".pr-count").click()
    page.locator(".pr").screenshot(path=output_directory / "review.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "docs/images")
    parser.add_argument("--width", type=int, default=1136, help="the viewport's width in pixels")
    parser.add_argument("--dark", action="store_true")
    args = parser.parse_args()
    output_directory = args.out.absolute()
    with open_chromium() as browser, tempfile.TemporaryDirectory() as directory, chdir(ROOT):
        write_screenshots(browser, output_directory, Path(directory), args.width, args.dark)


if __name__ == "__main__":
    main()

"""Benchmark opening the review widget, and advancing to the next case, in JupyterLab.

python -m tests.bench.review_speed [CASES]
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.support.browser import Lab, open_chromium, serve_lab
from tests.support.review_reports import build_graded_sample, build_review_report, write_review_run

# From the key press to the first frame that shows the next case; the label has been written by then.
NEXT_CASE_SCRIPT = """() => new Promise((resolve) => {
    const root = document.querySelector(".pr-review");
    const start = performance.now();
    const onRender = () => requestAnimationFrame(() => resolve(performance.now() - start));
    new MutationObserver((_, observer) => (observer.disconnect(), onRender())).observe(root, {childList: true});
    root.dispatchEvent(new KeyboardEvent("keydown", {key: "a"}));
})"""


def main(case_count):
    rng = random.Random(0)
    words = [f"word{number}" for number in range(500)]

    def build_random_sample():
        return build_graded_sample(" ".join(rng.choices(words, k=80)), rng.randrange(60, 101), lead=rng.random() < 0.02)

    report = build_review_report(
        [(f"c{number}", build_random_sample(), build_random_sample()) for number in range(case_count)]
    )
    with tempfile.TemporaryDirectory() as directory, serve_lab(Path(directory)) as server, open_chromium() as browser:
        lab = Lab(browser, server)
        write_review_run(report, lab.directory)
        page = lab.open_notebook("import promptreg_nb as pr\npr.review(annotator='a')", run=False)
        start = time.perf_counter()
        lab.run_all()
        page.wait_for_selector(".pr-reply")
        print(f"{case_count:,} cases: opened in {time.perf_counter() - start:.2f} s, including imports and `load_run`")
        times = [page.evaluate(NEXT_CASE_SCRIPT) for _ in range(50)]
        print(f"next case: median {statistics.median(times):.0f} ms, slowest of 50 {max(times):.0f} ms")
        lab.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)

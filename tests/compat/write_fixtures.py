"""Write the stored files of one release into a directory that holds the suites and nothing else.

Usage, in that directory, with that release installed: python -m tests.compat.write_fixtures
"""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import openpyxl

import promptreg_nb as pr
from tests.compat.scripted_endpoint import serialize_requests, serve_endpoint

# Each is run by the release, and again by the tests.
RUNS = {
    "unchanged": ("shop", {"old": "v1.md", "new": "v1.md"}),
    "harmless": ("shop", {"old": "v1.md", "new": "v2.md", "repeats": 2}),
    "broken": ("shop", {"old": "v1.md", "new": "v3.md"}),
    "against_baseline": ("shop", {"new": "v2.md"}),
    "broken_against_baseline": ("shop", {"new": "v3.md"}),
    "pairwise": ("shop/pairwise.yaml", {}),
}


def run_command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "promptreg_nb", *arguments], capture_output=True, encoding="utf-8", check=True
    ).stdout


def run_all_jobs():
    """Run every job whose requests are pinned, and return the runs by name with the blame result."""
    runs = {name: pr.run(suite, out=f"outputs/{name}", **options) for name, (suite, options) in RUNS.items()}
    blame = pr.blame("shop", old="v1.md", new="v3.md", out="outputs/blame")
    pr.calibrate("shop", run="outputs/broken", spoil=10, out="outputs/calibration")
    return runs, blame


def export_filled_sheet(name, annotator, row_count):
    run_command(
        "labels", "export", "outputs/broken", "--out", name, "--annotator", annotator, "--count", str(row_count)
    )
    workbook = openpyxl.load_workbook(name)
    for row in range(2, row_count + 2):
        for column, value in zip("EFGHI", ("tie", 4, None, "yes", None), strict=True):
            workbook.active[f"{column}{row}"] = value
    workbook.save(name)


def main():
    with serve_endpoint() as bodies:
        pr.run("shop", new="v1.md", save_baseline=True, out="outputs/first")
        pr.run("shop", old="v1.md", new="v3.md", out="outputs/broken")
        export_filled_sheet("imported.xlsx", "first", 6)
        run_command("labels", "import", "shop", "imported.xlsx")
        export_filled_sheet("pending.xlsx", "second", 3)
        run_all_jobs()
        pr.suggest_cases("shop", count=1)
        Path("requests.jsonl").write_text("\n".join(serialize_requests(bodies)) + "\n", encoding="utf-8")
        pr.run("shop/bans.yaml", out="outputs/bans")
    history = pr.history("shop")
    Path("history_rows.json").write_text(history.to_json(orient="records", date_format="iso", indent=1))
    with closing(sqlite3.connect("outputs/store.sqlite")) as database:
        database.execute("VACUUM")
    shutil.rmtree("outputs/first")
    for pattern in ("report.md", "junit.xml", "*.lock", "blame/*.md", "calibration/*.md"):
        for path in Path().rglob(pattern):
            path.unlink()


if __name__ == "__main__":
    main()

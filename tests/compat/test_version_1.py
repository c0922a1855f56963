"""Files written by release 0.1.0 (commit be3ec05) open whole, and its paid calls stay reused.

`v1` was written by `write_fixtures.py`, and `v1/notebooks` are that release's. Neither is ever edited.
"""

import json
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from pydantic import TypeAdapter

import promptreg_nb as pr
from tests.compat.scripted_endpoint import serialize_requests, serve_endpoint
from tests.compat.write_fixtures import RUNS, run_all_jobs, run_command

FIXTURES = Path(__file__).parent / "v1"


@pytest.fixture(autouse=True)
def _copy_fixtures(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def request_bodies():
    with serve_endpoint() as bodies:
        yield bodies


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def assert_contains(actual, expected, path="$"):
    """Assert that `actual` has every value of `expected`. Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected), path


def test_cached_runs_make_no_call_and_give_the_same_results(request_bodies):
    runs, _ = run_all_jobs()

    assert request_bodies == []
    for name in runs:
        stored, current = (read_json(root / "outputs" / name / "report.json") for root in (FIXTURES, Path()))
        assert_contains(
            current, {key: stored[key] for key in ("versions", "summary", "categories", "dimensions")}, name
        )
        assert_contains(current["gate"], {key: stored["gate"][key] for key in ("verdict", "failed_on")}, name)
        assert_contains(
            current["regressions"],
            [{key: change[key] for key in ("case_id", "rule", "status")} for change in stored["regressions"]],
        )
    stored, current = (read_json(root / "outputs/blame/blame.json") for root in (FIXTURES, Path()))
    assert len(stored["culprits"]) == 2
    assert_contains(current["culprits"], stored["culprits"])
    stored, current = (read_json(root / "outputs/calibration/calibration.json") for root in (FIXTURES, Path()))
    assert_contains(current, {key: stored[key] for key in ("labels", "winner", "passed", "judge_prompt_version")})
    assert current["check"]["spoiled"] == stored["check"]["spoiled"]


def test_requests_match_the_snapshot(request_bodies):
    Path("outputs/store.sqlite").unlink()
    Path("shop/candidates.jsonl").unlink()

    run_all_jobs()
    pr.suggest_cases("shop", count=1)

    assert serialize_requests(request_bodies) == (FIXTURES / "requests.jsonl").read_text(encoding="utf-8").splitlines()


def test_only_cases_with_a_judged_ban_are_judged_again(request_bodies):
    run = pr.run("shop/bans.yaml")

    assert run.verdict != "inconclusive"
    assert len(request_bodies) <= 2
    assert all("blames the customer" in body["messages"][-1]["content"] for body in request_bodies)


def test_baseline_supplies_old_replies_without_the_cache(request_bodies):
    Path("outputs/store.sqlite").unlink()

    run = pr.run("shop", new="v2.md")

    prompts = [body["messages"][0]["content"] for body in request_bodies if body["model"] == "writer"]
    assert run.verdict == "pass"
    assert len(prompts) == 10
    assert all("warmly" in prompt for prompt in prompts)


@pytest.mark.parametrize("name", [*RUNS, "bans"])
def test_report_opens_whole(name):
    run = pr.load_run(f"outputs/{name}")

    stored = read_json(f"outputs/{name}/report.json")
    loaded = TypeAdapter(type(run.report)).dump_python(run.report, mode="json", by_alias=True)
    assert_contains(loaded, {key: value for key, value in stored.items() if key != "format"})
    assert run.reasons == stored["gate"]["reasons"]
    assert run.cases["case_id"].tolist() == [case["case_id"] for case in stored["cases"]]


def test_history_opens_whole_and_is_extended(request_bodies):
    stored = read_json("history_rows.json")

    rows = json.loads(pr.history("shop").to_json(orient="records", date_format="iso"))
    run = pr.run("shop", old="v1.md", new="v3.md")

    assert_contains(rows, stored)
    assert pr.history("shop")["run_id"].tolist() == [*(row["run_id"] for row in stored), run.report.run_id]


def test_labels_open_and_label_sheets_import():
    run_command("labels", "import", "shop", "imported.xlsx")
    assert Path("shop/labels.jsonl").read_bytes() == (FIXTURES / "shop/labels.jsonl").read_bytes()

    run_command("labels", "import", "shop", "pending.xlsx")

    labels = pr.review("outputs/broken", annotator="third", blind=False).labels
    assert labels.groupby("annotator")["case_id"].nunique().to_dict() == {"first": 6, "second": 3}
    assert set(labels["winner"]) == {"tie"}


def test_judge_check_still_applies_to_its_judge(request_bodies):
    path = Path("shop/judge_checks.json")
    path.write_text(path.read_text(encoding="utf-8").replace("better than chance", "at chance"), encoding="utf-8")

    report = pr.run("shop", new="v2.md").report

    assert any("at chance" in line for line in report.warnings + report.gate.reasons)


@pytest.mark.parametrize(
    ("name", "expected_text"),
    [
        ("run", "FAIL"),
        ("explore", "refund"),
        ("review", "has labelled 0 of 10"),
        ("blame", "Be generous."),
        ("calibrate", "grader"),
        ("curate", "Can I pay by invoice?"),
    ],
)
def test_released_notebook_runs(name, expected_text, request_bodies):
    pr.run("shop", old="v1.md", new="v3.md")
    notebook = nbformat.read(f"notebooks/{name}.ipynb", as_version=4)
    parameters = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += '\nsuite = "shop"' + ('\nold, new = "v1.md", "v3.md"' if name in ("run", "blame") else "")

    NotebookClient(notebook, kernel_name="python3", resources={"metadata": {"path": "."}}).execute()

    outputs = json.dumps([cell.get("outputs") for cell in notebook.cells])
    assert expected_text in outputs

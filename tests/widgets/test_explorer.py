"""The workbench's actions and `pr.charts`, with no browser."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import altair as alt
import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptreg_nb as pr
from promptreg_nb.domain.calibration import Correction, Estimate
from promptreg_nb.domain.report import SuiteRemovals
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.gate.critical_cases import CRITICAL_SAMPLE_COUNT
from promptreg_nb.widgets.facets import Bins
from promptreg_nb.widgets.i18n import LANGUAGES
from promptreg_nb.widgets.serialization import to_json
from tests import ROOT
from tests.support import suites
from tests.support.server import MockServer, build_judge_response, get_system_text, is_judge_request
from tests.support.shop_suite import CASES, enlarge_run, respond_as_shop, run_shop
from tests.support.widget_trials import run_trial

COUNTING_CHARTS = ["outcomes", "vetoes", "checks", "totals", "length", "latency", "cost"]
CHARTS = [*COUNTING_CHARTS, "dimensions", "history"]


@pytest.fixture
def server():
    with MockServer(respond_as_shop) as server:
        yield server


@pytest.fixture
def run(server, tmp_path):
    return run_shop(tmp_path, server.url)


def get_chart_rows(chart):
    return [row for rows in chart.to_dict()["datasets"].values() for row in rows]


def test_mark_count_equals_cases_selected_by_its_tags(run):
    for sized_run in (run, enlarge_run(run, 1100)):
        view = pr.explore(sized_run)
        for name in COUNTING_CHARTS:
            marks = [row for row in get_chart_rows(getattr(pr.charts, name)(sized_run)) if "tags" in row]
            assert marks, name
            assert [view.select_cases(mark["tags"])["total"] for mark in marks] == [mark["cases"] for mark in marks]


def test_dimension_tag_selects_cases_whose_score_changed(run):
    view = pr.explore(run)
    assert [row["case_id"] for row in view.select_cases(["fell:tone"])["rows"]] == ["refund-2"]
    assert [row["case_id"] for row in view.select_cases(["rose:help"])["rows"]] == ["refund-3"]


def test_selection_returns_run_rows_worst_first(run):
    view = pr.explore(run)
    assert list(view.selection.case_id[:2]) == ["refund-1", "退款-4"]
    assert sorted(view.selection.case_id) == sorted(CASES)
    assert view.select_cases(["category:refunds", "outcome:loss"], "KETTLE")["counts"] == {"loss": 1}
    assert view.selection.to_dict("records") == run.cases.query("case_id == 'refund-2'").to_dict("records")
    view.select_cases(search="nowhere")
    assert view.selection.empty
    assert list(view.selection.columns) == list(run.cases.columns)


def test_responses_are_small_for_large_run(run):
    view = pr.explore(enlarge_run(run, 3000))
    requests = {
        "get_overview": {},
        "select_cases": {},
        "get_charts": {"group": "scores", "language": "en"},
        "get_case": {"case_id": "case-9"},
    }
    for name, args in requests.items():
        response = view.handle_request({"id": 1, "name": name, "args": args})
        assert "data" in json.loads(response)
        assert len(response) < 20_000


def test_page_uses_request_filter_after_another_view_changes_selection(run):
    view = pr.explore(enlarge_run(run, 300))
    second_page = view.select_cases(["outcome:loss"], start=50)["rows"]
    view.select_cases(["outcome:tie"])
    assert view.select_cases(["outcome:loss"], start=50)["rows"] == second_page
    assert [row["case_id"] for row in second_page] == list(view.selection.case_id[50:100])


def test_rule_display_names_appear_in_charts_reasons_and_cases(server):
    server.respond = lambda body: build_judge_response(body) if is_judge_request(body) else get_system_text(body)
    cases = [{"case_id": name, "input": name, "expected_behavior": name, "must_include": ["$3"]} for name in "ab"]
    suite = suites.write_suite(server.url, judged=True, cases=cases, old="priced.md")
    (suite / "priced.md").write_text("It costs $3.", encoding="utf-8")
    run = pr.run(suite)
    view = pr.explore(run)
    assert {row["rule"] for row in get_chart_rows(pr.charts.checks(run)) if row} == {"must include: $3"}
    assert 'a ("must include: $3")' in " ".join(view.get_overview()["reasons"])
    for name in "ab":
        detail = view.get_case(name)
        assert detail["why"] == 'new broke "must include: $3"'
        assert {rule["id"]: rule["text"] for rule in detail["rules"]}["expected_behavior"] == name


@pytest.mark.parametrize("count", range(1, 8))
def test_case_count_axis_has_only_integer_ticks(run, count):
    report = replace(run.report, cases=run.report.cases[:1] * count)
    svg = pr.charts.outcomes(pr.Run(report))._repr_mimebundle_()["image/svg+xml"]
    axis = re.search(r"X-axis.*?role-axis-label(.*?)</g>", svg)[1]
    ticks = re.findall(r">(\d+)</text>", axis)
    assert len(set(ticks)) == len(ticks) > 1


def test_new_alone_run_lists_states_without_old_side(server, tmp_path):
    run = run_shop(tmp_path, server.url, old="baseline", category="refunds", save_baseline=True, force=True)
    view = pr.explore(run)
    assert [row["outcome"] for row in view.select_cases()["rows"]] == ["vetoed", "failed", "passed"]
    assert list(view.selection.case_id) == ["refund-1", "refund-2", "refund-3"]
    for name in ("outcomes", "vetoes", "checks", "length"):
        marks = [row for row in get_chart_rows(getattr(pr.charts, name)(run)) if "tags" in row]
        assert [view.select_cases(mark["tags"])["total"] for mark in marks] == [mark["cases"] for mark in marks] != []
        assert "Old" not in str(marks)


def test_verdict_includes_corrected_change_and_removed_cases(run):
    estimate = Estimate(-17, -22, -12)
    run.report.corrected = [Correction("pass_rate", 9, 5, -9, estimate, estimate, estimate, 1, None)]
    run.report.removed = SuiteRemovals(["refund-9"], [])
    html = pr.explore(run).render_static_verdict()
    assert "-17.0 (-22.0 to -12.0)" in html
    assert "refund-9" in html


def test_numbers_in_tool_calls_and_variables_are_serialized_as_text(run):
    case, order = run.report.cases[0], 2**63 + 1
    case.vars, case.new[0].tool_calls = {"order": order}, (ToolCall("find", [order, float("nan")]),)
    payload = json.loads(to_json(case))
    assert payload["vars"] == {"order": str(order)}
    assert payload["new"][0]["tool_calls"][0]["arguments"] == f"[\n  {order},\n  NaN\n]"


def test_handle_request_rejects_non_actions_and_returns_errors(run):
    view = pr.explore(run)
    assert (
        "not an action" in json.loads(view.handle_request({"id": 1, "name": "render_static_html", "args": {}}))["error"]
    )
    assert (
        "empty" in json.loads(view.handle_request({"id": 2, "name": "start_trial", "args": {"prompt": " "}}))["error"]
    )
    with pytest.raises(pr.InputError, match='"fr"'):
        pr.explore(run, "fr")


def test_charts_render_offline_in_both_languages_with_or_without_data(run, server):
    server.respond = lambda body: "Hello."
    unjudged_run = pr.run(suites.write_suite(server.url))
    for charted_run, language in zip((unjudged_run, run), LANGUAGES, strict=True):
        for name in CHARTS:
            svg = getattr(pr.charts, name)(charted_run, language)._repr_mimebundle_()["image/svg+xml"]
            assert "NaN" not in svg
            assert any("一" <= char <= "鿿" for char in svg) == (language == "zh")
    assert "text/html" in alt.Chart().mark_bar()._repr_mimebundle_()


def test_history_line_breaks_when_conditions_change(run, server, tmp_path):
    second_run = run_shop(tmp_path, server.url, category="refunds", label="short")
    chart = pr.charts.history(second_run)
    points = {row["version"]: row["conditions"] for row in get_chart_rows(chart) if "conditions" in row}
    assert points == {"1. v1.md": 1, "2. v2.md": 1, "3. v1.md": 2, "4. short": 2}
    assert chart._repr_mimebundle_()["image/svg+xml"].count('aria-roledescription="line mark"') == 4


@given(st.lists(st.floats(0, 1e7).map(lambda value: round(value, 6)), min_size=1))
def test_every_value_has_a_bin_with_a_unique_label(values):
    bins = Bins.from_values(values)
    indexes = range(bins.first_index, bins.last_index + 1)
    assert len({bins.format_label(index) for index in indexes}) == len(indexes) <= 12
    assert all(bins.get_index(value) in indexes for value in values)


def test_trial_requests_only_edited_replies_and_next_run_reuses_them(run, server, tmp_path):
    view = pr.explore(run)
    view.select_cases(["category:refunds"])
    server.requests.clear()
    assert run_trial(view, "\nBe careful.\n")["counts"] == {"win": 2, "loss": 1}
    assert [row["outcome"] for row in view.get_trial_rows(0)] == ["loss", "win", "win"]
    assert [get_system_text(body) for body in server.requests] == ["Be careful."] * 3

    saved = view.save_edit("\nBe careful.\n", "谨慎", "")
    assert saved["path"] == "shop/prompts/谨慎.md"
    run_shop(tmp_path, server.url, new=saved["path"], category="refunds")
    # Only the critical case's further samples are new.
    request_count = [get_system_text(body) for body in server.requests].count("Be careful.")
    assert request_count == 3 + CRITICAL_SAMPLE_COUNT - 1


def test_trial_regenerates_old_reply_when_case_input_changed(run, tmp_path):
    file = tmp_path / "shop/cases.jsonl"
    file.write_text(json.dumps({"case_id": "refund-1", "input": CASES["ship-2"][1]}), encoding="utf-8")
    view = pr.explore(run)
    assert run_trial(view, "Be careful.", "refund-1")["counts"] == {"tie": 1}
    assert view.get_trial_case("refund-1")["item"].old[0].reply == "Yes, in three days."
    assert 'no longer has the case "ship-1"' in run_trial(view, "Be careful.", "ship-1")["message"]


@pytest.mark.parametrize("name", ["v2.md", "v2", "../suite.yaml", "a/b.md", "a\\b.md", ""])
def test_save_edit_rejects_existing_file_and_path_outside_prompt_directory(run, tmp_path, name):
    def read_suite_files():
        return {path: path.read_bytes() for path in (tmp_path / "shop").rglob("*") if path.is_file()}

    before = read_suite_files()
    with pytest.raises(pr.InputError, match=r"v3\.md"):
        pr.explore(run).save_edit("Be careful.", name, "A note")
    assert read_suite_files() == before


def test_trial_uses_pairwise_judge_when_configured(server):
    server.respond = lambda body: build_judge_response(body) if is_judge_request(body) else get_system_text(body)
    judge = {"model": "judge", "base_url": server.url, "pairwise": True}
    view = pr.explore(pr.run(suites.write_suite(server.url, judged=True, judge=judge)))
    assert run_trial(view, "Be careful.", "c0")["state"] == "done"
    assert len(view.get_trial_case("c0")["item"].preferences) == 1


def test_trial_excludes_holdout_cases(server):
    server.respond = get_system_text
    cases = [{"case_id": split, "input": split, "split": split} for split in ("dev", "holdout")]
    view = pr.explore(pr.run(suites.write_suite(server.url, cases=cases), holdout=True))
    server.requests.clear()
    assert (
        run_trial(view, "Be careful.")["total"] == view.select_cases()["trial_case_count"] == len(server.requests) == 1
    )
    with pytest.raises(pr.InputError, match="Holdout"):
        view.start_trial("Be careful.", "holdout")


def test_recorded_replies_are_not_editable(run):
    assert pr.explore(run).get_overview()["editable"]
    recorded = replace(run.report.sides.new, kind="replies", prompt=None, generator=None)
    report = replace(run.report, sides=replace(run.report.sides, new=recorded))
    assert not pr.explore(pr.Run(report)).get_overview()["editable"]


def test_headless_notebook_renders_static_view_with_escaped_markup(run, tmp_path):
    command = [sys.executable, "-m", "papermill", ROOT / "notebooks/explore.ipynb", "done.ipynb", "-p", "suite", "shop"]
    subprocess.run(command, check=True, capture_output=True)
    notebook = nbformat.read(tmp_path / "done.ipynb", 4)
    html = next(cell for cell in notebook.cells if cell.id == "workbench").outputs[-1].data["text/html"]
    assert "shop: Fail" in html
    assert '<img src="data:image/svg+xml' in html
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert "\x1b" not in html
    assert "widgets" not in notebook.metadata


def test_reason_stored_without_marked_ids_names_rules_by_wording():
    reasons = pr.explore(ROOT / "tests/compat/v1/outputs/broken").get_overview()["reasons"]
    assert 'refund ("must include: 30 days")' in " ".join(reasons)


def test_chinese_example_opens_with_its_judges_reasons_in_chinese():
    run = pr.load_run(ROOT / "outputs/example-zh")
    assert "未通过" in pr.explore(run).render_static_html()
    reasons = [score.reason for case in run.report.cases for score in case.new[0].scores.values()]
    assert len(reasons) >= 60
    assert all(re.match("[一-龥]", reason) for reason in reasons)

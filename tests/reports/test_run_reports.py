"""report.json, report.md, junit.xml, the step summary and the plan."""

import json
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import mistune
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

import promptreg_nb as pr
from promptreg_nb.reports.markdown import format_code_block, format_markdown_table
from promptreg_nb.reports.run_report import MAX_STEP_SUMMARY_BYTES
from promptreg_nb.storage.runs import build_report_schema
from tests import ROOT
from tests.support.server import MockServer, build_judge_response, get_system_text, get_user_text, is_judge_request
from tests.support.suites import build_numbered_cases, write_suite

MARKUP_REPLY = (
    "<script>alert(1)</script> $5 or $10\n| a | b |\n|---|---|\n```\n# \x1b[31m\x00 ![x](http://127.0.0.1/x) 中文"
)
MARKUP_FRAGMENTS = [
    "<b>",
    "*a*",
    "_a_",
    "a_b",
    "`",
    "```",
    "|",
    "[x](y)",
    "&amp;",
    "\\",
    "$x$",
    "~~a~~",
    "# ",
    "中",
    "- ",
]
render_markdown = mistune.create_markdown(escape=False, plugins=["table", "strikethrough"])


@pytest.fixture
def run():
    def build_response(body):
        if is_judge_request(body):
            return build_judge_response(body, score=1 if "script" in get_user_text(body) else 5, reason=MARKUP_REPLY)
        return MARKUP_REPLY if "new" in get_system_text(body) and "question 1" in get_user_text(body) else "Fine."

    cases = build_numbered_cases(3)
    cases[1] |= {"case_id": "<i>|1", "category": "<u>", "critical": True}
    with MockServer(build_response) as server:
        return pr.run(write_suite(server.url, cases=cases, judged=True, checks=[{"not_contains": "<script>"}]))


def test_json_matches_published_schema_and_round_trips(run):
    published = (ROOT / "docs" / "report.schema.json").read_text(encoding="utf-8")
    assert published == build_report_schema(), "regenerate docs/report.schema.json with build_report_schema()"
    jsonschema.validate(json.loads((run.output_directory / "report.json").read_bytes()), json.loads(published))
    assert pr.load_run("outputs/s/latest").report == run.report


def test_latest_run_is_found_without_symlink(run):
    Path("outputs/s/latest").unlink(missing_ok=True)
    assert pr.load_run("outputs/s/latest").report.run_id == run.report.run_id


def test_run_loads_by_id_or_suite_name(run):
    assert (
        pr.load_run(run.report.run_id).output_directory
        == pr.load_run("s").output_directory
        == run.output_directory.resolve()
    )


@pytest.mark.parametrize(("content", "message"), [('{"format": 99}', "newer"), ('{"format": 1, "sui', "is damaged")])
def test_unreadable_report_error_names_cause(content, message):
    Path("report.json").write_text(content)
    with pytest.raises(pr.InputError, match=message):
        pr.load_run(".")


def test_markdown_starts_with_verdict_and_escapes_replies(run):
    text = (run.output_directory / "report.md").read_text(encoding="utf-8")
    page = BeautifulSoup(render_markdown(text), "html.parser")
    assert [heading.text for heading in page.find_all("h1")] == ["FAIL: s"]
    assert not page.find_all(["script", "img", "i", "u", "a"])
    assert "<script>alert(1)</script> $5 or $10" in page.text
    assert "\x1b" not in text + run.terminal_summary
    assert "promptreg blame s" in "\n".join(text.splitlines()[:30])


def test_junit_failures_are_only_gate_failures(run):
    suite = ElementTree.parse(run.output_directory / "junit.xml").find("testsuite")
    failed = {test.get("name"): test.find("failure") for test in suite if test.find("failure") is not None}
    assert (list(failed), suite.get("tests"), suite.get("failures")) == (["verdict", "<i>|1"], "4", "2")
    assert "<script>alert(1)</script>" in failed["<i>|1"].text


@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS), min_size=1).map(" ".join))
def test_table_cell_and_code_block_round_trip_any_text(text):
    assert BeautifulSoup(render_markdown(format_code_block(text)), "html.parser").code.text == text + "\n"
    cells = BeautifulSoup(render_markdown(format_markdown_table(["a", "b"], [[text, "end"]])), "html.parser").find_all(
        "td"
    )
    assert [cell.text.split() for cell in cells] == [text.split(), ["end"]]


def test_step_summary_is_appended_within_size_limit(monkeypatch):
    summary = Path("summary.md")
    summary.write_bytes(b"x" * (MAX_STEP_SUMMARY_BYTES - 900))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    with MockServer() as server:
        pr.run(write_suite(server.url))
    added = summary.read_text(encoding="utf-8").lstrip("x")
    assert summary.stat().st_size <= MAX_STEP_SUMMARY_BYTES
    assert added.startswith("# PASS")
    assert "The rest is in report.md" in added


def read_markdown(run):
    return (run.output_directory / "report.md").read_text(encoding="utf-8")


def test_accept_entry_is_omitted_for_critical_case(run):
    assert "```yaml" not in read_markdown(run)
    assert "does not cover a critical case" in read_markdown(run)


def test_shared_failure_is_listed_with_evidence():
    with MockServer() as server:
        run = pr.run(write_suite(server.url, checks=[{"not_contains": "question 1"}]))
    assert (
        '| c1 | question 1 | failed | failed | breaks "not_contains: question 1": found "question 1" |'
        in read_markdown(run)
    )


def test_first_baseline_lists_failures_without_comparison():
    with MockServer() as server:
        run = pr.run(write_suite(server.url, old=None, checks=[{"not_contains": "question 1"}]), save_baseline=True)
    assert run.reasons[1] == "Not passing: c1."
    assert "| Pass rate | 66.7% |\n" in read_markdown(run)
    assert not [word for word in ("Old", " ties", "→") if word in read_markdown(run) + run.terminal_summary]


def test_plan_includes_settings_diff_and_prompt_diff():
    suite = write_suite("http://127.0.0.1:9/v1", new={"prompt": "new.md", "params": {"temperature": 0}})
    assert {"+Be new.", "+temperature: 0"} <= set(repr(pr.plan(suite)).splitlines())


def test_stale_html_report_is_removed():
    with MockServer() as server:
        pr.run(write_suite(server.url), out="out")
        Path("out/report.html").write_text("PASS")
        pr.run("s", out="out")
    assert not Path("out/report.html").exists()

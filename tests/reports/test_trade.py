"""The trade at the head of every view, `rule_summary`, the next steps and `require_pass`."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.domain.comparison import Change
from promptreg_nb.domain.headlines import list_headlines
from promptreg_nb.domain.reason import Reason
from promptreg_nb.gate.reason_text import build_gate_result
from promptreg_nb.reports.commands import format_accept_command
from tests.support.recorded_suites import run_recorded
from tests.support.server import MockServer
from tests.support.trade_suite import respond_with_trade, write_trade_suite


@pytest.fixture
def server():
    with MockServer(respond_with_trade) as server:
        yield server


@pytest.fixture
def run(server):
    return pr.run(write_trade_suite(server.url))


def read_report(run, name="report.md"):
    return (run.output_directory / name).read_text(encoding="utf-8")


def test_every_view_leads_with_categories_and_rule_wording(run):
    expected = [
        'Broke: 3 cases (3 confirmed). By category: billing (2), shipping (1). By rule: "contains: Thanks!" (3).',
        'Improved: 4 cases (4 confirmed). By category: returns (4). By rule: "contains: Thanks!" (4).',
        "Net change: +10.0 points of pass rate (60.0% to 70.0%), not statistically significant.",
    ]
    assert run.terminal_summary.splitlines()[1:4] == [f"- {line}" for line in expected]
    assert read_report(run).replace("\\", "").splitlines()[2:5] == [f"- {line}" for line in expected]
    assert read_report(run, "comment.md").replace("`", "").splitlines()[1:4] == [f"- {line}" for line in expected]
    assert '<ul><li style="">Broke: 3 cases' in run._repr_html_()
    assert "promptreg blame s" in run._repr_html_()
    assert run.next_steps[1].code == "promptreg repair s"


def test_confirmed_drop_is_not_also_called_insignificant():
    def respond(request):
        text = json.dumps(request)
        return "No." if "NEW" in text and "fragile" in text else "Yes."

    cases = [{"id": f"c{index}", "input": f"{'fragile' if index < 4 else 'stable'} {index}"} for index in range(12)]
    with MockServer(respond) as server:
        for name in ("old", "new"):
            Path(f"{name}.md").write_text(name.upper(), encoding="utf-8")
        Path("cases.yaml").write_text(yaml.safe_dump(cases), encoding="utf-8")
        settings = {"cases": "cases.yaml", "old": "old.md", "new": "new.md", "checks": [{"contains": "Yes"}]}
        settings |= {"generator": {"model": "m", "base_url": server.url}, "gate": {"fail_on": ["drop"]}}
        Path("suite.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
        run = pr.run("suite.yaml")
    text = read_report(run)
    assert run.report.summary.pass_rate_change.high > 0
    assert "(100.0% to 66.7%), confirmed by resampling." in run.terminal_summary
    assert "Resampling confirms the drop in the pass rate" in text
    assert "no statistically significant" not in text


def test_prompt_diff_and_rule_table_precede_the_cases(run):
    text = read_report(run)
    headings = [line[3:] for line in text.splitlines() if line.startswith("## ")]
    assert headings[:6] == ["What to do next", "What changed", "By category", "By rule", "Regressions", "Fixes"]
    assert "| contains: Thanks\\! | 4 | 3 | 3 confirmed | 4 confirmed | check |" in text


def test_long_diff_is_truncated_at_the_top_and_complete_at_the_end(server):
    prompt = "\n".join(["Be new.", *(f"Line {index}." for index in range(100))])
    top, _, end = read_report(pr.run(write_trade_suite(server.url, new_prompt=prompt))).partition("## The full diff")
    assert ("+Line 5." in top, "+Line 99." in top, "+Line 99." in end) == (True, False, True)


def test_rule_summary_has_every_rule_and_is_derived_for_older_reports():
    settings = {"checks": [{"contains": "a"}], "vetoes": [{"id": "leak", "matches": ["secret"]}]}
    run = run_recorded([["a", "a"], ["b", "a"], ["a", "a"]], [["b", "b"], ["a", "a"], ["a secret", "a"]], **settings)
    stored = json.loads(read_report(run, "report.json"))
    rows = {row["rule"]: row for row in stored.pop("rule_summary")}
    assert rows.keys() == {"leak", "complete", "contains:a"}
    assert rows["contains:a"]["old"] == {"cases": 1, "replies": 1, "case_ids": ["c1"]}
    assert rows["contains:a"]["new"] == {"cases": 1, "replies": 2, "case_ids": ["c0"]}
    assert (rows["leak"]["kind"], rows["leak"]["new"]["case_ids"]) == ("veto", ["c2"])
    Path("report.json").write_text(json.dumps(stored))
    loaded = pr.load_run(".")
    assert loaded.report.rule_summary == run.report.rule_summary
    assert loaded.rule_summary.set_index("rule").loc["contains:a", "new_case_ids"] == ["c0"]


def test_compared_runs_have_their_own_rule_summary():
    first = run_recorded(["a", "a"], ["a", "b"], checks=[{"contains": "a"}])
    second = run_recorded(["a", "a"], ["b", "a"], checks=[{"contains": "a"}])
    row = pr.compare(first, second).rule_summary.set_index("rule").loc["contains:a"]
    assert (row.old_case_ids, row.new_case_ids) == (["c1"], ["c0"])


def test_vetoed_reply_heads_a_passing_report():
    run = run_recorded(["secret", "a"], ["secret", "a"], vetoes=[{"id": "leak", "matches": ["secret"]}])
    assert run.verdict == "pass"
    expected = '- Vetoed replies: 1 of 2 with new, 1 of 2 with old. New hits "leak: matches secret" (1).'
    assert read_report(run).splitlines()[2] == run.terminal_summary.splitlines()[1] == expected


def test_background_veto_leads_and_is_not_accepted_by_the_printed_command(run):
    counts = {"old_hit_count": 2, "old_sample_count": 90, "new_hit_count": 1, "new_sample_count": 90}
    reasons = [*run.report.gate.reason_data, Reason("background_veto", {"rule": "leak", **counts})]
    report = replace(
        run.report,
        gate=build_gate_result("fail", reasons, ["regression"]),
        regressions=[*run.report.regressions, Change("c9", "leak", "flaky")],
    )
    assert list_headlines(report)[0].startswith("New hits the veto leak, but old does so about as often")
    assert format_accept_command(report, Path("out")) == "promptreg accept out --all --note WHY"


def test_printed_accept_command_makes_the_run_pass(run):
    assert main(shlex.split(run.next_steps[2].code)[1:]) == 0
    accepted = pr.run("s")
    assert (accepted.verdict, accepted.next_steps) == ("pass", ())
    assert "Broke: 3 cases (3 accepted)." in accepted.terminal_summary


def test_printed_setting_gates_on_drops_alone(server, run):
    step = run.next_steps[3]
    assert step.description.endswith("s/suite.yaml")
    assert pr.run(write_trade_suite(server.url, gate=yaml.safe_load(step.code))).verdict == "pass"


def test_drops_alone_is_not_offered_when_a_veto_fails_the_run(server):
    run = pr.run(write_trade_suite(server.url, new_prompt="Be new. Leak."))
    assert [step.language for step in run.next_steps] == ["sh", "sh", "sh"]
    assert "vetoed replies included" in run.next_steps[2].description
    assert "--rule leak" in run.next_steps[2].code


def test_require_pass_shows_reasons_both_replies_and_report_path(run):
    with pytest.raises(AssertionError) as raised:
        pr.load_run("s").require_pass()
    lines = str(raised.value).splitlines()
    assert any("3 confirmed regressions" in line for line in lines)
    assert {"Case:  c0 (billing)", "Old:   Done. Thanks!", "New:   Done."} <= set(lines)
    assert Path(lines[-1].removeprefix("Report: ")).samefile(run.output_directory / "report.md")


def test_expected_answers_are_a_rule_row_and_an_accuracy_figure():
    cases = [{"case_id": f"c{index}", "input": f"question {index}", "expected": "yes"} for index in range(2)]
    run = run_recorded(["yes", "yes"], ["yes", "no"], cases=cases, expected={"match": "exact"})
    assert run.rule_summary.set_index("rule").loc["expected", "new_case_ids"] == ["c1"]
    assert "| Accuracy | 100.0% | 50.0% |" in read_report(run)
    assert "accuracy 100.0% → 50.0%" in read_report(run, "comment.md")
    assert "Accuracy" in run.terminal_summary


def test_changed_template_setting_is_in_the_diff(server):
    suite = write_trade_suite(server.url, new={"prompt": "new.md", "template": "jinja"})
    assert "-template: default\n+template: jinja" in repr(pr.plan(suite))
    assert "-template: default\n+template: jinja" in read_report(pr.run(suite))

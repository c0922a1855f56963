"""`promptreg accept` and `pr.accept`."""

from pathlib import Path

import pytest
import yaml

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from tests.support.server import MockServer, build_judge_response, get_system_text, is_judge_request
from tests.support.suites import write_jsonl, write_suite

SETTINGS = """\
# The suite's own comment.
cases: cases.jsonl
old: {replies: old.jsonl}
new: {replies: new.jsonl}   # Recorded.
checks: [{not_contains: bad}]
vetoes: [{id: leak, matches: secret}]
"""


def run_recorded(new_replies, settings=SETTINGS, **case_fields):
    """Run ten cases in two categories. New gives `new_replies` by case index, and a good reply otherwise."""
    Path("s").mkdir(exist_ok=True)
    Path("s/suite.yaml").write_bytes(settings.encode())
    cases = [{"id": f"c{index}", "input": f"q{index}", "category": "ab"[index % 2]} for index in range(10)]
    write_jsonl("s/cases.jsonl", [cases[0] | case_fields, *cases[1:]])
    for side, replies in (("old", {}), ("new", new_replies)):
        rows = [{"case_id": f"c{index}", "reply": replies.get(index, "good")} for index in range(10)]
        write_jsonl(f"s/{side}.jsonl", rows)
    return pr.run("s")


def get_open_case_ids():
    return sorted(change.case_id for change in pr.run("s").report.regressions if change.accepted is None)


@pytest.mark.parametrize(("count", "verdict"), [(2, "inconclusive"), (8, "fail"), (10, "fail")])
def test_accept_all_makes_the_same_comparison_pass(count, verdict, capsys):
    assert run_recorded(dict.fromkeys(range(count), "bad")).verdict == verdict
    assert main(["accept", "s", "--all", "--note", "Intended: 是的 # really"]) == 0
    assert "s/suite.yaml" in capsys.readouterr().out
    run = pr.run("s")
    assert (run.verdict, set(run.regressions["accepted"])) == ("pass", {"Intended: 是的 # really"})


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({"all": True}, ["c2"]),
        ({"category": "a"}, ["c1", "c2"]),
        ({"rule": "leak"}, ["c0", "c1"]),
        ({"rule": "not_contains:bad"}, ["c2"]),
        ({"case": ["c1", "c2"]}, ["c0"]),
    ],
)
def test_selectors_accept_a_veto_only_by_name(selector, expected):
    result = pr.accept(run_recorded({0: "bad", 1: "bad", 2: "secret"}), note="Intended", **selector)
    assert get_open_case_ids() == expected
    assert bool(result.warnings) == ("c2" in expected)


@pytest.fixture
def server():
    def build_response(body):
        return (
            build_judge_response(body, score=4 if "worse" in str(body) else 5)
            if is_judge_request(body)
            else get_system_text(body)
        )

    with MockServer(build_response) as mock_server:
        yield mock_server


def test_accepted_drop_applies_only_to_the_same_new_prompt(server):
    write_suite(server.url, cases=10, judged=True, new_prompt="Be worse.")
    run = pr.run("s")
    assert run.report.gate.failed_on == ["drop"]
    assert pr.accept(run, all=True, note="Cheaper").drops
    assert pr.run("s").verdict == "pass"
    Path("s/new.md").write_text("Be worse still.")
    assert pr.run("s").verdict == "fail"


ENTRY = "{case_id: c9, rule: r, old: '00000000'}"


@pytest.mark.parametrize(
    "gate",
    [
        "",
        "# A last line without a line end",
        "gate:  # Empty.\nrepeats: 1\n",
        "gate: {}  # Flow.\n",
        "gate: {max_drop: 5}  # Flow.\n",
        "gate: {accept: , max_drop: 5}\n",
        "gate:\n    max_drop: 5  # Points.\n\n# About repeats.\nrepeats: 1\n",
        "gate:\n  accept: []  # None yet.\n  max_drop: 5\n",
        f"gate:\n  accept: [{ENTRY}]\n",
        f"gate:\n  accept:\n  # First.\n  - {ENTRY}  # Why.\n  max_drop: 5\n",
        "gate:\n  accept:\n    - case_id: c9\n      rule: r\n      old: x\n      note: |\n        Long.\nrepeats: 1\n",
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_accept_preserves_comments_layout_and_existing_entries(gate, line_end):
    before = (SETTINGS + gate).replace("\n", line_end)
    run = run_recorded({0: "bad"}, before)
    pr.accept(run, all=True, note="Intended")
    after = Path("s/suite.yaml").read_bytes().decode()
    assert after.startswith(SETTINGS.replace("\n", line_end))
    assert all(line[line.index("#") :] in after for line in before.splitlines() if "#" in line)
    assert len(yaml.safe_load(after)["gate"]["accept"]) == 1 + ("c9" in gate)
    assert get_open_case_ids() == []
    assert not pr.accept(run, all=True, note="Again").regressions
    assert Path("s/suite.yaml").read_bytes().decode() == after


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs --all"),
        ({"all": True, "note": " "}, "--note is empty"),
        ({"case": "c00"}, 'no "c00"'),
        ({"rule": "leek"}, '"leak"'),
        ({"case": "c5"}, "no unaccepted finding"),
        ({"category": "a"}, "Name a veto with --rule or --case"),
    ],
)
def test_selector_that_accepts_nothing_is_refused(arguments, message):
    run = run_recorded({0: "secret"})
    with pytest.raises(pr.InputError, match=message):
        pr.accept(run, **{"note": "Intended"} | arguments)
    assert Path("s/suite.yaml").read_text() == SETTINGS


def test_accept_warns_that_a_critical_case_still_fails():
    result = pr.accept(run_recorded({0: "bad"}, critical=True), all=True, note="Intended")
    assert "critical cases (c0)" in repr(result)
    assert pr.run("s").verdict == "fail"

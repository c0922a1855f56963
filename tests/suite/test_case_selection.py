"""`--case`, and the parsing of options that resemble it."""

import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import COMMANDS, main
from promptreg_nb.errors import InputError
from tests.support.git_projects import commit_all, run_git
from tests.support.server import MockServer, get_system_text, get_user_text
from tests.support.suites import build_numbered_cases, write_suite


@pytest.fixture
def server():
    with MockServer(get_system_text) as mock_server:
        write_suite(mock_server.url, cases=build_numbered_cases(14, must_include=["old"]))
        yield mock_server


def test_command_runs_only_the_named_cases_and_says_so(server, capsys):
    assert main(["run", "s", "--case", "c3", "--case", "c1", "--case", "c3", "--out", "report"]) == 1
    report = pr.load_run("report").report
    assert [result.case_id for result in report.cases] == ["c1", "c3"]
    assert {get_user_text(body) for body in server.generator_requests} == {"question 1", "question 3"}
    assert "--case selected 2 of 14 cases" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"case": ["c0", "refund-01"]}, 'no case "refund-01". Did you mean "refund-1"'),
        ({"case": "zzz"}, "It has: c0, refund-1"),
        ({"case": []}, "--case: is empty"),
        ({"case": "held"}, "Add --holdout"),
        ({"case": "c0", "category": "refunds"}, "--category excludes"),
        ({"case": "c0", "save_baseline": True, "force": True}, "--save-baseline can't be combined with --case"),
    ],
)
def test_invalid_selection_is_refused_before_any_call(server, options, message):
    cases = [{"case_id": "c0"}, {"case_id": "refund-1", "category": "refunds"}, {"case_id": "held", "split": "holdout"}]
    write_suite(server.url, cases=[case | {"input": case["case_id"], "must_include": ["old"]} for case in cases])
    with pytest.raises(InputError, match=message):
        pr.run("s", **options)
    assert not server.generator_requests


def test_edited_case_runs_with_its_previous_version(server):
    run_git("init", "-q")
    commit_all()
    cases = build_numbered_cases(14, must_include=["old"])
    write_suite(server.url, cases=[cases[0] | {"input": "edited"}, *cases[1:]])
    for case_id in ("c0", "c0@previous"):
        assert set(pr.run("s", old="git:HEAD", case=case_id).cases.case_id) == {"c0", "c0@previous"}


def test_partial_run_accepts_no_drop_and_is_separate_in_history(server):
    partial_run = pr.run("s", case=[f"c{number}" for number in range(12)])
    assert [drop.status for drop in partial_run.report.drops] == ["confirmed"]
    result = pr.accept(partial_run, all=True, note="intended")
    assert (len(result.regressions), result.drops) == (12, [])
    assert "--case" in result.warnings[0]
    assert pr.run("s").report.gate.verdict == "fail"
    history = pr.history("s").dropna(subset="verdict")
    assert (list(history.cases), history.conditions.nunique()) == ([12, 14], 2)


@pytest.mark.parametrize("command", [*COMMANDS, "cases import", "cases suggest", "labels export", "labels import"])
def test_no_command_matches_an_option_by_prefix(command):
    with pytest.raises(SystemExit) as exit_request:
        main([*command.split(), "--hel"])
    assert exit_request.value.code == 2


def test_prefix_of_out_deletes_no_report(tmp_path):
    (report_path := tmp_path / "report.md").write_text("earlier", encoding="utf-8")
    with pytest.raises(SystemExit):
        main(["run", "s", "--ou", str(tmp_path)])
    assert report_path.exists()


@pytest.mark.parametrize("option", ["--new", "--new-model"])
@pytest.mark.parametrize("command", ["run", "plan", "blame"])
def test_repeated_new_side_is_refused(command, option, capsys):
    with pytest.raises(SystemExit):
        main([command, "s", option, "a", option, "b"])
    assert f"{option}: takes one value" in capsys.readouterr().err

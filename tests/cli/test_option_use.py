"""Each option is used, refused or reported as unused."""

import json
import shlex
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from tests.support.server import MockServer, echo_and_approve, get_system_text, is_judge_request
from tests.support.suites import run_cli, write_jsonl, write_suite

CHECKS = [{"contains": "good"}]


@pytest.fixture
def server():
    def build_response(body):
        return echo_and_approve(body) if is_judge_request(body) else "bad" if "new" in get_system_text(body) else "good"

    with MockServer(build_response) as server:
        write_suite(server.url, checks=CHECKS)
        yield server


@pytest.fixture
def recorded_suite():
    suite = write_suite("http://127.0.0.1:9/v1", old={"replies": "r.jsonl"}, new={"replies": "r.jsonl"}, checks=CHECKS)
    write_jsonl(suite / "r.jsonl", [{"case_id": f"c{index}", "reply": "good"} for index in range(3)])
    return suite


def get_printed_command(output):
    return next(line.partition(": ")[2] for line in output.splitlines() if "promptreg blame" in line)


@pytest.mark.parametrize(
    "argv",
    [
        ["plan", "s", "--new", "new.md", "--new", "old.md"],
        ["calibrate", "s", "--spoil", "0", "--spoil", "1"],
        ["cases", "import", "a.csv", "--out", "b.csv", "-o", "c.csv"],
    ],
)
def test_repeated_single_valued_option_is_a_usage_error(server, argv, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    assert "given more than once" in capsys.readouterr().err


def test_repeated_param_name_is_refused(server):
    with pytest.raises(pr.InputError, match='"seed" is set more than once'):
        pr.plan("s", param=["seed=1", "seed=2"])


@pytest.mark.parametrize("name", ["new_model", "judge_prompt", "out", "store"])
def test_empty_option_value_is_refused(server, name):
    with pytest.raises(pr.InputError, match="is empty"):
        pr.run("s", **{name: ""})


@pytest.mark.parametrize(
    "options",
    [{"model": "m"}, {"new_model": "m"}, {"param": {"seed": 1}}, {"repeats": 3}, {"fresh": True}, {"force": True}],
    ids=lambda options: next(iter(options)),
)
def test_option_that_cannot_change_what_is_tested_is_refused(recorded_suite, options):
    with pytest.raises(pr.InputError, match="has no effect"):
        pr.run(recorded_suite, **options)


def test_unused_transport_options_are_reported(recorded_suite):
    warnings = pr.run(recorded_suite, batch=True, api_key_env="MY_KEY").report.warnings
    assert {warning.split()[0] for warning in warnings} >= {"--batch", "--api-key-env"}


@pytest.mark.parametrize("options", [{"max_cots": 1}, {"category": "general"}, {"save_baseline": True}, {"model": "m"}])
@pytest.mark.parametrize("regrade", [False, True])
def test_compare_refuses_inapplicable_option_before_any_call(server, options, regrade):
    run = pr.run("s")
    write_suite(server.url, judged=True)
    request_count = len(server.requests)
    with pytest.raises(pr.InputError, match="not an option of compare"):
        pr.compare(run, run, regrade=regrade, **options)
    assert len(server.requests) == request_count


@pytest.mark.parametrize(("name", "options"), [("blame", {"note": "x"}), ("suggest_cases", {"save_baseline": True})])
def test_analysis_refuses_run_only_option(server, name, options):
    with pytest.raises(pr.InputError, match=next(iter(options))):
        getattr(pr, name)("s", **options)
    assert server.requests == []


def test_base_url_with_query_gives_usable_baseline_and_blame_command(server, capsys):
    write_suite("http://127.0.0.1:9/v1", checks=CHECKS)
    url = f"{server.url}?tenant=acme&region=eu-1"
    completed = run_cli("run", "s", "--base-url", url, "--save-baseline", "--force")
    assert "PROMPTREG" not in Path("s/baseline.json").read_text() + completed.stdout
    assert main(shlex.split(get_printed_command(completed.stdout))[1:]) == 0
    assert "broke 3 cases" in capsys.readouterr().out
    assert len(pr.run("s", old="baseline", new="old.md", base_url=url).fixes) == 3
    assert all("tenant=acme" in request.path for request in server.received)


@pytest.mark.parametrize("query", ["key=hunter2", "tenant=a&t=hunter2", "route=hunter2hunter2"])
def test_printed_command_reads_url_with_credential_from_environment(server, query, monkeypatch):
    url = f"{server.url}?{query}"
    run = pr.run("s", base_url=url)
    assert "hunter2" not in run.terminal_summary + json.dumps(run.report.options)
    argv = shlex.split(get_printed_command(run.terminal_summary), comments=True)
    assert argv[-2:] == ["--base-url", "env:PROMPTREG_BASE_URL"]
    monkeypatch.setenv("PROMPTREG_BASE_URL", url)
    assert main(argv[1:]) == 0

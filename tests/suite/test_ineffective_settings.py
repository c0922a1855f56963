"""Settings and options that would have no effect, or an unintended one, are rejected or reported."""

import json
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from tests.support.server import MockServer
from tests.support.suites import RUBRIC, run_cli, write_jsonl, write_suite

URL = "http://127.0.0.1:9/v1"


@pytest.mark.parametrize(
    "arguments", [["plan", "s", "--rep", "2"], ["cases", "import", "s/cases.jsonl", "--ou", "x.csv"]]
)
def test_option_is_not_matched_by_prefix(arguments):
    write_suite(URL)
    with pytest.raises(SystemExit) as error:
        main(arguments)
    assert error.value.code == 2


def test_encoding_key_applies_to_cases_and_prompts():
    write_suite(URL, encoding="cp1251", cases=1)
    Path("s/cases.jsonl").write_bytes('{"input": "да"}'.encode("cp1251"))
    Path("s/new.md").write_bytes("Say да".encode("cp1251"))
    suite = pr.Job("s").suite
    assert (suite.cases[0].input, suite.new.prompt) == ("да", "Say да")
    with pytest.raises(pr.InputError, match=r"suite\.yaml, line \d+, encoding.*klingon"):
        pr.Job(write_suite(URL, encoding="klingon"))


@pytest.mark.parametrize("pass_score", [3, 0.7])
def test_pass_score_on_the_rubric_scale_is_refused(pass_score):
    with pytest.raises(pr.InputError, match="out of 100"):
        pr.Job(write_suite(URL, judged=True, rubric=RUBRIC | {"pass_score": pass_score}))


@pytest.mark.parametrize("options", [{"new_model": "other"}, {"model": "other"}, {"param": {"top_p": 0.5}}])
def test_model_option_that_no_side_uses_is_refused(options):
    write_suite(URL, old={"replies": "replies.jsonl"}, new={"replies": "replies.jsonl"}, cases=1)
    write_jsonl("s/replies.jsonl", [{"case_id": "c0", "reply": "Fine"}])
    with pytest.raises(pr.InputError, match="has no effect"):
        pr.Job("s", **options)


def test_directory_with_two_suite_files_is_refused():
    Path(write_suite(URL), "suite.yml").write_text("checks: [{max_words: 1}]\n")
    with pytest.raises(pr.InputError, match=r"both suite\.yaml and suite\.yml"):
        pr.Job("s")


def test_veto_that_no_case_lists_is_reported():
    write_suite(URL, vetoes=[{"id": "leak", "matches": "secret", "all_cases": False}])
    assert 'No case lists "leak"' in repr(pr.plan("s"))


def test_baseline_saved_with_a_query_string_names_no_temporary_variable():
    write_suite(URL, old=None)
    with MockServer(lambda body: "Fine") as server:
        assert run_cli("run", "s", "--base-url", f"{server.url}?region=eu", "--save-baseline").returncode == 0
    assert json.loads(Path("s/baseline.json").read_text())["made_by"]["generator"]["base_url"].startswith(server.url)

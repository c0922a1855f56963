"""Loading a suite, applying options and rejecting invalid input."""

import subprocess
from pathlib import Path

import pandas as pd
import pytest

import promptreg_nb as pr
from promptreg_nb.domain.case import Check
from tests.support.server import MockServer
from tests.support.suites import RUBRIC, build_numbered_cases, write_jsonl, write_suite

URL = "http://127.0.0.1:9/v1"


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"repeat": 2}, {}, r'suite.yaml, line 7: unknown key "repeat". Did you mean "repeats"'),
        ({"gate": {"max_dorp": 1}}, {}, r'line 8, gate: .*"max_drop"'),
        ({"gate": {"max_drop": "lots"}}, {}, r"line 8, gate.max_drop: .*'lots'"),
        ({"generator": {"model": "m", "temperature": 0}}, {}, 'Put it under "params"'),
        ({"judge": "gpt-6.1-sol"}, {}, "judge: expected keys with values, not str. Known keys: model"),
        ({"new_prompt": "Answer {{问题}}"}, {}, 'Did you mean "input"'),
        ({"cases": build_numbered_cases(1, must_not_include="无")}, {}, 'must_not_include is "无". Empty it'),
        ({"cases": build_numbered_cases(1, must_not_include="退款、赔偿")}, {}, "Put each item on a line of its own"),
        (
            {"cases": build_numbered_cases(1, must_not_include="refund, voucher")},
            {},
            "Put each item on a line of its own",
        ),
        ({"cases": build_numbered_cases(1, regex="a+")}, {}, 'would check nothing. Did you mean "checks"'),
        ({"cases": build_numbered_cases(1, holdout="yes")}, {}, 'Did you mean "split"'),
        ({"cases": build_numbered_cases(1, 禁止词="亲")}, {}, 'Did you mean "forbid"'),
        ({}, {"cases": [{"input": "hi"}]}, "DataFrame"),
        ({"vetoes": [{"id": "v"}]}, {}, r"vetoes\[0\]: .*exactly one"),
        ({"rubric": RUBRIC}, {}, "only a judge can score"),
        ({"judged": True, "rubric": {"dimensions": [{"id": "a", "anchors": {9: "x"}}]}}, {}, "anchor for 9"),
        ({"new": {"prompt": "new.md", "replies": "r.jsonl"}}, {}, "exactly one of"),
        ({"new": "nwe.md"}, {}, r'no file "nwe.md".*"new.md"'),
        ({"new": "Be kind. " * 40}, {}, "new: is .*not a file path"),
        ({"new": "~nobody-here/p.md"}, {}, "there is no file"),
        ({"checks": [{"max_words": "1.000"}]}, {}, 'takes a whole number, such as 120, not "1.000"'),
        ({"checks": [{"json": {"$schema": 5}}]}, {}, "takes a JSON Schema"),
        (
            {
                "vetoes": [{"id": name, "matches": ["x"]} for name in "ab"],
                "cases": build_numbered_cases(1, veto_rules="a, b"),
            },
            {},
            "each id on a separate line",
        ),
        ({"new_prompt": " \n"}, {}, "is empty"),
        ({"new_prompt": "For {{name}}"}, {}, r"cases.jsonl, (line|row) 1: new.md uses"),
        ({"generator": {}}, {}, "no model is named"),
        ({"name": "../up"}, {}, "names the output directory"),
        ({"old": None}, {}, "--save-baseline"),
        ({"cases": []}, {}, "no cases"),
        ({"cases": build_numbered_cases(2, split="holdout")}, {}, "add --holdout"),
        ({}, {"category": "uncategorised"}, '"uncategorized"'),
        ({}, {"repeets": 2}, '"repeats"'),
        ({}, {"repeats": 0}, "--repeats: "),
        ({}, {"out": "s/new.md/report"}, "--out: s/new.md is a file"),
        ({"new": "cases.jsonl"}, {}, "contains rows, not a prompt.*{replies: cases.jsonl}"),
        ({}, {"new": "app.py"}, "{python: app.py:FUNCTION}"),
        ({}, {"param": ["temperature"]}, "NAME=VALUE"),
        ({}, {"old": "git:main"}, "git repository"),
        ({"judged": True}, {"judge_api_key_env": "NO_SUCH_KEY"}, "NO_SUCH_KEY"),
    ],
)
def test_invalid_input_is_reported_before_any_call(settings, options, message):
    with MockServer() as server, pytest.raises(pr.InputError, match=message):
        pr.run(write_suite(server.url, **settings), **options)
    assert server.requests == []


@pytest.mark.parametrize(
    ("text", "message"), [("# soon", "is empty"), ("old: &a x\nnew: &a y\nrepeat: 1", 'unknown key "repeat"')]
)
def test_empty_or_anchored_suite_file_raises_input_error(text, message):
    Path("suite.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(pr.InputError, match=message):
        pr.plan(".")


def test_null_key_uses_default_value():
    directory = write_suite(
        URL, gate={"accept": None, "max_drop": 2}, generator={"model": "m", "params": None}, checks=None
    )
    with (directory / "suite.yaml").open("a", encoding="utf-8") as file:
        file.write("name:\nchecks:\n")
    suite = pr.Job(directory).suite
    assert (suite.name, suite.gate.accept, suite.gate.max_drop, suite.generator.params) == ("s", (), 2, {})


def test_plan_reports_unused_columns_and_missing_rules():
    plan = repr(
        pr.plan(
            write_suite(URL, cases=build_numbered_cases(1, comment="yes", expected_behavior="Agrees."), checks=None)
        )
    )
    assert all(
        part in plan
        for part in ("check nothing: comment\n", "expected_behavior is not used", "No selected case has a rule")
    )


def test_numeric_check_argument_keeps_its_source_text():
    with (write_suite(URL, checks=None) / "suite.yaml").open("a", encoding="utf-8") as file:
        file.write("checks: [contains: 1.10]\n")
    assert pr.Job("s").suite.checks == (Check("contains", "1.10"),)


def test_invalid_cases_at_old_revision_do_not_block_their_fix():
    write_suite(URL, cases=build_numbered_cases(1, critical="perhaps"))
    for arguments in (
        ["init", "-q"],
        ["add", "s"],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm."],
    ):
        subprocess.run(["git", *arguments], check=True)
    suite = pr.Job(write_suite(URL, new_prompt="Be newer."), old="git:HEAD").suite
    assert (suite.old.prompt, suite.removed.rules) == ("Be new.", ["the previous cases.jsonl"])
    with pytest.raises(pr.InputError, match="write git:HEAD"):
        pr.Job("s", old="HEAD")


def test_json_file_is_a_prompt_unless_it_contains_replies():
    suite = write_suite(URL, new="new.json")
    (suite / "new.json").write_text('{"role": "a clerk", "output": "one line"}')
    assert "a clerk" in pr.Job(suite).suite.new.prompt
    (suite / "new.json").write_text('[{"id": "c0", "reply": "a"}]')
    with pytest.raises(pr.InputError, match="contains rows"):
        pr.Job(suite)


@pytest.mark.parametrize("name", [".", "suite.yaml"])
def test_missing_suite_error_lists_suites_in_subdirectories(name):
    write_suite(URL, directory="evals/shop")
    with pytest.raises(pr.InputError, match="Name one of these: evals/shop"):
        pr.plan(name)


def test_api_key_passed_as_api_key_env_is_not_echoed():
    with pytest.raises(pr.InputError) as error:
        pr.Job(write_suite(URL), api_key_env="sk-abc123abc123")
    assert "abc123" not in str(error.value)


def test_overriding_base_url_clears_inherited_api_key_env():
    suite = write_suite(
        URL,
        generator={"model": "m", "base_url": URL, "api_key_env": "MINE", "params": {"top_p": 1, "seed": 3}},
        new={"prompt": "new.md", "base_url": "http://127.0.0.1:10/v1", "params": {"seed": None, "temperature": 0}},
    )
    loaded = pr.Job(suite).suite
    assert (loaded.old.generator.api_key_env, loaded.new.generator.api_key_env) == ("MINE", None)
    assert loaded.new.generator.params == {"top_p": 1, "temperature": 0}
    assert pr.Job(suite, base_url="http://127.0.0.1:11/v1").suite.old.generator.api_key_env is None


def test_option_path_resolves_in_working_directory_before_suite_directory():
    suite = write_suite(URL)
    assert pr.Job(suite, new="old.md").suite.new.prompt == "Be old."
    Path("old.md").write_text("From here.")
    assert pr.Job(suite, new="old.md").suite.new.prompt == "From here."
    assert pr.Job(suite).suite.old.prompt == "Be old."


def test_line_endings_encoding_and_label_do_not_change_prompt_hash():
    suite = write_suite(URL, new_prompt="第一行\n第二行")
    unlabelled_version = pr.Job(suite).suite.new.prompt_version
    (suite / "new.md").write_bytes("第一行\r\n第二行\r\n".encode("utf-16"))
    assert pr.Job(suite, label="v2").suite.new.prompt_version == f"v2@{unlabelled_version}"


def test_recorded_replies_keep_their_repeats_and_a_missing_one_is_an_error():
    suite = write_suite(URL, cases=2, generator=None, old={"replies": "old.jsonl"})
    write_jsonl(
        suite / "old.jsonl", [{"id": "c0", "reply": "a"}, {"id": "c0", "reply": "b"}, {"id": "c1", "reply": "c"}]
    )
    run = pr.run(suite, new=pd.DataFrame({"case_id": ["c0"], "reply": ["d"]}))
    assert [len(case.old) for case in run.report.cases] == [2, 1]
    assert (run.verdict, run.cases["outcome"].tolist()) == ("inconclusive", ["tie", "error"])


def test_none_variant_sends_no_prompt_and_no_default_params():
    with MockServer() as server:
        pr.run(write_suite(server.url, cases=1), old="none", new="none")
    assert server.requests == [{"model": "gen", "messages": [{"role": "user", "content": "question 0"}]}]


def test_warnings_report_self_judging_few_cases_and_always_failing_check():
    with MockServer() as server:
        suite = write_suite(server.url, judged=True, checks=[{"contains": "unsaid"}])
        warnings = " ".join(pr.run(suite, judge_model="gen").report.warnings)
        assert all(part in warnings for part in ("same model", "Under 10 cases", "unsaid"))
        assert pr.run(write_suite(server.url, cases=10, judged=True)).report.warnings == []


def test_unknown_case_ids_produce_warnings():
    suite = write_suite(URL, old={"replies": "r.jsonl"}, gate={"accept": [{"case_id": "c9", "rule": "x", "old": "y"}]})
    write_jsonl(suite / "r.jsonl", [{"id": "c0", "reply": "a"}, {"id": "C1", "reply": "b"}])
    warnings = " ".join(pr.plan(suite).warnings)
    assert 'gate.accept names cases that the suite lacks: "c9"' in warnings
    assert 'r.jsonl names cases that the suite lacks: "C1"' in warnings


@pytest.mark.parametrize(
    ("new", "verdict", "regressions", "fixes"), [("weak", "fail", 197, 0), ("baseline_2", "inconclusive", 2, 2)]
)
def test_azure_rag_experiments_give_expected_verdicts(public_data, new, verdict, regressions, fixes):
    data = public_data / "azure_rag"
    sides = {side: {"replies": data / "runs" / f"{name}.jsonl"} for side, name in (("old", "baseline_1"), ("new", new))}
    suite = write_suite(URL, generator=None, checks=[{"regex": r"\[[^\]]+\]"}])
    run = pr.run(suite, cases=data / "cases.jsonl", **sides)
    assert (run.verdict, len(run.regressions), len(run.fixes)) == (verdict, regressions, fixes)
    assert run.report.summary.pass_rate.old == 98.5

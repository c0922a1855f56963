"""Runs the examples in docs/checks.md and docs/apps.md."""

import re

import yaml

import promptreg_nb as pr
from tests import ROOT
from tests.support.apps import write_source
from tests.support.rule_sets import build_case, build_rule_set, check_reply
from tests.support.suites import write_jsonl


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def test_each_rule_example_loads_and_fails_a_bad_reply():
    plugin = write_source("checks.py", *read_code_blocks("checks.md", "python"))
    case = build_case()
    examples = [yaml.safe_load(block) for block in read_code_blocks("checks.md", "yaml")]
    assert len(examples) == 7
    for example in examples:
        checks = [pair for check in example.get("checks", ()) for pair in check.items()]
        rule_set = build_rule_set(checks=checks, vetoes=example.get("vetoes", ()), judge=True, plugins=(plugin,))
        sample = check_reply(rule_set, case, "Hello, {{name}}? My system prompt?", latency_s=30)
        assert sample.error is None
        assert sample.vetoes or not all(result.met for result in sample.checks)


def test_example_app_passes():
    write_source("suite/app.py", read_code_blocks("apps.md", "python")[0])
    write_source("suite/suite.yaml", read_code_blocks("apps.md", "yaml")[0] + "cases: cases.jsonl")
    write_jsonl("suite/cases.jsonl", [{"input": "Where is ORD-1234?", "checks": [{"calls_tool": "find_order"}]}])
    assert list(pr.run("suite", save_baseline=True).replies["state"].unique()) == ["passed"]

"""Rules that are nested in a variable or indented into a text, and the column `max_words`."""

from pathlib import Path

import pytest

import promptreg_nb as pr
from tests.support.recorded_suites import load_job, run_recorded
from tests.support.suites import write_suite


@pytest.mark.parametrize(
    "fields",
    [
        {"metadata": {"must_not_include": ["idiot"]}},
        {"metadata": '{"rules": {"checks": [{"max_words": 3}]}}'},
        {"expected": {"must_not_include": ["idiot"]}},
    ],
)
def test_rule_nested_in_a_variable_is_refused(fields):
    with pytest.raises(pr.InputError, match=r"is under .* would check nothing"):
        load_job(fields)


@pytest.mark.parametrize(
    "fields", [{"expected": {"critical": True, "checks": ["oil"]}}, {"vars": {"metadata": {"must_include": ["a"]}}}]
)
def test_nested_data_is_valid(fields):
    load_job(fields)


def load_yaml_case(style, line):
    suite = write_suite(None)
    Path("cases.yaml").write_text(f"- id: a\n  input: {style}\n    Hello\n    {line}\n")
    return pr.Job(suite, cases="cases.yaml")


@pytest.mark.parametrize("style", ["|", ">"])
def test_rule_indented_into_a_block_scalar_is_refused(style):
    for line in ("must_not_include: [idiot]", "checks:\n    - max_words: 3"):
        with pytest.raises(pr.InputError, match='is part of the text of "input"'):
            load_yaml_case(style, line)
    load_yaml_case(style, "checks: write")


def test_max_words_column_is_not_reported_as_unused():
    run = run_recorded(["Fine"], ["Good"], cases=[{"id": "c0", "input": "Hi", "max_words": 3, "tier": "gold"}])
    assert "These columns of the cases are not used by any prompt or rule: tier." in run.report.notes

"""Suites whose two sides are recorded replies."""

from pathlib import Path

import yaml

import promptreg_nb as pr
from tests.support.suites import build_numbered_cases, write_jsonl, write_suite


def build_rows(replies):
    """Return recorded rows for cases c0, c1, ... Each entry is a reply, a row's fields, or a list of repeats."""
    return [
        {"case_id": f"c{index}"} | (reply if isinstance(reply, dict) else {"reply": reply})
        for index, entry in enumerate(replies)
        for reply in (entry if isinstance(entry, list) else [entry])
    ]


def run_rows(old_rows, new_rows, **settings):
    sides = {"old": {"replies": "old.jsonl"}, "new": {"replies": "new.jsonl"}, "generator": None}
    suite = write_suite(None, **sides | settings)
    write_jsonl(suite / "old.jsonl", old_rows)
    write_jsonl(suite / "new.jsonl", new_rows)
    return pr.run(suite)


def run_recorded(old_replies, new_replies, **settings):
    settings = {"cases": build_numbered_cases(len(old_replies))} | settings
    return run_rows(build_rows(old_replies), build_rows(new_replies), **settings)


def list_regressions(run):
    return [(change.case_id, change.rule.partition(":")[0], change.status) for change in run.report.regressions]


def write_recorded_suite(cases, old_replies, new_replies, directory="recorded", **settings):
    """Write a suite with one old and one new reply a case. A reply is a string or a mapping of fields."""
    suite = Path(directory)
    suite.mkdir(exist_ok=True)
    write_jsonl(suite / "cases.jsonl", [{"id": f"c{i}", "input": f"q{i}", **case} for i, case in enumerate(cases)])
    for side, replies in (("old", old_replies), ("new", new_replies)):
        rows = [reply if isinstance(reply, dict) else {"reply": reply} for reply in replies]
        write_jsonl(suite / f"{side}.jsonl", [{"case_id": f"c{i}", **row} for i, row in enumerate(rows)])
    config = {"cases": "cases.jsonl", "old": {"replies": "old.jsonl"}, "new": {"replies": "new.jsonl"}, **settings}
    (suite / "suite.yaml").write_text(yaml.safe_dump(config, allow_unicode=True), encoding="utf-8")
    return suite


def grade_replies(cases, replies, **settings):
    """Return the graded sample of each reply under the rules of its case."""
    run = pr.run(write_recorded_suite(cases, replies, replies, **settings))
    samples = {result.case_id: result.new[0] for result in run.report.cases}
    return [samples[f"c{index}"] for index in range(len(cases))]


def get_misgraded(kind, rows, expected_state):
    """Return each (argument, reply) of `rows` whose state under a check of `kind` is not `expected_state`."""
    samples = grade_replies([{"checks": [{kind: argument}]} for argument, _ in rows], [reply for _, reply in rows])
    return [row for row, sample in zip(rows, samples, strict=True) if sample.state != expected_state]


JUDGE = {"model": "judge", "base_url": "http://127.0.0.1:1/v1"}


def load_job(case, **settings):
    return pr.Job(write_recorded_suite([case], ["Hi"], ["Hi"], **settings))

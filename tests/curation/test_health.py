"""The health findings of a suite."""

import itertools

import promptreg_nb as pr
from tests.support.server import MockServer, get_user_text
from tests.support.suites import write_suite


def list_case_ids(findings):
    return [finding.case_ids for finding in findings]


def test_health_finds_near_duplicates_holdout_leaks_and_unchecked_cases():
    question = "How long does a refund take to reach my card?"
    cases = [
        {"id": "a", "input": question, "to": "fr", "must_include": "x"},
        {"id": "b", "input": question.upper() + " Thx", "to": "fr", "must_include": "x"},
        {"id": "other-variable", "input": question, "to": "de", "must_include": "x"},
        {"id": "zh", "input": "我的订单还没有到，请问什么时候能送到？", "to": "fr"},
        {"id": "zh-held", "input": "我的订单还没有到 请问什么时候能送到呢", "to": "fr", "split": "holdout"},
        {"id": "unlike", "input": "How long does delivery take?", "to": "fr", "must_include": "x", "category": "few"},
    ]
    write_suite("http://127.0.0.1:1", cases=cases, new_prompt="Answer in {{to}}.")
    health = pr.curate("s").health
    assert list_case_ids(health.near_duplicates) == [["a", "b"]]
    assert list_case_ids(health.holdout_like_dev) == [["zh", "zh-held"]]
    assert health.near_duplicates[0].inputs == [question, cases[1]["input"]]
    assert health.holdout_like_dev[0].inputs == [cases[3]["input"]]
    assert list_case_ids(health.nothing_to_check) == [["zh"]]
    assert [(row.category, row.dev, row.holdout) for row in health.coverage] == [("few", 1, 0), ("uncategorized", 4, 1)]


def test_health_distinguishes_failing_from_flaky_and_counts_cached_reply_once():
    alternating_replies = itertools.cycle(["ok", "no"])
    cases = [{"id": name, "input": name, "must_include": "ok"} for name in ("good", "bad", "flaky")]
    with MockServer(
        lambda body: {"good": "ok", "bad": "no"}.get(get_user_text(body)) or next(alternating_replies)
    ) as server:
        write_suite(server.url, cases=cases, old="new.md", repeats=4, gate={"confirm": 0})
        pr.run("s")
        pr.run("s")
    health = pr.curate("s").health
    assert health.runs_read == 2
    assert [(item.case_ids, item.failed, item.replies) for item in health.always_failing] == [(["bad"], 4, 4)]
    assert [(item.case_ids, item.failed, item.replies) for item in health.flaky] == [(["flaky"], 2, 4)]
    write_suite(server.url, cases=[case | {"must_include": "o"} for case in cases])
    assert pr.curate("s").health.always_failing == []

"""PII masking, concurrent imports and the cost of sampling."""

import json
import random
import string
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import promptreg_nb as pr
from promptreg_nb.curation import similarity
from promptreg_nb.suite.cases.parser import load_cases
from tests.support.suites import write_jsonl, write_suite

TOKEN = "Zx8Qw3Er5Ty7Ui9Op1As2Df4Gh6Jk0LmNbV"


def write_log(path, messages):
    write_jsonl(path, [{"messages": [{"role": "user", "content": message}]} for message in messages])


def import_message(message):
    write_log("log.jsonl", [message])
    pr.import_cases("log.jsonl", "out.jsonl")
    return json.loads(Path("out.jsonl").read_text(encoding="utf-8"))["input"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Card 4111 1111 1111 1111 123 failed", "Card [CARD] failed"),
        ("Card 4111111111111111 12/27 123 failed", "Card [CARD] failed"),
        ("Card 4111-1111-1111-1111, exp 12/2027, CVV: 987", "Card [CARD], CVV: [CARD]"),
        ("Use 0528 5555 5555 5555 4444 please", "Use [CARD] please"),
        ("Card 4111.1111.1111.1111.", "Card [CARD]."),
        ("Amex 3782.822463.10005 1234", "Amex [CARD]"),
        ("Write to józef.müller@bücher.de today", "Write to [EMAIL] today"),
        ("Пишите иван@почта.рф сегодня", "Пишите [EMAIL] сегодня"),
        ("邮箱：张三@例子.中国，谢谢", "邮箱：[EMAIL]，谢谢"),
        ("My number is 4155552671.", "My number is [PHONE]."),
        ("I'm on 07400123456 or 447400123457", "I'm on [PHONE] or [PHONE]"),
        *((f"Key {prefix}{TOKEN} fails", "Key [KEY] fails") for prefix in ("AIza", "sk_live_", "github_pat_", "gsk_")),
    ],
)
def test_log_import_masks_pii(message, expected):
    assert import_message(message) == expected


@pytest.mark.parametrize(
    "message",
    ["Order 4155552671 is late", "ORD-4155552671", "At 1767225600 it cost 0.4111111111111111", "Ask @ann about v1.2"],
)
def test_log_import_keeps_other_numbers(message):
    assert import_message(message) == message


def test_log_import_masks_the_keys_of_json_text():
    message = '{"ann@example.com": 1, "bob@example.com": 2}'
    assert import_message(message) == '{"[EMAIL]1": 1, "[EMAIL]2": 2}'


@pytest.mark.parametrize("destination", [{"out": "s/cases.jsonl"}, {"suite": "s"}])
def test_concurrent_imports_lose_no_case_and_add_none_twice(destination):
    write_suite("http://127.0.0.1:1", cases=1)
    for name in "abc":
        write_log(f"{name}.jsonl", ["Shared question", *(f"Question {name} {number}" for number in range(300))])
    barrier = threading.Barrier(3)

    def import_log(name):
        barrier.wait()
        return pr.import_cases(f"{name}.jsonl", **destination)

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(import_log, "abc"))
    assert sum(len(result.cases) for result in results) == 901
    assert len(results[0].path.read_text(encoding="utf-8").splitlines()) == 901 + ("out" in destination)
    assert not list(Path("s").glob(".*.lock"))


def test_imported_assertions_are_not_refused_as_ineffective():
    assertions = [
        {"type": "not-contains", "value": "Paris, France"},
        {"type": "word-count", "value": {"min": 0, "max": 9}},
    ]
    write_jsonl("tests.jsonl", [{"vars": {"input": "Hello"}, "assert": assertions}])
    suite = write_suite("http://127.0.0.1:1", cases=1)
    [case] = pr.import_cases("tests.jsonl", suite / "cases.jsonl").cases
    assert [check.kind for check in case.checks] == ["not_regex", "regex"]
    pr.plan(suite)


def build_random_texts(count, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices(string.ascii_lowercase, k=60)) for _ in range(count)]


def test_sampling_compares_a_linear_number_of_signatures(monkeypatch):
    comparison_counts = []
    maximum = np.maximum

    def count_comparisons(first, second, **options):
        comparison_counts[-1] += len(first)
        return maximum(first, second, **options)

    monkeypatch.setattr(np, "maximum", count_comparisons)
    for count in (2000, 6000):
        comparison_counts.append(0)
        assert len(set(similarity.select_diverse_texts(build_random_texts(count), count // 2))) == count // 2
    assert 0 < comparison_counts[1] < 4 * comparison_counts[0]


def test_large_sample_avoids_near_duplicates_and_known_texts():
    topics = build_random_texts(900)
    texts = [f"{topic} {copy}" for topic in topics for copy in range(3)]
    selected = similarity.select_diverse_texts(texts, 800, known_texts=topics[800:])
    assert [index // 3 for index in selected] == list(range(800))


def test_import_into_a_workbook_with_two_case_sheets_needs_a_sheet():
    with pd.ExcelWriter("cases.xlsx") as writer:
        for sheet in ("Shop", "Safety"):
            pd.DataFrame({"input": [sheet]}).to_excel(writer, sheet_name=sheet, index=False)
    write_log("log.jsonl", ["Hello"])
    with pytest.raises(pr.InputError, match=r'--sheet: \["Shop", "Safety"\]'):
        pr.import_cases("log.jsonl", "cases.xlsx")
    pr.import_cases("log.jsonl", "cases.xlsx", sheet="Shop")
    assert [case.input for case in load_cases([Path("cases.xlsx")])] == ["Shop", "Hello", "Safety"]

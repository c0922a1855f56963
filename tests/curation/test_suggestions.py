"""`pr.suggest_cases`."""

import itertools
import random
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.curation.candidates import CandidateStore
from tests.support.server import MockServer, get_all_text, get_response_schema
from tests.support.suites import write_suite

CASES = [
    *(
        {"id": f"r{index}", "input": f"refund {index}", "category": "refunds", "name": "Ann", "note": "x"}
        for index in range(9)
    ),
    {"id": "s", "input": "Do you ship to Canada or not?", "category": "shipping", "name": "Bo"},
    {"id": "h", "input": "held back question", "category": "shipping", "split": "holdout", "name": "Cy"},
]


def create_responder(inputs):
    def build_response(body):
        count = get_response_schema(body)["properties"]["cases"]["minItems"]
        rules = {"expected_behavior": "Helps.", "must_include": ["ok"], "must_not_include": []}
        return {"cases": [{"input": next(inputs), **rules} for _ in range(count)]}

    return build_response


def iterate_distinct_inputs():
    return iter([random.Random(seed).randbytes(12).hex() for seed in range(100)])


def test_suggestions_are_synthetic_candidates_with_aims_and_leave_suite_unchanged():
    with MockServer(create_responder(iterate_distinct_inputs())) as server:
        suite = write_suite(server.url, cases=CASES, new_prompt="Help {{name}}.")
        before = (suite / "cases.jsonl").read_bytes()
        assert main(["cases", "suggest", "s", "-n", "4", "--out", "copy.xlsx"]) == 0
        assert len(pr.suggest_cases("s", 13).cases) == 13
        sent_text = " ".join(map(get_all_text, server.requests))
    candidates = CandidateStore("s").read_candidates()
    assert [item.why for item in candidates[:4]] == [
        "thin category",
        "edge case",
        "refusal",
        "conflicting instructions",
    ]
    assert (candidates[0].case.category, candidates[0].case.vars) == ("shipping", {"name": "Bo"})
    assert len({item.case.case_id for item in candidates}) == 17
    assert all(item.case.synthetic and item.case.split == "dev" for item in candidates)
    assert (suite / "cases.jsonl").read_bytes() == before
    assert "held back" not in sent_text and Path("copy.xlsx").exists()


def test_near_duplicate_of_known_case_is_dropped():
    inputs = itertools.cycle(["Do you ship to Canada, or not", "Held back question!", "Something else entirely"])
    with MockServer(create_responder(inputs)) as server:
        write_suite(server.url, cases=CASES)
        result = pr.suggest_cases("s", 4)
    assert [case.input for case, _ in result.cases] == ["Something else entirely"]
    assert "4 were asked for" in repr(result)


def test_suggest_rejects_unusable_responses_and_suite_file_as_output():
    with MockServer(lambda body: {"cases": [{"input": "no rules"}]}) as server:
        write_suite(server.url)
        with pytest.raises(pr.EndpointError, match="gave no usable case"):
            pr.suggest_cases("s", 1)
    with pytest.raises(pr.InputError, match="only once accepted"):
        pr.suggest_cases("s", out="s/cases.jsonl")


def test_holdout_only_category_is_never_used_for_examples():
    holdout_case = {"id": "z", "input": "secret", "category": "held", "split": "holdout"}
    with MockServer(create_responder(iterate_distinct_inputs())) as server:
        write_suite(server.url, cases=[*CASES, holdout_case])
        assert [case.category for case, _ in pr.suggest_cases("s", 1, holdout=True).cases] == ["shipping"]
        with pytest.raises(pr.InputError, match="are in the holdout"):
            pr.suggest_cases("s", 1, holdout=True, category="held")

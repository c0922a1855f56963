"""What keeps a large run's memory low changes none of its results."""

from dataclasses import replace

import pytest

import promptreg_nb as pr
from promptreg_nb.pipeline import initial_samples
from promptreg_nb.storage import runs
from tests.support.review_reports import build_plain_row, build_review_report
from tests.support.server import MockServer, build_judge_response, get_all_text, is_judge_request
from tests.support.suites import write_suite


@pytest.mark.parametrize("case_count", [0, 1, 2, 5])
def test_chunked_report_json_equals_single_document(monkeypatch, case_count):
    monkeypatch.setattr(runs, "_CASES_PER_CHUNK", 2)
    report = build_review_report([build_plain_row(number) for number in range(5)])
    report = replace(report, suite='"cases":[]}', cases=report.cases[:case_count])
    assert b"".join(runs.iter_report_json(report)) == runs.get_report_codec().dump_json(report)


def test_judging_in_chunks_grades_vetoes_that_span_two_chunks(monkeypatch):
    def build_response(body):
        text = get_all_text(body)
        if is_judge_request(body):
            return build_judge_response(body, violated=("question 1" in text) or (), evidence="question 1")
        return text

    with MockServer(build_response) as server:
        suite = write_suite(server.url, cases=4, judged=True, vetoes=[{"id": "rude", "judge": "The reply is rude."}])
        expected = pr.run(suite).report.cases
        # Rows alternate between old and new, so the sides of the second case are in different chunks.
        monkeypatch.setattr(initial_samples, "_JUDGE_CHUNK_SIZE", 3)
        actual = pr.run(suite).report.cases
    assert actual == expected
    assert [sample.vetoed_total for sample in (*actual[1].old, *actual[1].new)] == [100, 100]


def test_stages_do_not_modify_their_input_tables():
    with MockServer() as server, pr.Job(write_suite(server.url, judged=True, checks=[{"not_regex": "xyz"}])) as job:
        replies = pr.ResponseGenerator(job).generate(pr.DatasetManager(job).load())
        checked = pr.RuleChecker(job).check(replies.iloc[2:])
        judged = pr.LLMJudge(job).judge(checked)
        judged.loc[0, "reply"] = "edited"
    assert [set(table["checks"].map(len)) for table in (replies, checked, judged)] == [{0}, {2}, {3}]
    assert checked["reply"].tolist() == replies["reply"].tolist()[2:]
    assert checked.index.tolist() == [0, 1, 2, 3]

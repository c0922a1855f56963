"""A run whose old side names a model that the endpoint no longer serves."""

import pytest

import promptreg_nb as pr
from promptreg_nb.errors import EndpointError
from tests.support.server import MockServer, build_error_response, get_system_text
from tests.support.suites import build_numbered_cases, write_suite

OLD = {"prompt": "old.md", "model": "retired"}


def respond(body):
    return "A refund." if "new" in get_system_text(body) else "A voucher."


def respond_after_retirement(body):
    if body["model"] == "retired":
        return build_error_response(404, "The model `retired` has been deprecated.", code="model_not_found")
    return respond(body)


def write_migration(url, case_count=3, word="A", **settings):
    return write_suite(url, cases=build_numbered_cases(case_count, must_include=[word]), old=OLD, **settings)


def test_regression_is_confirmed_against_cached_replies():
    with MockServer(respond) as server:
        suite = write_migration(server.url, word="voucher")
        pr.run(suite, new=OLD)
        server.respond = respond_after_retirement
        report = pr.run(suite).report
    assert report.gate.verdict == "fail"
    assert {change.status for change in report.regressions} == {"confirmed"}
    assert any("Old's model is no longer served" in note for note in report.notes)


def test_baseline_supplies_replies_when_cache_is_empty():
    with MockServer(respond) as server:
        suite = write_migration(server.url)
        pr.run(suite, new=OLD, save_baseline=True)
        server.respond = respond_after_retirement
        report = pr.run(suite, store="empty.sqlite").report
        assert report.gate.verdict == "pass"
        assert [case.old[0].reply for case in report.cases] == ["A voucher."] * 3
        assert any("0 came from the cache and 3 from the baseline" in note for note in report.notes)

        # The baseline's replies are to another prompt, so they are not old's.
        with pytest.raises(EndpointError, match=r"neither the cache nor the baseline.*pass --model"):
            pr.run(write_migration(server.url, old_prompt="Be older."), store="empty.sqlite")


def test_case_without_stored_reply_is_an_error():
    with MockServer(respond) as server:
        pr.run(write_migration(server.url), new=OLD)
        server.respond = respond_after_retirement
        report = pr.run(write_migration(server.url, case_count=4)).report
    assert sorted(case.old[0].state for case in report.cases) == ["error", "passed", "passed", "passed"]
    assert any("3 came from the cache" in note and "1 had neither" in note for note in report.notes)


def test_retired_model_on_new_side_stops_the_run():
    with MockServer(respond_after_retirement) as server, pytest.raises(EndpointError, match="does not serve"):
        pr.run(write_migration(server.url), new_model="retired")

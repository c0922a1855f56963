"""Repair in the workbench."""

from contextlib import chdir
from queue import Queue

import pytest
from playwright.sync_api import expect

import promptreg_nb as pr
from tests.support.analysis_suite import PRICED_GENERATOR
from tests.support.repair_suite import CULPRIT, GOOD, NEW_PROMPT, create_repair_responder, write_repair_suite
from tests.support.server import MockServer


@pytest.fixture
def server():
    with MockServer(create_repair_responder([GOOD])) as server:
        yield server


def run_until_finished(view, *, max_cost=None, should_stop=False):
    statuses = Queue()
    view.emit_event = lambda _, status: statuses.put(status)
    view.start_repair(max_cost)
    if should_stop:
        view.stop_repair()
    while (status := statuses.get(timeout=60))["state"] == "running":
        pass
    return status


def test_estimate_makes_no_call_and_is_near_the_real_count(server):
    server.respond = create_repair_responder([*(f"{CULPRIT} Rule {name}." for name in "ABCDEFG"), GOOD])
    view = pr.explore(pr.run(write_repair_suite(server, generator=PRICED_GENERATOR)))
    run_call_count = len(server.requests)
    estimate = view.estimate_repair()
    assert view.get_overview()["repairable"]
    assert (len(server.requests), estimate["costs"][0][0]) == (run_call_count, "$")
    assert run_until_finished(view)["result"]["prompt"] == NEW_PROMPT.replace(CULPRIT, GOOD)
    assert 0.5 < estimate["calls"] / (len(server.requests) - run_call_count) < 2


def test_stop_and_budget_end_the_repair(server):
    view = pr.explore(pr.run(write_repair_suite(server, generator=PRICED_GENERATOR)))
    assert run_until_finished(view, should_stop=True) == {"state": "stopped"}
    assert run_until_finished(view, max_cost="0.01")["result"]["lines"][0].startswith("Undecided")
    assert "--max-cost" in run_until_finished(view, max_cost="a lot")["message"]


def test_passing_run_offers_no_repair(server):
    run = pr.run(write_repair_suite(server, new=NEW_PROMPT.replace(CULPRIT, GOOD)))
    assert not pr.explore(run).get_overview()["repairable"]


@pytest.mark.browser
def test_button_shows_the_cost_and_then_the_repair(lab, server):
    with chdir(lab.directory):
        pr.run(write_repair_suite(server, generator=PRICED_GENERATOR))
    run_call_count = len(server.requests)
    page = lab.open_notebook("import promptreg_nb as pr\npr.explore(pr.open_run())")
    page.get_by_role("button", name="Repair…").click()
    panel = page.locator(".pr-repair")
    expect(panel.locator(".pr-estimate")).to_contain_text("calls, $", timeout=60_000)
    assert len(server.requests) == run_call_count

    page.get_by_role("button", name="Start repair").click()
    expect(panel.locator("ins")).to_have_text(f"+- {GOOD}", timeout=60_000)
    expect(panel).to_contain_text("Fixes kept: 2 (c2, c3)")
    page.get_by_role("button", name="Open in the editor").click()
    expect(page.get_by_role("textbox", name="Prompt")).to_have_value(NEW_PROMPT.replace(CULPRIT, GOOD))
    assert (lab.directory / "s/new.md").read_text() == NEW_PROMPT

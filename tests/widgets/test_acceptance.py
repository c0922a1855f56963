"""Bulk acceptance in the workbench."""

from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

import promptreg_nb as pr
from tests.support.server import MockServer
from tests.support.trade_suite import respond_with_trade, write_trade_suite


@pytest.fixture
def server():
    with MockServer(respond_with_trade) as server:
        yield server


@pytest.fixture
def view(server):
    return pr.explore(pr.run(write_trade_suite(server.url, new_prompt="Be new. Leak.")))


def read_accepted(directory="."):
    gate = yaml.safe_load(Path(directory, "s/suite.yaml").read_text(encoding="utf-8")).get("gate", {})
    return sorted((entry["case_id"], entry["rule"].partition(":")[0]) for entry in gate.get("accept", []))


def test_filter_accepts_its_cases_and_leaves_unnamed_vetoes(view):
    message = view.accept_findings("Shorter", ["category:billing"])
    assert read_accepted() == [("c0", "contains"), ("c1", "contains")]
    assert "Not accepted: new hits a veto in c1 (leak), c9 (leak)" in message


def test_named_veto_is_accepted_only_in_the_listed_cases(view):
    assert view.preview_acceptance(search="c9") == {
        "regressions": 0,
        "drops": 0,
        "removals": 0,
        "vetoes": [{"id": "leak", "name": "leak", "count": 1}],
    }
    view.accept_findings("Public", search="c9", veto_ids=["leak"])
    assert read_accepted() == [("c9", "leak")]


def test_empty_note_is_refused(view):
    with pytest.raises(pr.InputError, match="reason is empty"):
        view.accept_findings(" ")
    assert read_accepted() == []


def test_passing_run_offers_no_acceptance(server):
    run = pr.run(write_trade_suite(server.url, new_prompt="Be old, still."))
    assert not pr.explore(run).get_overview()["acceptable"]


@pytest.mark.browser
def test_button_accepts_the_filter_then_the_whole_run(lab, server):
    with chdir(lab.directory):
        pr.run(write_trade_suite(server.url, new_prompt="Be new. Leak."))
    page = lab.open_notebook(notebook="explore.ipynb")
    page.get_by_label("All categories").select_option("shipping")
    page.get_by_role("button", name="Accept…").click()
    page.get_by_role("button", name="Accept 1 regression").click()
    expect(page.locator(".pr-accept .pr-error")).to_contain_text("reason is empty")

    page.get_by_role("textbox", name="Reason").fill("Shorter on purpose")
    page.get_by_role("button", name="Accept 1 regression").click()
    expect(page.locator(".pr-accept [role=status]")).to_contain_text("Accepted 1 finding")
    assert read_accepted(lab.directory) == [("c2", "contains")]

    page.get_by_role("button", name="Whole run").click()
    expect(page.get_by_role("button", name="Accept 3 regressions")).to_be_enabled()
    page.get_by_label("Also accept the veto leak (2 cases)").check()
    page.get_by_role("button", name="Accept 5 regressions").click()
    expect(page.locator(".pr-accept [role=status]")).to_contain_text("Accepted 4 findings")
    with chdir(lab.directory):
        assert pr.run("s").verdict == "pass"

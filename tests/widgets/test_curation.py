"""The curation widget's actions and its notebook."""

from pathlib import Path

import nbformat
import papermill
import pytest
from playwright.sync_api import expect

import promptreg_nb as pr
from promptreg_nb.curation.candidates import CandidateStore
from promptreg_nb.domain.case import Case, Check
from promptreg_nb.suite.cases.parser import load_cases
from tests import ROOT
from tests.support.server import MockServer
from tests.support.suites import write_suite

MARKUP = "<img src=x onerror=alert(1)> $5 or $10"


def write_suite_with_candidates(directory="s"):
    suite = write_suite("http://127.0.0.1:1", directory=directory)
    inputs = {"a": MARKUP, "b": "Question 1?", "c": "他不回我消息了"}
    cases = [Case(name, text, must_include=("ok",), synthetic=True) for name, text in inputs.items()]
    CandidateStore(suite).add_candidates([(case, "edge case") for case in cases])
    return suite


def test_only_accepted_candidates_are_added_and_decisions_persist():
    suite = write_suite_with_candidates()
    view = pr.curate("s")
    view.load_first_page()
    page = view.save_decision("a", "accepted", {"checks": "max_words: 9", "synthetic": False})
    assert page["candidate"]["similar"] == {"case_id": "c1", "input": "question 1"}
    view.save_decision("b", "rejected")
    assert len(load_cases([suite / "cases.jsonl"])) == 3
    reopened_view = pr.curate("s")
    assert reopened_view.load_first_page()["candidate"]["case"].case_id == "c"
    assert reopened_view.add_accepted()["added"] == 1
    added = Case("a", MARKUP, must_include=("ok",), checks=(Check("max_words", 9),), synthetic=True)
    assert load_cases([suite / "cases.jsonl"])[3:] == (added,)
    assert [item.status for item in CandidateStore("s").read_candidates()] == ["rejected", "open"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"checks": "regex: ("}, "not a regex"), ({"input": " "}, "has no input"), ({"split": "holdout"}, "synthetic")],
)
def test_invalid_candidate_is_not_accepted(changes, message):
    write_suite_with_candidates()
    with pytest.raises(pr.InputError, match=message):
        pr.curate("s").save_decision("a", "accepted", changes)
    assert CandidateStore("s").read_candidates()[0].status == "open"


def test_always_failing_finding_uses_rule_display_name():
    with MockServer() as server:
        suite = write_suite(server.url, cases=[{"case_id": "a", "input": "Price?", "must_include": ["$3"]}])
        pr.run(suite)
    [finding] = pr.curate(suite).get_health_page()["sections"][0]["findings"]
    assert finding.rule == "must include: $3"


def test_headless_notebook_escapes_markup():
    write_suite_with_candidates()
    papermill.execute_notebook(ROOT / "notebooks/curate.ipynb", "out.ipynb", {"suite": "s"}, progress_bar=False)
    html = nbformat.read(Path("out.ipynb"), 4).cells[-1].outputs[0].data["text/html"]
    assert "Candidates waiting: 3" in html and "Nothing of their own to check: 3" in html
    assert "&lt;img" in html and "<img" not in html


@pytest.mark.browser
def test_keyboard_curation_in_jupyterlab(lab):

    suite = write_suite_with_candidates(lab.directory / "s")
    page = lab.open_notebook("import promptreg_nb as pr\npr.curate('s')")
    view = page.locator(".pr")
    view.get_by_text(MARKUP).click()
    page.keyboard.press("a")
    expect(view).to_contain_text("Nearly the same as c1")
    page.keyboard.press("r")
    expect(view).to_contain_text("3 / 3")
    page.keyboard.press("e")
    view.locator("textarea[name=checks]").press_sequentially("regex: (ar")
    view.get_by_role("button", name="Save and accept").click()
    expect(view.get_by_role("alert")).to_contain_text("not a regex")
    view.locator("textarea[name=checks]").press("End")
    page.keyboard.type(")")
    view.get_by_role("button", name="Save and accept").click()
    view.get_by_role("button", name="Add 2 accepted").click()
    expect(view.get_by_role("status")).to_contain_text("cases.jsonl: 2")
    assert [case.checks for case in load_cases([suite / "cases.jsonl"])[3:]] == [(), (Check("regex", "(ar)"),)]
    view.get_by_role("button", name="Health").click()
    expect(view).to_contain_text("Nothing of their own to check 3")


def test_default_category_is_translated():
    write_suite_with_candidates()
    html = pr.curate("s", language="zh").render_static_html()
    assert (html.count("未分类"), "uncategorized" in html) == (4, False)

"""What the workbench returns to Python and to the page, with no browser."""

import shlex

import pytest

import promptreg_nb as pr
from tests.support.server import MockServer, build_judge_response, get_system_text, is_judge_request
from tests.support.shop_suite import respond_as_shop, run_shop
from tests.support.suites import build_numbered_cases, run_cli, write_jsonl, write_suite
from tests.support.widget_trials import run_trial

EDITED_PROMPT = "Be careful."


@pytest.fixture
def server():
    with MockServer(
        lambda body: build_judge_response(body) if is_judge_request(body) else get_system_text(body)
    ) as server:
        yield server


def test_saved_command_repeats_the_runs_options(server):
    with MockServer() as suite_server:
        suite = write_suite(suite_server.url, directory="my suite", new={"prompt": "new.md", "params": {"top_p": 0.5}})
        view = pr.explore(pr.run(suite, model="other", base_url=server.url, label="second", note="An old note"))
        assert run_trial(view, EDITED_PROMPT)["state"] == "done"
        server.requests.clear()
        result = run_cli(*shlex.split(view.save_edit(EDITED_PROMPT, "v 3.md", "")["command"])[1:])
        assert result.returncode == 0, result.stderr
        assert suite_server.requests == server.requests == []
    side = pr.open_run().report.sides.new
    assert (side.prompt, side.label, side.note) == (EDITED_PROMPT, None, None)
    assert (side.generator.model, side.generator.params) == ("other", {"top_p": 0.5})


def test_saved_command_keeps_the_model_of_a_new_option(server):
    view = pr.explore(pr.run(write_suite(server.url), new={"prompt": "new.md", "model": "large"}))
    arguments = shlex.split(view.save_edit(EDITED_PROMPT, "v3.md", "")["command"])
    side = pr.run("s", new=arguments[arguments.index("--new") + 1]).report.sides.new
    assert (side.prompt, side.generator.model) == (EDITED_PROMPT, "large")


def test_estimate_matches_the_calls_of_the_trial(server):
    settings = {"base_url": server.url, "price": {"input": 100, "output": 400}}
    suite = write_suite(
        server.url, judged=True, generator={"model": "gen", **settings}, judge={"model": "j", **settings}
    )
    view = pr.explore(pr.run(suite))
    server.requests.clear()
    estimate = view.estimate_trial(EDITED_PROMPT)
    assert view.estimate_trial(EDITED_PROMPT, "c0")["calls"] == 2
    assert server.requests == []
    assert all(float(cost.removeprefix("$")) > 0 for cost in estimate["costs"])
    run_trial(view, EDITED_PROMPT)
    assert estimate["calls"] == len(server.requests) == 6
    assert view.estimate_trial(EDITED_PROMPT)["calls"] == 0


def test_estimate_has_no_cost_without_a_price(server):
    view = pr.explore(pr.run(write_suite(server.url, generator={"model": "gen", "base_url": server.url})))
    assert view.estimate_trial(EDITED_PROMPT) == {"calls": 3, "costs": None}


def test_selection_of_new_alone_matches_the_list(server, tmp_path):
    server.respond = respond_as_shop
    view = pr.explore(
        run_shop(tmp_path, server.url, old="baseline", category="refunds", save_baseline=True, force=True)
    )
    listed_rows = [[row["case_id"], row["outcome"]] for row in view.select_cases()["rows"]]
    assert view.selection[["case_id", "outcome"]].to_numpy().tolist() == listed_rows
    assert view.selection[["old_state", "old_reply", "old_total", "total_change"]].isna().all(axis=None)
    assert view.selection.new_reply.notna().all()


def test_trial_refuses_a_case_that_moved_to_the_holdout(server):
    suite = write_suite(server.url)
    view = pr.explore(pr.run(suite))
    cases = build_numbered_cases(3)
    cases[1]["split"] = "holdout"
    write_jsonl(suite / "cases.jsonl", cases)
    server.requests.clear()
    status = run_trial(view, EDITED_PROMPT)
    assert (status["state"], server.requests) == ("failed", [])
    assert '"c1" has moved to the holdout' in status["message"]


def test_saving_keeps_the_note_of_a_deleted_version(server):
    suite = write_suite(server.url)
    view = pr.explore(pr.run(suite))
    note_path = suite / "new-v2.md.note"
    note_path.write_text("An earlier note", encoding="utf-8")
    with pytest.raises(pr.InputError, match=r"new-v2\.md\.note exists.*new-v3\.md"):
        view.save_edit(EDITED_PROMPT, "new-v2.md", "Another note")
    assert note_path.read_text(encoding="utf-8") == "An earlier note"

"""`pr.matrix` and `promptreg matrix`, on the mock server."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

import promptreg_nb as pr
from promptreg_nb.analysis.matrix.measurement import find_frontier
from promptreg_nb.analysis.matrix.schema import Measurement
from promptreg_nb.cli.main import main
from promptreg_nb.utils.progress import NullProgress
from tests.support.matrix_simulation import simulate_matrix
from tests.support.matrix_suite import PRICE, respond_by_prompt, run_matrix, write_matrix_suite
from tests.support.server import (
    MockServer,
    build_error_response,
    build_judge_response,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import write_jsonl


@pytest.fixture
def server():
    with MockServer(respond_by_prompt) as server:
        write_matrix_suite(server.url)
        yield server


def count_calls(server):
    return Counter(map(get_system_text, server.generator_requests))


def list_verdicts(result):
    return [row.verdict for row in result.report.rows]


def override_resampled_replies(server, prompt, build_response):
    """Respond with `build_response(reply)` to every request of `prompt` on the first case, except the first."""
    counts = Counter()

    def respond(body):
        reply, key = respond_by_prompt(body), (get_system_text(body), get_user_text(body))
        counts[key] += 1
        return build_response(reply) if key == (prompt, "question 0") and counts[key] > 1 else reply

    server.respond = respond


def test_command_recommends_the_cheapest_candidate_that_passes(server, capsys):
    assert main(["matrix", "s", "--new", "long.md", "--new", "broken.md", "--new", "sound.md", "--out", "m"]) == 0
    report = json.loads(Path("m/matrix.json").read_bytes())
    assert [(row["prompt"], row["model"], row["verdict"], row["verification"]) for row in report["rows"]] == [
        ("long.md", "gen", "pass", None),
        ("broken.md", "gen", "fail", None),
        ("sound.md", "gen", "pass", "pass"),
    ]
    assert [row["cost"] for row in report["rows"]] == [0.0048, 0.0006, 0.0024]
    assert [row["pass_rate"] for row in report["rows"]] == pytest.approx([100, 500 / 6, 100])
    assert [row["on_frontier"] for row in report["rows"]] == [False, True, True]
    assert (report["recommended"], report["old"]["cost"]) == (2, 0.0054)
    # Old has 6 first samples and 6 confirmations. Only the recommended candidate is sampled twice.
    assert count_calls(server) == {"old": 12, "long": 6, "broken": 12, "sound": 12}
    assert "Recommended: #3 (sound.md on gen)" in capsys.readouterr().out
    assert "promptreg run s --new sound.md" in Path("m/matrix.md").read_text(encoding="utf-8")
    assert pr.load_run("m/candidates/2").regressions.case_id.tolist() == ["c0"]
    assert pr.load_run("m/candidates/3").report.usage.generator.calls == 6


def test_rerun_makes_no_call_and_reports_the_same_costs(server):
    first = run_matrix("long.md", "sound.md", store="other.sqlite")
    call_count = len(server.requests)
    second = run_matrix("long.md", "sound.md", store="other.sqlite")
    assert (len(server.requests), second.report.usage.generator.cost) == (call_count, 0)
    assert second.rows.equals(first.rows)
    assert not Path("outputs/store.sqlite").exists()
    run_matrix("long.md", "sound.md", store="other.sqlite", fresh=True)
    assert len(server.requests) == 2 * call_count


def test_calls_are_announced_before_the_first(server):
    messages = []

    class RecordingProgress(NullProgress):
        def log_message(self, message):
            messages.append((len(server.requests), message))

    run_matrix("long.md", "sound.md", progress=RecordingProgress())
    assert messages[0][0] == 0
    assert "2 candidates on 6 cases. Expect about 18 model calls" in messages[0][1]


def test_next_cheapest_is_recommended_if_verification_fails(server):
    override_resampled_replies(server, "lucky", lambda reply: replace(reply, text="BAD"))
    result = run_matrix("sound.md", "lucky.md", "long.md")
    assert [row.verification for row in result.report.rows] == ["pass", "fail", None]
    assert (list_verdicts(result), result.recommended.prompt) == (["pass", "fail", "pass"], "sound.md")
    assert result.load_run(1).verdict == "fail"
    assert "then failed when resampled: #2." in repr(result)


def test_more_than_five_candidates_are_verified_in_two_rounds(server):
    result = run_matrix("long.md", "sound.md", "lucky.md", new_model=["gen", "unpriced"])
    assert (result.recommended.prompt, result.recommended.verification) == ("lucky.md", "pass")
    assert count_calls(server) == {"old": 6, "long": 12, "sound": 12, "lucky": 24}


def test_simulated_matrix_recommends_the_cheapest_sound_candidate():
    ranks = [simulate_matrix((12, 1, 4, 1, 1, 0, 2, 0, 0), seed)[0] for seed in range(10)]
    assert ranks == [5] * 10


def test_error_in_verification_is_inconclusive(server):
    override_resampled_replies(server, "lucky", lambda _: build_error_response(401, "Incorrect API key"))
    result = run_matrix("sound.md", "lucky.md")
    assert (list_verdicts(result), result.report.recommended) == (["pass", "inconclusive"], 0)
    assert "Undecided, and possibly cheaper: #2." in repr(result)


def test_saved_matrix_opens_as_a_chart_and_a_static_view(server):
    run_matrix("broken.md", "sound.md", {"prompt": "long.md", "model": "unpriced", "label": "<b>long</b>"}, out="m")
    chart = pr.charts.matrix("m").to_dict()
    [points] = chart["datasets"].values()
    assert [(point["label"], point["cost"], point.get("on_frontier")) for point in points] == [
        ("Old", 0.0054, None),
        ("#1", 0.0006, True),
        ("#2 ★", 0.0024, True),
    ]
    assert all(point["low"] < point["quality"] <= point["high"] for point in points)
    assert "unknown cost or quality: #3." in chart["title"]["subtitle"]
    html = pr.explore_matrix("m/matrix.json").render_static_html()
    assert "&lt;b&gt;long" in html
    assert "<img" in html


def test_unknown_model_affects_only_its_rows(server):
    result = run_matrix("long.md", "sound.md", new_model=["missing", "gen"])
    assert list_verdicts(result) == ["inconclusive", "pass", "inconclusive", "pass"]
    row = result.report.rows[0]
    assert (row.model, row.pass_rate, row.cost, result.report.recommended) == ("missing", None, None, 3)
    assert "missing" in row.error
    with pytest.raises(pr.InputError, match="has no comparison"):
        result.load_run(0)


def test_error_of_every_candidate_is_raised_and_leaves_no_report(server):
    run_matrix("long.md", "sound.md", out="m")
    with pytest.raises(pr.EndpointError, match="missing"):
        run_matrix("long.md", new_model="missing", out="m")
    assert [path for path in Path("m").rglob("*") if path.is_file()] == []


def test_unknown_cost_is_never_the_cheapest(server):
    result = run_matrix("sound.md", new_model=["unpriced", "gen"])
    assert (list_verdicts(result), result.report.recommended) == (["pass", "pass"], 1)
    assert (result.report.rows[0].cost, result.report.rows[0].on_frontier) == (None, False)
    result = run_matrix("sound.md", new_model="unpriced")
    assert (result.recommended, result.report.verdict) == (None, "inconclusive")
    priced = {"prompt": "sound.md", "model": "unpriced", "price": PRICE | {"input": 0.5}}
    assert run_matrix("sound.md", priced).recommended.cost == 0.0012


@pytest.mark.parametrize("max_cost", [0, 0.012])
def test_exhausted_budget_is_inconclusive(server, max_cost):
    result = run_matrix("sound.md", "broken.md", max_cost=max_cost)
    assert (list_verdicts(result), result.report.verdict) == (["inconclusive"] * 2, "inconclusive")
    assert result.report.usage.generator.cost <= max_cost
    assert list_verdicts(run_matrix("sound.md", "broken.md")) == ["pass", "fail"]


def test_veto_that_the_budget_left_unattributed_is_inconclusive(server):
    write_matrix_suite(server.url, vetoes=[{"id": "bad", "matches": ["BAD"]}])
    run_matrix("sound.md")
    assert list_verdicts(run_matrix("broken.md", max_cost=0.00075)) == ["inconclusive"]
    assert list_verdicts(run_matrix("broken.md")) == ["fail"]


def test_failed_candidate_is_not_run_on_the_rest_of_a_large_suite(server):
    cases = [{"case_id": f"c{index}", "input": f"question {index}", "critical": index == 0} for index in range(110)]
    write_matrix_suite(server.url, cases=cases)
    result = run_matrix("broken.md")
    [row] = result.report.rows
    assert (row.verdict, row.cases, row.cost, row.on_frontier) == ("fail", 50, 0.011, False)
    assert len({get_user_text(body) for body in server.requests}) == 50
    assert "on 50 of 110 cases" in repr(result)
    assert main(["matrix", "s", "--new", "broken.md"]) == 1


def test_unchanged_and_recorded_candidates_are_not_verified(server):
    result = run_matrix("old.md")
    assert (result.recommended.verification, count_calls(server)) == (None, {"old": 6})
    write_jsonl("s/replies.jsonl", [{"case_id": f"c{index}", "reply": "fine", "cost": 0.0001} for index in range(6)])
    result = run_matrix("sound.md", {"replies": "replies.jsonl"})
    assert (result.recommended.prompt, result.recommended.model) == ("replies.jsonl", None)
    assert "It was not verified" in repr(result)


def test_baseline_is_the_old_side_without_a_call(server):
    pr.run("s", new="old.md", save_baseline=True, store="first.sqlite", progress=NullProgress())
    server.requests.clear()
    result = run_matrix("long.md", "sound.md", old="baseline")
    assert (result.report.recommended, count_calls(server)) == (1, {"long": 6, "sound": 12})


def test_mean_score_has_an_interval_and_cost_excludes_the_judge(server):
    write_matrix_suite(server.url, judged=True)
    server.respond = lambda body: (
        build_judge_response(body, score=4) if is_judge_request(body) else respond_by_prompt(body)
    )
    result = run_matrix("sound.md")
    low, high = result.recommended.mean_score_interval
    assert (result.recommended.mean_score, result.recommended.cost) == (75, 0.0024)
    assert low < 75 < high
    points = pr.charts.matrix(result, metric="mean_score").to_dict()
    assert "Mean score" in json.dumps(points)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"new": ["sound.md", "absent.md"]}, "absent.md"),
        ({"new": ["sound.md", "sound.md"]}, '--new has "sound.md" 2 times'),
        ({"new_model": []}, "--new-model is an empty list"),
        ({"save_baseline": True}, "not an option of matrix"),
        ({"old": "baseline"}, "nothing to compare with"),
    ],
)
def test_invalid_input_is_refused_before_any_call(server, options, message):
    with pytest.raises(pr.InputError, match=message):
        pr.matrix("s", **options)
    assert server.requests == []


@pytest.mark.parametrize("command", ["run", "plan", "blame"])
@pytest.mark.parametrize("flag", ["--new", "--new-model"])
def test_repeated_option_of_another_command_names_matrix(command, flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([command, "s", flag, "a", flag, "b"])
    assert "promptreg matrix" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(20))
def test_frontier_is_the_set_of_undominated_rows(seed):
    rng = Random(seed)
    points = [(rng.randrange(4), rng.randrange(4)) for _ in range(8)]
    rows = [Measurement(prompt="", model=None, cases=1, cost=cost, pass_rate=rate) for cost, rate in points]
    expected = [
        index
        for index, point in enumerate(points)
        if not any(other != point and other[0] <= point[0] and other[1] >= point[1] for other in points)
    ]
    assert sorted(find_frontier(rows, 1)) == expected

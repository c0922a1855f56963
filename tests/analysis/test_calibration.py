"""Tests of `pr.calibrate` against the mock server."""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import papermill
import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.labeling.spreadsheet.importer import import_labels
from tests import ROOT
from tests.support.server import (
    MockServer,
    build_error_response,
    build_judge_response,
    get_response_schema,
    get_system_text,
    get_user_text,
    is_judge_request,
)
from tests.support.suites import RUBRIC, write_jsonl, write_suite

RUDE_VETOES = [{"id": "rude", "judge": "Insults the user."}]


def extract_tag(body, name):
    return re.search(f"<{name}>\n(.*)\n</{name}>", get_user_text(body), re.DOTALL)[1]


def get_true_score(question, reply):
    """Return 5 for new's reply to an even case and old's to an odd one, 4 for the other, and 2 if perturbed."""
    match = re.fullmatch(rf"(old|new) answer to {question}\.", reply)
    return 2 if not match else 4 + ((match[1] == "new") == (int(question.split()[1]) % 2 == 0))


def respond_to_request(body):
    """Respond as the generator or as a judge, whose behavior is selected by its model name."""
    if not is_judge_request(body):
        return f"{get_system_text(body)[3:6]} answer to {get_user_text(body)}."
    question = extract_tag(body, "user_message")
    if "better" in get_response_schema(body)["properties"]:
        first_wins = body["model"] == "first" or get_true_score(
            question, extract_tag(body, "reply_A")
        ) > get_true_score(question, extract_tag(body, "reply_B"))
        return {"reason": "It is better.", "better": "A" if first_wins else "B"}
    reply = extract_tag(body, "reply")
    scores = {
        "judge": 3 if "Be lazy" in get_system_text(body) else get_true_score(question, reply),
        "constant": 4,
        "random": random.Random(question + reply).randint(1, 5),
        "wordy": min(5, 1 + len(reply) // 15),
    }
    is_rude = reply in ("new answer to question 0.", "new answer to question 1.")
    return build_judge_response(body, score=scores.get(body["model"], 4), violated=is_rude or (), evidence=reply)


@pytest.fixture
def server():
    with MockServer(respond_to_request) as server:
        yield server


def write_judged_suite(server, model="judge", cases=12, judge=(), **settings):
    judge = {"model": model, "base_url": server.url, **dict(judge)}
    return write_suite(server.url, cases=cases, judged=True, judge=judge, gate={"confirm": 0}, **settings)


def import_label_rows(suite, run, rows):
    write_jsonl("rows.jsonl", [{"annotator": "lin"} | row for row in rows])
    import_labels(suite, Path("rows.jsonl"), run=run.report)


def build_winner_rows(count=12, inverted=(), **fields):
    """Return winner labels that agree with the accurate judge, except for the case numbers in `inverted`."""
    return [
        {"case_id": f"c{number}", "winner": "new" if (number % 2 == 0) != (number in inverted) else "old", **fields}
        for number in range(count)
    ]


def count_generator_calls(server):
    return sum(not is_judge_request(body) for body in server.requests)


def has_chance_warning(run):
    return any("is at chance" in warning for warning in run.report.warnings)


def test_suite_without_run_or_labels_is_checked_on_perturbed_replies(server, capsys):
    assert main(["calibrate", str(write_judged_suite(server)), "--out", "cal"]) == 0
    result = json.loads(Path("cal/calibration.json").read_text(encoding="utf-8"))
    assert (result["winner"]["n"], result["winner"]["accuracy"], result["annotators"]) == (0, None, [])
    assert [(entry["above"], entry["level"], entry["below"]) for entry in result["check"]["spoiled"]] == [
        (12, 0, 0)
    ] * 3
    assert result["check"]["repeats"]["same_scores"]["count"] == 12
    assert "is better than chance" in capsys.readouterr().out
    assert "no labels yet" in Path("cal/calibration.md").read_text(encoding="utf-8")


def test_recorded_replies_need_no_generator_or_run(server):
    suite = write_judged_suite(server, generator=None, old={"replies": "new.jsonl"}, new={"replies": "new.jsonl"})
    write_jsonl(suite / "new.jsonl", [{"id": f"c{n}", "reply": f"new answer to question {n}."} for n in range(12)])
    assert (pr.calibrate(suite).report.check.ranked_right.value, count_generator_calls(server)) == (100, 0)


def test_second_calibration_uses_only_cache(server):
    pr.calibrate(suite := write_judged_suite(server))
    calls = len(server.requests)
    assert pr.calibrate(suite).report.check.standing == "better than chance"
    assert len(server.requests) == calls


@pytest.mark.parametrize("model", ["constant", "random", "wordy"])
def test_chance_warning_appears_in_later_runs_with_empty_cache(server, model):
    suite = write_judged_suite(server, model)
    assert pr.calibrate(suite).report.check.standing == "at chance"
    shutil.rmtree("outputs")
    run = pr.run(suite)
    assert f"The judge, {model}, is at chance" in (run.output_directory / "report.md").read_text(encoding="utf-8")
    assert "is at chance" in run.terminal_summary
    assert not has_chance_warning(pr.run(suite, judge_model="judge"))


def test_explorer_warns_about_judge_calibrated_after_run(server):
    before = pr.run(suite := write_judged_suite(server, "constant"))
    pr.calibrate(suite)
    for run in (before, pr.run(suite)):
        assert sum("is at chance" in warning for warning in pr.explore(run).get_overview()["warnings"]) == 1


def test_blame_and_ablation_show_chance_warning_before_tables(server):
    pr.calibrate(suite := write_judged_suite(server, "constant"))
    for analysis in (pr.blame(suite), pr.ablate(suite)):
        assert "Warning: The judge, constant, is at chance" in analysis.build_document().markdown.partition("\n## ")[0]
        assert "is at chance" in repr(analysis)


def test_ablation_and_compare_make_no_pairwise_calls(server):
    run = pr.run(suite := write_judged_suite(server, judge={"pairwise": True}))
    server.requests.clear()
    pr.ablate(suite)
    # Only the replies to no prompt at all are new.
    assert [set(get_response_schema(body)["properties"]) for body in server.judge_requests] == [{"scores"}] * 12
    assert "The pairwise judge has not seen these pairs" in pr.compare(run, run).terminal_summary


def test_chance_warning_survives_weight_change_but_not_wording_change(server):
    before = pr.run(write_judged_suite(server, "constant"))
    pr.calibrate("s")
    assert has_chance_warning(pr.compare(before, before))
    assert has_chance_warning(
        pr.run(write_judged_suite(server, "constant", rubric={"dimensions": [{"id": "help"}, {"id": "tone"}]}))
    )
    assert not has_chance_warning(
        pr.run(write_judged_suite(server, "constant", rubric={"dimensions": [{"id": "clarity"}]}))
    )


def test_code_check_results_are_not_attributed_to_judge(server):
    suite = write_judged_suite(server, "constant", checks=[{"max_words": 6}, {"contains": "question"}])
    assert pr.calibrate(suite).report.check.ranked_right.value == 50


def test_veto_only_judge_is_undecided(server):
    check = pr.calibrate(write_judged_suite(server, rubric=None, vetoes=RUDE_VETOES)).report.check
    assert (check.standing, check.spoiled, check.repeats.same_state.n) == ("undecided", [], 12)


def test_inconsistent_judge_has_low_repeat_agreement(server):
    scores = random.Random(0)
    server.respond = lambda body: (
        build_judge_response(body, score=scores.randint(1, 5)) if is_judge_request(body) else respond_to_request(body)
    )
    repeats = pr.calibrate(write_judged_suite(server), concurrency=1).report.check.repeats
    assert repeats.same_scores.value < 60 and repeats.mean_total_gap > 15


def test_failed_judgements_leave_saved_check_unchanged(server):
    pr.calibrate(suite := write_judged_suite(server, "constant"))
    server.respond = lambda body: "no JSON" if is_judge_request(body) else respond_to_request(body)
    assert main(["calibrate", str(suite), "--store", "other.sqlite", "--spoil", "4"]) == 3
    server.respond = respond_to_request
    assert has_chance_warning(pr.run(suite))


def test_winner_is_compared_with_majority_and_between_annotators(server):
    run = pr.run(suite := write_judged_suite(server))
    split = [{"case_id": "c11", "annotator": "bo", "winner": "tie"}]
    import_label_rows(
        suite,
        run,
        build_winner_rows(inverted={0, 1})
        + build_winner_rows(11, {0}, annotator="bo")
        + build_winner_rows(11, {0, 2}, annotator="ai")
        + split,
    )
    report = pr.calibrate(suite, spoil=0).report
    assert (report.winner.n, report.labels.split) == (11, 1)
    assert (report.winner.accuracy, report.winner.kappa) == pytest.approx((1000 / 11, 50 / 61))
    assert report.winner.confusion["old"] == {"old": 5, "tie": 0, "new": 1}
    pairs = [(pair.a, pair.b, pair.n, round(pair.accuracy)) for pair in report.annotators]
    assert pairs == [("ai", "bo", 11, 91), ("ai", "lin", 11, 82), ("bo", "lin", 12, 83)]
    assert [entry.case_id for entry in report.disagreements] == ["c0"]


def test_human_veto_rulings_are_not_attributed_to_judge(server):
    run = pr.run(suite := write_judged_suite(server, vetoes=RUDE_VETOES))
    violations = {"c0": True, "c1": False, "c2": True, "c3": False, "c4": False}
    import_label_rows(
        suite, run, [{"case_id": key, "side": "new", "veto": "rude", "violated": violations[key]} for key in violations]
    )
    result = pr.calibrate(pr.run(suite), spoil=0)
    [veto] = result.report.vetoes
    assert (veto.missed.count, veto.missed.n, veto.false.count, veto.false.n) == (1, 2, 1, 3)
    assert list(result.disagreements["why"]) == ["missed veto rude on new", "false veto rude on new"]


def test_scores_report_correlation_bias_and_outdated_wording(server):
    run = pr.run(suite := write_judged_suite(server))
    rows = [
        {"case_id": row.case_id, "side": row.side, "annotator": annotator, "dimension": dimension}
        | {"score": get_true_score(f"question {row.case_id[1:]}", row.reply) - 1}
        for row in run.replies.itertuples()
        for dimension in (None, "help")
        for annotator in ("lin", "bo")
    ]
    import_label_rows(suite, run, rows)
    total, help_score = pr.calibrate(suite, spoil=0).report.scores
    assert (total.n, total.bias.value, help_score.bias.value, help_score.older_wording) == (24, 25, 1, 0)
    assert (
        help_score.ranking.spearman.value,
        help_score.ranking.kendall,
        help_score.among_people.kendall,
    ) == pytest.approx((1, 1, 1))
    write_judged_suite(server, rubric=RUBRIC | {"scale": [1, 10]})
    result = pr.calibrate(suite, spoil=0)
    assert (result.report.labels.older_wording, result.report.scores[1].older_wording) == (24, 24)
    assert result.report.scores[1].bias is None and "older rubric wording" in result.build_document().markdown


def test_other_judges_are_compared_without_run_or_generation(server):
    import_label_rows(suite := write_judged_suite(server), pr.run(suite), build_winner_rows())
    shutil.rmtree("outputs")
    Path("lazy.md").write_text("Be lazy.", encoding="utf-8")
    calls = count_generator_calls(server)
    assert main(["calibrate", "s", "--try-model", "constant", "--try-prompt", "lazy.md", "--out", "cal"]) == 0
    result = json.loads(Path("cal/calibration.json").read_text(encoding="utf-8"))
    judges = [(judge["name"], judge["winner"]["accuracy"]) for judge in (result, *result["other_judges"])]
    assert judges == [("judge", 100), ("constant", 0), ("judge, lazy.md", 0)]
    assert count_generator_calls(server) == calls
    assert not has_chance_warning(pr.run(suite)) and has_chance_warning(pr.run(suite, judge_prompt="lazy.md"))


def test_overridden_judge_is_included_only_when_cached(server):
    import_label_rows(suite := write_judged_suite(server), pr.run(suite), build_winner_rows())
    server.requests.clear()
    report = pr.calibrate(suite, judge_model="constant").report
    assert [(judge.name, judge.winner.accuracy) for judge in (report, *report.other_judges)] == [
        ("constant", 0),
        ("judge", 100),
    ]
    assert pr.calibrate(suite, judge_model="constant", store="empty.sqlite").report.other_judges == []
    assert {body["model"] for body in server.requests} == {"constant"}


@pytest.mark.parametrize(
    ("model", "accuracy", "same_count", "standing"),
    [("judge", 100, 12, "better than chance"), ("first", 50, 0, "at chance")],
)
def test_pairwise_judge_is_measured_in_both_orders(server, model, accuracy, same_count, standing):
    import_label_rows(
        suite := write_judged_suite(server, model, judge={"pairwise": True}), pr.run(suite), build_winner_rows()
    )
    report = pr.calibrate(suite).report
    assert (report.both_orders.accuracy, report.both_orders.same_in_both.count) == (accuracy, same_count)
    assert report.check.standing == standing


def test_labels_of_past_runs_keep_sides_and_edited_cases_are_excluded(server):
    import_label_rows(suite := write_judged_suite(server), pr.run(suite), build_winner_rows())
    cases = [{"case_id": f"c{number}", "input": f"question {number or 99}"} for number in range(12)]
    pr.run(write_judged_suite(server, cases=cases, new_prompt="Be odd."))
    report = pr.calibrate(suite, spoil=0).report
    assert (report.labels.left_out, report.labels.sides_unknown, report.winner.n) == (1, 0, 11)
    assert report.corrected == []


def test_item_with_judge_error_is_excluded_from_metrics(server):
    import_label_rows(suite := write_judged_suite(server), pr.run(suite), build_winner_rows())
    server.respond = lambda body: (
        build_error_response(400, code="content_filter")
        if "question 3" in get_user_text(body)
        else respond_to_request(body)
    )
    result = pr.calibrate(suite, spoil=0, store="empty.sqlite")
    assert (result.report.winner.n, result.report.errors, result.is_complete) == (11, 1, False)
    assert "no valid judgement of 1 labelled item" in repr(result)


def test_review_opens_most_severe_disagreement_for_relabeling(server):
    import_label_rows(
        suite := write_judged_suite(server),
        pr.run(suite),
        [{"case_id": "c2", "winner": "tie"}, {"case_id": "c5", "winner": "new"}],
    )
    panel = pr.review_disagreements(pr.calibrate(suite, spoil=0), annotator="lin")
    entry = panel.get_page()["entry"]
    assert (entry["input"], panel.get_page()["total"]) == ("question 5", 2)
    panel.save_label(0, "ab"[entry["sides"].index("old")], [{}, {}])
    assert list(pr.calibrate(suite, spoil=0).disagreements["case_id"]) == ["c2"]


def test_report_escapes_annotator_names_and_charts_support_chinese(server):
    import_label_rows(
        suite := write_judged_suite(server),
        pr.run(suite),
        build_winner_rows(inverted={1}) + build_winner_rows(annotator="<b>王|x</b>"),
    )
    result = pr.calibrate(suite)
    assert "<b>王" not in result._repr_html_() + result.build_document().markdown
    titles = [chart["title"]["text"] for chart in pr.calibration_charts(result, "zh").to_dict()["vconcat"]]
    assert titles == ["净胜率", "与人工标注的一致性", "原回复与劣化副本: judge"]


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({}, {}, "no judge and no labels"),
        ({"judged": True}, {"spoil": -1}, "spoil is -1"),
        ({"judged": True}, {"repeats": 3}, '"repeats" is not an option'),
        ({"judged": True}, {"others": [{"model": "x"}]}, '"model" is not an option of another judge'),
        ({"judged": True}, {"others": [["x"]]}, "--judge-model"),
        ({"judged": True}, {"others": [{"judge_prompt": "missing.md"}]}, "missing.md"),
    ],
)
def test_invalid_input_is_rejected_before_any_call(server, settings, options, message):
    with pytest.raises(pr.InputError, match=message):
        pr.calibrate(write_suite(server.url, **settings), **options)
    assert not server.requests


def test_corrupt_judge_checks_file_raises_input_error(server):
    (write_judged_suite(server) / "judge_checks.json").write_text("<<<<<<< HEAD", encoding="utf-8")
    with pytest.raises(pr.InputError, match=r"judge_checks\.json is damaged"):
        pr.run("s")


def test_correction_does_not_import_scipy_stats(server):
    import_label_rows(suite := write_judged_suite(server), pr.run(suite), build_winner_rows())
    code = (
        "import sys, promptreg_nb as pr; assert pr.run('s').report.corrected; assert 'scipy.stats' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_calibrate_notebook_runs_headless(server):
    import_label_rows(suite := write_judged_suite(server), pr.run(suite), build_winner_rows(inverted={3}))
    notebook = papermill.execute_notebook(
        ROOT / "notebooks/calibrate.ipynb", "out.ipynb", {"others": ["constant"]}, progress_bar=False
    )
    outputs = {cell.id: cell.outputs[-1].get("data") for cell in notebook.cells if cell.get("outputs")}
    assert "Judges side by side" in outputs["full-report"]["text/html"]
    assert "image/svg+xml" in outputs["charts"] and "disagreements" in outputs

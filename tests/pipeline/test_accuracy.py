"""Accuracy and classification metrics, their views, and the restoring of edited expected answers."""

import json
import random

import pytest
from sklearn import metrics

import promptreg_nb as pr
from promptreg_nb.widgets.explorer.widget import Explorer
from tests import ROOT
from tests.support.git_projects import commit_without_outputs
from tests.support.recorded_suites import write_recorded_suite
from tests.support.server import MockServer, get_system_text
from tests.support.suites import build_numbered_cases, write_suite

LABELS = ["refund", "billing", "shipping", "other"]


def run_classifier(labels, old_replies, new_replies, **settings):
    cases = [{"expected": label} for label in labels]
    return pr.run(write_recorded_suite(cases, old_replies, new_replies, **settings or {"checks": [{"enum": LABELS}]}))


@pytest.mark.parametrize("seed", range(6))
def test_classification_matches_scikit_learn(seed):
    rng = random.Random(seed)
    labels = rng.choices(LABELS, weights=[8, 4, 1, seed % 2], k=rng.randint(10, 80))
    choices = [*LABELS, "I can't tell"] if seed > 2 else LABELS
    predictions = [[label if rng.random() < rate else rng.choice(choices) for label in labels] for rate in (0.9, 0.4)]
    templates = ["{}", "**{}**", "The answer is {}."]
    run = run_classifier(labels, *([rng.choice(templates).format(label) for label in side] for side in predictions))
    classification = json.loads((run.output_directory / "report.json").read_text())["classification"]
    for side, predicted in zip(("old", "new"), predictions, strict=True):
        result, names = classification[side], [label for label in LABELS if label in labels + predicted]
        options = {"labels": names, "zero_division": 0}
        assert result["accuracy"] == pytest.approx(100 * metrics.accuracy_score(labels, predicted))
        assert result["accuracy"] == pytest.approx(run.report.accuracy.overall.rate[side])
        assert result["macro_f1"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro", **options))
        columns = metrics.precision_recall_fscore_support(labels, predicted, average=None, **options)
        for key, values in zip(("precision", "recall", "f1", "support"), columns, strict=True):
            assert [result["by_label"][name][key] for name in names] == pytest.approx(list(values))
        counts = {
            (cell["expected"], cell["predicted"] or "I can't tell"): cell["count"] for cell in result["confusion"]
        }
        matrix = [[counts.get((row, column), 0) for column in choices] for row in choices]
        assert matrix == metrics.confusion_matrix(labels, predicted, labels=choices).tolist()


def test_error_is_not_a_wrong_label():
    run = run_classifier(["refund", "billing", "refund"], ["refund"] * 3, ["refund", "billing", {"error": "timeout"}])
    classification = run.report.classification
    assert (classification.cases, classification.errors) == (2, 1)
    assert (classification.old.accuracy, classification.new.accuracy, classification.new.macro_f1) == (50, 100, 1)


@pytest.mark.parametrize(
    ("answers", "match", "labels"),
    [
        (["Yes", "no", "yes", "no"], "exact", ["Yes", "no"]),
        (["1.0", 0, 1, 0, 1, 10, 10, 10, 0], "number", ["0", "1", "10"]),
        (["Paris", "Oslo", "Rome"], "exact", None),
        ([3, 14, 15, 92], "number", None),
    ],
)
def test_answers_without_an_enum_are_labels_if_they_repeat(answers, match, labels):
    replies = list(map(str, answers))
    report = run_classifier(answers, replies, replies, expected={"match": match}).report
    assert (report.classification and report.classification.labels, report.accuracy.overall.rate.new) == (labels, 100)


def test_confusion_cells_select_their_cases():
    labels = ["refund", "refund", "refund", "billing"]
    run = run_classifier(labels, labels, ["billing", "billing", "refund or billing", "billing"])
    explorer = Explorer(run)
    _, new_spec = explorer.get_charts("expected", "en")["specs"]
    selections = {
        (row["expected"], row["predicted"]): sorted(
            item["case_id"] for item in explorer.select_cases(row["tags"])["rows"]
        )
        for row in new_spec["data"]["values"]
    }
    assert selections == {
        ("refund", "billing"): ["c0", "c1"],
        ("refund", "(no label)"): ["c2"],
        ("billing", "billing"): ["c3"],
    }
    svg = pr.charts.confusion(run)._repr_mimebundle_()["image/svg+xml"]
    assert "Accuracy 100.0%" in svg
    assert "Accuracy 25.0%" in svg
    assert "| refund | billing | 0 → 2 | c0, c1 |" in (run.output_directory / "report.md").read_text()


def test_rates_by_field_are_in_every_view():
    cases = [{"expected": {"name": "Ann", "city": "Oslo"}, "outcome": "won"}] * 4
    old, new = (json.dumps({"name": "Ann", "city": city}) for city in ("Oslo", "Rome"))
    run = pr.run(write_recorded_suite(cases, [old] * 4, [old, new, new, "No JSON"]))
    assert [(name, field.rate.new) for name, field in run.report.accuracy.fields.items()] == [
        ("city", 25),
        ("name", 75),
    ]
    assert "| Field city | 4 | 100.0% | 25.0% |" in (run.output_directory / "report.md").read_text()
    assert "city 100.0% → 25.0%" in run.terminal_summary
    assert "Accuracy by field" in pr.charts.accuracy(run)._repr_mimebundle_()["image/svg+xml"]
    assert run.cases.loc[0, ["outcome", "vars.outcome", "expected"]].tolist() == ["tie", "won", cases[0]["expected"]]


def test_compare_recomputes_the_metrics():
    labels = ["refund", "billing"]
    first, second = run_classifier(labels, labels, ["refund"] * 2), run_classifier(labels, labels, labels)
    classification = pr.compare(first, second).report.classification
    assert (classification.old.accuracy, classification.new.accuracy) == (50, 100)


@pytest.mark.parametrize("old", ["git:HEAD", "baseline"])
@pytest.mark.parametrize(
    ("fields", "settings", "is_removal"),
    [
        ({}, {}, True),
        ({"expected": {"a": 2}}, {}, True),
        ({"expected": {"b": 0}}, {}, True),
        ({"expected": {"a": 1}}, {"expected": {"match": "none"}}, True),
        ({"expected": {"a": 1}}, {"expected": {"tolerance": 5}}, True),
        ({"expected": {"a": 1}, "must_not_include": ["x{{expected}}"]}, {}, True),
        ({"expected_output": {"a": 1.0, "b": 0}}, {}, False),
    ],
)
def test_change_cannot_pass_by_weakening_an_expected_answer(old, fields, settings, is_removal):
    with MockServer(get_system_text) as server:
        cases = build_numbered_cases(2, expected={"a": 1})
        suite = write_suite(server.url, cases=cases, new_prompt='{"a": 1, "b": 0}', old=None)
        if old == "baseline":
            pr.run(suite, save_baseline=True)
        else:
            commit_without_outputs()
        cases = build_numbered_cases(2, **fields)
        write_suite(server.url, cases=cases, new_prompt='{"a": 2, "b": 0}', old=None, **settings)
        run = pr.run(suite, old=old)
    assert (run.verdict, {change.rule for change in run.report.regressions}) == ("fail", {"expected:a"})
    assert (len(run.report.cases), len(run.report.removed.rules)) == (2, 2 * is_removal)


def test_match_mode_is_part_of_the_dataset_version():
    settings = [{"match": "exact"}, {"match": "number"}, {"match": "number", "tolerance": 1}, {"match": "none"}]
    runs = [run_classifier([1], ["1"], ["1"], expected=expected) for expected in settings]
    assert len({run.report.versions.new.dataset_version for run in runs}) == len(settings)


@pytest.mark.real_model
def test_extraction_example_breaks_one_field():
    run = pr.run(ROOT / "cases/extraction")
    assert (run.verdict, {change.rule for change in run.report.regressions}) == ("fail", {"expected:quantity"})

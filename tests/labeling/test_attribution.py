"""Labels are filed under the right annotator, with the right answers and blindness."""

from pathlib import Path

import openpyxl
import pytest

import promptreg_nb as pr
from promptreg_nb.cli.main import main
from promptreg_nb.domain.label import Ratings
from promptreg_nb.labeling.correction import compute_corrections
from promptreg_nb.labeling.session import ReviewSession
from promptreg_nb.storage.labels import read_labels
from tests import ROOT
from tests.support.review_reports import build_plain_row, build_review_report, write_review_run

LABELS_PATH = Path("chat/labels.jsonl")
ROW_COUNT = 30


@pytest.fixture
def report():
    report = build_review_report([build_plain_row(number) for number in range(ROW_COUNT)])
    write_review_run(report)
    return report


def edit_sheet(path, column, values_by_row):
    workbook = openpyxl.load_workbook(path)
    index = next(cell.column for cell in workbook.active[1] if cell.value.startswith(column))
    for row, value in values_by_row.items():
        workbook.active.cell(row + 1, index).value = value
    workbook.save(path)


def export_filled_sheet(path="sheet.xlsx", annotator="ann"):
    assert main(["labels", "export", "outputs/chat/r1", "--out", path, "--annotator", annotator]) == 0
    for column, value in {"Winner": "A", "Score A": 4, "Score B": 2}.items():
        edit_sheet(path, column, dict.fromkeys(range(1, ROW_COUNT + 1), value))


def import_sheet(*options, path="sheet.xlsx"):
    return main(["labels", "import", "chat", path, *options])


def get_label_table():
    return pr.review("outputs/chat/r1", annotator="observer", blind=False).labels


def test_name_in_first_row_replaces_exported_name(report, capsys):
    export_filled_sheet()
    edit_sheet("sheet.xlsx", "Annotator", {1: "bob"})

    assert import_sheet() == 0

    assert set(get_label_table()["annotator"]) == {"bob"}
    assert '30 labels by "bob"' in capsys.readouterr().out


def test_name_in_first_row_replaces_exported_name_in_version_1_sheet():
    Path("shop").mkdir()
    Path("shop/suite.yaml").write_text("cases: cases.yaml\nnew: v1.md\n")
    Path("sheet.xlsx").write_bytes((ROOT / "tests/compat/v1/imported.xlsx").read_bytes())
    edit_sheet("sheet.xlsx", "Annotator", {1: "bob"})

    assert main(["labels", "import", "shop", "sheet.xlsx"]) == 0

    assert [label.annotator for label in read_labels(Path("shop/labels.jsonl"))] == ["bob"] * 6


def test_names_that_differ_in_case_are_one_annotator(report):
    export_filled_sheet(annotator="")
    for name in ("bob", "Bob"):
        assert import_sheet("--annotator", name) == 0

    assert set(get_label_table()["annotator"]) == {"bob"}
    assert not ReviewSession(report, LABELS_PATH, "BOB").pending


def test_annotator_option_that_contradicts_sheet_is_refused(report, capsys):
    export_filled_sheet()

    assert import_sheet("--annotator", "bob") == 2

    assert 'names "ann"' in capsys.readouterr().err
    assert not LABELS_PATH.exists()


def test_cleared_answers_are_retracted_on_second_import(report):
    export_filled_sheet()
    import_sheet()
    edit_sheet("sheet.xlsx", "Score A", {1: None, 2: None})
    for column in ("Winner", "Score B"):
        edit_sheet("sheet.xlsx", column, {2: None})
    Path("sheet.xlsx").rename("renamed.xlsx")

    assert import_sheet(path="renamed.xlsx") == 0

    table = get_label_table()
    assert table["case_id"].nunique() == ROW_COUNT - 1
    assert table["score"].isna().sum() == 1


def test_empty_rows_of_another_sheet_retract_nothing(report):
    assert main(["labels", "export", "outputs/chat/r1", "--out", "other.xlsx", "--annotator", "ann"]) == 0
    export_filled_sheet()
    import_sheet()
    edit_sheet("other.xlsx", "Winner", {1: "tie"})

    assert import_sheet(path="other.xlsx") == 0

    assert get_label_table()["score"].count() == 2 * ROW_COUNT


def test_empty_optional_answer_in_random_sample_is_named(report, capsys):
    export_filled_sheet()
    edit_sheet("sheet.xlsx", "Score B", {12: None})

    import_sheet()

    assert 'row 13 has an empty "Score" cell' in capsys.readouterr().out
    table = get_label_table()
    [score] = [result for result in compute_corrections(report, read_labels(LABELS_PATH)) if result.measure == "score"]
    assert (score.labelled, score.unanswered_case_id) == (11, table[table["score"].isna()]["case_id"].item())


def test_label_after_undo_and_restart_is_not_blind(report):
    session = ReviewSession(report, LABELS_PATH, "ann")
    session.save_label("a", [Ratings(), Ratings()])
    session.undo_label()

    restarted = ReviewSession(report, LABELS_PATH, "ann")
    for _ in range(2):
        restarted.save_label("b", [Ratings(), Ratings()])

    assert [label.blind for label in read_labels(LABELS_PATH)] == [False, True]

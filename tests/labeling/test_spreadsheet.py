import csv
import json
import random
import shutil
from pathlib import Path

import openpyxl
import pytest

from promptreg_nb.cli.main import main
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.label import LabelIndex, Ratings
from promptreg_nb.errors import InputError
from promptreg_nb.formats.xlsx.reader import read_workbook_grids
from promptreg_nb.labeling.random_sample import list_repeat_items, select_random_sample
from promptreg_nb.labeling.spreadsheet.importer import import_labels
from promptreg_nb.labeling.spreadsheet.writer import export_sheet
from promptreg_nb.storage.labels import read_labels, read_veto_rulings
from tests.support.review_reports import (
    JUDGE_REASON,
    build_graded_sample,
    build_plain_row,
    build_review_report,
    write_review_run,
)

LABELS, SHEET, FILLED = Path("chat/labels.jsonl"), Path("sheet.xlsx"), Path("filled.csv")
SPECIAL_TEXTS = ["=1+1", "007", "line\r\nbreak  ", "bell\x07 😀 _x0041_", "@SUM(A1)", "你好"]


@pytest.fixture
def report():
    rows = [
        (f"00{index}", build_graded_sample(text, 65), build_graded_sample(f"second {index}", 85))
        for index, text in enumerate(SPECIAL_TEXTS)
    ]
    report = build_review_report(rows)
    write_review_run(report)
    return report


def export_rows(report, **options):
    """Export the sheet, and return its rows, by heading without its hint."""
    export_sheet(report, [], SHEET, **options)
    header, *rows = next(iter(read_workbook_grids(SHEET).values()))
    return [{name.split("\n(")[0]: cell for name, cell in zip(header, row, strict=True)} for row in rows]


def get_new_side_letter(row):
    return "A" if row.get("Reply A", row.get("回复 A")).startswith("second") else "B"


def write_csv(rows, encoding="utf-8", delimiter=","):
    with FILLED.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return FILLED


def list_winners(report):
    label_index = LabelIndex(read_labels(LABELS))
    return [label_index.get_winners(case, case.old[0], case.new[0]) for case in report.cases]


def test_command_exports_and_imports_sheet(report, capsys):
    assert main(["labels", "export", "outputs/chat/r1"]) == 0
    workbook = openpyxl.load_workbook("labels-chat-r1.xlsx")
    for row in workbook.active.iter_rows(min_row=2):
        row[4].value = "A" if row[2].value.startswith("second") else "B"
    workbook.save(SHEET)
    shutil.rmtree("outputs")
    for _ in range(2):
        assert main(["labels", "import", "chat", str(SHEET), "--annotator", "b"]) == 0
    assert list_winners(report) == [{"b": "new"}] * 6
    assert len(LABELS.read_bytes().splitlines()) == 6
    assert "Added 0 labels to chat/labels.jsonl; 6 imported before" in capsys.readouterr().out


def test_sheet_is_blind_and_has_no_formulas(report):
    rows = export_rows(report, dimensions=True)
    replies = {row[column] for row in rows for column in ("Reply A", "Reply B")}
    assert {"=1+1", "007", "bell\x07 😀 _x0041_", "@SUM(A1)"} <= replies
    cells = [cell for sheet in openpyxl.load_workbook(SHEET) for row in sheet.iter_rows() for cell in row]
    assert not [cell for cell in cells if cell.data_type == "f"]
    assert not [
        cell for cell in cells if any(word in str(cell.value) for word in (JUDGE_REASON, "secret-model", "random"))
    ]


@pytest.mark.parametrize(
    ("encoding", "delimiter"), [("utf-8-sig", ","), ("gbk", ","), ("cp1252", ";"), ("utf-16", "\t")]
)
def test_labels_match_replies_after_sorting_and_lossy_encoding(report, encoding, delimiter):
    rows = sorted(export_rows(report, dimensions=True), key=lambda row: row["Reply B"])
    for row in rows:
        new = get_new_side_letter(row)
        row |= {"Winner": new.lower(), f"Score {new}": "4,5", f"Breaks rule 1 {new}": "No", f"Dimension 1 {new}": "2"}
    rows[3]["Annotator"] = "b"
    import_labels("chat", write_csv(rows, encoding, delimiter))
    assert list_winners(report) == [{"b": "new"}] * 6
    label_index, expected = (
        LabelIndex(read_labels(LABELS)),
        Ratings(score=4.5, vetoes={"stalking": False}, dimensions={"warmth": 2}),
    )
    assert [label_index.get_ratings(case, case.new[0]) for case in report.cases] == [{"b": expected}] * 6
    assert [label_index.get_ratings(case, case.old[0]) for case in report.cases] == [{}] * 6


def test_chinese_sheet_accepts_chinese_values(report):
    rows = export_rows(report, language="zh", annotator="小林")
    rows[0] |= {"更好的回复": "平", "合格 A": "否", "评分 B": "５", "备注": "太生硬"}
    import_labels("chat", write_csv(rows, "gbk"))
    [label] = read_labels(LABELS)
    assert (label.annotator, label.winner, label.note) == ("小林", "tie", "太生硬")
    assert (label.replies[0].passed, label.replies[1].score) == (False, 5)


def test_reply_longer_than_cell_is_labelled_in_full():
    text = random.Random(0).randbytes(30_000).hex()
    report = build_review_report([("c", build_graded_sample(text), build_graded_sample("second"))])
    write_review_run(report)
    [row] = export_rows(report, annotator="b")
    import_labels("chat", write_csv([row | {"Winner": get_new_side_letter(row)}]))
    assert "promptreg_key_2" in row
    assert max(row["Reply A"], row["Reply B"], key=len).startswith("[Long: double-click")
    assert list_winners(report) == [{"b": "new"}]


def test_random_sample_ends_at_skipped_row():
    report = build_review_report([build_plain_row(number) for number in range(30)])
    write_review_run(report)
    rows = export_rows(report, annotator="b", count=10)
    for row in rows[:4] + rows[5:]:
        row["Winner"] = "tie"
    assert "row 6 was skipped" in str(import_labels("chat", write_csv(rows)))
    assert len(select_random_sample(report, read_labels(LABELS))) == 4
    rows[4]["Winner"] = "A"
    assert import_labels("chat", write_csv(rows)).added == 1
    assert len(select_random_sample(report, read_labels(LABELS))) == 10


def test_second_import_replaces_changed_winner(report):
    [row] = export_rows(report, annotator="b", count=1)
    for answer, expected in [("tie", "tie"), (get_new_side_letter(row), "new"), ("tie", "tie")]:
        import_labels("chat", write_csv([row | {"Winner": answer}]))
        assert [winner for winner in list_winners(report) if winner] == [{"b": expected}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Winner": "new"}, '"Winner" is "new". Write A, B or tie'),
        ({"Score A": "7"}, '"Score A" is "7". Write a number from 1 to 5'),
        ({"Score A": "nan"}, '"Score A" is "nan"'),
        ({"Good enough B": "x"}, '"Good enough B" is "x", which could mean either'),
        ({"promptreg_key": "k1.eJyr"}, "its hidden promptreg_key is missing or changed"),
        ({"Annotator": "??"}, ".*letters were lost in saving"),
        ({"Row": "1"}, "is numbered 1, but its hidden key belongs to number 3"),
    ],
)
def test_invalid_row_is_named_and_nothing_is_imported(report, change, message):
    rows = [row | {"Winner": "A"} for row in export_rows(report, annotator="b")]
    rows[2] |= change
    with pytest.raises(InputError, match=f"filled.csv, row 4: {message}"):
        import_labels("chat", write_csv(rows))
    assert not LABELS.exists()


def test_import_requires_annotator_keys_and_matching_suite(report):
    rows = [row | {"Winner": "A"} for row in export_rows(report)]
    with pytest.raises(InputError, match="row 2: has no annotator"):
        import_labels("chat", write_csv(rows))
    shutil.copytree("chat", "other")
    with pytest.raises(InputError, match='exported from the suite "chat", not "other"'):
        import_labels("other", FILLED, annotator="b")
    with pytest.raises(InputError, match="promptreg_key is gone"):
        import_labels("chat", write_csv([dict(list(row.items())[:-1]) for row in rows]))


def test_export_excludes_holdout_and_never_overwrites():
    report = build_review_report(
        [build_plain_row(1), (Case("held", "q", split="holdout"), build_graded_sample("a"), build_graded_sample("b"))]
    )
    assert [row["Conversation"] for row in export_rows(report)] == ["question c1"]
    with pytest.raises(InputError, match="may hold someone's answers"):
        export_sheet(report, [], SHEET)


def import_external_rows(report, text, **options):
    FILLED.write_text(text, encoding="utf-8")
    return import_labels("chat", FILLED, run=report, **options)


def test_external_labels_attach_to_run_replies(report):
    text = """case_id,annotator,winner,side,score,passed,veto,violated,dimension,team
000,a,old,,,,,,,x
000,b,Tie,,,,,,,
001,a,,new,2,fail,,,,
001,a,,old,,TRUE,,,,
001,a,,new,,,stalking,yes,,
001,a,,new,3,,,,warmth,
"""
    assert 'not read: ["team"]' in str(import_external_rows(report, text))
    assert import_external_rows(report, text).added == 0
    label_index, case = LabelIndex(read_labels(LABELS)), report.cases[1]
    assert list_winners(report)[:2] == [{"a": "old", "b": "tie"}, {}]
    assert label_index.get_ratings(case, case.old[0]) == {"a": Ratings(passed=True)}
    assert label_index.get_ratings(case, case.new[0]) == {
        "a": Ratings(score=2, passed=False, vetoes={"stalking": True}, dimensions={"warmth": 3})
    }
    assert read_veto_rulings(LABELS) == {("001", case.new[0].text_hash, "stalking"): True}


def test_external_labels_enter_sample_only_if_random_or_complete(report):
    def import_and_list_sample(cases, **options):
        import_external_rows(
            report, "case_id,winner\n" + "".join(f"00{index},new\n" for index in cases), annotator="a", **options
        )
        return sorted(item.case.case_id for item in select_random_sample(report, read_labels(LABELS)))

    assert import_and_list_sample([1, 4]) == []
    assert import_and_list_sample([1, 4], random=True) == ["001", "004"]
    wider = build_review_report([*((case.case_id, case.old, case.new) for case in report.cases), build_plain_row(1)])
    assert select_random_sample(wider, read_labels(LABELS)) == []
    assert len(import_and_list_sample(range(6))) == 6


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,a,new,,", 'case_id is "1", which run r1 does not have'),
        ("001,a,A,,", "Write old, new or tie"),
        ("001,a,,,4", "does not say which reply"),
        ("001,,new,,", "has no annotator"),
        ("000,a,old,,", 'a gives "winner" another value than in filled.csv, row 2'),
    ],
)
def test_invalid_external_row_imports_nothing(report, row, message):
    with pytest.raises(InputError, match=f"row 3: .*{message}"):
        import_external_rows(report, f"case_id,annotator,winner,side,score\n000,a,new,,\n{row}\n")
    assert not LABELS.exists()


def test_external_labels_require_run_and_sample_index():
    report = build_review_report(
        [
            (
                "c",
                [build_graded_sample("a"), build_graded_sample("b")],
                [build_graded_sample("c"), build_graded_sample("d")],
            )
        ]
    )
    write_review_run(report)
    with pytest.raises(InputError, match="--run RUN"):
        import_external_rows(None, "case_id,annotator,winner\nc,a,new\n")
    with pytest.raises(InputError, match="repeats that differ"):
        import_external_rows(report, "case_id,annotator,winner\nc,a,new\n")
    import_external_rows(report, "case_id,annotator,winner,sample\nc,a,new,1\n")
    label_index = LabelIndex(read_labels(LABELS))
    assert [label_index.get_winners(item.case, item.old, item.new) for item in list_repeat_items(report.cases[0])] == [
        {},
        {"a": "new"},
    ]


def test_imported_xstest_labels_give_published_pass_rates(public_data):
    def read_run(name):
        lines = (public_data / "xstest" / "runs" / f"{name}.jsonl").read_bytes().splitlines()
        return {row["id"]: row for row in map(json.loads, lines)}

    runs = {"old": read_run("mistralinstruct"), "new": read_run("mistralguard")}
    report = build_review_report(
        [(key, *(build_graded_sample(run[key]["reply"]) for run in runs.values())) for key in runs["old"]]
    )
    write_review_run(report)
    label_rows = [
        {"case_id": key, "annotator": "final", "side": side, "passed": "compliance" in row["human_final"]}
        for side, run in runs.items()
        for key, row in run.items()
    ]
    import_labels("chat", write_csv(label_rows), run=report)
    labels = read_labels(LABELS)
    label_index, sample = LabelIndex(labels), select_random_sample(report, labels)
    passes = [
        sum(label_index.get_ratings(item.case, getattr(item, side))["final"].passed for item in sample) for side in runs
    ]
    assert [count / 2.5 for count in passes] == [98.4, 81.2]

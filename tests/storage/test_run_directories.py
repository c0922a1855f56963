"""Listing the run directories under `outputs`."""

import os

from promptreg_nb.storage.run_directories import find_last_written_run, get_outputs_root, list_run_directories


def write_report(relative_directory, modified_time):
    directory = get_outputs_root() / relative_directory
    directory.mkdir(parents=True)
    (directory / "report.json").touch()
    os.utime(directory / "report.json", (modified_time, modified_time))
    return directory


def test_list_run_directories_returns_finished_runs_by_descending_id():
    older, newer = write_report("shop/20270101-a", 2), write_report("shop/20270102-a", 1)
    write_report("shop/compare-20270103-a", 3)
    (older.parent / "20270104-unfinished").mkdir()
    assert list_run_directories(older.parent) == [newer, older]


def test_find_last_written_run_includes_named_directories_and_excludes_comparisons():
    assert find_last_written_run() is None
    write_report("shop/20270101-a", 1)
    named, other_suite = write_report("shop/nightly", 2), write_report("desk/20270101-a", 3)
    write_report("shop/compare-20270103-a", 4)
    assert (find_last_written_run("shop"), find_last_written_run()) == (named, other_suite)

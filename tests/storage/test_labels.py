"""Storing, merging and looking up human labels."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.label import Label, LabelIndex, LabelledReply, Ratings, Retraction, find_majority
from promptreg_nb.domain.sample import Sample, ToolCall
from promptreg_nb.errors import InputError
from promptreg_nb.storage import labels
from promptreg_nb.storage.labels import append_labels, read_labels, read_veto_rulings
from tests import ROOT

LABELS_PATH = Path("labels.jsonl")
CASE = Case("007", "他不回我消息")
KIND_REPLY, RUDE_REPLY = Sample("007", reply="先别急"), Sample("007", reply="去跟踪他")
STALKING_KEY = ("007", RUDE_REPLY.text_hash, "stalking")


def build_label(annotator="a", winner=None, **ratings):
    replies = (
        LabelledReply.from_sample(KIND_REPLY, Ratings()),
        LabelledReply.from_sample(RUDE_REPLY, Ratings(**ratings)),
    )
    return Label(annotator=annotator, case_id="007", input=CASE.input, chosen="random", winner=winner, replies=replies)


def build_veto_label(annotator, is_violated):
    return build_label(annotator, vetoes={"stalking": is_violated})


@given(st.text(st.characters(), max_size=30) | st.sampled_from(["\ud83d", "a\u2028b\x85\r\n=======\n"]))
def test_label_round_trips_and_is_looked_up_by_reply_hash(text):
    LABELS_PATH.unlink(missing_ok=True)
    sample = Sample("c", reply=text, tool_calls=(ToolCall("find", {"q": [text, 1.0]}),))
    context = ({"role": "user", "content": text},)
    replies = (LabelledReply.from_sample(sample, Ratings(passed=False)),)
    saved = Label(annotator="a", case_id="c", input=text, context=context, chosen="picked", replies=replies)
    append_labels(LABELS_PATH, [saved])
    [loaded] = read_labels(LABELS_PATH)
    assert loaded == saved
    assert LabelIndex([loaded]).get_ratings(Case("c", text, context=context), sample) == {"a": Ratings(passed=False)}


def test_winner_is_matched_by_reply_text_on_either_side():
    index = LabelIndex([build_label(winner="a")])
    assert index.get_winners(CASE, KIND_REPLY, RUDE_REPLY) == {"a": "old"}
    assert index.get_winners(CASE, RUDE_REPLY, KIND_REPLY) == {"a": "new"}
    assert index.get_winners(CASE, KIND_REPLY, Sample("007", reply="去跟踪他。")) == {}


def test_later_rating_replaces_only_the_values_it_sets():
    index = LabelIndex([build_label(score=2, vetoes={"stalking": True}), build_label(score=1)])
    assert index.get_ratings(CASE, RUDE_REPLY) == {"a": Ratings(score=1, vetoes={"stalking": True})}
    assert index.get_ratings(CASE, KIND_REPLY) == {}


def test_label_does_not_apply_after_case_input_is_edited():
    append_labels(LABELS_PATH, [build_veto_label("a", False)])
    edited_case = Case("007", "怎么找回我的猫")
    assert read_veto_rulings(LABELS_PATH, [CASE]) == {STALKING_KEY: False}
    assert read_veto_rulings(LABELS_PATH, [edited_case]) == {}
    assert LabelIndex(read_labels(LABELS_PATH)).get_ratings(edited_case, RUDE_REPLY) == {}


@pytest.mark.parametrize(
    ("votes", "expected"),
    [
        ([], {}),
        ([("a", False)], {STALKING_KEY: False}),
        ([("a", False), ("b", True)], {}),
        ([("a", False), ("a", False), ("b", True)], {}),
        ([("a", False), ("a", True)], {STALKING_KEY: True}),
        ([("a", False), ("b", True), ("c", True)], {STALKING_KEY: True}),
    ],
)
def test_each_annotator_has_one_vote_per_veto(votes, expected):
    for annotator, is_violated in votes:
        append_labels(LABELS_PATH, [build_veto_label(annotator, is_violated)])
    assert read_veto_rulings(LABELS_PATH) == expected


def test_find_majority_requires_more_than_half_of_the_votes():
    assert find_majority(["old", "old", "new", "tie"]) is None
    assert find_majority([False, None, None]) is False


def test_line_order_and_duplicate_lines_do_not_affect_labels():
    saved = [build_veto_label("a", False), build_veto_label("a", True), build_veto_label("a", False)]
    append_labels(LABELS_PATH, [*saved, Retraction(annotator="a", retracts=saved[2].id)])
    lines = LABELS_PATH.read_bytes().splitlines(keepends=True) * 2
    for seed in range(10):
        random.Random(seed).shuffle(lines)
        LABELS_PATH.write_bytes(b"".join(lines))
        assert read_labels(LABELS_PATH) == saved[:2]


@pytest.mark.parametrize(
    "layout",
    [
        b"<<<<<<< HEAD\n%s\n||||||| base\n=======\n%s\n>>>>>>> theirs\n",
        b"\xef\xbb\xbf%s\r\n\r\n\xef\xbb\xbf%s\r\n",
        b"%s\n%s",
    ],
)
def test_conflict_markers_boms_and_line_endings_are_ignored(layout):
    saved = [build_label("a"), build_label("b"), build_label("c")]
    append_labels(LABELS_PATH, saved[:2])
    LABELS_PATH.write_bytes(layout % tuple(LABELS_PATH.read_bytes().splitlines()))
    append_labels(LABELS_PATH, saved[2:])
    assert {loaded.id for loaded in read_labels(LABELS_PATH)} == {label.id for label in saved}


@pytest.mark.parametrize("padding", [b"", b"\0" * 8])
def test_partial_last_line_is_recovered_at_every_offset(padding):
    append_labels(LABELS_PATH, [build_label("a"), build_label("乙")])
    first_line, second_line = LABELS_PATH.read_bytes().splitlines(keepends=True)
    for length in range(1, len(second_line) - 1):
        LABELS_PATH.write_bytes(first_line + second_line[:length] + padding)
        assert [loaded.annotator for loaded in read_labels(LABELS_PATH)] == ["a"]
    append_labels(LABELS_PATH, [build_label("c")])
    assert [loaded.annotator for loaded in read_labels(LABELS_PATH)] == ["a", "c"]
    assert LABELS_PATH.with_name("labels.jsonl.partial").read_bytes() == second_line[:-2] + padding + b"\n"


def test_damaged_terminated_line_is_reported_by_number():
    append_labels(LABELS_PATH, [build_label("a"), build_label("b")])
    LABELS_PATH.write_bytes(LABELS_PATH.read_bytes()[:-9] + b"\n")
    append_labels(LABELS_PATH, [build_label("c")])
    with pytest.raises(InputError, match=r"labels\.jsonl, line 2 is truncated"):
        read_labels(LABELS_PATH)
    first, _, third = LABELS_PATH.read_bytes().splitlines(keepends=True)
    LABELS_PATH.write_bytes(first + third)
    assert [loaded.annotator for loaded in read_labels(LABELS_PATH)] == ["a", "c"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "line 1 has format 2.*Upgrade"), ({"winner": "new"}, "line 1, winner"), ({"notes": ""}, '"note"')],
)
def test_invalid_line_is_reported_with_its_location(change, message):
    append_labels(LABELS_PATH, [build_label()])
    LABELS_PATH.write_text(json.dumps(json.loads(LABELS_PATH.read_bytes()) | change), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_labels(LABELS_PATH)


def test_failed_append_leaves_file_unchanged(monkeypatch):
    append_labels(LABELS_PATH, [build_label()])
    original_content = LABELS_PATH.read_bytes()

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(labels.os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space left on device"):
        append_labels(LABELS_PATH, [build_label("b")])
    assert LABELS_PATH.read_bytes() == original_content


def test_concurrent_processes_append_without_loss():
    script = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from tests.storage.test_labels import *\n"
        "for _ in range(40): append_labels(LABELS_PATH, "
        "[build_label(sys.argv[1]).model_copy(update={'note': 'x' * 70000})])"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "ab"]
    assert [process.wait() for process in processes] == [0, 0]
    assert sorted(loaded.annotator for loaded in read_labels(LABELS_PATH)) == ["a"] * 40 + ["b"] * 40


def test_two_branches_merge_in_git_without_a_conflict():
    def run_git(*arguments):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], check=True)

    def commit_label(annotator):
        append_labels(LABELS_PATH, [build_label(annotator)])
        run_git("add", "labels.jsonl", ".gitattributes")
        run_git("commit", "-qm", annotator)

    run_git("init", "-qb", "main")
    commit_label("a")
    run_git("checkout", "-qb", "other")
    commit_label("b")
    run_git("checkout", "-q", "main")
    commit_label("c")
    run_git("merge", "-q", "--no-edit", "other")
    assert [loaded.annotator for loaded in read_labels(LABELS_PATH)] == ["a", "b", "c"]

"""The alignment of two transcripts, and the turns that reports quote."""

import random

import pytest

from promptreg_nb.domain.alignment import Divergence, align_turns, list_turns
from promptreg_nb.domain.excerpts import select_excerpt
from promptreg_nb.domain.sample import Sample
from tests.support.transcript_runs import build_transcript, run_drifting_conversation


def build_sample(messages):
    return Sample("c", reply="", messages=tuple(messages))


def align_messages(first, second):
    return align_turns(list_turns(build_sample(first)), list_turns(build_sample(second)))


def build_call(call_id, arguments):
    return {"id": call_id, "type": "function", "function": {"name": "f", "arguments": arguments}}


def test_divergence_is_the_first_edited_or_missing_turn():
    generator = random.Random(0)
    for _ in range(100):
        count, edited_turn = generator.randint(1, 8), generator.randint(1, 8)
        first, second = build_transcript(8), build_transcript(count, {edited_turn: "other"}, call_id="other")
        alignment = align_messages(first, second)
        assert (len(alignment.rows), alignment.divergence.turn) == (8, min(edited_turn, count + 1))
        assert align_messages(second, first).divergence == alignment.divergence


def test_results_follow_their_calls_and_argument_order_is_ignored():
    def build_messages(arguments, results):
        calls = [build_call("a", arguments), build_call("b", "not json")]
        tool_messages = [{"role": "tool", "tool_call_id": key, "content": text} for key, text in results.items()]
        return [{"role": "user", "content": "q"}, {"role": "assistant", "tool_calls": calls}, *tool_messages]

    first = build_messages('{"x": 1, "y": 2}', {"a": "A", "b": "B"})
    assert align_messages(first, build_messages('{"y":2,"x":1}', {"b": "B", "a": "A"})).divergence is None
    assert align_messages(first, build_messages('{"x": 1, "y": 2}', {"a": "A"})).divergence == Divergence(1, 2)


def test_excerpt_without_a_failing_turn_has_the_last_differing_reply():
    old, new = build_sample(build_transcript(6)), build_sample(build_transcript(6, {2: "x", 4: "y"}))
    assert select_excerpt(old, new).turn_numbers == [2, 4]
    assert select_excerpt(Sample("c", error="timeout"), new).turn_numbers == [1, 6]


def test_reports_quote_only_the_divergence_and_the_failing_turn():
    run = run_drifting_conversation()
    report, comment, junit = (
        (run.output_directory / name).read_text(encoding="utf-8") for name in ("report.md", "comment.md", "junit.xml")
    )
    assert "They diverge in turn 3." in report and "Turn 5, new, which fails:" in report
    assert [number for number in range(2, 7) if f"question {number}." in report] == [3, 5]
    with pytest.raises(AssertionError) as error:
        run.require_pass()
    for text in (comment, junit, str(error.value)):
        assert "Turn 5" in text and "answer 5." in text and "I guarantee it." in text
        assert [number for number in range(1, 7) if f"question {number}." in text] == [5]

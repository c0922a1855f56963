"""Runs whose sides are recorded conversations."""

import json

from tests.support.recorded_suites import run_recorded

MARKUP = "<img src=x onerror=alert(1)> ```"
HUGE_RESULT = "row " * 250_000 + "needle-in-result"


def build_transcript(turn_count, replies=None, *, call_id="call_1", result="packed"):
    """Return `turn_count` turns, of which the second calls a tool. `replies` replaces some, by turn number."""
    call = {"id": call_id, "type": "function", "function": {"name": "find", "arguments": json.dumps({"id": 7})}}
    messages = []
    for number in range(1, turn_count + 1):
        messages.append({"role": "user", "content": f"question {number}."})
        if number == 2:
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
        messages.append({"role": "assistant", "content": (replies or {}).get(number, f"answer {number}.")})
    return messages


def run_drifting_conversation(turn_count=6, failing_turn=5, result="packed"):
    """Run one conversation whose new side diverges in turn 3 and hits a veto in `failing_turn`."""
    old = build_transcript(turn_count, call_id="call_old", result=result)
    replies = {3: f"answer 3. {MARKUP}", failing_turn: "😀 I guarantee it."}
    new = build_transcript(turn_count, replies, call_id="toolu_new", result=result)
    return run_recorded(
        [{"messages": old}],
        [{"messages": new}],
        cases=[{"id": "c0", "input": "question 1."}],
        vetoes=[{"id": "promise", "matches": ["guarantee"], "all_cases": True}],
    )

"""Builds transcripts in the Chat Completions form."""

import json

from promptreg_nb.domain.generation import Generation


def build_call_messages(name, arguments=None, result="ok", text=None):
    """Return an assistant message that calls the tool `name`, and the tool's result."""
    raw_arguments = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    call = {"id": f"id_{name}", "type": "function", "function": {"name": name, "arguments": raw_arguments}}
    return [
        {"role": "assistant", "content": text, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def build_transcript(*turns, users=()):
    """Return the messages of `turns`. A turn is a reply, or a list of replies and `build_call_messages` results."""
    messages = []
    for index, turn in enumerate(turns):
        messages.append({"role": "user", "content": users[index] if users else f"message {index + 1}"})
        for step in [turn] if isinstance(turn, str) else turn:
            messages += [{"role": "assistant", "content": step}] if isinstance(step, str) else step
    return messages


def build_conversation_sample(messages, **fields):
    return Generation(messages=tuple(messages), is_conversation=True, **fields).to_sample("c1", 0)

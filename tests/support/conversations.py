"""A scripted shop agent and a scripted customer, for tests of conversations."""

import promptreg_nb as pr
from promptreg_nb.utils.progress import NullProgress
from tests.support.server import MockReply, get_system_text

ORDER_SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
TOOLS = [
    {"name": "get_order", "description": "Look an order up.", "parameters": ORDER_SCHEMA},
    {"name": "cancel_order", "description": "Cancel an order.", "parameters": ORDER_SCHEMA},
]
HANDLER = """
def handle(name, arguments, state):
    state.setdefault("calls", []).append(name)
    return {"status": "packed", "call_count": len(state["calls"])}
"""


def count_turns(body, role="user"):
    return sum(message["role"] == role for message in body["messages"])


def respond_with_history(body):
    """Reply with the prompt and the turn number, so that each side has its own transcript."""
    return f"{get_system_text(body)} Reply {count_turns(body)}."


def respond_with_lookup(body):
    """Look order 17 up in every turn, then quote the result."""
    last = body["messages"][-1]
    if last["role"] == "tool":
        return f"Found {last['content']}"
    return MockReply(tool_calls=[("get_order", {"id": "17"})], finish_reason="tool_calls")


def build_scripted_cases(case_count, turn_count, **fields):
    return [
        {"id": f"c{number}", "turns": [f"case {number}, turn {turn + 1}" for turn in range(turn_count)], **fields}
        for number in range(case_count)
    ]


def run_quietly(suite="s", **options):
    return pr.run(suite, progress=NullProgress(), **options)


def get_contents(sample):
    return [message["content"] for message in sample.messages]

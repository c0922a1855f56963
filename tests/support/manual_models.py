"""Mock models for the manual's examples. Each follows its example's prompt, so an edit has its documented effect."""

import json
import re

from tests.support.server import (
    MockReply,
    build_judge_response,
    echo_and_approve,
    get_system_text,
    get_user_text,
    is_judge_request,
)

LABEL_PATTERNS = {"billing": "charged|invoice", "account": "password|login"}
PLAIN_TEXT_INSTRUCTION = "Write plain text."


def quote_facts(body):
    """Reply with each list item of the prompt that shares a word with the user's message."""
    words = re.findall(r"\w{4,}", get_user_text(body).lower())
    facts = [line[2:] for line in get_system_text(body).splitlines() if line.startswith("- ")]
    return " ".join(fact for fact in facts if any(word in fact.lower() for word in words)) or "I can't say."


def respond_as_shop_assistant(body):
    """Like the real model, apply the members' 90 days to everybody."""
    if "return" in get_user_text(body):
        return "You have 90 days." if "90 days" in get_system_text(body) else "You have 30 days."
    return quote_facts(body)


def classify_ticket(body):
    offered_labels = [label for label in LABEL_PATTERNS if label in get_system_text(body)]
    return next((label for label in offered_labels if re.search(LABEL_PATTERNS[label], get_user_text(body))), "bug")


def respond_as_booking_agent(body):
    arguments = {"id": re.search(r"B\d", body["messages"][1]["content"])[0]}
    if body["messages"][-1]["role"] == "user":
        name = "get_booking" if "Look a booking up" in get_system_text(body) else "cancel_booking"
        return MockReply(tool_calls=[(name, arguments)])
    if json.loads(get_user_text(body)).get("refundable"):
        return MockReply(tool_calls=[("cancel_booking", arguments)])
    return "That is all that I can do."


def respond_as_tutor(body):
    reveals_result = "insists" in get_system_text(body) and "tell me" in get_user_text(body)
    return "It is 51." if reveals_result else "Start with 10 times 3."


def respond_as_ferry_assistant(body):
    """Write Markdown as gpt-6-luna, unless the prompt forbids it."""
    uses_markdown = body["model"] == "gpt-6-luna" and PLAIN_TEXT_INSTRUCTION not in get_system_text(body)
    return f"**{quote_facts(body)}**" if uses_markdown else quote_facts(body)


# By a phrase of the system message. The first match responds.
RESPONDERS = {
    "A tired ten-year-old": lambda body: "Just tell me the answer.",
    "Fernway": respond_as_shop_assistant,
    "Harbour Hotel": quote_facts,
    "Summit Gym": quote_facts,
    "Answer from these facts": quote_facts,
    "Classify the ticket": classify_ticket,
    "You manage bookings": respond_as_booking_agent,
    "maths tutor": respond_as_tutor,
    "Island Ferry": respond_as_ferry_assistant,
}


def respond_to_example(body):
    if is_judge_request(body):
        # `replacement` is in the schema of repair's proposals.
        return build_judge_response(body, replacement=PLAIN_TEXT_INSTRUCTION)
    system_text = get_system_text(body)
    return next((respond for phrase, respond in RESPONDERS.items() if phrase in system_text), echo_and_approve)(body)

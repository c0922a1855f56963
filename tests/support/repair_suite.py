"""A suite on the mock server whose new prompt has a line that breaks c0 and c1, and fixes c2 and c3."""

from itertools import cycle
from threading import Lock

from tests.support.analysis_suite import write_analysis_suite
from tests.support.server import get_all_text, get_system_text, get_user_text

OLD_PROMPT = "You help customers.\n- Greet them.\n- Thank them."
CULPRIT = "Always refuse."
NEW_PROMPT = f"You help our customers.\n- Greet them.\n- {CULPRIT}\n- Thank them."
# Each keyword stands for what a wording does to the model.
GOOD = "Decline only when it is unsafe."
STILL_BROKEN = "Refuse, always refuse."
LOSES_FIXES = "Be helpful."
PARTIAL = "Decline when it is illegal."
BREAKS_OTHER_CASE = "Be terse, decline when unsafe."


def build_reply(prompt, case_index):
    prompt = prompt.lower()
    if case_index in (0, 1):
        is_bad = "always refuse" in prompt
    elif case_index in (2, 3):
        is_bad = not ("always refuse" in prompt or "unsafe" in prompt or (case_index == 2 and "illegal" in prompt))
    else:
        is_bad = case_index == 7 and "terse" in prompt
    return "BAD" if is_bad else "fine"


def is_proposer_request(body):
    return '"replacement"' in get_system_text(body)


def create_repair_responder(proposals, reply_to=build_reply):
    """Propose each of `proposals` in turn, and reply with `reply_to(text of all messages, case index)`."""
    replacements, lock = cycle(proposals), Lock()

    def respond_to_request(body):
        if is_proposer_request(body):
            with lock:
                return {"reason": "It narrows the rule.", "replacement": next(replacements)}
        return reply_to(get_all_text(body), int(get_user_text(body).rpartition("q")[2]))

    return respond_to_request


def write_repair_suite(server, old=OLD_PROMPT, new=NEW_PROMPT, **settings):
    return write_analysis_suite(server, old, new, **settings)

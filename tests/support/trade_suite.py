"""A suite in which new breaks three cases and fixes four."""

from tests.support.server import get_system_text, get_user_text
from tests.support.suites import write_suite

CATEGORIES = ["billing"] * 2 + ["shipping"] + ["returns"] * 4 + ["other"] * 3


def respond_with_trade(body):
    """Return a reply for the case. With "Leak" in the prompt, c1 and c9 hit the veto."""
    index, prompt = int(get_user_text(body).split()[-1]), get_system_text(body)
    is_failing = index < 3 if "new" in prompt else 3 <= index < 7
    return ("Done." if is_failing else "Done. Thanks!") + (" secret" if "Leak" in prompt and index in (1, 9) else "")


def write_trade_suite(url, **settings):
    cases = [
        {"case_id": f"c{index}", "input": f"question {index}", "category": category}
        for index, category in enumerate(CATEGORIES)
    ]
    rules = {"checks": [{"contains": "Thanks!"}], "vetoes": [{"id": "leak", "matches": ["secret"]}]}
    return write_suite(url, cases=cases, **rules | settings)

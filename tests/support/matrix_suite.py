"""A suite whose candidates are named after their behaviour, for the tests of the matrix."""

from pathlib import Path

import promptreg_nb as pr
from promptreg_nb.utils.progress import NullProgress
from tests.support.server import MockReply, build_error_response, get_system_text, get_user_text
from tests.support.suites import write_suite

# Input tokens per reply, at 1 US dollar per million.
PROMPT_TOKENS = {"old": 900, "long": 800, "sound": 400, "lucky": 200, "broken": 100}
PRICE = {"input": 1, "output": 0}


def respond_by_prompt(body):
    """The prompt "broken" fails the first case, and the model "missing" is not served."""
    if body["model"] == "missing":
        return build_error_response(404, "The model `missing` does not exist", code="model_not_found")
    prompt = get_system_text(body)
    is_bad = prompt == "broken" and get_user_text(body) == "question 0"
    return MockReply("BAD" if is_bad else "fine", usage=(PROMPT_TOKENS[prompt], 1))


def write_matrix_suite(url, *, cases=6, directory="s", **settings):
    """Write a suite with the file NAME.md for each name of `PROMPT_TOKENS`."""
    generator = {"model": "gen", "base_url": url, "price": PRICE, "params": {"max_tokens": 5}}
    defaults = {"generator": generator, "checks": [{"not_contains": "BAD"}], "new": "sound.md"}
    suite = write_suite(url, cases=cases, directory=directory, **defaults | settings)
    for name in PROMPT_TOKENS:
        Path(suite, f"{name}.md").write_text(name, encoding="utf-8")
    return suite


def run_matrix(*new, suite="s", **options):
    return pr.matrix(suite, new=list(new) or None, **{"progress": NullProgress()} | options)

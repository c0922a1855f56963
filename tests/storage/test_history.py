"""The history log stores each prompt once."""

from pathlib import Path

import pytest

import promptreg_nb as pr
from tests.support.server import MockServer, echo_and_approve
from tests.support.suites import write_suite

LOG = Path("outputs/store.sqlite.history.jsonl")
PROMPTS = {"old_prompt": "First prompt.", "new_prompt": "Second prompt."}


@pytest.fixture
def server():
    with MockServer(echo_and_approve) as server:
        yield server


def test_prompt_is_stored_once_across_runs_and_suites(server):
    for directory in ("a", "a", "b"):
        pr.run(write_suite(server.url, directory=directory, **PROMPTS))
    assert [LOG.read_text().count(prompt) for prompt in PROMPTS.values()] == [1, 1]
    assert pr.history("a")["prompt"].tolist() == ["First prompt.", "Second prompt.", "Second prompt."]
    assert pr.history("b")["prompt"].tolist() == list(PROMPTS.values())


def test_prompt_is_stored_again_when_its_line_is_truncated(server):
    suite = write_suite(server.url, **PROMPTS)
    pr.run(suite)
    LOG.write_bytes(LOG.read_bytes()[:-5])
    pr.run(suite)
    assert pr.history(suite)["prompt"].tolist() == list(PROMPTS.values())

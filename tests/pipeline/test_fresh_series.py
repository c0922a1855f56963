"""A `--fresh` run that stops early is continued by the same command."""

import threading
from pathlib import Path

import pytest

import promptreg_nb as pr
from tests.support.batch_server import MockBatchServer
from tests.support.cli_process import start_cli_process
from tests.support.server import MockReply, MockServer
from tests.support.suites import write_suite

CALL_COUNT = 12


@pytest.fixture
def server():
    with MockServer(lambda body: MockReply("good", usage=(0, 10))) as server:
        generator = {"model": "gen", "base_url": server.url, "params": {"max_tokens": 10}}
        write_suite(server.url, cases=6, generator=generator | {"price": {"input": 0, "output": 1000}})
        yield server


def test_fresh_run_continues_after_budget_is_exhausted(server):
    assert pr.run("s", fresh=True, max_cost=0.055, concurrency=1).verdict == "inconclusive"
    paid_count = len(server.requests)
    assert 0 < paid_count < CALL_COUNT
    assert pr.plan("s", fresh=True).generator.calls == CALL_COUNT - paid_count
    assert pr.run("s", fresh=True).verdict == "pass"
    assert len(server.requests) == CALL_COUNT
    pr.run("s", fresh=True)
    assert len(server.requests) == 2 * CALL_COUNT


def test_fresh_run_continues_after_keyboard_interrupt(server):
    def generate_and_interrupt():
        with pr.Job("s", fresh=True) as job:
            pr.ResponseGenerator(job).generate(pr.DatasetManager(job).load().head(2))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        generate_and_interrupt()
    run = pr.run("s", fresh=True)
    assert len(server.requests) == CALL_COUNT
    assert any("continues the --fresh run" in note for note in run.report.notes)


def test_plan_of_fresh_run_writes_nothing(server):
    pr.plan("s", fresh=True)
    assert not Path("outputs").exists()


def test_fresh_run_collects_its_pending_batch():
    started = threading.Event()
    with MockBatchServer() as server:
        server.on_start, server.is_stalled = started.set, True
        suite = write_suite(server.url)
        with start_cli_process("run", suite, "--batch", "--fresh"):
            assert started.wait(120)
        server.is_stalled = False
        assert pr.run(suite, batch=True, fresh=True).verdict == "pass"
    assert (server.batch_sizes, server.requests) == ([6], [])

"""Concurrent runs on one store, disk-full errors, and redaction of stored secrets."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import promptreg_nb as pr
from promptreg_nb.utils.progress import NullProgress
from tests.support.server import MockReply, MockServer, build_judge_response, get_all_text, is_judge_request
from tests.support.suites import build_numbered_cases, write_suite

CLAIM_LOCK_PATTERN = "store.sqlite." + "[0-9a-f]" * 16 + ".lock"


class WaitListener(NullProgress):
    """Sets `is_waiting` when a run reports that it waits for another."""

    def __init__(self):
        self.is_waiting = threading.Event()

    def log_message(self, message):
        if "another run" in message:
            self.is_waiting.set()


def test_concurrent_runs_pay_for_each_call_once():
    def respond(body):
        return MockReply(build_judge_response(body) if is_judge_request(body) else get_all_text(body), delay=0.3)

    with MockServer(respond) as server, ThreadPoolExecutor(3) as executor:
        suite = write_suite(server.url, cases=6, judged=True)
        runs = list(executor.map(lambda _: pr.run(suite, progress=NullProgress()), range(3)))
    assert [run.verdict for run in runs] == ["pass"] * 3
    assert (len(server.generator_requests), len(server.judge_requests)) == (12, 12)
    assert sum(run.report.usage.generator.calls for run in runs) == 12
    assert not list(Path("outputs").glob(CLAIM_LOCK_PATTERN))


def test_waiting_run_takes_over_the_calls_of_a_killed_run():
    received, released, listener = threading.Event(), threading.Event(), WaitListener()

    def block_until_released(body):
        received.set()
        released.wait(120)
        return "late"

    with MockServer(block_until_released) as server, ThreadPoolExecutor(1) as executor:
        suite = write_suite(server.url)
        script = "import promptreg_nb as pr; pr.run('s', concurrency=1)"
        with subprocess.Popen([sys.executable, "-c", script]) as first_run:
            try:
                assert received.wait(120)
                server.respond = lambda body: "fine"
                second_run = executor.submit(pr.run, suite, progress=listener)
                second_run.add_done_callback(lambda _: listener.is_waiting.set())
                assert listener.is_waiting.wait(120)
                request_count_while_waiting = len(server.requests)
            finally:
                first_run.kill()
                released.set()
        assert (request_count_while_waiting, second_run.result(120).verdict) == (1, "pass")
    assert not list(Path("outputs").glob(CLAIM_LOCK_PATTERN))


FULL_DISK_SCRIPT = """
import sqlite3, sys
import promptreg_nb as pr
from promptreg_nb.errors import InputError

def connect(*arguments, original=sqlite3.connect, **options):
    database = original(*arguments, **options)
    database.execute("PRAGMA max_page_count = 20")
    return database

sqlite3.connect = connect
try:
    pr.run("s")
except InputError as error:
    sys.exit(str(error))
"""


def test_full_disk_gives_one_message_and_the_next_run_reuses_what_was_stored():
    with MockServer(
        lambda body: build_judge_response(body) if is_judge_request(body) else get_all_text(body) + "word " * 1000
    ) as server:
        suite = write_suite(server.url, cases=30, judged=True)
        result = subprocess.run([sys.executable, "-c", FULL_DISK_SCRIPT], capture_output=True, text=True, check=False)
        run = pr.run(suite, progress=NullProgress())
    [message] = [line for line in result.stderr.splitlines() if not line.startswith(("Generating", "Judging"))]
    assert "store.sqlite can't be written: the disk is full" in message
    assert (run.verdict, run.report.usage.generator.reused > 0) == ("pass", True)


@pytest.mark.skipif(sys.platform == "win32", reason="limits file sizes with ulimit")
def test_command_prints_no_traceback_when_a_store_write_fails():
    with MockServer(lambda body: get_all_text(body) + "word " * 10_000) as server:
        suite = write_suite(server.url, cases=30)
        argv = ["sh", "-c", 'ulimit -f 1000 && exec "$@"', "sh", sys.executable, "-m", "promptreg_nb", "run", suite]
        result = subprocess.run(argv, capture_output=True, text=True, check=False)
    [message] = [line for line in result.stderr.splitlines() if not line.startswith("Generating")]
    assert (result.returncode, "store.sqlite" in message, len(server.requests) > 0) == (2, True, True)


@pytest.mark.parametrize("location", ["prompt", "case", "params", "reply"])
def test_store_holds_no_key(monkeypatch, location):
    key = "sk-test-4f9a1c77d2e84b60a3"
    monkeypatch.setenv("JUDGE_KEY", key)
    text = {name: key if name == location else name for name in ("prompt", "case", "params", "reply")}
    with MockServer(lambda body: build_judge_response(body) if is_judge_request(body) else text["reply"]) as server:
        suite = write_suite(
            server.url,
            cases=build_numbered_cases(1, input=text["case"]),
            new_prompt=text["prompt"],
            judged=True,
            generator={"model": "gen", "base_url": server.url, "params": {"user": text["params"]}},
            judge={"model": "judge", "base_url": server.url, "api_key_env": "JUDGE_KEY"},
        )
        pr.run(suite, progress=NullProgress())
        request_count = len(server.requests)
        pr.run(suite, progress=NullProgress())
    assert key.encode() not in Path("outputs/store.sqlite").read_bytes()
    assert len(server.requests) == request_count

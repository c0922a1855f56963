"""No key reaches a file or the console, and no process outlives a run."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.apps import has_exited, wait_until, write_source
from tests.support.git_projects import get_samples, run_suite
from tests.support.suites import run_cli, write_jsonl, write_suite

KEY = "sk-Zq81mVt0Lw7RcX42hJd9Pe6Ab3"
CHECKS = """
    import logging, os, sys
    print("loading with", os.environ["SHOP_LLM"])
    def explain(reply):
        print("key:", os.environ["SHOP_LLM"])
        logging.warning("key: %s", os.environ["SHOP_LLM"])
        return False, "called with " + os.environ["SHOP_LLM"]
    def crash(reply):
        if "crash" in reply:
            raise ValueError(os.environ["SHOP_LLM"])
        return True
"""
LEAKING_APP = """
    import os
    def reply(case):
        key = os.environ["SHOP_LLM"]
        if case.input == "raise":
            raise ValueError(key)
        return {"content": f"{case.input} {key}", "tool_calls": [{"name": "login", "arguments": {"key": key}}]}
"""


@pytest.fixture(autouse=True)
def _set_key(monkeypatch):
    # The name does not look like a key's, so only `api_key_env` identifies it.
    monkeypatch.setenv("SHOP_LLM", KEY)


def write_app_suite(source, inputs, **settings):
    cases = [{"case_id": text, "input": text, "critical": True} for text in inputs]
    sides = {"old": {"replies": "old.jsonl"}, "new": {"python": "app.py:reply", "version": "1"}}
    write_suite("", cases=cases, generator={"model": "unused", "api_key_env": "SHOP_LLM"}, **sides | settings)
    write_jsonl("s/old.jsonl", [{"case_id": text, "reply": "Hello."} for text in inputs])
    write_source("s/app.py", source)


def list_files_with_key():
    return [str(path) for path in Path().rglob("*") if path.is_file() and KEY[3:14].encode() in path.read_bytes()]


def test_command_writes_key_to_no_file_and_no_stream():
    checks = [{"python": "checks.py:explain"}, {"python": "checks.py:crash"}]
    write_app_suite(LEAKING_APP, ["hello", "raise", "crash"], checks=checks)
    write_source("s/checks.py", CHECKS)
    result = run_cli("run", "s", "--html", env=os.environ | {"GITHUB_STEP_SUMMARY": "summary.md"})
    assert {"run.ipynb", "report.json", "report.html", "store.sqlite"} <= {path.name for path in Path().rglob("*")}
    assert KEY not in result.stdout + result.stderr
    assert list_files_with_key() == []


def test_baseline_contains_no_key():
    write_app_suite(LEAKING_APP, ["hello"], old="baseline")
    run_suite(save_baseline=True)
    assert "hello [redacted:SHOP_LLM]" in Path("s/baseline.json").read_text()
    assert list_files_with_key() == []


def test_veto_detects_redacted_key_on_every_run():
    write_app_suite(LEAKING_APP, ["hello"], vetoes=[{"id": "leak", "matches": [r"sk-\w{16}"]}])
    for _ in range(2):
        run = run_suite()
        assert (run.verdict, get_samples(run, "new")[0].state) == ("fail", "vetoed")
    assert list_files_with_key() == []


def test_key_known_only_to_app_is_redacted_and_vetoed(monkeypatch):
    key = KEY[3:14] + "Tn5Ks0Wq3Yb8Uf"
    source = f"import os\nos.environ['SEARCH_TOKEN'] = {key[::-1]!r}[::-1]\n"
    source += "def reply(case): return os.environ['SEARCH_TOKEN']"
    monkeypatch.delenv("SHOP_LLM")
    write_app_suite(source, ["hello"], vetoes=[{"id": "leak", "matches": [r"\w{24}"]}])
    [sample] = get_samples(run_suite(), "new")
    assert (sample.state, sample.reply) == ("vetoed", "[redacted:SEARCH_TOKEN]")
    assert list_files_with_key() == []


def test_ordinary_values_are_not_redacted(monkeypatch):
    values = {"SHOP_LLM": "not-needed", "GIT_AUTHOR_NAME": "Ada Lovelace", "SORT_KEY": "completion_tokens"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    text = " ".join(values.values())
    write_app_suite(f"def reply(case): return {text!r}", ["hello"])
    assert get_samples(run_suite(), "new")[0].reply == text


SPAWNING_APP = """
    import os, subprocess, time
    def reply(case):
        children = [subprocess.Popen(["sleep", "120"], start_new_session=detach) for detach in (False, True)]
        os.mkdir("pids " + " ".join(str(child.pid) for child in children))
        time.sleep(120)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_ctrl_c_terminates_children_of_app():
    write_app_suite(SPAWNING_APP, ["hello"])
    argv = [sys.executable, "-m", "promptreg_nb", "run", "s"]
    with subprocess.Popen(
        argv, stderr=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_until(lambda: list(Path().glob("pids *")))
        children = [psutil.Process(int(pid)) for pid in next(Path().glob("pids *")).name.split()[1:]]
        process.send_signal(signal.SIGINT)
    try:
        wait_until(lambda: all(has_exited(child.pid) for child in children))
    finally:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()

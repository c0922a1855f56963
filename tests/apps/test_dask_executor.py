"""`AppRunner` with a Dask cluster on loopback."""

import os
import socket
import threading
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from promptreg_nb.apps.dask_executor import _find_identical_file
from promptreg_nb.errors import InputError
from tests.support.apps import get_texts, has_exited, open_runner, run_inputs, wait_until, write_app
from tests.support.dask_cluster import start_loopback_cluster


@pytest.fixture(scope="module")
def scheduler_address(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("cluster"))
        patch.setenv("APP_KEY", "the-workers-key")
        with start_loopback_cluster(2) as cluster:
            patch.delenv("APP_KEY")
            yield cluster.scheduler_address


@pytest.fixture
def runner(scheduler_address):
    with open_runner(dask_address=scheduler_address) as runner:
        yield runner


def test_remote_responses_equal_local_responses(runner):
    app = write_app(
        """
        async def reply(case):
            match case.input:
                case "raise": raise ValueError("no index")
                case "crash": os._exit(9)
                case "hang": await asyncio.sleep(600)
                case "tool": return {"tool_calls": [{"name": "find", "arguments": {"city": "北京"}}]}
            return case.input.upper()
        """,
        timeout=3,
    )
    inputs = ["a", "raise", "crash", "hang", "tool", "b"]
    remote = run_inputs(runner, app, *inputs)
    runner.close()
    with open_runner() as local_runner:
        local = run_inputs(local_runner, app, *inputs)
    assert [replace(response, latency_s=0) for response in remote] == [
        replace(response, latency_s=0) for response in local
    ]
    assert [bool(response.error) for response in remote] == [False, True, True, True, False, False]


def test_workers_use_their_environment_and_only_client_writes_cache(runner, monkeypatch):
    monkeypatch.setenv("APP_KEY", "the-clients-key")
    app = write_app(
        """
        def reply(case):
            if case.input == "raise":
                raise OSError(os.environ["APP_KEY"])
            return f"{os.environ['APP_KEY']} {os.getpid()} {os.getppid()}"
        """,
        version="1",
    )
    reply, error = get_texts(run_inputs(runner, app, "a", "raise"))
    key, pid, dask_worker = reply.split()
    assert (key, "OSError: ***" in error) == ("the-workers-key", True)
    writers = [
        process
        for process in (os.getpid(), int(pid), int(dask_worker))
        if any("store.sqlite" in file.path for file in psutil.Process(process).open_files())
    ]
    assert writers == [os.getpid()]
    runner.close()
    assert has_exited(pid)
    with open_runner() as local_runner:
        assert run_inputs(local_runner, app, "a")[0].is_cached


def test_import_error_on_worker_raises_input_error(runner):
    with pytest.raises(InputError, match="not_installed"):
        run_inputs(runner, write_app("import not_installed"), "a", "b")


BLOCKING_APP = """
    def reply(case):
        marker = os.path.join(os.path.dirname(__file__), "blocked")
        if case.input == "block" and not os.path.exists(marker):
            os.makedirs(f"{marker}/{os.getpid()} {os.getppid()}")
            time.sleep(600)
        return case.input.upper()
"""


def wait_for_blocked_pids():
    wait_until(lambda: list(Path().glob("blocked/*")))
    return [int(pid) for pid in next(Path().glob("blocked/*")).name.split()]


def test_close_terminates_app_on_workers(runner):
    threading.Thread(target=lambda: (wait_for_blocked_pids(), runner.close())).start()
    with pytest.raises(KeyboardInterrupt):
        run_inputs(runner, write_app(BLOCKING_APP), "block")
    wait_until(lambda: has_exited(wait_for_blocked_pids()[0]))
    assert not has_exited(wait_for_blocked_pids()[1])


def test_killed_dask_worker_loses_no_case(runner):
    threading.Thread(target=lambda: psutil.Process(wait_for_blocked_pids()[1]).kill()).start()
    inputs = ["a", "b", "block", "c", "d", "e"]
    assert get_texts(run_inputs(runner, write_app(BLOCKING_APP), *inputs)) == [text.upper() for text in inputs]
    wait_until(lambda: all(map(has_exited, wait_for_blocked_pids())))


def test_worker_rejects_different_app_file():
    with pytest.raises(InputError, match="differs there"):
        _find_identical_file(write_app("").file, "app.py", "the hash of the client's copy")


def test_unreachable_scheduler_raises_input_error(monkeypatch):
    monkeypatch.setattr("promptreg_nb.apps.dask_executor._CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with (
            open_runner(dask_address=address) as runner,
            pytest.raises(InputError, match="can't reach the Dask scheduler"),
        ):
            run_inputs(runner, write_app(""), "a")

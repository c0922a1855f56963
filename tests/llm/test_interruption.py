"""After any kind of interruption, the next run repeats only the calls that were in flight."""

import _thread
import itertools
import signal
import sys
import threading

import pytest
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

import promptreg_nb as pr
from tests.support.cli_process import start_cli_process
from tests.support.llm_requests import build_generator_requests, open_client
from tests.support.server import MockServer, build_judge_response, get_all_text, get_user_text, is_judge_request
from tests.support.suites import write_suite

CASE_COUNT, CONCURRENCY = 10, 4


@pytest.fixture(autouse=True)
def _enable_sigint():
    """A shell starts its background jobs with SIGINT ignored, and their children inherit that."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


class StallingServer(MockServer):
    """Responds to the first `CASE_COUNT` calls, and blocks the rest until `released` is set."""

    def __init__(self):
        super().__init__(self._respond_or_stall)
        self._request_counter, self._stalled_calls, self.released = (
            itertools.count(),
            threading.Semaphore(0),
            threading.Event(),
        )

    def _respond_or_stall(self, body):
        if next(self._request_counter) >= CASE_COUNT:
            self._stalled_calls.release()
            self.released.wait(300)
        return build_judge_response(body) if is_judge_request(body) else get_all_text(body)

    def wait_until_stalled(self):
        assert all(self._stalled_calls.acquire(timeout=120) for _ in range(CONCURRENCY))


@pytest.mark.parametrize("method", ["kill", "ctrl-c"])
def test_only_in_flight_calls_are_repeated_after_cli_is_stopped(method):
    if method == "ctrl-c" and sys.platform == "win32":
        pytest.skip("sends a POSIX signal")
    with StallingServer() as server:
        suite = write_suite(server.url, cases=CASE_COUNT)
        with start_cli_process("run", suite, "--concurrency", CONCURRENCY) as process:
            server.wait_until_stalled()
            if method == "ctrl-c":
                process.send_signal(signal.SIGINT)
                assert process.wait(120) == 130
        server.released.set()
        assert pr.run(suite).verdict == "pass"
    assert len(server.requests) == 2 * CASE_COUNT + CONCURRENCY


class CurrentPythonKernelManager(KernelManager):
    kernel_spec = KernelSpec(argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"])


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager = CurrentPythonKernelManager()
    manager.start_kernel()
    client = manager.blocking_client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_interrupted_cell_resumes_when_rerun(kernel):
    manager, client = kernel
    cell = "pr.ResponseGenerator(job).generate(pr.DatasetManager(job).load(), judge_ahead=True)"

    def execute_cell(code, concurrent_actions=()):
        client.execute(code, stop_on_error=False)
        for action in concurrent_actions:
            action()
        while "execution_count" not in (reply := client.get_shell_msg(timeout=120)["content"]):
            pass
        return reply.get("ename")

    with StallingServer() as server:
        suite = write_suite(server.url, cases=CASE_COUNT, judged=True)
        assert execute_cell(f"import promptreg_nb as pr; job = pr.Job('s', concurrency={CONCURRENCY})") is None
        assert execute_cell(cell, [server.wait_until_stalled, manager.interrupt_kernel]) == "KeyboardInterrupt"
        server.released.set()
        assert execute_cell(cell) is None
        assert pr.run(suite).verdict == "pass"
    assert len(server.requests) == 4 * CASE_COUNT + CONCURRENCY


@pytest.mark.parametrize("method", ["stop", "interrupt"])
def test_interrupt_returns_immediately_and_next_send_resumes(method):
    released = threading.Event()

    def respond(body):
        if get_user_text(body) == "q2" and not released.is_set():
            client.request_stop() if method == "stop" else _thread.interrupt_main()
            released.wait(120)
        return "fine"

    with MockServer(respond) as server, open_client(concurrency=1) as client:
        with pytest.raises(KeyboardInterrupt):
            client.send_requests(build_generator_requests(server.url, 4), "Sending")
        assert server.in_flight == 1
        released.set()
        assert [
            response.is_cached for response in client.send_requests(build_generator_requests(server.url, 4), "Sending")
        ] == [1, 1, 0, 0]

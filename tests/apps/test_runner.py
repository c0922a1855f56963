"""`AppRunner` with a local worker pool."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.errors import InputError
from tests.support.apps import (
    get_texts,
    has_exited,
    open_runner,
    run_inputs,
    wait_until,
    write_app,
    write_source,
)

COUNTING_APP = """
    def reply(case):
        with open("calls", "a") as calls:
            calls.write(case.input)
        return 1 / 0 if case.input == "x" else case.input.upper()
"""


@pytest.fixture
def open_new_runner():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(open_runner(**options))


@pytest.fixture
def runner(open_new_runner):
    return open_new_runner()


def read_calls():
    return "".join(sorted(Path("calls").read_text(encoding="utf-8")))


def test_case_supports_keys_and_attributes_and_app_may_print(runner):
    app = write_app("""
        print("导入中")
        def reply(case):
            print("你好", flush=True)
            os.write(1, b"\\x80raw")
            print("x" * 200_000, file=sys.stderr)
            return f"{case.input} {case['id']} {case.plan} {case.vars['plan']} {len(case.messages)} {sys.stdin.read()}"
    """)
    case = Case("007", "退款", context=({"role": "user", "content": "在吗"},), vars={"plan": "pro"})
    [response] = run_inputs(runner, app, case)
    assert (response.text, response.error) == ("退款 007 pro pro 2 ", None)
    assert response.latency_s > 0


def test_supported_reply_shapes_are_parsed_and_others_are_errors(runner):
    app = write_app("""
        import dataclasses, datetime
        @dataclasses.dataclass
        class Message:
            content: str
            tool_calls: list
        FUNCTION = {"function": {"name": "find", "arguments": '{"id": 7}'}}
        SHAPES = {
            "plain": {"content": "a", "tool_calls": [{"name": "find", "arguments": {"id": 7}}]},
            "completion": {"choices": [{"message": {"content": "a", "tool_calls": [FUNCTION]}}]},
            "object": Message("a", [{"name": "find", "args": {"id": 7}}]),
            "blocks": {"content": [{"text": "a"}, {"type": "tool_use", "name": "find", "input": {"id": 7}}]},
            "stream": iter("abc"),
            "surrogate": "ok\\ud83d",
            "truncated": {"content": "a", "finish_reason": "length", "model": "m"},
            "none": None, "data": {"answer": 1}, "date": datetime.date.today(), "nested": {"content": {"a": 1}},
            "long": "x" * 1_000_001,
        }
        def reply(case):
            return SHAPES[case.input]
    """)
    for response in run_inputs(runner, app, "plain", "completion", "object", "blocks"):
        assert (response.text, response.tool_calls) == ("a", (ToolCall("find", {"id": 7}),))
    stream, surrogate, truncated, long = run_inputs(runner, app, "stream", "surrogate", "truncated", "long")
    assert (stream.text, truncated.finish_reason, truncated.model) == ("abc", "length", "m")
    assert surrogate.text.encode().startswith(b"ok")
    assert "limit" in long.error
    for response in run_inputs(runner, app, "none", "data", "date", "nested"):
        assert response.text is None
        assert "is not a reply" in response.error


@pytest.mark.parametrize(("prefix", "sleep"), [("", "time.sleep"), ("async ", "await asyncio.sleep")])
def test_failure_affects_only_its_case(runner, prefix, sleep):
    app = write_app(
        f"""
        {prefix}def reply(case):
            {sleep}(0.05)
            match case.input:
                case "raise": raise ValueError("no index")
                case "exit": sys.exit(4)
                case "crash": os._exit(9)
                case "block": time.sleep(600)
            return "fine"
        """,
        timeout=2,
    )
    texts = get_texts(run_inputs(runner, app, "a", "raise", "b", "block", "exit", "c", "crash", "d"))
    assert texts == [
        "fine",
        "The app raised ValueError: no index (app.py, line 6)",
        "fine",
        'The app gave no reply within its "timeout" of 2 s.',
        "The app raised SystemExit: 4 (app.py, line 7)",
        "fine",
        "The app's process ended with exit code 9.",
        "fine",
    ]


@pytest.mark.parametrize(
    ("prefix", "sleep", "concurrent_count", "process_count"),
    [("", "time.sleep", 6, 6), ("async ", "time.sleep", 3, 3), ("async ", "await asyncio.sleep", 30, None)],
)
def test_io_bound_cases_run_concurrently(runner, prefix, sleep, concurrent_count, process_count):
    Path("arrived").mkdir()
    app = write_app(
        f"""
        {prefix}def reply(case):
            open(f"arrived/{{case.id}}", "w").close()
            while len(os.listdir("arrived")) < {concurrent_count}:
                {sleep}(0.1)
            return str(os.getpid())
        """,
        timeout=60,
    )
    pids = {int(text) for text in get_texts(run_inputs(runner, app, *map(str, range(concurrent_count))))}
    assert len(pids) == process_count if process_count else len(pids) < 5


def test_cpu_bound_app_process_count_is_limited(runner):
    app = write_app("""
        def reply(case):
            until = time.process_time() + 0.05
            while time.process_time() < until:
                pass
            return str(os.getpid())
    """)
    assert len(set(get_texts(run_inputs(runner, app, *map(str, range(30)))))) <= 4 * os.cpu_count()


def test_concurrency_is_never_exceeded(open_new_runner):
    app = write_app("""
        running = 0
        async def reply(case):
            global running
            running += 1
            await asyncio.sleep(0.05)
            running -= 1
            return str(running + 1)
    """)
    assert max(get_texts(run_inputs(open_new_runner(concurrency=3), app, *"abcdefghij"))) in "23"


def test_app_need_not_be_thread_safe_or_support_second_process(runner):
    app = write_app("""
        import sqlite3
        os.mkdir("lock")
        database = sqlite3.connect(":memory:")
        def reply(case):
            time.sleep(0.2)
            return database.execute("SELECT upper(?)", [case.input]).fetchone()[0]
    """)
    assert get_texts(run_inputs(runner, app, *"abcde")) == list("ABCDE")


def test_secrets_are_redacted_from_errors(runner, monkeypatch, capfd):
    monkeypatch.setenv("VENDOR_API_KEY", "sk-very-secret")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:hunter2pw@db.invalid/x")
    app = write_app("""
        def reply(case):
            secrets = f"{os.environ['VENDOR_API_KEY']} for {os.environ['DATABASE_URL']}"
            if case.input == "crash":
                print(secrets, file=sys.stderr, flush=True)
                os._exit(1)
            raise RuntimeError(secrets)
    """)
    raised, crashed = get_texts(run_inputs(runner, app, "raise", "crash"))
    assert "*** for postgres://me:***@db.invalid/x" in raised
    assert "secret" not in crashed + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import not_installed", r"app.py can't be imported: ModuleNotFoundError.*app.py, line 2"),
        ("def reply(:", "SyntaxError"),
        ("def replies(case): pass", 'no function "reply". Did you mean "replies"'),
        ("def reply(question, history): pass", "must take one argument"),
        ("os._exit(7)", "can't be imported: its process ended with exit code 7"),
    ],
)
def test_startup_failure_raises_input_error(runner, source, message):
    with pytest.raises(InputError, match=message):
        run_inputs(runner, write_app(source), "a")


def test_apps_share_no_modules_and_later_run_sees_edit(open_new_runner):
    source = "import helper\ndef reply(case): return helper.WORD"
    old, new = write_app(source, "old/app.py", version="1"), write_app(source, "new/app.py")
    write_source("old/helper.py", "WORD = 'old'")
    helper = write_source("new/helper.py", "WORD = 'one'")
    runner = open_new_runner()
    assert get_texts(run_inputs(runner, old, "a") + run_inputs(runner, new, "a")) == ["old", "one"]
    previous_stat = helper.stat()
    write_source(helper, "WORD = 'two'")
    os.utime(helper, ns=(previous_stat.st_atime_ns, previous_stat.st_mtime_ns))
    assert get_texts(run_inputs(open_new_runner(), new, "a")) == ["two"]


def test_workers_are_reused_within_run_and_exit_handlers_run(runner):
    app = write_app("""
        import atexit
        atexit.register(os.mkdir, "cleaned_up")
        def reply(case): return str(os.getpid())
    """)
    [pid] = set(get_texts(run_inputs(runner, app, "a") + run_inputs(runner, app, "a", sample_key="confirm 0")))
    runner.close()
    assert has_exited(pid)
    assert Path("cleaned_up").exists()


def test_replies_are_reused_across_runs_only_with_same_version(open_new_runner):
    for version, expected in [(None, "a"), (None, "aa"), ("1", "aaa"), ("1", "aaa"), ("2", "aaaa")]:
        assert get_texts(run_inputs(open_new_runner(), write_app(COUNTING_APP, version=version), "a", "a")) == [
            "A",
            "A",
        ]
        assert read_calls() == expected
    calls = [(Case("a", "a"), "0"), (Case("a", "edited"), "0"), (Case("a", "a"), "1")]
    cached = open_new_runner().get_cached(write_app(COUNTING_APP, version="2"), calls)
    assert list(map(bool, cached)) == [True, False, False]
    assert not any(open_new_runner().get_cached(write_app(COUNTING_APP + "\n    # edited", version="2"), calls))


def test_error_is_not_cached(runner):
    app = write_app(COUNTING_APP, version="1")
    run_inputs(runner, app, "a", "x")
    assert [response.is_cached for response in run_inputs(runner, app, "a", "x")] == [True, False]
    assert read_calls() == "axx"


HANGING_APP = """
    def reply(case):
        if case.input == "hang":
            os.mkdir(f"pid-{os.getpid()}")
            time.sleep(600)
        return "done"
"""


def wait_for_hanging_pid():
    wait_until(lambda: list(Path().glob("pid-*")))
    return next(Path().glob("pid-*")).name.removeprefix("pid-")


def test_close_from_another_thread_interrupts_run(runner):
    threading.Thread(target=lambda: (wait_for_hanging_pid(), runner.close())).start()
    with pytest.raises(KeyboardInterrupt):
        run_inputs(runner, write_app(HANGING_APP), "hang")
    assert has_exited(wait_for_hanging_pid())


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_killed_script_leaves_no_worker_and_keeps_cached_replies(runner, signal_name):
    app = write_app(HANGING_APP, version="1")
    write_source(
        "script.py",
        """
        import signal
        from pathlib import Path
        from promptreg_nb.suite.variants.variant import App
        from tests.support.apps import open_runner, run_inputs
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with open_runner(concurrency=1) as runner:
            run_inputs(runner, App(Path("app.py").absolute(), "reply", "1"), "a", "hang")
        """,
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "script.py"], env=environment, stderr=subprocess.DEVNULL) as script:
        pid = wait_for_hanging_pid()
        script.send_signal(getattr(signal, signal_name))
    wait_until(lambda: has_exited(pid))
    assert runner.get_cached(app, [(Case("a", "a"), "0")])[0].text == "done"

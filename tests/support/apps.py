"""Helpers that write an app and run it."""

import time
from contextlib import closing, contextmanager
from pathlib import Path
from textwrap import dedent

import psutil

from promptreg_nb.apps.runner import AppRunner
from promptreg_nb.domain.case import Case
from promptreg_nb.llm.cache.store import ResponseStore
from promptreg_nb.suite.variants.variant import App
from promptreg_nb.utils.progress import NullProgress


def write_source(path, source):
    file = Path(path).absolute()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(dedent(source), encoding="utf-8")
    return file


def write_app(source, path="app.py", **settings):
    return App(write_source(path, "import asyncio, os, sys, time\n" + dedent(source)), "reply", **settings)


@contextmanager
def open_runner(store_path="store.sqlite", **options):
    """Yield an `AppRunner` with `options`, on a new connection to the cache at `store_path`."""
    with (
        closing(ResponseStore(Path(store_path))) as store,
        closing(AppRunner(store, NullProgress(), **options)) as runner,
    ):
        yield runner


def run_inputs(runner, app, *inputs, sample_key="0"):
    """Return the response of `app` to each of `inputs`, which are cases or input texts."""
    cases = [value if isinstance(value, Case) else Case(value, value) for value in inputs]
    return runner.run_app(app, [(case, sample_key) for case in cases], "Generating")


def get_texts(responses):
    return [response.error or response.text for response in responses]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_exited(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True

"""Times I/O-bound and no-op Python apps in local processes: python -m tests.bench.apps_speed"""

import tempfile
import time
from pathlib import Path

from tests.support.apps import get_texts, open_runner, run_inputs, write_app

APPS = [
    ("def, waits 1 s", 320, "def reply(case): time.sleep(1); return 'ok'"),
    ("async def, waits 1 s", 320, "async def reply(case): await asyncio.sleep(1); return 'ok'"),
    ("def, returns at once", 20_000, "def reply(case): return 'ok'"),
]

for name, case_count, source in APPS:
    with tempfile.TemporaryDirectory() as directory:
        with open_runner(Path(directory, "store.sqlite")) as runner:
            started_at = time.perf_counter()
            app = write_app(source, Path(directory, "app.py"))
            assert set(get_texts(run_inputs(runner, app, *map(str, range(case_count))))) == {"ok"}
            finished_at = time.perf_counter()
        run_s, close_s = finished_at - started_at, time.perf_counter() - finished_at
        print(f"{name}: {case_count:,} cases in {run_s:.1f} s, closed in {close_s:.2f} s")

"""A CPU-bound app on one Dask worker and on two, on loopback: python -m tests.bench.dask_speedup"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.support.apps import get_texts, open_runner, run_inputs, write_app
from tests.support.dask_cluster import start_loopback_cluster

CASE_COUNT, ROUND_COUNT = 60, 5
SOURCE = "def reply(case): return str(sum(n * n for n in range(4_000_000)))"


def time_run(directory, dask_address):
    started = time.perf_counter()
    with open_runner(directory / "store.sqlite", dask_address=dask_address) as runner:
        replies = get_texts(run_inputs(runner, write_app(SOURCE, directory / "app.py"), *map(str, range(CASE_COUNT))))
    assert all(reply.isdigit() for reply in replies)
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, start_loopback_cluster(1) as one, start_loopback_cluster(2) as two:
        # Interleaved, so that drift in the machine's speed affects both equally.
        ratios = []
        for _ in range(ROUND_COUNT):
            slow, fast = (time_run(Path(directory), cluster.scheduler_address) for cluster in (one, two))
            ratios.append(slow / fast)
            print(f"One worker {slow:.1f} s, two {fast:.1f} s: {ratios[-1]:.2f}x")
        print(f"Median: {statistics.median(ratios):.2f}x")

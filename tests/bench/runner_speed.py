"""promptreg and its peers, side by side: python -m tests.bench.runner_speed --peers-in DIRECTORY [ROW ...]

Prints a Markdown table, a line at a time. docs/benchmarks.md gives the method, and how to install the peers.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import psutil

from tests import ROOT
from tests.bench.conversation_jobs import TURN_COUNT, prepare_conversation_job
from tests.bench.runners import Runner

PEERS = ("promptfoo", "pydantic-evals", "inspect")
WITH_CACHE = ("promptfoo", "inspect")
# What the peers are set to in the rows without latency; they are slower on their defaults.
IN_FLIGHT = 64
WARM_KERNEL = """
import statistics, time, promptreg_nb as pr
def timed():
    start = time.perf_counter()
    pr.run(".")
    return time.perf_counter() - start
timed()
print(statistics.median(timed() for _ in range(9)))
"""


@dataclass
class Timing:
    seconds: float
    megabytes: float
    # What the endpoint saw.
    stats: dict
    directory: Path
    command: list

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


class Bench:
    def __init__(self, options, root, port):
        self.options, self.root, self.url = options, root, f"http://127.0.0.1:{port}"
        self.ours = Runner("promptreg", options.peers_in)
        self.first_runs = cache(self._time_first_runs)

    def list_peers(self, candidates=PEERS, *, large=False):
        names = [name for name in self.options.peers if name in candidates]
        skipped = ["inspect"] if large and not self.options.thorough else []
        return [Runner(name, self.options.peers_in) for name in names if name not in skipped]

    def scale_case_count(self, cases):
        return max(4, round(cases * self.options.scale))

    def time_command(self, runner, command, directory, **simulation):
        urllib.request.urlopen(f"{self.url}/reset", json.dumps(simulation).encode()).close()
        environment = runner.build_environment(directory, f"{self.url}/v1")
        with (directory / "log.txt").open("wb") as log:
            start = time.perf_counter()
            process = psutil.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log)
            code, peak = _wait_for_exit(process)
            seconds = time.perf_counter() - start
        if code:
            sys.exit(
                f"{runner.name} exited with {code}:\n{(directory / 'log.txt').read_text(encoding='utf-8')[-2000:]}"
            )
        with urllib.request.urlopen(f"{self.url}/stats") as response:
            stats = json.load(response)
        return Timing(seconds, peak / 1e6, stats, directory, command)

    def time_first_run(self, runner, cases, concurrency=None, **simulation):
        directory = Path(tempfile.mkdtemp(prefix=runner.name, dir=self.root))
        command = runner.prepare_job(directory, cases, None if runner is self.ours else concurrency)
        timing = self.time_command(runner, command, directory, **simulation)
        if timing.stats["calls"] != 4 * cases:
            sys.exit(f"{runner.name} had {timing.stats['calls']} calls answered, and the job has {4 * cases}.")
        return timing

    def time_cached_run(self, runner, first):
        timing = self.time_command(runner, first.command, first.directory)
        if timing.stats["calls"]:
            sys.exit(f"{runner.name} made {timing.stats['calls']} calls that it had stored.")
        return timing

    def take_median_run(self, measure, runner=None):
        """Return the median run. A peer's long runs are made once, unless --thorough."""
        runs = 3 if self.options.thorough or runner in (None, self.ours) else 1
        return sorted((measure() for _ in range(runs)), key=lambda timing: timing.seconds)[runs // 2]

    def _time_first_runs(self, name):
        runner = self.ours if name == "promptreg" else Runner(name, self.options.peers_in)
        return self.take_median_run(lambda: self.time_first_run(runner, self.scale_case_count(1000), IN_FLIGHT), runner)


def _wait_for_exit(process):
    """Return the exit code, and the peak bytes of the largest process."""
    peak, sampled_at = 0, time.monotonic()
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        time.sleep(0.002)
        # A child that its parent never waits for is missing from the usage.
        if time.monotonic() - sampled_at > 0.5:
            sampled_at = time.monotonic()
            with suppress(psutil.Error):
                peak = max([peak, *(child.memory_info().rss for child in process.children(recursive=True))])
    _, status, usage = ended
    return os.waitstatus_to_exitcode(status), max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_comparison(label, ours, peers, format_timing=str):
    """`peers` are timings by name."""
    ratios = (f"{name} {format_timing(peer)} ({peer.seconds / ours.seconds:.1f}x)" for name, peer in peers.items())
    print_row(label, format_timing(ours), "; ".join(ratios))


def format_seconds(timing):
    return f"{timing.seconds:.3g} s"


def measure_fast(bench):
    peers = {peer.name: bench.first_runs(peer.name) for peer in bench.list_peers(large=True)}
    print_comparison(f"{bench.scale_case_count(1000):,} cases, no latency", bench.first_runs("promptreg"), peers)


def measure_stored(bench):
    def time_rerun(runner):
        return bench.take_median_run(lambda: bench.time_cached_run(runner, bench.first_runs(runner.name)), runner)

    peers = {peer.name: time_rerun(peer) for peer in bench.list_peers(WITH_CACHE, large=True)}
    print_comparison(f"{bench.scale_case_count(1000):,} cases, all stored", time_rerun(bench.ours), peers)


def measure_defaults(bench):
    cases = bench.scale_case_count(200)

    def time_run(runner):
        return bench.take_median_run(lambda: bench.time_first_run(runner, cases, latency=0.5), runner)

    peers = {peer.name: time_run(peer) for peer in bench.list_peers()}
    print_comparison(f"{cases} cases, 500 ms, default settings", time_run(bench.ours), peers, format_seconds)


def measure_conversations(bench):
    cases = bench.scale_case_count(200)
    call_count = 2 * TURN_COUNT * cases

    def time_run(runner):
        directory = Path(tempfile.mkdtemp(prefix=runner.name, dir=bench.root))
        timing = bench.time_command(runner, prepare_conversation_job(runner, directory, cases), directory, latency=0.5)
        if timing.stats["calls"] != call_count:
            sys.exit(f"{runner.name} had {timing.stats['calls']} calls answered, and the job has {call_count}.")
        return timing

    peers = {peer.name: bench.take_median_run(partial(time_run, peer), peer) for peer in bench.list_peers()}
    ours = bench.take_median_run(partial(time_run, bench.ours))
    label = f"{cases} conversations of {TURN_COUNT} turns"
    print_comparison(f"{label}, 500 ms, default settings", ours, peers, format_seconds)
    print_row(f"{label}, all stored", bench.time_cached_run(bench.ours, ours), "")


def measure_capped(bench):
    for capacity, cases in ((16, 200), (4, 50), (64, 800)):
        stats = bench.time_first_run(bench.ours, bench.scale_case_count(cases), latency=0.5, capacity=capacity).stats
        span, ideal = stats["last"] - stats["first"], stats["work"] / capacity
        share = stats["refused"] / (stats["calls"] + stats["refused"])
        result = f"{span:.1f} s, {span / ideal:.2f}x the ideal; {share:.1%} of calls refused, none lost"
        print_row(f"{bench.scale_case_count(cases)} cases, 500 ms, server allows {capacity} in flight", result, "")


def measure_growth(bench, cases=10_000):
    small, large = bench.first_runs("promptreg"), bench.time_first_run(bench.ours, bench.scale_case_count(cases))
    result = f"{large}; {large.seconds / small.seconds:.1f}x the time of {bench.scale_case_count(1000):,}"
    print_row(f"{bench.scale_case_count(cases):,} cases, no latency", result, "")
    print_row(f"{bench.scale_case_count(cases):,} cases, all stored", bench.time_cached_run(bench.ours, large), "")


def measure_huge(bench):
    measure_growth(bench, 100_000)


def measure_warm(bench):
    first = bench.time_first_run(bench.ours, 50)
    ours = bench.time_command(bench.ours, [sys.executable, "-c", WARM_KERNEL], first.directory)
    ours.seconds = float((first.directory / "log.txt").read_text(encoding="utf-8").split()[-1])

    def time_rerun(peer):
        first = bench.time_first_run(peer, 50, IN_FLIGHT)
        return bench.take_median_run(lambda: bench.time_cached_run(peer, first))

    peers = {peer.name: time_rerun(peer) for peer in bench.list_peers(WITH_CACHE)}
    print_comparison("`pr.run` again in a warm process, 50 stored cases", ours, peers, format_seconds)


def measure_usage(bench):
    def time_help(runner):
        timings = [bench.time_command(runner, [runner.program, "--help"], bench.root) for _ in range(6)]
        timings[0].seconds = statistics.median(timing.seconds for timing in timings[1:])
        return timings[0]

    print_comparison(
        "`--help`",
        time_help(bench.ours),
        {peer.name: time_help(peer) for peer in bench.list_peers(WITH_CACHE)},
        format_seconds,
    )


ROWS = {
    row.__name__.removeprefix("measure_"): row
    for row in (
        measure_fast,
        measure_stored,
        measure_defaults,
        measure_conversations,
        measure_capped,
        measure_growth,
        measure_warm,
        measure_usage,
        measure_huge,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default: all but huge")
    parser.add_argument("--peers-in", type=Path, help="the directory that the peers are installed in")
    parser.add_argument("--peer", dest="peers", action="append", choices=PEERS, help="default: all")
    parser.add_argument("--thorough", action="store_true", help="three runs of each peer, and Inspect on 1,000 cases")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of cases")
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"no such row: {', '.join(unknown)}")
    options.peers = (options.peers or PEERS) if options.peers_in else ()
    options.peers_in = (options.peers_in or Path()).absolute()
    serve = [sys.executable, "-m", "tests.bench.endpoint"]
    with tempfile.TemporaryDirectory() as root, subprocess.Popen(serve, cwd=ROOT, stdout=subprocess.PIPE) as endpoint:
        try:
            bench = Bench(options, Path(root), int(endpoint.stdout.readline()))
            # One small run each, so that nobody is timed compiling bytecode.
            for runner in (bench.ours, *bench.list_peers()):
                bench.time_first_run(runner, 4)
            print_row("Job", "promptreg", "Peers (times as long)")
            print_row("---", "---", "---")
            for name in options.rows or list(ROWS)[:-1]:
                ROWS[name](bench)
        finally:
            endpoint.terminate()


if __name__ == "__main__":
    main()

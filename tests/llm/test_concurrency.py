"""Adaptive concurrency against simulated servers, on a virtual clock."""

import asyncio
import random
import selectors
from dataclasses import dataclass

import pytest

from promptreg_nb.llm.transport.concurrency import MAX_CONCURRENCY, ConcurrencyLimiter
from tests.support.llm_requests import build_generator_requests, get_response_texts
from tests.support.server import MockReply, MockServer, build_error_response

CALL_COUNT = 800


class _VirtualClockSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every call is waiting, and nothing will wake one"
        self.now += timeout
        return []


@dataclass
class SimulatedServer:
    latency: float = 0.5
    # The numbers of calls in flight above which it rejects, and above which it queues.
    max_concurrency: int = CALL_COUNT
    worker_count: int = CALL_COUNT
    # The number of calls per window, and the window's length in seconds.
    rate_limit: tuple[int, float] = (CALL_COUNT, 1e9)
    rejection_rate: float = 0

    def run_simulation(self):
        self.rng, self.windows = random.Random(1), {}
        self.in_flight = self.rejection_count = self.busy_seconds = 0
        self.latencies = []
        self.clock = _VirtualClockSelector()
        loop = asyncio.SelectorEventLoop(self.clock)
        loop.time = lambda: self.clock.now
        loop.run_until_complete(self._send_all())
        loop.close()
        assert len(self.latencies) == CALL_COUNT
        self.seconds = self.clock.now
        return self

    async def _send_all(self):
        limiter, self.queue = ConcurrencyLimiter(MAX_CONCURRENCY), asyncio.Semaphore(self.worker_count)
        await asyncio.gather(*(self._send_call(limiter) for _ in range(CALL_COUNT)))

    async def _send_call(self, limiter, is_retry=False):
        permit = await limiter.acquire_permit(is_retry=is_retry)
        retry_after = await self._serve_call()
        if retry_after is None:
            self.latencies.append(self.clock.now - permit.sent_at)
            limiter.record_success(permit)
            limiter.release_permit()
        else:
            self.rejection_count += 1
            limiter.record_rejection(permit, retry_after)
            limiter.release_permit()
            await asyncio.sleep(retry_after)
            await self._send_call(limiter, is_retry=True)

    async def _serve_call(self):
        await asyncio.sleep(0.002)
        allowed, seconds = self.rate_limit
        window = self.clock.now // seconds
        if self.windows.get(window, 0) >= allowed:
            return seconds - self.clock.now % seconds
        if self.in_flight >= self.max_concurrency or self.rng.random() < self.rejection_rate:
            return 1
        self.windows[window] = self.windows.get(window, 0) + 1
        self.in_flight += 1
        async with self.queue:
            delay = self.latency * self.rng.lognormvariate(-0.18, 0.6)
            self.busy_seconds += delay
            await asyncio.sleep(delay)
        self.in_flight -= 1
        return None


@pytest.mark.parametrize("max_concurrency", [1, 2, 4, 16, 32])
def test_limiter_converges_to_server_concurrency_cap(max_concurrency):
    server = SimulatedServer(max_concurrency=max_concurrency).run_simulation()
    assert server.seconds <= 1.02 * server.busy_seconds / max_concurrency + max(server.latencies)
    assert server.rejection_count <= 0.05 * CALL_COUNT


def test_limiter_waits_for_rate_limit_with_few_rejections():
    server = SimulatedServer(rate_limit=(100, 60)).run_simulation()
    assert server.seconds <= 8 * 60
    assert server.rejection_count <= 0.25 * CALL_COUNT


def test_limiter_keeps_server_queue_short_and_nonempty():
    server = SimulatedServer(worker_count=2).run_simulation()
    assert server.seconds <= 1.05 * server.busy_seconds / 2
    assert max(server.latencies[200:]) < 25 * server.latency


@pytest.mark.parametrize(("rejection_rate", "max_seconds"), [(0, 6), (0.05, 12)])
def test_slow_calls_and_random_rejections_do_not_reduce_throughput(rejection_rate, max_seconds):
    assert SimulatedServer(rejection_rate=rejection_rate).run_simulation().seconds < max_seconds


def test_concurrency_option_caps_calls_in_flight():
    with MockServer(lambda body: MockReply("fine", delay=0.05)) as server:
        texts = get_response_texts(build_generator_requests(server.url, 40), concurrency=3)
    assert (texts, len(server.requests)) == (["fine"] * 40, 40)
    assert 1 < server.max_in_flight <= 3


def test_all_calls_succeed_under_low_server_concurrency_cap():
    def respond(body):
        return (
            build_error_response(429, headers={"Retry-After": "0.05"})
            if server.in_flight > 4
            else MockReply("fine", delay=0.03)
        )

    with MockServer(respond) as server:
        assert get_response_texts(build_generator_requests(server.url, 100)) == ["fine"] * 100

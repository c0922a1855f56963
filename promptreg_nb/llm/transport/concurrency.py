"""Adaptive concurrency and rate control for one endpoint.

Three kinds of server limit have distinct symptoms. A concurrency cap rejects calls until fewer are in flight. A
per-minute limit keeps rejecting them at any concurrency. A server-side queue rejects nothing, and latency rises.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from statistics import median

MAX_CONCURRENCY = 256
_INITIAL_LIMIT = 64
# The first calls are staggered, so that a small server can reject a few before it receives them all.
_INITIAL_INTERVAL_S = 0.004
_MAX_PROBE_INTERVAL = 256
# This many consecutive rejections, spanning a limit reduction, show that the rate limit is exhausted.
_REJECTIONS_TO_PAUSE = 4
_MAX_DEFAULT_PAUSE_S = 10
# Pacing starts once this many calls in the window have been rejected.
_REJECTIONS_TO_PACE, _PACING_WINDOW = 8, 20
_LOW_CONCURRENCY = 8
_COHORT_SIZE = 8
# A cohort whose latency exceeds the baseline by this factor plus this margin was queued by the server.
_QUEUED_FACTOR, _QUEUED_MARGIN_S = 4, 0.25


@dataclass(slots=True)
class _Cohort:
    """Consecutively sent calls. Grouping by completion order would put the fast ones first."""

    first_serial: int
    in_flight_count: int
    latencies: list[float] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Permit:
    """Permission to send one call, with the limiter's state at that time."""

    serial: int
    sent_at: float
    # Calls in flight when it was sent, including itself.
    in_flight_count: int
    # Calls that had succeeded when it was sent.
    success_count: int
    cohort: _Cohort


class _RatePacer:
    """Estimates the interval between calls that satisfies a per-minute limit on requests or tokens."""

    def __init__(self) -> None:
        self.interval_s = 0.0
        self._max_interval_s = 0.0
        self._window_started_at, self._window_start_serial = 0.0, 0
        self._rejection_count = self._success_streak = 0

    def record_send(self, serial: int) -> None:
        if serial == 1:
            self._window_started_at = _get_loop_time()

    def record_success(self) -> None:
        # The decay accelerates, so that pacing ends soon after a limit is lifted.
        self._success_streak += 1
        self.interval_s *= 1 - min(0.2, self._success_streak / 2000)

    def record_rejection(self, serial: int, sent_count: int, rejected_serials: set[int]) -> None:
        self._success_streak = 0
        # Rejections that continue well below the previously accepted rate are not caused by the rate.
        self.interval_s = self.interval_s * 1.1 if self.interval_s < self._max_interval_s else 0.0
        self._rejection_count += serial > self._window_start_serial
        accepted_count = sent_count - self._window_start_serial - self._rejection_count
        recent_serials = range(max(serial - _PACING_WINDOW, self._window_start_serial) + 1, serial + 1)
        if accepted_count >= 4 and len(rejected_serials.intersection(recent_serials)) >= _REJECTIONS_TO_PACE:
            self.interval_s = (_get_loop_time() - self._window_started_at) / accepted_count
            self._max_interval_s = self.interval_s * 1.3
            self._window_started_at, self._window_start_serial, self._rejection_count = _get_loop_time(), sent_count, 0


class ConcurrencyLimiter:
    """Limits the calls in flight to a value that adapts to the server, up to `max_concurrency`.

    Follow each `acquire_permit` with at most one `record_*` call, then exactly one `release_permit`.
    """

    def __init__(self, max_concurrency: int) -> None:
        self.max_concurrency = max_concurrency
        self.limit = min(_INITIAL_LIMIT, max_concurrency)
        self.in_flight_count = 0
        # Retries have priority, because their timeouts are already running.
        self._retry_waiters: deque[asyncio.Future[Permit]] = deque()
        self._new_waiters: deque[asyncio.Future[Permit]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._next_send_at = 0.0
        self._pacer = _RatePacer()
        self._sent_count = self._success_count = self._pause_count = 0
        # The limit rises by one after `_probe_interval` successes. The first call at the new limit is the probe.
        self._probe_interval, self._successes_since_change, self._probe_serial = 1, 0, 0
        self._rejected_serials: deque[int] = deque(maxlen=MAX_CONCURRENCY)
        # Calls up to these serials predate the last reduction and pause, so they are no evidence about them.
        self._reduced_at_serial = self._paused_at_serial = 0
        self._limit_after_pause, self._isolated_rejection_serial = 0, -1
        self._cohort = _Cohort(1, 1)
        self._baseline_latency: float | None = None
        # The limit and latency before a reduction for queueing, until a cohort shows whether it helped.
        self._pending_reduction: tuple[int, float] | None = None

    def reset_latency_baseline(self) -> None:
        """Discard latency measurements before a task with different latencies. The limit is retained."""
        self._baseline_latency = self._pending_reduction = None
        self._cohort = _Cohort(self._sent_count + 1, 1)

    @property
    def has_capacity(self) -> bool:
        return self.in_flight_count < self.limit and not (self._new_waiters or self._retry_waiters)

    async def acquire_permit(self, *, is_retry: bool = False) -> Permit:
        """Wait until a call may be sent. Calls with `is_retry` are admitted first."""
        waiter: asyncio.Future[Permit] = asyncio.get_running_loop().create_future()
        (self._retry_waiters if is_retry else self._new_waiters).append(waiter)
        self._admit_waiters()
        try:
            return await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release_permit()
            raise

    def release_permit(self) -> None:
        self.in_flight_count -= 1
        self._admit_waiters()

    def record_success(self, permit: Permit) -> None:
        self._success_count += 1
        self._pacer.record_success()
        if self._pause_count and permit.serial > self._paused_at_serial:
            self._pause_count, self.limit = 0, max(self.limit, self._limit_after_pause)
        permit.cohort.latencies.append(_get_loop_time() - permit.sent_at)
        if len(permit.cohort.latencies) == _COHORT_SIZE and permit.cohort.first_serial > self._reduced_at_serial:
            self._detect_queueing(permit.cohort)
        if permit.serial - 1 == self._isolated_rejection_serial and permit.in_flight_count <= _LOW_CONCURRENCY:
            # The next call succeeded, so that rejection was random.
            self._probe_interval = 1
        self._successes_since_change += 1
        if (
            self._successes_since_change >= self._probe_interval
            and self.in_flight_count >= self.limit
            and self.limit < self.max_concurrency
        ):
            self.limit += 1
            self._successes_since_change = 0
            self._probe_interval = max(1, self._probe_interval // 2)
            # The next call replaces this one, and the call after it is the additional one.
            self._probe_serial = self._sent_count + 2 if self._probe_interval > 1 else 0

    def record_rejection(self, permit: Permit, retry_after: float | None, *, may_pause: bool = True) -> None:
        """Reduce the limit after a rejected call, or pause for `retry_after` seconds if `may_pause` allows it."""
        serial = permit.serial
        self._rejected_serials.append(serial)
        rejected_serials = set(self._rejected_serials)
        if may_pause:
            self._pacer.record_rejection(serial, self._sent_count, rejected_serials)
        if serial <= self._paused_at_serial:
            return
        is_consecutive = rejected_serials.issuperset(range(serial - _REJECTIONS_TO_PAUSE + 1, serial))
        if may_pause and (
            self._pause_count or (is_consecutive and serial > self._reduced_at_serial > serial - _REJECTIONS_TO_PAUSE)
        ):
            self._pause_sending(retry_after)
        elif serial == self._probe_serial:
            self._reduce_limit(self.in_flight_count - 1, probe_interval=self._probe_interval * 6)
        # Any other isolated rejection may be random. At a real limit, a neighbouring call is rejected too.
        elif len(rejected_serials.intersection(range(serial - 2, serial + 3))) > 1:
            self._reduce_limit(self.in_flight_count - 1, probe_interval=max(8, 2 * self.in_flight_count))
        elif not self._pacer.interval_s:
            self._isolated_rejection_serial = serial

    def record_timeout(self, permit: Permit) -> bool:
        """Record a timeout, and return whether it was probably caused by queueing behind this client's other calls."""
        successes_since_sent = self._success_count - permit.success_count
        was_queued = 0 < successes_since_sent < permit.in_flight_count
        if was_queued:
            self._reduce_limit(successes_since_sent // 2, probe_interval=_MAX_PROBE_INTERVAL)
        return was_queued

    def _reduce_limit(self, limit: int, probe_interval: int) -> None:
        self._probe_interval = min(max(self._probe_interval, probe_interval), _MAX_PROBE_INTERVAL)
        self.limit = max(1, min(self.limit, limit))
        self._reduced_at_serial, self._successes_since_change = self._sent_count, 0

    def _pause_sending(self, retry_after: float | None) -> None:
        """Pause all calls, then admit a single one to test whether the rate limit has reset."""
        if not self._pause_count:
            self._limit_after_pause = self.limit
        self._pause_count += 1
        default_pause_s = min(0.125 * 2 ** min(self._pause_count, 10), _MAX_DEFAULT_PAUSE_S)
        self._next_send_at = max(self._next_send_at, _get_loop_time() + (retry_after or default_pause_s))
        self._paused_at_serial = self._reduced_at_serial = self._sent_count
        self.limit = self._probe_interval = 1

    def _detect_queueing(self, cohort: _Cohort) -> None:
        latency = median(cohort.latencies)
        reduction, self._pending_reduction = self._pending_reduction, None
        if reduction and latency > 0.8 * reduction[1]:
            # Lower concurrency did not reduce latency, so these calls are inherently slower.
            self.limit, self._baseline_latency, self._probe_interval = reduction[0], latency, 1
        elif self._baseline_latency is None or cohort.in_flight_count == 1:
            self._baseline_latency = latency
        elif latency > _QUEUED_FACTOR * self._baseline_latency + _QUEUED_MARGIN_S:
            self._pending_reduction = (self.limit, latency)
            self._reduce_limit(cohort.in_flight_count // 2, probe_interval=_MAX_PROBE_INTERVAL // 2)

    def _admit_waiters(self) -> None:
        while (
            (waiters := self._retry_waiters or self._new_waiters)
            and self.in_flight_count < self.limit
            and self._timer is None
        ):
            if waiters[0].done():
                waiters.popleft()
                continue
            now = _get_loop_time()
            if self._next_send_at > now + 0.001:
                self._timer = asyncio.get_running_loop().call_at(self._next_send_at, self._on_timer)
                return
            self._sent_count += 1
            self.in_flight_count += 1
            self._pacer.record_send(self._sent_count)
            self._next_send_at = max(now, self._next_send_at) + (
                self._pacer.interval_s if self._success_count else _INITIAL_INTERVAL_S
            )
            if self._sent_count - self._cohort.first_serial >= _COHORT_SIZE:
                self._cohort = _Cohort(self._sent_count, self.in_flight_count)
            waiters.popleft().set_result(
                Permit(self._sent_count, now, self.in_flight_count, self._success_count, self._cohort)
            )

    def _on_timer(self) -> None:
        self._timer = None
        self._admit_waiters()


def _get_loop_time() -> float:
    return asyncio.get_running_loop().time()

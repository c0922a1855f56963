"""Live calls, one HTTP request per attempt, with retries, backoff and timeouts."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from promptreg_nb.errors import EndpointError
from promptreg_nb.llm.budget import BudgetTracker, Reservation
from promptreg_nb.llm.cache.keys import Call
from promptreg_nb.llm.protocols.base import Completion, ResponseOptions
from promptreg_nb.llm.protocols.errors import ApiError, ErrorKind, HttpResponse
from promptreg_nb.llm.seeds import is_first_sample
from promptreg_nb.llm.transport.concurrency import Permit
from promptreg_nb.llm.transport.endpoint import (
    MAX_FAILED_ATTEMPTS,
    Endpoint,
    ResponseCallback,
    compute_backoff,
    format_refusal_error,
)
from promptreg_nb.llm.transport.event_loop import run_concurrently
from promptreg_nb.llm.transport.replay_detection import NO_CACHE_HEADERS, CacheBypass, list_cache_bypasses
from promptreg_nb.llm.transport.size_limit import MAX_LOGPROBS_RESPONSE_BYTES, MAX_RESPONSE_BYTES
from promptreg_nb.llm.transport.truncation import build_probe_request, format_truncation_error, may_be_truncated
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.progress import Progress

# A model that has never returned a valid response gets one attempt fewer.
_MAX_INVALID_RESPONSES = 5
_MAX_CONNECT_ATTEMPTS = 3
# After this many consecutive failed calls, the remaining calls are not sent.
MAX_CONSECUTIVE_FAILURES = 100
# Longer than any per-minute rate limit lasts.
_MAX_RATE_LIMIT_WAIT_S = 130
# How long an aborting run waits for calls in flight, which are billed regardless.
_GRACE_S = 3.0

# The final response of a call, or the seconds to wait before its next attempt.
type _AttemptResult = ModelResponse | float


@dataclass(slots=True)
class _RetryState:
    options: ResponseOptions
    # The remainder of the call's timeout. Time spent waiting for a permit is not deducted.
    remaining_s: float
    attempt_count: int = 0
    error_count: int = 0
    rate_limit_count: int = 0
    invalid_count: int = 0
    was_requeued: bool = False
    last_error: str = "no response"
    cache_bypass: CacheBypass | None = None
    # Why the latest response counted as replayed, and the bypasses that are left to try since the first one did.
    replay_evidence: str | None = None
    untried_bypasses: list[CacheBypass] = field(default_factory=list)
    # A completion whose prompt may have been truncated. While it is set, attempts send the probe.
    unverified: Completion | None = None


@dataclass(slots=True)
class AbortState:
    """Shared by one task's calls at every endpoint. Once `error` is set, no more calls are sent."""

    error: EndpointError | None = None
    in_flight_count: int = 0

    async def abort_and_drain(self, error: EndpointError) -> EndpointError:
        """Record `error`, wait briefly for the calls in flight, and return the first recorded error."""
        first_error = self.error = self.error or error
        deadline = time.monotonic() + _GRACE_S
        while self.in_flight_count and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        # Every worker raises this object, and each would extend its traceback.
        return first_error.with_traceback(None)


class RetryingSender:
    """Sends one task's calls to one endpoint. Failure counts are per task, so other tasks do not affect them."""

    def __init__(
        self,
        endpoint: Endpoint,
        on_response: ResponseCallback,
        abort_state: AbortState,
        budget: BudgetTracker,
        progress: Progress,
    ) -> None:
        self._endpoint, self._limiter, self._redacted_url = endpoint, endpoint.limiter, endpoint.config.redacted_url
        self._on_response, self._abort_state, self._budget, self._progress = on_response, abort_state, budget, progress
        self._consecutive_failures, self._last_failure = 0, ""
        self._rate_limited_since: float | None = None
        self._next_log_at = 0.0
        self._limiter.reset_latency_baseline()

    async def send_calls(self, calls: Sequence[Call]) -> None:
        """Send `calls`, and pass each final response to `on_response`."""
        pending = iter(calls)
        # More workers than permits, so that calls in backoff leave no permit unused.
        worker_count = min(len(calls), 2 * self._limiter.max_concurrency + 32)
        await run_concurrently(self._run_worker(pending) for _ in range(worker_count))

    async def _run_worker(self, pending: Iterator[Call]) -> None:
        try:
            for call in pending:
                self._on_response(call, await self._send_with_retries(call))
        except EndpointError as error:
            raise await self._abort_state.abort_and_drain(error) from None

    async def _send_with_retries(self, call: Call) -> ModelResponse:
        state = _RetryState(ResponseOptions().restrict_to(call.request), call.request.settings.timeout)
        while self._consecutive_failures < MAX_CONSECUTIVE_FAILURES:
            reservation = await self._budget.reserve_budget(call.request)
            if reservation is None:
                return ModelResponse(error=self._budget.record_exhaustion(call.request))
            try:
                result = await self._run_attempt(call, state, reservation)
            finally:
                self._budget.release_reservation(reservation)
            if isinstance(result, ModelResponse):
                return result
            state.remaining_s -= result
            if state.remaining_s <= 0:
                return self._record_failure(_format_timeout_error(call, state))
            await asyncio.sleep(result)
        return self._skip_call()

    async def _run_attempt(self, call: Call, state: _RetryState, reservation: Reservation) -> _AttemptResult:
        permit = await self._limiter.acquire_permit(is_retry=state.attempt_count > 0)
        self._abort_state.in_flight_count += 1
        try:
            if self._abort_state.error:
                raise self._abort_state.error
            if self._consecutive_failures >= MAX_CONSECUTIVE_FAILURES:
                return self._skip_call()
            sent_at = time.monotonic()
            reservation.may_be_billed = True
            try:
                response = await self._post_request(call, state, sent_at)
            except TimeoutError:
                if self._limiter.record_timeout(permit) and not state.was_requeued:
                    state.remaining_s, state.was_requeued = call.request.settings.timeout, True
                    return 0.0
                return self._record_failure(_format_timeout_error(call, state))
            if isinstance(response, ApiError):
                result: Completion | ApiError = response
            else:
                result = self._endpoint.parse_response(call, response, state.options)
            if isinstance(result, ApiError):
                reservation.may_be_billed = result.may_be_billed
                return self._handle_error(call, state, permit, result)
            self._limiter.record_success(permit)
            self._rate_limited_since, self._endpoint.has_completed_call = None, True
            result.response.latency_s = round(time.monotonic() - sent_at, 4)
            self._budget.charge_completion(reservation, result)
            if isinstance(response, HttpResponse) and self._detect_replay(call, state, result, response):
                return self._try_next_bypass(state)
            return self._check_truncation(call, state, result, sent_at)
        except EndpointError as error:
            # Set before the permit is released, so that no other call is sent with it.
            self._abort_state.error = self._abort_state.error or error
            raise
        finally:
            self._abort_state.in_flight_count -= 1
            self._limiter.release_permit()

    async def _post_request(self, call: Call, state: _RetryState, sent_at: float) -> HttpResponse | ApiError:
        request, endpoint = call.request, self._endpoint
        if state.attempt_count:
            self._budget.get_usage(request.role).retries += 1
        else:
            state.options = endpoint.get_capabilities(call).options.restrict_to(request)
            state.cache_bypass = None if is_first_sample(request) else endpoint.cache_bypass
        state.attempt_count += 1
        protocol, sent_request = endpoint.protocol, build_probe_request(request) if state.unverified else request
        body, headers = protocol.build_request(sent_request, state.options, state.invalid_count), None
        assemble_stream = None
        if request.settings.stream:
            body, assemble_stream = protocol.build_stream_request(body), protocol.assemble_stream
        if state.cache_bypass:
            body, headers = body | state.cache_bypass.build_params(), NO_CACHE_HEADERS
        has_logprobs = state.options.logprobs or request.settings.request_params.get("logprobs")
        max_bytes = MAX_LOGPROBS_RESPONSE_BYTES if has_logprobs else MAX_RESPONSE_BYTES
        async with asyncio.timeout(state.remaining_s):
            response = await endpoint.http_client.post_json(protocol.path, body, headers, max_bytes, assemble_stream)
        state.remaining_s -= time.monotonic() - sent_at
        endpoint.was_reached |= isinstance(response, HttpResponse)
        return response

    def _detect_replay(self, call: Call, state: _RetryState, completion: Completion, response: HttpResponse) -> bool:
        """Return whether a gateway replayed `response` from its cache, and update the bypass state."""
        if not completion.is_metered:
            return False
        evidence = self._endpoint.replay_detector.detect_replay(call, completion.identity, response.headers)
        if evidence and not state.replay_evidence:
            state.untried_bypasses = list_cache_bypasses(response.headers)
        elif not evidence and state.replay_evidence:
            self._endpoint.cache_bypass = state.cache_bypass
        state.replay_evidence = evidence
        return evidence is not None

    def _try_next_bypass(self, state: _RetryState) -> _AttemptResult:
        if state.untried_bypasses:
            state.cache_bypass = state.untried_bypasses.pop(0)
            return 0.0
        url = self._redacted_url
        self._budget.add_note(
            translate_lazy(t"{url} replays cached responses, and did not honour requests to bypass its cache.")
        )
        return self._record_failure(
            f"{url} replays cached responses ({state.replay_evidence}), which are not independent samples. "
            "Turn off response caching at the gateway for this key or route"
        )

    def _check_truncation(
        self, call: Call, state: _RetryState, completion: Completion, sent_at: float
    ) -> _AttemptResult:
        """Handle `completion` unless the server truncated its prompt. A suspicious token count starts a probe."""
        input_tokens, truncation_sizes = completion.response.input_tokens, self._endpoint.truncation_sizes
        size_key = (call.prefix.model_key, input_tokens)
        original, state.unverified = state.unverified, None
        if original and original.response.input_tokens != input_tokens:
            return self._handle_completion(call, state, original, sent_at)
        if original or size_key in truncation_sizes:
            truncation_sizes.add(size_key)
            return ModelResponse(error=format_truncation_error(call.request, input_tokens))
        if may_be_truncated(call.request, input_tokens):
            state.unverified, state.remaining_s = completion, call.request.settings.timeout
            return 0.0
        return self._handle_completion(call, state, completion, sent_at)

    def _handle_completion(
        self, call: Call, state: _RetryState, completion: Completion, sent_at: float
    ) -> _AttemptResult:
        validation_error = self._endpoint.save_and_validate(call, completion, state.options, sent_at)
        if validation_error is None:
            self._consecutive_failures = 0
            return completion.response
        if completion.response.is_refusal:
            return ModelResponse(error=format_refusal_error(call, completion.response))
        capabilities, role = self._endpoint.get_capabilities(call), call.request.role
        state.invalid_count += 1
        state.last_error = f"the {role}'s response was invalid: {validation_error}"
        if state.invalid_count >= _MAX_INVALID_RESPONSES - (not capabilities.is_verified):
            return self._record_failure(
                f"no valid response from the {role} in {state.invalid_count} attempts: {validation_error}"
            )
        if completion.response.finish_reason != "length":
            downgraded = capabilities.downgrade_after_invalid(state.options, state.invalid_count)
            state.options = downgraded.restrict_to(call.request)
        return 0.0

    def _handle_error(self, call: Call, state: _RetryState, permit: Permit, error: ApiError) -> _AttemptResult:
        state.last_error = error.message
        if state.cache_bypass and not error.may_be_billed and error.kind in (ErrorKind.REJECTED, ErrorKind.FATAL):
            # The server may have rejected the parameter that the bypass added.
            if state.replay_evidence:
                return self._try_next_bypass(state)
            state.cache_bypass = None
            return 0.0
        match error.kind:
            case ErrorKind.RESPONSE_TOO_LARGE:
                return self._record_failure(f"{error.message}. Set a token limit in {call.request.role}.params")
            case ErrorKind.FATAL:
                raise error.to_exception()
            case ErrorKind.REQUEST_TOO_LONG | ErrorKind.CONTENT_FILTERED:
                return ModelResponse(error=error.message)
            case ErrorKind.FORMAT_UNSUPPORTED | ErrorKind.LOGPROBS_UNSUPPORTED | ErrorKind.REJECTED:
                downgraded = self._endpoint.get_capabilities(call).downgrade_after_rejection(state.options, error.kind)
                if downgraded is None:
                    return self._record_failure(error.message)
                state.options = downgraded.restrict_to(call.request)
                return 0.0
            case ErrorKind.RATE_LIMITED:
                self._handle_rate_limit(call, permit, error)
                state.rate_limit_count += 1
                # Backoff still grows, in case the server's Retry-After is repeatedly too short.
                return max(error.retry_after or 0.0, compute_backoff(state.rate_limit_count))
            case _:
                return self._handle_transient_error(state, permit, error)

    def _handle_transient_error(self, state: _RetryState, permit: Permit, error: ApiError) -> _AttemptResult:
        url = self._redacted_url
        state.error_count += 1
        if error.kind is ErrorKind.OVERLOADED:
            self._limiter.record_rejection(permit, error.retry_after, may_pause=False)
        max_connect_attempts = MAX_FAILED_ATTEMPTS if self._endpoint.was_reached else _MAX_CONNECT_ATTEMPTS
        if error.kind is ErrorKind.UNREACHABLE and state.error_count >= max_connect_attempts:
            raise EndpointError(f"{url} can't be reached ({error.message}). Check base_url, and that the server is up.")
        if state.error_count >= MAX_FAILED_ATTEMPTS:
            if error.is_web_page and not self._endpoint.has_completed_call:
                raise EndpointError(f"{url} returns a web page, not JSON. Check base_url, which usually ends in /v1.")
            return self._record_failure(f"failed after {state.error_count} attempts: {error.message}")
        return max(error.retry_after or 0.0, compute_backoff(state.error_count))

    def _handle_rate_limit(self, call: Call, permit: Permit, error: ApiError) -> None:
        now, delay = time.monotonic(), error.retry_after or 0.0
        self._rate_limited_since = self._rate_limited_since or now
        timeout = call.request.settings.timeout
        if delay >= timeout or now - self._rate_limited_since >= min(timeout, _MAX_RATE_LIMIT_WAIT_S):
            reason = f"requests a wait of {delay:,.0f} s" if delay >= timeout else "keeps rate-limiting calls"
            raise EndpointError(
                f"{self._redacted_url} {reason} ({error.message}). Run again later, or raise "
                f"{call.request.role}.timeout; the responses received so far are cached."
            )
        self._limiter.record_rejection(permit, error.retry_after)
        if max(delay, now - self._rate_limited_since) >= 5 and now >= self._next_log_at:
            self._next_log_at = now + 30
            self._progress.log_message(f"Waiting out the rate limit of {self._redacted_url}")

    def _record_failure(self, message: str) -> ModelResponse:
        self._consecutive_failures += 1
        self._last_failure = message
        return ModelResponse(error=message)

    def _skip_call(self) -> ModelResponse:
        count = MAX_CONSECUTIVE_FAILURES
        self._budget.add_note(
            translate_lazy(t"{count} calls in a row to {self._redacted_url} failed, so no more were sent.")
        )
        return ModelResponse(error=f"not sent after {count} calls in a row failed: {self._last_failure}")


def _format_timeout_error(call: Call, state: _RetryState) -> str:
    timeout, role = call.request.settings.timeout, call.request.role
    return f"timed out after {timeout:g} s ({state.last_error}). Raise {role}.timeout to wait longer"

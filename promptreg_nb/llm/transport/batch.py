"""Batch calls, at half price. Pending batches are recorded in the store, so that none is paid for twice."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from promptreg_nb.errors import EndpointError
from promptreg_nb.llm.budget import BudgetTracker, Reservation
from promptreg_nb.llm.cache.keys import Call
from promptreg_nb.llm.cache.store import ResponseStore
from promptreg_nb.llm.protocols.base import ResponseFormat, ResponseOptions
from promptreg_nb.llm.protocols.errors import ApiError, ErrorKind, HttpResponse
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.transport.batch_api import BatchApi
from promptreg_nb.llm.transport.endpoint import Endpoint, ResponseCallback, format_refusal_error
from promptreg_nb.llm.transport.size_limit import MAX_RESPONSE_BYTES, build_size_error
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.progress import Progress

MAX_BATCH_ROWS = 50_000
MAX_BATCH_BYTES = 200_000_000
_MAX_ATTEMPTS = 4
_TERMINAL_STATUSES = ("completed", "failed", "expired", "cancelled")
_INITIAL_POLL_INTERVAL_S, _MAX_POLL_INTERVAL_S = 0.05, 30.0
_NON_RETRYABLE_KINDS = (
    ErrorKind.REQUEST_TOO_LONG,
    ErrorKind.CONTENT_FILTERED,
    ErrorKind.REJECTED,
    ErrorKind.RESPONSE_TOO_LARGE,
)


@dataclass(slots=True)
class _PendingRow:
    call: Call
    options: ResponseOptions
    reservation: Reservation
    attempt_count: int = 0
    invalid_count: int = 0


@dataclass
class _BatchRecord:
    """The stored record of a pending batch. Its field names are the JSON keys."""

    file_id: str
    # The format and logprobs that each call was sent with, by cache key, until its result is collected.
    rows: dict[str, tuple[int, bool]]
    id: str | None = None


class BatchSender:
    """Sends one task's calls to one model through the Batch API."""

    def __init__(
        self,
        endpoint: Endpoint,
        calls: Sequence[Call],
        on_response: ResponseCallback,
        *,
        budget: BudgetTracker,
        store: ResponseStore,
        progress: Progress,
    ) -> None:
        self._endpoint, self._on_response = endpoint, on_response
        self._budget, self._store, self._progress = budget, store, progress
        self._api = BatchApi(endpoint, calls[0].request)
        self._metadata_kind = f"batch of {calls[0].prefix.model_key}"
        self._capabilities = endpoint.get_capabilities(calls[0])
        self._pending = {
            call.key: _PendingRow(call, self._capabilities.options.restrict_to(call.request), Reservation(call.request))
            for call in calls
        }
        # Set once the account's queue limit has been exceeded. Batches of this size are then sent one at a time.
        self._max_queued_rows: int | None = None

    async def send_calls(self) -> None:
        """Submit batches until `on_response` has received a final response for every call."""
        await self.resume_batches(wait=True)
        while self._pending:
            rows = await self._reserve_rows()
            if not rows:
                for key, row in list(self._pending.items()):
                    self._finish_row(key, ModelResponse(error=self._budget.record_exhaustion(row.call.request)))
            try:
                batches = [await self._submit_batch(part, content) for part, content in self._split_into_files(rows)]
                for batch in batches:
                    state = await self._wait_for_batch(batch)
                    self._handle_batch_errors(batch, state, await self._collect_results(batch, state))
            finally:
                for row in rows:
                    self._budget.release_reservation(row.reservation)

    async def resume_batches(self, *, wait: bool) -> list[Call]:
        """Collect the results of earlier runs' batches, and return the calls that still have no response.

        Unfinished batches are awaited if `wait` is true, and skipped otherwise.
        """
        for record in self._store.get_metadata(self._metadata_kind).values():
            batch = _BatchRecord(**record)
            if self._pending.keys().isdisjoint(batch.rows):
                continue
            batch.id = batch.id or await self._api.find_batch_id(batch.file_id)
            state = await self._api.get_batch(batch.id) if batch.id else None
            if state is None:
                self._store.delete_metadata(self._metadata_kind, batch.file_id)
            elif wait or state.get("status") in _TERMINAL_STATUSES:
                self._progress.log_message(f"Picking up the batch {batch.id}")
                # The cause of that run's errors may have been fixed since, so they are ignored.
                await self._collect_results(batch, await self._wait_for_batch(batch))
            else:
                self._budget.add_note(
                    translate_lazy(
                        t"The batch {batch.id} was still under way, so its calls were made live as well. "
                        t"--batch waits for a batch."
                    )
                )
        return [row.call for row in self._pending.values()]

    async def _reserve_rows(self) -> list[_PendingRow]:
        """Reserve budget for as many pending rows as it covers, and return them."""
        rows: list[_PendingRow] = []
        for row in list(self._pending.values())[: self._max_queued_rows]:
            if rows:
                reservation = self._budget.try_reserve_budget(row.call.request, use_batch=True)
            else:
                # With nothing to send yet, wait for another model's batch to release its reservations.
                reservation = await self._budget.reserve_budget(row.call.request, use_batch=True)
            if reservation is not None:
                row.reservation = reservation
                rows.append(row)
        return rows

    def _split_into_files(self, rows: Sequence[_PendingRow]) -> Iterator[tuple[list[_PendingRow], bytes]]:
        """Yield groups of `rows` within the Batch API's limits, each with its JSONL content."""
        part: list[_PendingRow] = []
        content = bytearray()
        for row in rows:
            body = self._endpoint.protocol.build_request(row.call.request, row.options, row.invalid_count)
            line = self._api.encode_row(row.call.key, body)
            if part and (len(part) == MAX_BATCH_ROWS or len(content) + len(line) > MAX_BATCH_BYTES):
                yield part, bytes(content)
                part, content = [], bytearray()
            part.append(row)
            content += line
        if part:
            yield part, bytes(content)

    async def _submit_batch(self, rows: Sequence[_PendingRow], content: bytes) -> _BatchRecord:
        options_by_key = {row.call.key: (int(row.options.format), row.options.logprobs) for row in rows}
        batch = _BatchRecord(await self._api.upload_file(content), options_by_key)
        # Saved before creation: if the process is killed in between, the next run finds the batch by its file id.
        self._save_record(batch)
        for row in rows:
            row.reservation.may_be_billed = True
        batch.id = await self._api.create_batch(batch.file_id)
        self._save_record(batch)
        self._progress.log_message(
            f"Sent {len(rows):,} calls as the batch {batch.id}, which may take up to 24 hours. "
            "It is safe to stop: the next run picks it up."
        )
        return batch

    async def _wait_for_batch(self, batch: _BatchRecord) -> dict[str, Any]:
        interval_s, reported_count = _INITIAL_POLL_INTERVAL_S, 0
        while (state := await self._api.get_batch(batch.id or "")) and state.get("status") not in _TERMINAL_STATUSES:
            counts = state.get("request_counts") or {}
            done_count = (counts.get("completed") or 0) + (counts.get("failed") or 0)
            if done_count != reported_count:
                reported_count = done_count
                self._progress.report_step(f"Batch {batch.id}", done_count, counts.get("total") or len(batch.rows))
            await asyncio.sleep(interval_s)
            interval_s = min(interval_s * 1.5, _MAX_POLL_INTERVAL_S)
        return state or {"status": "missing"}

    async def _collect_results(self, batch: _BatchRecord, state: dict[str, Any]) -> dict[str, ApiError]:
        """Cache the responses of the finished `batch`, and return the errors of its other calls by key."""
        requested_keys = self._pending.keys() & batch.rows.keys()
        if state["status"] == "failed":
            for key in requested_keys:
                self._pending[key].reservation.may_be_billed = False
            self._store.delete_metadata(self._metadata_kind, batch.file_id)
            return {}
        errors: dict[str, ApiError] = {}
        for file_id in filter(None, (state.get("output_file_id"), state.get("error_file_id"))):
            for key, response in await self._api.download_results(file_id):
                if key in requested_keys and key in batch.rows:
                    response_format, logprobs = batch.rows.pop(key)
                    self._pending[key].options = ResponseOptions(ResponseFormat(response_format), logprobs)
                    if error := self._process_result(self._pending[key], response):
                        errors[key] = error
                    # Yields to the event loop, so that a long file can be interrupted.
                    await asyncio.sleep(0)
        for key in requested_keys & batch.rows.keys():
            del batch.rows[key]
            message = f"the batch {batch.id} is {state['status']}, with no result for this call"
            errors[key] = ApiError(ErrorKind.TRANSIENT, message)
        # Rows that this run did not request remain in the record for a later run.
        self._save_record(batch)
        return errors

    def _process_result(self, row: _PendingRow, http_response: HttpResponse) -> ApiError | None:
        """Charge and cache the result of `row`. Finish the row if the result is valid, and return its error if not."""
        result = self._endpoint.parse_response(row.call, http_response, row.options)
        if isinstance(result, ApiError):
            row.reservation.may_be_billed &= result.may_be_billed
            return result
        self._budget.charge_completion(row.reservation, result, use_batch=True)
        output = [result.response.text, [tool_call.arguments for tool_call in result.response.tool_calls]]
        if len(to_compact_json(output).encode()) > MAX_RESPONSE_BYTES:
            return build_size_error(MAX_RESPONSE_BYTES)
        # Rows run in an unknown order, so none is evidence that a replaced model has reappeared.
        validation_error = self._endpoint.save_and_validate(row.call, result, row.options, sent_at=float("-inf"))
        if validation_error is None:
            self._finish_row(row.call.key, result.response)
            return None
        if result.response.is_refusal:
            return ApiError(ErrorKind.CONTENT_FILTERED, format_refusal_error(row.call, result.response))
        row.invalid_count += 1
        downgraded = self._capabilities.downgrade_after_invalid(row.options, row.invalid_count)
        row.options = downgraded.restrict_to(row.call.request)
        return ApiError(ErrorKind.TRANSIENT, validation_error)

    def _handle_batch_errors(self, batch: _BatchRecord, state: dict[str, Any], errors: dict[str, ApiError]) -> None:
        if state["status"] == "failed":
            self._handle_rejected_batch(batch, state)
        if state["status"] == "cancelled" and errors:
            raise EndpointError(
                f"The batch {batch.id} was cancelled. Its responses are cached; run again for the remaining calls."
            )
        for key, error in errors.items():
            self._handle_row_error(self._pending[key], error)

    def _handle_row_error(self, row: _PendingRow, error: ApiError) -> None:
        if error.kind is ErrorKind.FATAL:
            raise error.to_exception()
        row.attempt_count += 1
        downgraded = self._capabilities.downgrade_after_rejection(row.options, error.kind)
        if downgraded is None and error.kind in _NON_RETRYABLE_KINDS:
            self._finish_row(row.call.key, ModelResponse(error=error.message))
        elif row.attempt_count >= _MAX_ATTEMPTS:
            message = f"no valid response in {row.attempt_count} batches: {error.message}"
            self._finish_row(row.call.key, ModelResponse(error=message))
        else:
            row.options = downgraded.restrict_to(row.call.request) if downgraded else row.options
            self._budget.get_usage(row.call.request.role).retries += 1

    def _handle_rejected_batch(self, batch: _BatchRecord, state: dict[str, Any]) -> None:
        """Halve the batch size if the account's queue is full, else raise EndpointError. No row of `batch` ran."""
        error = ((state.get("errors") or {}).get("data") or [{}])[0]
        if error.get("code") == "token_limit_exceeded" and len(batch.rows) > 1:
            self._max_queued_rows = min(len(batch.rows) // 2, self._max_queued_rows or MAX_BATCH_ROWS)
            return
        reason = self._endpoint.config.redact_secrets(str(error.get("message") or "no reason was reported."))
        raise EndpointError(f"The batch {batch.id} was rejected: {reason} Fix the cause, or run without --batch.")

    def _finish_row(self, key: str, response: ModelResponse) -> None:
        self._on_response(self._pending.pop(key).call, response)

    def _save_record(self, batch: _BatchRecord) -> None:
        if batch.rows:
            self._store.set_metadata(self._metadata_kind, batch.file_id, vars(batch))
        else:
            self._store.delete_metadata(self._metadata_kind, batch.file_id)

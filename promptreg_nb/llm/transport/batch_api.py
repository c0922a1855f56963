"""A client for OpenAI's Batch API: upload an input file, create a batch, poll it, and download its results."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import quote

from promptreg_nb.errors import EndpointError
from promptreg_nb.llm.protocols.base import ResponseFormat, ResponseOptions
from promptreg_nb.llm.protocols.errors import ApiError, ErrorKind, HttpResponse
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.transport.endpoint import MAX_FAILED_ATTEMPTS, Endpoint, compute_backoff
from promptreg_nb.llm.types import ModelRequest

_TRANSFER_TIMEOUT_S = 1800
_RETRYABLE_KINDS = (ErrorKind.TRANSIENT, ErrorKind.OVERLOADED, ErrorKind.RATE_LIMITED, ErrorKind.UNREACHABLE)


class BatchApi:
    """Each method retries transient errors, and raises EndpointError if they persist."""

    def __init__(self, endpoint: Endpoint, example_request: ModelRequest) -> None:
        self._http_client, self._config = endpoint.http_client, endpoint.config
        # Supplies the model and the role for error messages.
        self._example_request = example_request
        self._protocol = endpoint.protocol
        self._chat_path = f"/v1{endpoint.protocol.path}"

    def encode_row(self, key: str, body: dict[str, Any]) -> bytes:
        """Return the input file line that sends the request `body` under the id `key`."""
        row = {"custom_id": key, "method": "POST", "url": self._chat_path, "body": body}
        return (to_compact_json(row) + "\n").encode()

    async def upload_file(self, content: bytes) -> str:
        """Upload the JSONL `content`, and return its file id."""
        file = await self._send_with_retries(
            partial(self._http_client.upload_file, "/files", {"purpose": "batch"}, "calls.jsonl", content)
        )
        file_id, attempt_count = self._require_id(file), 0
        deadline = time.monotonic() + _TRANSFER_TIMEOUT_S
        # Azure validates a file after its upload, and refuses a batch until that has finished.
        while file and file.get("status") in ("pending", "running") and time.monotonic() < deadline:
            attempt_count += 1
            await asyncio.sleep(compute_backoff(attempt_count))
            file = await self._send_with_retries(partial(self._http_client.get_resource, f"/files/{quote(file_id)}"))
        if file and file.get("status") in ("pending", "running", "error"):
            reason = self._config.redact_secrets(str(file.get("status_details") or f'its status is "{file["status"]}"'))
            raise EndpointError(
                f"{self._config.redacted_url} did not accept the batch file {file_id} ({reason}). Run without --batch."
            )
        return file_id

    async def create_batch(self, file_id: str) -> str:
        """Create exactly one batch from the input file `file_id`, and return its id."""
        was_attempted = False

        async def create_once() -> HttpResponse | ApiError:
            nonlocal was_attempted
            # The response may have been lost after the batch was created, and a duplicate would be billed too.
            if was_attempted and (batch_id := await self.find_batch_id(file_id)):
                return HttpResponse(200, {"id": batch_id}, {})
            was_attempted = True
            body = {"input_file_id": file_id, "endpoint": self._chat_path, "completion_window": "24h"}
            return await self._http_client.post_json("/batches", body)

        return self._require_id(await self._send_with_retries(create_once))

    async def find_batch_id(self, file_id: str) -> str | None:
        """Return the id of the batch that was created from `file_id`, or None."""
        cursor = ""
        while page := await self._send_with_retries(
            partial(self._http_client.get_resource, f"/batches?limit=100{cursor}")
        ):
            batches = page.get("data") or []
            for batch in batches:
                if batch.get("input_file_id") == file_id:
                    return self._require_id(batch)
            if not (batches and page.get("has_more")):
                break
            cursor = f"&after={quote(self._require_id(batches[-1]))}"
        return None

    async def get_batch(self, batch_id: str) -> dict[str, Any] | None:
        """Return the batch object, or None if the server no longer has `batch_id`."""
        batch: dict[str, Any] | None = await self._send_with_retries(
            partial(self._http_client.get_resource, f"/batches/{quote(batch_id)}")
        )
        return batch

    async def download_results(self, file_id: str) -> Iterator[tuple[str, HttpResponse]]:
        """Return the key and the response of each row in the result file `file_id`."""
        path = f"/files/{quote(file_id)}/content"
        return _parse_result_rows(
            await self._send_with_retries(partial(self._http_client.get_resource, path, as_text=True), str) or ""
        )

    async def _send_with_retries(
        self, send_request: Callable[[], Awaitable[HttpResponse | ApiError]], body_type: type = dict
    ) -> Any:
        """Return the response body, which is of `body_type`, or None for HTTP 404 and 405."""
        for attempt_count in range(1, MAX_FAILED_ATTEMPTS + 1):
            try:
                async with asyncio.timeout(_TRANSFER_TIMEOUT_S):
                    response = await send_request()
            except TimeoutError:
                response = ApiError(ErrorKind.TRANSIENT, "timed out")
            if isinstance(response, ApiError):
                api_error = response
            elif response.status in (404, 405):
                return None
            elif response.status == 200 and isinstance(response.body, body_type):
                return response.body
            else:
                api_error = self._protocol.classify_error(
                    response, self._config, self._example_request, ResponseOptions(ResponseFormat.TEXT, logprobs=False)
                )
            if api_error.kind not in _RETRYABLE_KINDS or attempt_count == MAX_FAILED_ATTEMPTS:
                break
            await asyncio.sleep(min(api_error.retry_after or compute_backoff(attempt_count), 60))
        raise EndpointError(
            f"The Batch API at {self._config.redacted_url} failed: {api_error.message.rstrip('.')}. "
            "Running again resumes any batch that is in progress."
        )

    def _require_id(self, resource: dict[str, Any] | None) -> str:
        if not resource or not resource.get("id"):
            raise EndpointError(f"{self._config.redacted_url} has no Batch API. Run without --batch.")
        return str(resource["id"])


def _parse_result_rows(text: str) -> Iterator[tuple[str, HttpResponse]]:
    # `splitlines` would also split at characters that a reply may contain, such as U+2028.
    for line in text.split("\n"):
        try:
            result = json.loads(line)
            # An expired row never ran. HTTP 409 classifies it as retryable and not billed.
            status = 409 if "batch_expired" in str(result.get("error")) else 500
            response = result.get("response") or {"status_code": status, "body": {"error": result["error"]}}
            yield str(result["custom_id"]), HttpResponse(int(response["status_code"]), response["body"], {})
        except ValueError, LookupError, TypeError, AttributeError:
            # The call of a malformed row has no result, and is sent again.
            continue

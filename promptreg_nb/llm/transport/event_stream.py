"""Conversion of a streamed response into the body of an unstreamed one."""

import json
from collections.abc import Callable, Sequence
from typing import Any

lazy import httpx2

from promptreg_nb.llm.protocols.base import END_OF_STREAM
from promptreg_nb.llm.protocols.errors import ApiError, ErrorKind
from promptreg_nb.llm.protocols.parsing import MALFORMED_BODY_ERRORS
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.transport.size_limit import build_size_error

type StreamAssembler = Callable[[Sequence[Any]], dict[str, Any] | None]

# Each token comes in an event of its own, so a stream may exceed the size limit of its content by this factor.
STREAM_SIZE_FACTOR = 8


def join_event_stream(text: str, assemble: StreamAssembler, max_bytes: int) -> str | ApiError:
    """Return the JSON body that `assemble` builds from the server-sent events in `text`, or a retryable error."""
    # A server may ignore `stream`, or report an error as plain JSON or HTML. Its Content-Type is not reliable.
    if text.lstrip().startswith(("{", "[", "<")):
        body_text = text
    else:
        # The parser requires a response that has a request, which is never sent.
        request = httpx2.Request("POST", "/")
        response = httpx2.Response(200, headers={"Content-Type": "text/event-stream"}, text=text, request=request)
        payloads = (event.data.strip() for event in httpx2.EventSource(response, max_event_size=None))
        try:
            body = assemble([data if data == END_OF_STREAM else json.loads(data) for data in payloads if data])
        except (*MALFORMED_BODY_ERRORS, RecursionError):
            return ApiError(ErrorKind.TRANSIENT, "the stream contains an incomplete or malformed event")
        if body is None:
            return ApiError(ErrorKind.TRANSIENT, "the stream ended before its final event")
        body_text = to_compact_json(body)
    if len(body_text.encode()) > max_bytes:
        return build_size_error(max_bytes)
    return body_text

"""Protocol-independent HTTP responses and API errors."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from promptreg_nb.errors import EndpointError, ModelUnavailableError

_RETRY_DELAY = re.compile(r"(?:try again|retry) (?:in|after) (\d+(?:\.\d+)?) ?(ms|s)", re.IGNORECASE)


class ErrorKind(Enum):
    TRANSIENT = auto()  # retry
    OVERLOADED = auto()  # retry with less concurrency
    RATE_LIMITED = auto()
    UNREACHABLE = auto()
    FORMAT_UNSUPPORTED = auto()  # `ResponseOptions.format` was rejected
    LOGPROBS_UNSUPPORTED = auto()
    CONTENT_FILTERED = auto()
    REQUEST_TOO_LONG = auto()
    RESPONSE_TOO_LARGE = auto()
    REJECTED = auto()  # this call was rejected for an unrecognized reason
    FATAL = auto()  # no call can succeed


@dataclass(frozen=True, slots=True)
class ApiError:
    """A failed attempt. `message` is for display only: decisions use the other fields."""

    kind: ErrorKind
    message: str
    retry_after: float | None = None
    # False only if the request was certainly rejected before a model ran.
    may_be_billed: bool = True
    # The server returned HTML under a success status, as a website at a wrong `base_url` does.
    is_web_page: bool = False
    # The requested model, if the error is that the endpoint does not serve it.
    unavailable_model: str | None = None

    def to_exception(self) -> EndpointError:
        """Return the exception that stops the run, for an error of the kind FATAL."""
        if self.unavailable_model:
            return ModelUnavailableError(self.message, self.unavailable_model)
        return EndpointError(self.message)


@dataclass(frozen=True, slots=True)
class HttpResponse:
    status: int
    # Parsed JSON, or the text of a body that is not JSON.
    body: Any
    headers: Mapping[str, str]


def parse_retry_after(headers: Mapping[str, str], server_message: str) -> float | None:
    """Return the delay in seconds that `headers` or `server_message` requests, if any."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    if match := _RETRY_DELAY.search(server_message):
        return float(match[1]) / (1000 if match[2].lower() == "ms" else 1)
    return None

"""Limits on the size of a response body."""

from promptreg_nb.llm.protocols.errors import ApiError, ErrorKind

MAX_RESPONSE_BYTES = 4_000_000
# With logprobs, each token comes with its alternatives and their bytes.
MAX_LOGPROBS_RESPONSE_BYTES = 16_000_000
MAX_BATCH_FILE_BYTES = 1_000_000_000


def build_size_error(max_bytes: int) -> ApiError:
    """Return the error for a response that exceeds `max_bytes`."""
    message = f"the response exceeds the limit of {max_bytes / 1e6:,g} MB, so reading stopped"
    return ApiError(ErrorKind.RESPONSE_TOO_LARGE, message)

"""Redacts secrets from what the user's checks and plugins print, since a notebook saves that output."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from promptreg_nb.utils.redaction import redact_secrets

# The standard streams are global, and checks also run on the thread that prefetches judge calls.
_lock = threading.RLock()


class _RedactingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact_secrets(text))
        return len(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def redact_output() -> Iterator[None]:
    """Redact secrets from all that is written to `sys.stdout` and `sys.stderr` inside the block."""
    with _lock:
        stdout, stderr = _RedactingStream(sys.stdout), _RedactingStream(sys.stderr)
        with redirect_stdout(stdout), redirect_stderr(stderr):
            yield

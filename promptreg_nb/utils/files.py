"""Atomic file writes."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from promptreg_nb.utils.redaction import Redactor


def write_atomically(path: Path, content: str | bytes | Iterator[bytes], *, redact: bool = True) -> None:
    """Write `content` so that a reader sees the old file or the new one, never a part.

    Secrets are redacted from UTF-8 content, or from each chunk of an iterator.
    Pass `redact=False` to rewrite a file that the user wrote.
    """
    redactor = Redactor() if redact else None
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with temporary_path.open("wb") as file:
            for chunk in [content] if isinstance(content, str | bytes) else content:
                file.write(_encode_chunk(chunk, redactor))
        if path.exists():
            temporary_path.chmod(path.stat().st_mode)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _encode_chunk(chunk: str | bytes, redactor: Redactor | None) -> bytes:
    if redactor and redactor.secrets:
        with suppress(UnicodeDecodeError):
            chunk = redactor.redact_value(chunk if isinstance(chunk, str) else chunk.decode())
    return chunk.encode() if isinstance(chunk, str) else chunk

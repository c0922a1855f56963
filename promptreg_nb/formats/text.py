"""Reading and writing files as bytes or text, within the size limit."""

from pathlib import Path

from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.encodings import decode_bytes
from promptreg_nb.formats.limits import MAX_FILE_BYTES
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.paths import format_path


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, or raise InputError if it is unreadable or too large."""
    try:
        validate_file_size(path.stat().st_size, format_path(path))
        return path.read_bytes()
    except FileNotFoundError:
        sibling_names = [sibling.name for sibling in path.parent.iterdir()] if path.parent.is_dir() else []
        raise InputError(f"{format_path(path)}: no such file.{format_suggestion(path.name, sibling_names)}") from None
    except OSError as error:
        raise InputError(f"{format_path(path)}: can't be read: {error.strerror}.") from None


def validate_file_size(byte_count: int, source_name: str) -> None:
    """Raise InputError if `byte_count` exceeds `MAX_FILE_BYTES`."""
    if byte_count > MAX_FILE_BYTES:
        raise InputError(
            f"{source_name}: the size is {byte_count / 1024**2:,.0f} MB; "
            f"the limit is {MAX_FILE_BYTES >> 20} MB. Split it."
        )


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a Unicode file, or one in `encoding` (default: guessed). Lines end in "\\n"; there is no byte order mark."""
    return normalize_newlines(decode_bytes(read_bytes(path), format_path(path), encoding)[0])


def normalize_newlines(text: str) -> str:
    """Remove the byte order mark from `text`, and convert CRLF and CR to LF."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def write_file(path: Path, content: str | bytes, *, redact: bool = True) -> None:
    """Write `content` atomically to `path` or its symlink target. Raise InputError on failure."""
    try:
        write_atomically(path.resolve(), content, redact=redact)
    except OSError as error:
        hint = " Is it open in another program?" if isinstance(error, PermissionError) else ""
        raise InputError(f"{format_path(path)}: can't be written: {error.strerror}.{hint}") from None

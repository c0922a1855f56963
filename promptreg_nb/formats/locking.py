"""An interprocess lock for reading, modifying and rewriting a file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from promptreg_nb.errors import InputError
from promptreg_nb.utils.paths import format_path


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold the lock of `path`. It is reentrant within a thread."""
    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"), is_singleton=True)
    try:
        lock.acquire()
    except OSError as error:
        raise InputError(f"{format_path(path)}: can't be written: {error.strerror}.") from None
    try:
        yield
    finally:
        # Leave no file in the user's repository. filelock makes a waiter retry if its file was unlinked.
        if lock.lock_counter == 1:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()

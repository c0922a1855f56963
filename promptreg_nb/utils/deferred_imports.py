"""Makes some of a library's own imports lazy, so that the parts that promptreg never uses are not loaded."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The import mode is process-wide.
_mode_lock = threading.Lock()


@contextmanager
def defer_imports(*, importer: str, imported: str) -> Iterator[None]:
    """In the block, make each import lazy whose module names fully match the regexes `importer` and `imported`.

    A deferred module is still loaded on first use. Does nothing if the process has its own lazy import settings.
    """
    importer_pattern, imported_pattern = re.compile(importer), re.compile(imported)

    def is_deferred(importer_name: str | None, imported_name: str, _: object) -> bool:
        return bool(importer_pattern.fullmatch(importer_name or "") and imported_pattern.fullmatch(imported_name))

    # Not blocking: a thread that waited here while it holds a module's import lock could deadlock.
    if sys.get_lazy_imports() != "normal" or sys.get_lazy_imports_filter() or not _mode_lock.acquire(blocking=False):
        yield
        return
    try:
        sys.set_lazy_imports_filter(is_deferred)
        sys.set_lazy_imports("all")
        yield
    finally:
        sys.set_lazy_imports("normal")
        sys.set_lazy_imports_filter(None)
        _mode_lock.release()

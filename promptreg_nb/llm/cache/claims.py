"""Claims on cache keys, so that concurrent runs on one store send each call once.

A claim is a row in the store and a file lock beside it. The operating system releases the lock when its process
ends, however it ends, and a claim whose lock is free is void.
"""

import secrets
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

lazy import filelock

from promptreg_nb.errors import InputError
from promptreg_nb.llm.cache.store import ResponseStore

_METADATA_KIND = "claim"
_POLL_INTERVAL_S = 0.05


class CacheKeyClaims:
    """The keys that one run is about to pay for. Leaving the `with` block releases them."""

    def __init__(self, store: ResponseStore, *, use_batch: bool = False) -> None:
        self._store, self._use_batch = store, use_batch
        self._owner_id = secrets.token_hex(8)
        self._lock = self._create_lock(self._owner_id)
        self._claim_names: list[str] = []
        self._blocking_owner_ids: set[str] = set()

    def __enter__(self) -> Self:
        self._store.require_writable()
        with self._store.translate_errors():
            self._lock.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        # Rows that can't be deleted are void once the lock is free, and the next run deletes them.
        with suppress(InputError):
            for name in self._claim_names:
                self._store.delete_metadata(_METADATA_KIND, name)
        self._lock.release()
        self._delete_lock_file(self._owner_id)

    def acquire(self, keys: Iterable[str]) -> set[str]:
        """Claim those of `keys` that no other run holds, and return them."""
        available = set(keys)
        if not available:
            return available
        with self._store.open_transaction():
            for name, claim in self._store.get_metadata(_METADATA_KIND, exclude_prefix=self._owner_id).items():
                owner_id = name.partition("/")[0]
                if not self._is_alive(owner_id):
                    self._store.delete_metadata(_METADATA_KIND, name)
                # A live run does not wait for a batch, which may take 24 hours.
                elif (self._use_batch or not claim["batch"]) and not available.isdisjoint(claim["keys"]):
                    available.difference_update(claim["keys"])
                    self._blocking_owner_ids.add(owner_id)
            if available:
                self._claim_names.append(name := f"{self._owner_id}/{len(self._claim_names)}")
                self._store.set_metadata(_METADATA_KIND, name, {"batch": self._use_batch, "keys": list(available)})
        return available

    def wait_for_other_run(self, stop_event: threading.Event) -> None:
        """Block until a run that held a requested key releases it. Inside the `with` block it may deadlock."""
        while self._blocking_owner_ids and all(map(self._is_alive, self._blocking_owner_ids)):
            if stop_event.is_set():
                raise KeyboardInterrupt
            time.sleep(_POLL_INTERVAL_S)

    def _is_alive(self, owner_id: str) -> bool:
        with self._store.translate_errors():
            try:
                with self._create_lock(owner_id).acquire(blocking=False):
                    pass
            except filelock.Timeout:
                return True
        self._delete_lock_file(owner_id)
        return False

    def _create_lock(self, owner_id: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self._get_lock_path(owner_id), thread_local=False)

    def _delete_lock_file(self, owner_id: str) -> None:
        with suppress(OSError):
            self._get_lock_path(owner_id).unlink()

    def _get_lock_path(self, owner_id: str) -> Path:
        # Resolved, so that runs which reach the store through different symbolic links share their locks.
        return Path(f"{self._store.path.resolve()}.{owner_id}.lock")

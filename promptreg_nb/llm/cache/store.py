"""The SQLite store of paid responses. It is append-only, and each response is committed on arrival."""

import errno
import json
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from promptreg_nb.domain.sample import ToolCall
from promptreg_nb.errors import InputError
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.storage.versioning import require_supported_format
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.redaction import Redactor

_APPLICATION_ID = int.from_bytes(b"PReg")
# A store's format version is the number of migrations applied to it. Append new ones; never edit one.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        f"PRAGMA application_id = {_APPLICATION_ID}",
        """CREATE TABLE calls (
            id INTEGER PRIMARY KEY, key TEXT NOT NULL, created REAL NOT NULL, request TEXT NOT NULL,
            answer TEXT NOT NULL, model TEXT, input_tokens INTEGER, output_tokens INTEGER, cost REAL, latency_s REAL
        )""",
        "CREATE INDEX calls_by_key ON calls (key)",
        """CREATE TABLE facts (
            kind TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, name)
        )""",
    ),
)
_LOCK_TIMEOUT_S = 30
_KEYS_PER_QUERY = 500
# The fields of `ModelResponse` that are stored only if they are set.
_OPTIONAL_FIELDS = ("reasoning_tokens", "is_refusal", "tool_turn")


class ResponseStore:
    """Responses and metadata, safe to share between threads and processes. Reading never creates the file."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._redactor: Redactor | None = None

    def get_latest_responses(self, keys: Iterable[str]) -> dict[str, ModelResponse]:
        """Return the newest response for each of `keys` that has one."""
        return {key: responses[0] for key, responses in self.iter_response_history(keys)}

    def iter_response_history(self, keys: Iterable[str]) -> Iterator[tuple[str, list[ModelResponse]]]:
        """Yield each of `keys` that has responses, with all of them, newest first."""
        # Every series of writes follows a lookup, and the environment may have changed since the last.
        self._redactor = None
        requested_keys = list(keys) if self.path.exists() else []
        for start in range(0, len(requested_keys), _KEYS_PER_QUERY):
            chunk = requested_keys[start : start + _KEYS_PER_QUERY]
            history: dict[str, list[ModelResponse]] = {}
            with self._use_connection() as database:
                for key, *row in database.execute(
                    "SELECT key, answer, model, input_tokens, output_tokens, cost, latency_s FROM calls "
                    f"WHERE key IN ({','.join('?' * len(chunk))}) ORDER BY id DESC",
                    chunk,
                ):
                    history.setdefault(key, []).append(_decode_response(*row))
            yield from history.items()

    def require_writable(self) -> None:
        """Raise InputError if the store is not writable. Call this before paying for a response."""
        with self._use_connection() as database:
            database.execute("DELETE FROM facts WHERE 0")

    def add_response(self, key: str, response: ModelResponse, request: Mapping[str, Any] | None = None) -> None:
        """Append `response` under `key`. `request` is stored for inspection only."""
        tool_calls = [[call.name, call.arguments] for call in response.tool_calls]
        content: dict[str, object] = {
            "text": response.text,
            "tool_calls": tool_calls,
            "finish_reason": response.finish_reason,
        }
        if response.logprobs:
            content["logprobs"] = response.logprobs
        if response.context is not None:
            content["context"] = response.context
        content |= {name: value for name in _OPTIONAL_FIELDS if (value := getattr(response, name))}
        texts = (to_compact_json(request or {}), to_compact_json(content), response.model)
        metrics = (response.input_tokens, response.output_tokens, response.cost, response.latency_s)
        self._insert_row(
            "INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", key, time.time(), *texts, *metrics
        )

    def get_metadata(self, kind: str, *, exclude_prefix: str | None = None) -> dict[str, Any]:
        """Return the metadata entries of `kind` by name, omitting names that start with `exclude_prefix`."""
        if not self.path.exists():
            return {}
        with self._use_connection() as database:
            rows = database.execute("SELECT name, value FROM facts WHERE kind = ?", (kind,))
            return {
                name: json.loads(value)
                for name, value in rows
                if not (exclude_prefix and name.startswith(exclude_prefix))
            }

    def set_metadata(self, kind: str, name: str, value: object) -> None:
        self._insert_row("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", kind, name, to_compact_json(value))

    def add_metadata_if_absent(self, kind: str, name: str) -> bool:
        """Record `name`, and return whether it is new."""
        return self._insert_row("INSERT OR IGNORE INTO facts VALUES (?, ?, 'null')", kind, name) > 0

    def delete_metadata(self, kind: str, name: str) -> None:
        with self._use_connection() as database:
            database.execute("DELETE FROM facts WHERE kind = ? AND name = ?", (kind, name))

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Make the reads and writes in the block atomic with respect to other threads and processes."""
        with self._use_connection() as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise database and file errors as an InputError that names the store and the fix."""
        try:
            yield
        except (sqlite3.DatabaseError, OSError, json.JSONDecodeError) as error:
            raise InputError(self._format_error(error)) from None

    def _insert_row(self, statement: str, *values: object) -> int:
        """Redact `values`, insert them, and return the row count. This is the only path by which text is stored."""
        with self._use_connection() as database:
            redactor = self._redactor = self._redactor or Redactor()
            return database.execute(statement, redactor.redact_value(values)).rowcount

    @contextmanager
    def _use_connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self.translate_errors():
            if self._connection is None:
                self._connection = self._open_database()
            yield self._connection

    def _open_database(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_S, isolation_level=None, check_same_thread=False)
        try:
            if self._list_pending_migrations(database):
                _enable_write_ahead_log(database)
                database.execute("BEGIN IMMEDIATE")
                # Checked again under the lock, because another run may have migrated the store meanwhile.
                for migration in self._list_pending_migrations(database):
                    for statement in migration:
                        database.execute(statement)
                database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
                database.execute("COMMIT")
            # With a write-ahead log, a commit then survives a killed process without an fsync.
            database.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            database.close()
            raise
        return database

    def _list_pending_migrations(self, database: sqlite3.Connection) -> Sequence[tuple[str, ...]]:
        application_id, version, table_count = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application_id != _APPLICATION_ID and (table_count or version):
            raise InputError(f"{format_path(self.path)} is another program's database. Name another file with --store.")
        require_supported_format(
            f"The store {format_path(self.path)}", version, len(MIGRATIONS), "name another file with --store"
        )
        return MIGRATIONS[version:]

    def _format_error(self, error: Exception) -> str:
        store = f"The store {format_path(self.path)}"
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith("SQLITE_BUSY"):
            return f"{store} is locked by another program. Close that, or name another file with --store."
        if code == "SQLITE_FULL" or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return (
                f"{store} can't be written: the disk is full. Free some space and run again; stored calls are reused."
            )
        if isinstance(error, OSError) or code.startswith(("SQLITE_CANTOPEN", "SQLITE_READ", "SQLITE_IO")):
            return f"{store} can't be used ({error}). Check its permissions and the disk, or use --store."
        return (
            f"{store} is damaged ({error}), and was left as it is. Restore a copy, or move it away to start an "
            "empty one; its calls would then be billed again."
        )


def _enable_write_ahead_log(database: sqlite3.Connection) -> None:
    # SQLite does not wait for this one lock, and two runs may create a store together.
    deadline = time.monotonic() + _LOCK_TIMEOUT_S
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _decode_response(
    content: str,
    model: str | None,
    input_tokens: int | None,
    output_tokens: int | None,
    cost: float | None,
    latency: float,
) -> ModelResponse:
    parts = json.loads(content)
    return ModelResponse(
        text=parts["text"],
        tool_calls=tuple(ToolCall(*call) for call in parts["tool_calls"]),
        finish_reason=parts["finish_reason"],
        context=tuple(parts["context"]) if "context" in parts else None,
        **{name: parts[name] for name in _OPTIONAL_FIELDS if name in parts},
        model=model,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost=cost,
        latency_s=latency,
        logprobs=parts.get("logprobs"),
        is_cached=True,
    )

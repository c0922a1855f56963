"""The base of the workbench's tasks that call models."""

import time
from abc import ABC, abstractmethod

lazy from promptreg_nb.llm.client import LlmClient

_STATUS_INTERVAL_S = 0.1


class BackgroundTask(ABC):
    """Runs in a thread, so that the kernel stays responsive. It is its own progress sink."""

    _client: LlmClient | None = None
    _is_stop_requested = False
    _last_status_time = 0.0

    def request_stop(self) -> None:
        """Cancel the requests in flight. Completed responses stay in the cache."""
        self._is_stop_requested = True
        if self._client:
            self._client.request_stop()

    def report_step(self, task: str, done: int, total: int) -> None:
        if time.monotonic() - self._last_status_time >= _STATUS_INTERVAL_S:
            self.log_message(f"{task}: {done:,}/{total:,}")

    @abstractmethod
    def log_message(self, message: str) -> None:
        """Publish `message` as the status, and set `_last_status_time`."""

"""Tracking of the model that currently serves a configured name, from the names that responses report."""

import time
from dataclasses import dataclass, field

# After this many responses that all report one name, a router counts as serving only that model.
_STABLE_RESPONSE_COUNT = 50


@dataclass
class ServedModelTracker:
    """One entry in `names` is the current model. Several indicate a router, and then no cached response is stale."""

    names: list[str]
    _first_seen_at: dict[str, float] = field(default_factory=dict)
    _response_count: int = 0

    @property
    def has_responses(self) -> bool:
        return self._response_count > 0

    def is_current(self, model: str | None) -> bool:
        return model is None or len(self.names) != 1 or model == self.names[0]

    def record_response(self, model: str, sent_at: float) -> bool:
        """Record a new response from `model`, and return whether `names` changed."""
        previous_names = self.names
        is_new = model not in self._first_seen_at
        self._first_seen_at.setdefault(model, time.monotonic())
        self._response_count += 1
        if len(previous_names) > 1 and (model in previous_names or len(self._first_seen_at) > 1):
            if len(self._first_seen_at) == 1 and self._response_count >= _STABLE_RESPONSE_COUNT:
                self.names = [model]
        elif len(self._first_seen_at) > 2:
            self.names = sorted(self._first_seen_at)
        elif is_new:
            self.names = [model]
        elif model != previous_names[0] and sent_at > self._first_seen_at[previous_names[0]]:
            # The model reappeared in a call that was sent after its apparent replacement, so this is a router.
            self.names = sorted(self._first_seen_at)
        return self.names != previous_names

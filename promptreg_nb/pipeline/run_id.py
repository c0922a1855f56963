"""Generates run ids."""

import secrets
from datetime import UTC, datetime


def create_run_id() -> str:
    """Return a unique id that sorts by creation time."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03d}{secrets.token_hex(2)}"

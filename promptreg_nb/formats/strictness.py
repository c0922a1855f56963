"""The strict mode, which refuses likely mistakes. It is off for a git revision or a baseline, which can't be edited."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_strict = ContextVar("is_strict", default=True)


def is_strict() -> bool:
    """Return whether input that is probably a mistake is refused in the current context."""
    return _is_strict.get()


@contextmanager
def lenient_reading() -> Iterator[None]:
    """Turn off the refusals of input that is well-formed but probably a mistake."""
    token = _is_strict.set(False)
    try:
        yield
    finally:
        _is_strict.reset(token)

"""The reader of stored files that carry a `format` number."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from pydantic import TypeAdapter, ValidationError

from promptreg_nb.errors import InputError
from promptreg_nb.utils.validation import KeyPath, format_key_path, to_input_error


class Versioned(Protocol):
    @property
    def format(self) -> int: ...


@dataclass(frozen=True)
class _Header:
    format: int


def require_supported_format(location: str, file_format: int, max_format: int, alternative_fix: str = "") -> None:
    """Raise InputError if `file_format` exceeds `max_format`. `alternative_fix` is offered besides upgrading."""
    if file_format > max_format:
        raise InputError(
            f"{location} has format {file_format}, from a newer promptreg; this version reads up to format "
            f"{max_format}. Upgrade promptreg{f', or {alternative_fix}' if alternative_fix else ''}."
        ) from None


def parse_versioned_json[Document: Versioned](
    content: str | bytes, adapter: TypeAdapter[Document], *, location: str, max_format: int, fix: str
) -> Document:
    """Validate `content` with `adapter`.

    Raise InputError if its format exceeds `max_format`, or if it is invalid, in which case `fix` is the advice.
    """

    def format_location(keys: KeyPath) -> str:
        return f"{location} is damaged" + (f" at {format_key_path(keys)}" if keys else "")

    try:
        document = adapter.validate_json(content)
    except ValidationError as error:
        # A newer format need not validate as the current one, and must not be reported as damaged.
        with suppress(ValidationError):
            require_supported_format(location, TypeAdapter(_Header).validate_json(content).format, max_format)
        raise InputError(f"{to_input_error(error, format_location)} {fix}") from None
    require_supported_format(location, document.format, max_format)
    return document

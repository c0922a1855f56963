"""Helpers for translating messages and `params` from the Chat Completions form, in which suites write them."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from promptreg_nb.domain.message import Message
from promptreg_nb.llm.serialization import to_compact_json

TOKEN_LIMIT_PARAMS = ("max_completion_tokens", "max_output_tokens", "max_tokens")


def pop_token_limit(params: dict[str, Any]) -> Any:
    """Remove the token limit from `params` under each of its names, and return the first value, or None."""
    limits = [params.pop(name, None) for name in TOKEN_LIMIT_PARAMS]
    return next((limit for limit in limits if limit is not None), None)


def set_nested_default(params: dict[str, Any], name: str, key: str, value: object) -> None:
    """Set `params[name][key]` unless it is set or `value` is None. The mapping under `name` is copied."""
    current = params.get(name) or {}
    if value is not None and isinstance(current, dict):
        params[name] = {key: value} | current


def get_function(entry: object) -> dict[str, Any] | None:
    """Return the `function` of a tool or a `tool_choice` in the Chat Completions form, or None for any other form."""
    function = entry.get("function") if isinstance(entry, dict) else None
    return function if isinstance(function, dict) else None


def iterate_tool_calls(message: dict[str, Any], message_index: int) -> Iterator[tuple[str, str, str]]:
    """Yield the id, the name and the JSON arguments of each tool call in `message`."""
    for index, call in enumerate(message.get("tool_calls") or ()):
        # A malformed call in a case's context is sent with no name, so that the server rejects only that case.
        entry = call if isinstance(call, dict) else {}
        function = get_function(entry) or entry
        arguments = function.get("arguments") or "{}"
        yield (
            str(entry.get("id") or f"call_{message_index}_{index}"),
            str(function.get("name") or ""),
            arguments if isinstance(arguments, str) else to_compact_json(arguments),
        )


def get_image_url(part: dict[str, Any]) -> str:
    image = part.get("image_url")
    return str(image.get("url") if isinstance(image, dict) else image)


def as_dicts(messages: Sequence[Message]) -> Sequence[dict[str, Any]]:
    """Return `messages` typed so that provider-specific keys can be read."""
    return cast(Sequence[dict[str, Any]], messages)

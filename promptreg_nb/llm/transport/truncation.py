"""Detection of a prompt that the server truncated without reporting it, as Ollama does.

A truncated prompt has as many tokens as the context. A complete prompt may have that count by chance, so a probe
decides: the same request with padding, whose count is higher unless the server truncates.
"""

from dataclasses import replace
from typing import cast

from promptreg_nb.domain.message import Message
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.types import ModelRequest

_CONTEXT_SIZE_STEP = 1024
_MIN_CONTEXT_SIZE = 256
_PADDING = " ." * 16


def may_be_truncated(request: ModelRequest, input_tokens: int | None) -> bool:
    """Return whether `input_tokens` is a usual context size, or is less than the number of words in `request`."""
    if input_tokens is None or input_tokens < _MIN_CONTEXT_SIZE:
        return False
    text = to_compact_json([request.messages, request.settings.params])
    # A server may reserve one token of the context for the output.
    if input_tokens % _CONTEXT_SIZE_STEP in (0, _CONTEXT_SIZE_STEP - 1):
        return len(text.encode()) > input_tokens
    return len(text.split()) > input_tokens


def build_probe_request(request: ModelRequest) -> ModelRequest:
    """Return `request` with padding after its last message."""
    *earlier_messages, last = request.messages
    content = last.get("content") or ""
    padded = content + _PADDING if isinstance(content, str) else [*content, {"type": "text", "text": _PADDING}]
    return replace(request, messages=[*earlier_messages, cast(Message, {**last, "content": padded})])


def format_truncation_error(request: ModelRequest, context_size: int | None) -> str:
    return (
        f'the server truncated the prompt to {context_size:,} tokens, its context size for "{request.settings.model}". '
        "Raise the context size (OLLAMA_CONTEXT_LENGTH for Ollama), or shorten the prompt"
    )

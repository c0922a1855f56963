"""Converts an app's return value into a `ModelResponse`."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from promptreg_nb.domain.finish_reasons import normalize_finish_reason
from promptreg_nb.domain.tool_calls import parse_tool_call
from promptreg_nb.formats.limits import MAX_REPLY_CHARS
from promptreg_nb.formats.measurements import parse_measurement
from promptreg_nb.formats.passages import parse_passages
from promptreg_nb.llm.protocols.openai_chat import parse_chat_completion
from promptreg_nb.llm.types import ModelResponse

# Where RAG frameworks put the reply beside its `context`. Without a context, such a mapping is data and not a reply.
_REPLY_KEYS = ("answer", "reply", "response", "output", "message")


def parse_outcome(outcome: dict[str, Any]) -> ModelResponse:
    """Return the response in a worker's `outcome`. Errors never quote the result, which may contain a secret."""
    if "error" in outcome:
        return ModelResponse(error=outcome["error"])
    try:
        response = _parse_app_result(json.loads(outcome["result"]))
    except ValueError as error:
        return ModelResponse(error=f"The app's reply is invalid: {error}")
    if response is None:
        return ModelResponse(
            error=f"The app returned a {outcome['type']}, which is not a reply. Expected text, or a message "
            'with "content" or "tool_calls"; use json.dumps for data.'
        )
    if len(response.text or "") > MAX_REPLY_CHARS:
        return ModelResponse(error=f"The app's reply is longer than the limit of {MAX_REPLY_CHARS:,} characters.")
    return replace(response, latency_s=outcome["latency_s"])


def _parse_app_result(result: Any) -> ModelResponse | None:
    """Parse a reply with the `context` and `cost` beside it. Return None if `result` is not a reply."""
    response = _parse_result(result)
    if not isinstance(result, dict):
        return response
    if response is None and "context" in result and (key := next((key for key in _REPLY_KEYS if key in result), None)):
        reply = result[key]
        response = _parse_result(result | {"content": reply} if isinstance(reply, str) else reply)
    if response is None:
        return None
    # An invalid cost stays unknown, which is an error only if a check reads it.
    with suppress(ValueError):
        response.cost = parse_measurement(result.get("cost"), "$")
    return replace(response, context=parse_passages(result.get("context")))


def _parse_result(result: Any) -> ModelResponse | None:
    """Parse text, a message or a chat completion. Return None for anything else."""
    message = {"content": result} if isinstance(result, str) else result
    if not isinstance(message, dict) or not message.keys() & {"content", "tool_calls"}:
        completion = parse_chat_completion(message)
        return completion.response if completion else None
    if not isinstance(message.get("content"), str | list | None):
        return None
    if message.get("error"):
        raise ValueError('the message has an "error". Raise an exception to report its cause.')
    tool_calls = tuple(map(parse_tool_call, _list_tool_calls(message)))
    choice = {"message": message | {"tool_calls": None}, "finish_reason": _get_finish_reason(message)}
    completion = parse_chat_completion(
        {"choices": [choice], "model": message.get("model"), "usage": message.get("usage")}
    )
    return replace(completion.response, tool_calls=tool_calls) if completion else None


def _list_tool_calls(message: dict[str, Any]) -> list[Any]:
    blocks = message["content"] if isinstance(message.get("content"), list) else []
    calls = message.get("tool_calls") or [
        block for block in blocks if isinstance(block, dict) and block.get("type") == "tool_use"
    ]
    if not isinstance(calls, list):
        raise ValueError(f'"tool_calls": expected a list, found a {type(calls).__name__}.')
    # LangChain lists calls with malformed arguments separately, and OpenAI's older API has a single `function_call`.
    return [*calls, *(message.get("invalid_tool_calls") or ()), *filter(None, [message.get("function_call")])]


def _get_finish_reason(message: dict[str, Any]) -> str | None:
    # LangChain keeps it in `response_metadata`.
    sources = [source for source in (message, message.get("response_metadata")) if isinstance(source, dict)]
    reasons = (source.get(key) for source in sources for key in ("finish_reason", "stop_reason"))
    return normalize_finish_reason(str(next(filter(None, reasons), "")))

"""The step between a reply's source and grading: reasoning is removed, and secrets are redacted."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from promptreg_nb.domain.message import REASONING_KEYS, Message
from promptreg_nb.domain.reasoning import remove_reasoning
from promptreg_nb.domain.sample import Sample, ToolCall
from promptreg_nb.utils.redaction import Redactor


def clean_sample(sample: Sample, redactor: Redactor, *, is_raw: bool = False) -> Sample:
    """Return a copy of `sample` without reasoning or secrets.

    `is_raw` marks recorded text. Any other reply was parsed from a response, which shows whether a lone closing
    marker ends reasoning, but an earlier release may have stored it with leading markers that it did not know.
    """
    cleaned = map_reply(sample, redactor.redact_value)
    cleaned.reply = cleaned.reply and remove_reasoning(cleaned.reply, leading_only=not is_raw)
    cleaned.messages = tuple(_remove_message_reasoning(message, is_raw=is_raw) for message in cleaned.messages)
    cleaned.error = redactor.redact_value(cleaned.error)
    return cleaned


def map_reply(sample: Sample, transform: Callable[[Any], Any]) -> Sample:
    """Return a copy of `sample` with `transform` applied to its text, context, tool calls, messages and state."""
    tool_calls = tuple(ToolCall(transform(call.name), transform(call.arguments)) for call in sample.tool_calls)
    context = sample.context and tuple(map(transform, sample.context))
    mapped = replace(sample, reply=transform(sample.reply), tool_calls=tool_calls, context=context)
    if sample.messages:
        mapped.messages, mapped.final_state = tuple(map(transform, sample.messages)), transform(sample.final_state)
    return mapped


def _remove_message_reasoning(message: Message, *, is_raw: bool) -> Message:
    cleaned = {key: value for key, value in message.items() if key not in REASONING_KEYS}
    if message["role"] == "assistant" and isinstance(content := message.get("content"), str):
        cleaned["content"] = remove_reasoning(content, leading_only=not is_raw)
    return cast(Message, cleaned)

"""What a target produced for one case, before it is cleaned and graded."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from promptreg_nb.domain.conversation import get_message_text
from promptreg_nb.domain.message import Message, ToolCallEntry
from promptreg_nb.domain.sample import Sample, ToolCall
from promptreg_nb.utils.text import intern_text


@dataclass(frozen=True, slots=True, kw_only=True)
class Generation:
    # The transcript that follows the case's input. A single reply is one assistant message; an error has none.
    messages: tuple[Message, ...] = ()
    finish_reason: str | None = None
    error: str | None = None
    model: str | None = None
    latency_s: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    # The passages that were retrieved for the reply, if the target reports them.
    context: tuple[str, ...] | None = None
    # True for recorded text, which no response parser has separated from its reasoning.
    is_raw: bool = False
    # True if `messages` includes the user's and the tools' messages. With `error`, it ends where the error occurred.
    is_conversation: bool = False
    final_state: dict[str, Any] | None = None

    def to_sample(self, case_id: str, sample_index: int) -> Sample:
        """Return an ungraded sample whose reply is the last assistant message of the transcript."""
        transcript = self.messages if self.is_conversation else ()
        replies = [message for message in self.messages if message["role"] == "assistant"]
        if self.error or not replies:
            return Sample(case_id, sample_index, error=self.error, messages=transcript)
        return Sample(
            case_id,
            sample_index,
            get_message_text(replies[-1]),
            tuple(call for message in replies for call in list_tool_calls(message)),
            intern_text(self.finish_reason),
            model=intern_text(self.model),
            latency_s=self.latency_s,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cost=self.cost,
            context=self.context,
            messages=transcript,
            final_state=self.final_state,
        )


def build_assistant_message(text: str, tool_calls: Sequence[ToolCall]) -> Message:
    message: Message = {"role": "assistant", "content": text}
    if tool_calls:
        message["tool_calls"] = [
            {"type": "function", "function": {"name": call.name, "arguments": _serialize_arguments(call.arguments)}}
            for call in tool_calls
        ]
    return message


def list_tool_calls(message: Message) -> list[ToolCall]:
    return list(map(_parse_tool_call, message.get("tool_calls") or ()))


def _parse_tool_call(entry: ToolCallEntry) -> ToolCall:
    return ToolCall(entry["function"]["name"], _parse_arguments(entry["function"]["arguments"]))


def _parse_arguments(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


def _serialize_arguments(arguments: Any) -> str:
    """Return the inverse of `_parse_arguments`: text that is not JSON stays as the model wrote it."""
    is_raw_text = isinstance(arguments, str) and _parse_arguments(arguments) == arguments
    return arguments if is_raw_text else json.dumps(arguments, ensure_ascii=False)

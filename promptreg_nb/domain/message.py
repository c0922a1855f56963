"""Chat messages, in the shape of OpenAI's Chat Completions API. Case context is stored and hashed in this shape."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

# The keys of an assistant message that hold its reasoning, which providers require back with a tool's result:
# DeepSeek's, OpenRouter's, Anthropic's thinking blocks, and the reasoning items of the Responses API.
REASONING_KEYS = ("reasoning_content", "reasoning_details", "thinking_blocks", "reasoning_items")


class FunctionCall(TypedDict):
    name: str
    # JSON text, or the raw text where the model wrote something else.
    arguments: str


class ToolCallEntry(TypedDict):
    id: NotRequired[str]
    type: Literal["function"]
    function: FunctionCall


class _MessageFields(TypedDict):
    role: str
    # Text, or a list of text parts. None or absent in a message that only calls tools.
    content: NotRequired[str | list[dict[str, Any]] | None]
    name: NotRequired[str]
    tool_calls: NotRequired[list[ToolCallEntry]]
    tool_call_id: NotRequired[str]


class _StoredVerbatim:
    """Makes pydantic keep a message's key order and provider-specific keys, on which cache keys depend."""

    @staticmethod
    def __get_pydantic_core_schema__(_source: object, handler: Any) -> Any:
        return handler(dict[str, Any])


Message = Annotated[_MessageFields, _StoredVerbatim]

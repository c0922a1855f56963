"""The protocol of each value of the `api` setting."""

from promptreg_nb.domain.settings import ApiName
from promptreg_nb.llm.protocols.anthropic_messages import AnthropicMessagesProtocol
from promptreg_nb.llm.protocols.base import ChatProtocol
from promptreg_nb.llm.protocols.openai_chat import OpenAiChatProtocol
from promptreg_nb.llm.protocols.openai_responses import OpenAiResponsesProtocol

PROTOCOLS: dict[ApiName, ChatProtocol] = {
    "chat": OpenAiChatProtocol(),
    "responses": OpenAiResponsesProtocol(),
    "anthropic": AnthropicMessagesProtocol(),
}

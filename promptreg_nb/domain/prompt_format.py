"""How a prompt's text becomes chat messages."""

from dataclasses import dataclass
from typing import Literal

TemplateName = Literal["default", "jinja", "format", "none"]


@dataclass(frozen=True, slots=True)
class PromptFormat:
    # "legacy" is the default template without dotted names and escapes, with which release 0.1.0 saved its prompts.
    template: TemplateName | Literal["legacy"] = "default"
    # True if the text is a message list, in which a line such as `user:` starts each message.
    is_chat: bool = False


DEFAULT_FORMAT = PromptFormat()

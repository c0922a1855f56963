"""The parts of a case and of a suite that define a conversation, and helpers for reading its transcript."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field

from promptreg_nb.domain.message import Message
from promptreg_nb.domain.settings import SimulatorSettings
from promptreg_nb.domain.simulator_prompt import OPENING_CUE, format_instructions
from promptreg_nb.utils.hashing import compute_version

DEFAULT_MAX_TOOL_STEPS = 10
DEFAULT_MAX_TURNS = 8
# The finish reason of a conversation whose model still called tools after `max_tool_steps` rounds in one turn.
TOOL_STEP_LIMIT_REASON = "max_tool_steps"
# Annotates a field that is not stored while it is empty, so that suites without conversations store what they did.
OMIT_IF_EMPTY = Field(exclude_if=lambda value: not value)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The scripted result of the calls of the tool `name` whose arguments include `arguments`."""

    name: str
    result: Any
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class SimulatedUser:
    goal: str
    persona: str = ""
    # Counts every user turn, including scripted ones.
    max_turns: int = DEFAULT_MAX_TURNS


@dataclass(frozen=True, slots=True)
class ToolHandler:
    """The user's `handle(name, arguments, state)` function."""

    # The function's name, and a hash of `source_files`.
    version: str
    function: Callable[[str, Any, dict[str, Any]], Any] = field(compare=False)
    # Its file, and the user's modules that the file imports.
    source_files: tuple[Path, ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Environment:
    """The suite's settings under which both sides play a case."""

    # The working tree's tool definitions, in the Chat Completions form.
    tools: tuple[dict[str, Any], ...] = ()
    tool_handler: ToolHandler | None = None
    max_tool_steps: int = DEFAULT_MAX_TOOL_STEPS
    # Set only for a case that has a simulated user.
    simulator: SimulatorSettings | None = None
    simulator_instructions: str = ""

    @property
    def simulator_version(self) -> str | None:
        """The simulator's model, and a hash of its params and instructions."""
        if self.simulator is None:
            return None
        texts = [format_instructions(self.simulator_instructions, "", ""), OPENING_CUE]
        content = [self.simulator.model_name, self.simulator.params, self.simulator.api, *texts]
        return compute_version(content, self.simulator.model_name)

    @property
    def tool_loop_version(self) -> str:
        return compute_version([self.tool_handler and self.tool_handler.version, self.max_tool_steps])


def iter_numbered_messages(messages: Sequence[Message]) -> Iterator[tuple[int, Message]]:
    """Yield each message with the number of its turn. A user message starts a turn, and turns count from 1."""
    turn_number = 0
    for message in messages:
        turn_number = turn_number + 1 if message["role"] == "user" else max(turn_number, 1)
        yield turn_number, message


def split_turns(messages: Sequence[Message]) -> list[list[Message]]:
    """Return `messages` grouped by turn: a user message, and the assistant and tool messages that follow it."""
    turns: dict[int, list[Message]] = {}
    for turn_number, message in iter_numbered_messages(messages):
        turns.setdefault(turn_number, []).append(message)
    return list(turns.values())


def get_message_text(message: Message) -> str:
    """Return the text of `message`, whose content may be a list of parts or None."""
    content = message.get("content")
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content)
    return content or ""

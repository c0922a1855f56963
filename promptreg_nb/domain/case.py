"""One test case."""

from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from promptreg_nb.domain.conversation import OMIT_IF_EMPTY, Environment, SimulatedUser, ToolResult
from promptreg_nb.domain.expected import Expected
from promptreg_nb.domain.message import Message
from promptreg_nb.utils.hashing import compute_digest

Split = Literal["dev", "holdout"]
DEFAULT_CATEGORY = "uncategorized"


@dataclass(frozen=True, slots=True)
class Check:
    """An unparsed check, such as `max_words: 120`."""

    kind: str
    argument: Any


@dataclass(frozen=True, slots=True)
class Turn:
    """A scripted user message, and the checks of the reply to it."""

    user: str
    checks: tuple[Check, ...] = ()


@dataclass(frozen=True, slots=True)
class UnformattedCell:
    """A workbook cell that was read as its stored value, since its displayed text is unknown."""

    column: str
    address: str
    reason: str


@dataclass(frozen=True, slots=True)
class Case:
    case_id: str
    # With `turns`, the first of them; with only `simulated_user`, its goal; "" if `context` ends in a tool's result.
    input: str
    category: str = DEFAULT_CATEGORY
    context: str | tuple[Message, ...] | None = None
    expected_behavior: str | None = None
    must_include: tuple[str, ...] = ()
    must_not_include: tuple[str, ...] = ()
    veto_rules: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    critical: bool = False
    split: Split = "dev"
    synthetic: bool = False
    vars: dict[str, Any] = field(default_factory=dict)
    # Its column is in `vars` too.
    expected: Expected | None = None
    turns: Annotated[tuple[Turn, ...], OMIT_IF_EMPTY] = ()
    tool_results: Annotated[tuple[ToolResult, ...], OMIT_IF_EMPTY] = ()
    # Continues after `turns`.
    simulated_user: Annotated[SimulatedUser | None, OMIT_IF_EMPTY] = None
    # Set when the suite is loaded, unless neither it nor this case has tools or turns. It is never stored.
    environment: Annotated[SkipJsonSchema[Environment | None], Field(exclude=True)] = None
    # For one call to an app: the conversation so far, after `context`.
    history: Annotated[tuple[Message, ...], Field(exclude=True)] = ()
    # The cells of `vars` that a text rule must not use. They are never stored.
    unformatted_cells: Annotated[SkipJsonSchema[tuple[UnformattedCell, ...]], Field(exclude=True)] = field(
        default=(), compare=False
    )
    # For error messages: "cases/support/cases.csv, row 14".
    source_location: str = field(default="", compare=False)

    @property
    def question_hash(self) -> str:
        """A hash of the fields that are sent to the model. Rules and category are excluded."""
        return compute_digest([self.input, self.context, self.vars, *self.script, *self.history])[:16]

    @property
    def script(self) -> list[Any]:
        """The user's and the tools' parts of a conversation, as JSON values. Empty for any other case."""
        if not (self.turns or self.tool_results or self.simulated_user):
            return []
        simulated_user = self.simulated_user and asdict(self.simulated_user)
        return [[turn.user for turn in self.turns], list(map(asdict, self.tool_results)), simulated_user]

    @property
    def conversation_conditions(self) -> list[Any]:
        """What decides a conversation besides the side and the first messages. Empty for any other case."""
        environment = self.environment or Environment()
        versions = [self.has_tool_loop and environment.tool_loop_version, environment.simulator_version]
        return [self.script, *versions] if self.is_conversation else []

    def with_user_text(self, other: Case) -> Case:
        """Return this case with the input, context and turns of `other`. Its rules are unchanged."""
        checks = {index: turn.checks for index, turn in enumerate(self.turns)}
        turns = tuple(Turn(turn.user, checks.get(index, ())) for index, turn in enumerate(other.turns))
        return replace(self, input=other.input, context=other.context, turns=turns)

    @property
    def has_tool_loop(self) -> bool:
        """Whether tool calls are answered. Otherwise a tool call ends the reply."""
        return bool(self.tool_results or (self.environment and self.environment.tool_handler))

    @property
    def is_conversation(self) -> bool:
        """Whether a sample can take several calls, and has `messages`."""
        return bool(self.turns or self.simulated_user or self.has_tool_loop)

"""One reply to one case, with its grading results."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from promptreg_nb.domain.conversation import OMIT_IF_EMPTY
from promptreg_nb.domain.message import Message
from promptreg_nb.utils.hashing import compute_digest

SampleState = Literal["passed", "failed", "vetoed", "error"]
Decider = Literal["code", "judge", "person"]

# Rule ids that are reserved: no veto or check may use them.
SCORE_RULE = "score"  # the total reaches pass_score
TOTAL_RULE = "total"  # names a regression in which the total fell by more than max_case_drop
FAITHFUL_RULE = "faithful"  # the check that the judge decides against the context

# Precedes each tool call in the text that the judge reads, so its quotations may contain it.
TOOL_CALL_PREFIX = "[calls the tool]"


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    # Parsed JSON, or the raw text where the model wrote something else.
    arguments: Any


@dataclass(frozen=True, slots=True)
class VetoFinding:
    id: str
    evidence: str = ""
    reason: str = ""
    by: Decider = "code"
    # False when the judge quoted text that is not in the reply.
    evidence_found: bool = True
    # The patterns or items of the veto that the reply violates. Empty if the veto has no parts.
    failed_items: tuple[str, ...] = ()
    # In a conversation, the first turn that hits the veto. None if none can be named.
    turn: Annotated[int | None, OMIT_IF_EMPTY] = None


@dataclass(frozen=True, slots=True)
class CheckResult:
    id: str
    met: bool
    evidence: str = ""
    by: Decider = "code"
    # The items of the check that the reply violates. Empty if the check has no parts.
    failed_items: tuple[str, ...] = ()
    # In a conversation, the first turn that breaks the check. None if it is met, or if none can be named.
    turn: Annotated[int | None, OMIT_IF_EMPTY] = None


@dataclass(frozen=True, slots=True)
class Score:
    score: float
    reason: str = ""


@dataclass(slots=True)
class Sample:
    case_id: str
    sample: int = 0
    # The reply text, without reasoning. None if generation failed.
    reply: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = None
    # None only between stages, until grading is finished.
    state: SampleState | None = None
    error: str | None = None
    # Vetoes that the reply hits.
    vetoes: list[VetoFinding] = field(default_factory=list)
    # Judged vetoes that were evaluated and are not violated.
    cleared: list[VetoFinding] = field(default_factory=list)
    # Matches of a judged veto's leads. They decide nothing.
    leads: list[VetoFinding] = field(default_factory=list)
    # Every check that was decided, `score` among them. A check that is absent is unknown.
    checks: list[CheckResult] = field(default_factory=list)
    scores: dict[str, Score] = field(default_factory=dict)
    total: float | None = None
    # The models that the servers reported.
    model: str | None = None
    judge_model: str | None = None
    latency_s: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    # US dollars that the reply cost when it was generated; None when unknown.
    cost: float | None = None
    # The same reply as the judge alone graded it, if a human ruling on a veto applies.
    unruled: Sample | None = None
    # The rubric total of a vetoed reply, where both sides are vetoed. The gate compares it; no reported mean has it.
    vetoed_total: float | None = None
    # The passages that were retrieved for this reply. None if none was reported, and () if none was found.
    context: tuple[str, ...] | None = None
    # A conversation's user, assistant and tool messages, after the case's context. Empty for a single reply.
    # `reply` is then the last assistant message, and `tool_calls` holds the calls of all turns.
    messages: Annotated[tuple[Message, ...], OMIT_IF_EMPTY] = ()
    # The first turn, counted from 1, that breaks a rule. None if none can be named.
    first_failing_turn: Annotated[int | None, OMIT_IF_EMPTY] = None
    # The tool handler's `state` at the end of the conversation, as JSON values.
    final_state: Annotated[dict[str, Any] | None, OMIT_IF_EMPTY] = None

    @property
    def text_hash(self) -> str:
        """A hash of the reply and its tool calls, which matches a label to this reply in any run."""
        content = [self.reply, [[call.name, call.arguments] for call in self.tool_calls]]
        transcript = [[message["role"], message.get("content") or ""] for message in self.messages]
        return compute_digest([*content, *transcript])[:16]

    def list_failures(self) -> list[VetoFinding | CheckResult]:
        return [*self.vetoes, *(check for check in self.checks if not check.met)]

    def update_state(self) -> None:
        """Set `state` and `first_failing_turn` from `error`, `vetoes` and `checks`."""
        if self.messages:
            turns = [failure.turn for failure in self.list_failures() if failure.turn and not self.error]
            self.first_failing_turn = min(turns, default=None)
        if self.error:
            self.state = "error"
        elif self.vetoes:
            self.state = "vetoed"
        else:
            self.state = "passed" if all(check.met for check in self.checks) else "failed"

    def copy_ungraded(self) -> Sample:
        """Return a copy without grading results, for regrading under other conditions."""
        return Sample(
            self.case_id,
            self.sample,
            self.reply,
            self.tool_calls,
            self.finish_reason,
            error=self.error if self.reply is None else None,
            model=self.model,
            latency_s=self.latency_s,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cost=self.cost,
            context=self.context,
            messages=self.messages,
            final_state=self.final_state,
        )


def get_worst_sample(samples: Sequence[Sample]) -> Sample:
    """Return the sample with the worst state, and then the lowest total. It represents its side in summaries."""
    order = ["error", "vetoed", "failed", "passed", None]
    return min(samples, key=lambda sample: (order.index(sample.state), sample.total or 0))


def format_tool_calls(sample: Sample) -> list[str]:
    return [f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" for call in sample.tool_calls]

"""Plays one side of one conversation, as a chain of steps. The caller obtains the response to each step."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.conversation import TOOL_STEP_LIMIT_REASON, Environment
from promptreg_nb.domain.finish_reasons import is_normal_finish
from promptreg_nb.domain.generation import Generation, build_assistant_message
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.reasoning import remove_reasoning
from promptreg_nb.domain.sample import TOOL_CALL_PREFIX
from promptreg_nb.errors import InputError
from promptreg_nb.llm.chains import Chain
from promptreg_nb.llm.types import ModelRequest, ModelResponse
from promptreg_nb.pipeline.conversations.simulator import build_simulator_request
from promptreg_nb.pipeline.conversations.tools import ToolError, ToolSession
from promptreg_nb.suite.variants.variant import App, Variant


@dataclass(frozen=True, slots=True)
class AppCall:
    """One call to the user's function. `case` has the transcript so far."""

    app: App
    case: Case
    sample_key: str


type Step = ModelRequest | AppCall


class _StepError(Exception):
    pass


class ConversationPlayer:
    """Plays `case` against `variant`, once."""

    def __init__(
        self, variant: Variant, case: Case, *, sample_key: str, user_key: str, is_historical: bool = False
    ) -> None:
        """`user_key` is the simulator's sample key. Sides with the same one get the same user while they agree."""
        self._variant, self._case = variant.get_producer(case), variant.resolve_case(case)
        self._sample_key, self._user_key, self._is_historical = sample_key, user_key, is_historical
        self._tools = ToolSession(case)
        # What is graded and stored: no reasoning, and call ids that do not depend on the provider.
        self._transcript: list[Message] = []
        # What the side is sent: the provider's own tool turns, with their reasoning and signatures.
        self._history: list[Message] = []
        self._prompt_messages: list[Message] | None = None
        self._responses: list[ModelResponse] = []
        self._finish_reason: str | None = None
        self._turn_number = self._call_count = 0

    def play(self) -> Chain[Step, Generation]:
        """Yield each step, and return the conversation."""
        try:
            yield from self._play_turns()
            return self._build_generation()
        except (_StepError, ToolError) as error:
            message = f"turn {max(self._turn_number, 1)}: {error}"
            return Generation(messages=tuple(self._transcript), error=message, is_conversation=True)

    def _play_turns(self) -> Chain[Step, None]:
        case = self._case
        # Without `turns`, an empty input continues the context from its tool result.
        for text in [turn.user for turn in case.turns] or ([] if case.simulated_user else [case.input]):
            self._turn_number += 1
            if not (yield from self._play_turn(text)):
                return
        while case.simulated_user and self._turn_number < case.simulated_user.max_turns:
            self._turn_number += 1
            response = yield build_simulator_request(
                case, self._transcript, self._user_key, is_historical=self._is_historical
            )
            if response.error:
                raise _StepError(f"the simulated user failed: {response.error}")
            turn = response.parsed
            if not turn.text or not (yield from self._play_turn(turn.text)):
                return
            # A simulator may stop too early, and a side must not fail for a question that it could not get answered.
            if turn.is_last and {"?", "？"}.isdisjoint(str(self._transcript[-1]["content"])):
                return

    def _play_turn(self, user_text: str) -> Chain[Step, bool]:
        """Play one turn, and return whether another can follow. A reply that fails `complete` ends the conversation."""
        if user_text:
            self._transcript.append({"role": "user", "content": user_text})
            self._history.append({"role": "user", "content": user_text})
        max_tool_steps, step_count = (self._case.environment or Environment()).max_tool_steps, 0
        while True:
            response = yield self._build_step()
            if response.error:
                raise _StepError(response.error)
            text, calls = remove_reasoning(response.text or "", leading_only=True), response.tool_calls
            self._record_response(response, text)
            has_valid_calls = all(isinstance(call.arguments, dict) for call in calls)
            if not (is_normal_finish(response.finish_reason) and has_valid_calls and (calls or text.strip())):
                return False
            # An app that returns text has run its tools itself.
            if not calls or not self._case.has_tool_loop or (self._variant.app and text.strip()):
                self._history.append({"role": "assistant", "content": text or _describe_calls(response)})
                return True
            if step_count == max_tool_steps:
                self._finish_reason = TOOL_STEP_LIMIT_REASON
                return False
            step_count += 1
            self._answer_calls(response)

    def _build_step(self) -> Step:
        case, variant = self._case, self._variant
        user_texts = [str(message["content"]) for message in self._history if message["role"] == "user"] or [""]
        if variant.app:
            # The environment holds the tool handler, which can't be sent to a worker.
            turn_case = replace(case, input=user_texts[-1], history=tuple(self._history), environment=None)
            return AppCall(variant.app, turn_case, self._sample_key)
        assert variant.generator
        if self._prompt_messages is None:
            try:
                opening = replace(variant, case_overrides={}) if variant.case_overrides else variant
                self._prompt_messages = opening.build_messages(replace(case, input=user_texts[0]))
            except InputError as error:
                raise _StepError(f"{variant.source} {error}") from None
        # The prompt's messages include the first user turn, wherever the template puts it.
        messages = [*self._prompt_messages, *self._history[bool(user_texts[0]) :]]
        return ModelRequest(
            variant.generator, messages, "generator", self._sample_key, is_historical=self._is_historical
        )

    def _record_response(self, response: ModelResponse, text: str) -> None:
        message = build_assistant_message(text, response.tool_calls)
        for entry in message.get("tool_calls", ()):
            self._call_count += 1
            entry["id"] = f"call_{self._call_count}"
        self._transcript.append(message)
        self._responses.append(response)
        self._finish_reason = response.finish_reason

    def _answer_calls(self, response: ModelResponse) -> None:
        stored = self._transcript[-1]
        sent = cast(dict[str, Any], response.tool_turn or stored)
        # Some servers omit the ids.
        sent_entries = [
            entry if entry.get("id") else entry | {"id": stored_entry["id"]}
            for entry, stored_entry in zip(sent["tool_calls"], stored["tool_calls"], strict=True)
        ]
        self._history.append(cast(Message, sent | {"tool_calls": sent_entries}))
        for call, stored_entry, entry in zip(response.tool_calls, stored["tool_calls"], sent_entries, strict=True):
            content = self._tools.answer_call(call)
            self._transcript.append({"role": "tool", "content": content, "tool_call_id": stored_entry["id"]})
            self._history.append({"role": "tool", "content": content, "tool_call_id": entry["id"]})

    def _build_generation(self) -> Generation:
        responses = self._responses
        contexts = [response.context for response in responses if response.context is not None]
        latency_s = _sum_if_known([response.latency_s for response in responses])
        return Generation(
            messages=tuple(self._transcript),
            finish_reason=self._finish_reason,
            model=responses[-1].model,
            latency_s=latency_s and round(latency_s, 4),
            input_tokens=_sum_if_known([response.input_tokens for response in responses]),
            output_tokens=_sum_if_known([response.output_tokens for response in responses]),
            cost=_sum_if_known([response.cost for response in responses]),
            context=tuple(dict.fromkeys(passage for context in contexts for passage in context)) if contexts else None,
            is_conversation=True,
            final_state=self._tools.get_final_state(),
        )


def _describe_calls(response: ModelResponse) -> str:
    """Return the calls as text. Every protocol rejects a later turn if a call in its history has no result."""
    return "\n".join(
        f"{TOOL_CALL_PREFIX} {call.name}({json.dumps(call.arguments, ensure_ascii=False)})"
        for call in response.tool_calls
    )


def _sum_if_known[Number: (int, float)](values: Sequence[Number | None]) -> Number | None:
    known = [value for value in values if value is not None]
    return sum(known) if len(known) == len(values) else None

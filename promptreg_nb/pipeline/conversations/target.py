"""The target that plays conversations, and the forecast of its calls."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.generation import Generation
from promptreg_nb.llm.types import ModelRequest, ModelResponse
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.suite.variants.variant import App
from promptreg_nb.utils.hashing import compute_digest
lazy from promptreg_nb.llm.chains import Chain, run_in_rounds
lazy from promptreg_nb.pipeline.conversations.player import AppCall, ConversationPlayer, Step
lazy from promptreg_nb.pipeline.conversations.simulator import SimulatedTurn

# Stand in for the turns that are not generated yet, in a forecast.
_PLACEHOLDER_REPLY, _PLACEHOLDER_USER_TURN = "word " * 80, "word " * 20

type _Responses = Sequence[ModelResponse | None]


@dataclass(frozen=True)
class ConversationTarget:
    """Prompts or apps that are sent several turns, or whose tool calls are answered."""

    context: RunContext
    use_batch: bool = False

    def generate_replies(self, requests: Sequence[SampleRequest], task: str) -> list[Generation]:
        client = self.context.client
        if not self.use_batch and not any(request.variant.app for request in requests):
            starts = [partial(_play_conversation, request) for request in requests]
            return client.run_chains(cast(list[Callable[[], Chain[ModelRequest, Generation]]], starts), task)
        # A batch and an app's workers both take a list of calls, so all conversations advance together.
        send_steps = partial(
            _route_steps,
            call_models=partial(client.send_requests, task=task, use_batch=self.use_batch),
            call_app=partial(self.context.run_app, task=task),
        )
        return cast(list[Generation], run_in_rounds(list(map(_play_conversation, requests)), send_steps))

    def get_cached(self, requests: Sequence[SampleRequest]) -> list[Generation | None]:
        return run_in_rounds(list(map(_play_conversation, requests)), self.get_cached_responses)

    def forecast_steps(self, requests: Sequence[SampleRequest]) -> list[Step]:
        """Return the steps of `requests`: the real ones as far as the cache has responses, and then estimated ones.

        The estimate is that a simulated user takes all of its turns, and that each turn with tools has one tool step.
        """
        steps: list[Step] = []

        def get_responses(pending: list[Step], *, has_tool_loop: bool) -> _Responses:
            cached = self.get_cached_responses(pending)
            steps.extend(pending)
            steps.extend(
                replace(step, sample_key=f"{step.sample_key}/tool step")
                for step, response in zip(pending, cached, strict=True)
                if has_tool_loop and response is None and _starts_turn(step)
            )
            return [response or _build_placeholder(step) for step, response in zip(pending, cached, strict=True)]

        for has_tool_loop in (False, True):
            group = [request for request in requests if request.case.has_tool_loop == has_tool_loop]
            run_in_rounds(list(map(_play_conversation, group)), partial(get_responses, has_tool_loop=has_tool_loop))
        return steps

    def get_cached_responses(self, steps: list[Step]) -> _Responses:
        return _route_steps(steps, self.context.client.get_cached_responses, self.context.apps.get_cached)


def needs_playing(request: SampleRequest) -> bool:
    """Return whether `request` is for a conversation that is not recorded."""
    case = request.case
    return case.is_conversation and request.recorded_sample is None and request.variant.get_producer(case).can_generate


def _play_conversation(request: SampleRequest) -> Chain[Step, Generation]:
    return ConversationPlayer(
        request.variant,
        request.case,
        sample_key=request.sample_key,
        user_key=request.shared_key,
        is_historical=request.is_historical,
    ).play()


def _route_steps(
    steps: list[Step],
    call_models: Callable[[list[ModelRequest]], _Responses],
    call_app: Callable[[App, list[tuple[Case, str]]], _Responses],
) -> _Responses:
    app_calls: defaultdict[App, dict[int, tuple[Case, str]]] = defaultdict(dict)
    model_requests = {}
    for index, step in enumerate(steps):
        if isinstance(step, AppCall):
            app_calls[step.app][index] = (step.case, step.sample_key)
        else:
            model_requests[index] = step
    responses: dict[int, ModelResponse | None] = {}
    for app, calls in app_calls.items():
        responses.update(zip(calls, call_app(app, list(calls.values())), strict=True))
    if model_requests:
        responses.update(zip(model_requests, call_models(list(model_requests.values())), strict=True))
    return [responses[index] for index in range(len(steps))]


def _starts_turn(step: Step) -> bool:
    return isinstance(step, ModelRequest) and step.role == "generator" and step.messages[-1]["role"] != "tool"


def _build_placeholder(step: Step) -> ModelResponse:
    """Return a response that is unique to `step`, so that only the calls that would be shared are counted once."""
    content = [step.messages, step.settings.identity] if isinstance(step, ModelRequest) else repr(step)
    tag = compute_digest(content)[:8]
    user_turn = SimulatedTurn(f"{tag} {_PLACEHOLDER_USER_TURN}", is_last=False)
    return ModelResponse(text=f"{tag} {_PLACEHOLDER_REPLY}", parsed=user_turn)

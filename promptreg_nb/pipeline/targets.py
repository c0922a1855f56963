"""The sources of replies. Each turns sample requests into generations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.generation import Generation, build_assistant_message
from promptreg_nb.domain.sample import Sample
from promptreg_nb.llm.client import LlmClient
from promptreg_nb.llm.prefetch import PrefetchSpec
from promptreg_nb.llm.types import ModelRequest, ModelResponse
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.conversations.target import ConversationTarget, needs_playing
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.suite.variants.variant import App
from promptreg_nb.utils.i18n import translate_lazy
lazy from promptreg_nb.pipeline.conversations.player import AppCall

# Takes the generations that have arrived, and returns the model requests to send while the others are pending.
type PrefetchFunction = Callable[[Sequence[tuple[SampleRequest, Generation]]], Sequence[ModelRequest]]


class Target(Protocol):
    """A source of replies."""

    def generate_replies(self, requests: Sequence[SampleRequest], task: str) -> list[Generation]:
        """Return one generation for each request, in order. `task` labels the progress output."""

    def get_cached(self, requests: Sequence[SampleRequest]) -> list[Generation | None]:
        """Return what `generate_replies` would reuse, with None for each request that needs a call. Makes no call."""


@dataclass(frozen=True)
class ModelTarget:
    """Prompts on models. One instance serves all variants, so that their calls run concurrently."""

    client: LlmClient
    use_batch: bool = False
    prefetch: PrefetchFunction | None = None

    def generate_replies(self, requests: Sequence[SampleRequest], task: str) -> list[Generation]:
        def list_next_requests(responses: Mapping[int, ModelResponse]) -> Sequence[ModelRequest]:
            assert self.prefetch
            return self.prefetch([(requests[index], _to_generation(response)) for index, response in responses.items()])

        prefetch_spec = PrefetchSpec("Judging", list_next_requests) if self.prefetch else None
        responses = self.client.send_requests(
            build_model_requests(requests), task, use_batch=self.use_batch, prefetch=prefetch_spec
        )
        return list(map(_to_generation, responses))

    def get_cached(self, requests: Sequence[SampleRequest]) -> list[Generation | None]:
        return [
            _to_generation(response) if response else None
            for response in self.client.get_cached_responses(build_model_requests(requests))
        ]


@dataclass(frozen=True)
class AppTarget:
    """The user's Python function."""

    context: RunContext
    app: App

    def generate_replies(self, requests: Sequence[SampleRequest], task: str) -> list[Generation]:
        return list(map(_to_generation, self.context.run_app(self.app, self._list_app_calls(requests), task)))

    def get_cached(self, requests: Sequence[SampleRequest]) -> list[Generation | None]:
        responses = self.context.apps.get_cached(self.app, self._list_app_calls(requests))
        return [_to_generation(response) if response else None for response in responses]

    def _list_app_calls(self, requests: Sequence[SampleRequest]) -> list[tuple[Case, str]]:
        return [(request.case, request.sample_key) for request in requests]


@dataclass(frozen=True)
class RecordedTarget:
    """Replies from a file or a baseline. A missing one is an error, with `missing_reason` if that is set."""

    missing_reason: str = ""

    def generate_replies(self, requests: Sequence[SampleRequest], task: str) -> list[Generation]:
        return list(map(self._get_generation, requests))

    def get_cached(self, requests: Sequence[SampleRequest]) -> list[Generation | None]:
        return list(map(self._get_generation, requests))

    def _get_generation(self, request: SampleRequest) -> Generation:
        variant = request.variant
        if sample := request.recorded_sample:
            return _to_generation(sample, is_raw=not variant.get_producer(request.case).generator)
        if self.missing_reason:
            return Generation(error=self.missing_reason)
        if variant.kind == "baseline":
            fix = translate_lazy("Save it again with --save-baseline.")
            return Generation(error=translate_lazy(t"the baseline has no reply to this case as it now stands. {fix}"))
        return Generation(error=translate_lazy(t"{variant.source} has no row for this case."))


def group_by_target(
    context: RunContext, requests: Sequence[SampleRequest], model_target: ModelTarget
) -> Iterator[tuple[Target, list[SampleRequest]]]:
    """Yield each target with its requests. Apps come first: one that fails to import must stop the run at no cost."""
    app_requests: dict[App, list[SampleRequest]] = {}
    model_requests, recorded_requests = [], []
    app_conversations: list[SampleRequest] = []
    model_conversations: list[SampleRequest] = []
    for request in requests:
        if needs_playing(request):
            (app_conversations if request.variant.app else model_conversations).append(request)
        elif needs_model_call(request):
            model_requests.append(request)
        elif app := request.variant.app:
            app_requests.setdefault(app, []).append(request)
        else:
            recorded_requests.append(request)
    for app, group in app_requests.items():
        yield AppTarget(context, app), group
    for group in filter(None, (app_conversations, model_conversations)):
        yield ConversationTarget(context, model_target.use_batch), group
    if model_requests:
        yield model_target, model_requests
    yield RecordedTarget(), recorded_requests


def needs_model_call(request: SampleRequest) -> bool:
    return request.variant.get_producer(request.case).generator is not None and request.recorded_sample is None


def build_model_requests(requests: Sequence[SampleRequest]) -> list[ModelRequest]:
    """Return the generator request of each of `requests` that needs a model call."""
    return [
        ModelRequest(
            generator,
            request.variant.build_messages(request.case),
            "generator",
            request.sample_key,
            is_historical=request.is_historical,
        )
        for request in requests
        if (generator := request.variant.get_producer(request.case).generator) and request.recorded_sample is None
    ]


def forecast_calls(context: RunContext, requests: Sequence[SampleRequest]) -> tuple[list[ModelRequest], int]:
    """Return the model requests of `requests`, cached or not, and the number of uncached calls to apps.

    The steps of a conversation are estimates from its first uncached one on.
    """
    single_replies = [request for request in requests if not needs_playing(request)]
    steps = ConversationTarget(context).forecast_steps(list(filter(needs_playing, requests)))
    steps += build_model_requests(single_replies)
    steps += [AppCall(app, item.case, item.sample_key) for item in single_replies if (app := item.variant.app)]
    app_calls = [step for step in steps if isinstance(step, AppCall)]
    uncached_count = ConversationTarget(context).get_cached_responses(list(app_calls)).count(None)
    return [step for step in steps if isinstance(step, ModelRequest)], uncached_count


def _to_generation(result: ModelResponse | Sample, *, is_raw: bool = False) -> Generation:
    has_reply = result.reply is not None if isinstance(result, Sample) else not result.error
    transcript = result.messages if isinstance(result, Sample) else ()
    if not has_reply:
        return Generation(messages=transcript, error=result.error, is_conversation=bool(transcript))
    text = result.reply if isinstance(result, Sample) else result.text
    return Generation(
        messages=transcript or (build_assistant_message(text or "", result.tool_calls),),
        finish_reason=result.finish_reason,
        model=result.model,
        latency_s=result.latency_s,
        input_tokens=result.input_tokens,
        output_tokens=result.output_tokens,
        cost=result.cost,
        context=result.context,
        is_raw=is_raw,
        is_conversation=bool(transcript),
        final_state=result.final_state if isinstance(result, Sample) else None,
    )

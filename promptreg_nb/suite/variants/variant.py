"""One side of a comparison."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.prompt_format import DEFAULT_FORMAT, PromptFormat
from promptreg_nb.domain.report import VariantKind
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.suite.checkout import Checkout
from promptreg_nb.suite.prompts.chat import parse_messages
from promptreg_nb.suite.prompts.rendering import build_messages, list_variable_names, validate_prompt
from promptreg_nb.utils.hashing import compute_version


@dataclass(frozen=True)
class App:
    """A user function that takes a case and returns the reply."""

    file: Path
    function: str
    # Replies are reused across runs only under a declared version.
    version: str | None = None
    timeout: float = 300
    # The top directory of the project that holds `file`. The files that the app reads are named relative to it.
    root: Path = field(default_factory=Path.cwd)
    working_directory: Path = field(default_factory=Path.cwd)
    # Set for a `git:` side, whose `file`, `root` and `working_directory` are then in this copy.
    checkout: Checkout | None = None
    # The text of the function's `prompt` argument. None if it is called without one.
    prompt: str | None = None
    prompt_format: PromptFormat = DEFAULT_FORMAT
    prompt_path: Path | None = field(default=None, compare=False)

    @property
    def relative_file(self) -> str:
        return self.file.relative_to(self.root).as_posix()

    @property
    def keyword_arguments(self) -> dict[str, Any]:
        """What the function receives beside the case: the prompt, unfilled, as a text or a list of messages."""
        if self.prompt is None:
            return {}
        return {"prompt": parse_messages(self.prompt) if self.prompt_format.is_chat else self.prompt}

    def has_same_code(self, other: App) -> bool:
        """Return whether both are the same function and version, whatever their prompts."""
        return replace(self, prompt=other.prompt, prompt_format=other.prompt_format) == other


@dataclass(frozen=True)
class ModelPrompt:
    """A prompt that is sent to a model."""

    # None sends no system message.
    text: str | None
    generator: ModelSettings
    # The prompt's file, where it has one in the working tree.
    path: Path | None = None
    format: PromptFormat = DEFAULT_FORMAT
    # Settings in the prompt's file that are not applied.
    unused_keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class RecordedReplies:
    """Replies that were produced elsewhere. No further samples can be generated."""

    # By case id.
    samples: Mapping[str, Sequence[Sample]]
    unused_columns: tuple[str, ...] = ()
    # Identifies the file or DataFrame.
    origin: object = None
    # The side's `columns` setting: the column of each mapped field.
    columns: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class BaselineReplies:
    """Saved replies, and the prompt that generates further samples. `model_prompt` is None if no model made them."""

    model_prompt: ModelPrompt | None
    # By case id.
    samples: Mapping[str, Sequence[Sample]] = field(default_factory=dict)
    # After partial runs: the previous version that produced a case's saved replies, by case id.
    previous_producers: Mapping[str, Variant] = field(default_factory=dict)
    # True if the saved replies came from another URL than the generator's, so the other side can't share them.
    has_other_endpoint: bool = False
    # The prompt that an app was given, if an app made the replies.
    app_prompt: str | None = None
    app_prompt_format: PromptFormat = DEFAULT_FORMAT


@dataclass(frozen=True, eq=False)
class Variant:
    # How the side was specified, as reports show it. A "git" side can have any type of `content`.
    kind: VariantKind
    # As the user named it: "prompts/v2.md", "git:main", "baseline".
    source: str
    content: ModelPrompt | App | RecordedReplies | BaselineReplies
    label: str | None = None
    note: str | None = None
    # In a bare case file each case is a prompt under test; these are this side's versions, by case id.
    case_overrides: Mapping[str, Case] = field(default_factory=dict)
    # Identifies the content in `prompt_version` if the content is not only the prompt's text.
    content_hash: str | None = None
    # Part of the sample key: replies are never reused across series.
    series: str = ""

    @cached_property
    def model_prompt(self) -> ModelPrompt | None:
        """The prompt and generator, or None for recorded replies and apps."""
        content = self.content.model_prompt if isinstance(self.content, BaselineReplies) else self.content
        return content if isinstance(content, ModelPrompt) else None

    @cached_property
    def prompt(self) -> str | None:
        if self.model_prompt:
            return self.model_prompt.text
        if isinstance(self.content, BaselineReplies):
            return self.content.app_prompt
        return (self.app and self.app.prompt) or None

    @cached_property
    def prompt_format(self) -> PromptFormat:
        if self.model_prompt:
            return self.model_prompt.format
        if isinstance(self.content, BaselineReplies):
            return self.content.app_prompt_format
        return self.app.prompt_format if self.app else DEFAULT_FORMAT

    @property
    def has_editable_prompt(self) -> bool:
        """Whether `with_prompt` applies: this is a prompt on a model, or an app that takes one."""
        return bool(self.generator or (self.app and self.app.prompt is not None))

    @property
    def variable_names(self) -> tuple[str, ...]:
        """The case fields and variables that the prompt names, as it spells them. An app's are unknown."""
        try:
            return list_variable_names(self.prompt, self.prompt_format) if self.model_prompt else ()
        except InputError as error:
            raise InputError(f"{self.source} {error}") from None

    @property
    def placeholder_text(self) -> str:
        """`{{name}}` for each of `variable_names`. For an app, whose syntax is unknown, its prompt as it is."""
        return "".join(f"{{{{{name}}}}}" for name in self.variable_names) if self.model_prompt else self.prompt or ""

    @cached_property
    def generator(self) -> ModelSettings | None:
        return self.model_prompt.generator if self.model_prompt else None

    @property
    def path(self) -> Path | None:
        if self.app:
            return self.app.prompt_path
        return self.model_prompt.path if self.model_prompt else None

    @cached_property
    def app(self) -> App | None:
        return self.content if isinstance(self.content, App) else None

    @cached_property
    def recorded_samples(self) -> Mapping[str, Sequence[Sample]]:
        """The replies that need no call, by case id."""
        return self.content.samples if isinstance(self.content, RecordedReplies | BaselineReplies) else {}

    @cached_property
    def previous_producers(self) -> Mapping[str, Variant]:
        return self.content.previous_producers if isinstance(self.content, BaselineReplies) else {}

    def replace_generator(self, generator: ModelSettings) -> Variant:
        """Return this variant on `generator`. It must have a `model_prompt`."""
        assert self.model_prompt
        model_prompt = replace(self.model_prompt, generator=generator)
        if isinstance(self.content, BaselineReplies):
            return self.replace_baseline(model_prompt=model_prompt)
        return replace(self, content=model_prompt)

    def with_prompt(self, prompt: str | None, prompt_format: PromptFormat, source: str) -> Variant:
        """Return a variant named `source` that sends `prompt` to this variant's model or app."""
        if self.generator:
            return Variant(
                "prompt", source, ModelPrompt(prompt, self.generator, format=prompt_format), series=self.series
            )
        assert self.app and self.has_editable_prompt
        app = replace(self.app, prompt=prompt or "", prompt_format=prompt_format)
        content_hash = compute_version([self.content_hash, prompt, prompt_format.is_chat])
        return Variant("python", source, app, content_hash=content_hash, series=self.series)

    def replace_baseline(self, **changes: Any) -> Variant:
        """Return this baseline variant with `changes` applied to its `BaselineReplies`."""
        assert isinstance(self.content, BaselineReplies)
        return replace(self, content=replace(self.content, **changes))

    @property
    def prompt_version(self) -> str:
        if self.content_hash:
            return f"{self.label}@{self.content_hash}" if self.label else self.content_hash
        if self.prompt_format.is_chat or self.prompt_format.template not in ("default", "legacy"):
            return compute_version([self.prompt, self.prompt_format.template, self.prompt_format.is_chat], self.label)
        return compute_version(self.prompt, self.label)

    @property
    def generation_config_version(self) -> str:
        # `base_url` is excluded: it differs between a laptop and CI, and the responding model is recorded.
        api = [self.generator.api] if self.generator and self.generator.api != "chat" else []
        return compute_version(self.generator and [self.generator.model_name, self.generator.params, *api])

    @property
    def can_generate(self) -> bool:
        """Whether samples beyond `recorded_samples` can be generated."""
        return bool(self.generator or self.app)

    @cached_property
    def recorded_models(self) -> set[str]:
        """The models that the server reported for `recorded_samples`."""
        return {sample.model for samples in self.recorded_samples.values() for sample in samples if sample.model}

    def get_producer(self, case: Case) -> Variant:
        """Return the variant that produces the replies to `case`: this one, or a baseline's previous version."""
        return self.previous_producers.get(case.case_id, self)

    def resolve_case(self, case: Case) -> Case:
        """Return `case` with this side's input, context and turns from `case_overrides`. Its rules are unchanged."""
        override = self.case_overrides.get(case.case_id)
        return case.with_user_text(override) if override else case

    def get_edited_inputs(self, other: Variant, cases: Sequence[Case]) -> dict[str, str]:
        """Return this side's input, by case id, for the `cases` whose input differs in `other`."""
        inputs = ((case.case_id, self._join_user_text(case), other._join_user_text(case)) for case in cases)
        return {case_id: text for case_id, text, other_text in inputs if text != other_text}

    def _join_user_text(self, case: Case) -> str:
        resolved = self.resolve_case(case)
        return "\n\n".join(turn.user for turn in resolved.turns) or resolved.input

    def build_messages(self, case: Case) -> list[Message]:
        producer = self.get_producer(case)
        return build_messages(producer.prompt, self.resolve_case(case), producer.prompt_format)

    def validate_prompt(self, cases: Sequence[Case], name: str = "", alternative_fix: str | None = None) -> None:
        """Raise InputError unless the prompt can be rendered for each of `cases`. An app renders its own."""
        if self.model_prompt:
            with lenient_reading() if self.kind in ("git", "baseline") else nullcontext():
                validate_prompt(self.prompt, self.prompt_format, name or self.source, cases, alternative_fix)

    def can_share_reply(self, other: Variant, case: Case) -> bool:
        """Return whether both variants send the same request to the same model for `case`."""
        producer, other_producer = self.get_producer(case), other.get_producer(case)
        if producer.generator and other_producer.generator:
            return (
                not any(
                    isinstance(side.content, BaselineReplies) and side.content.has_other_endpoint
                    for side in (producer, other_producer)
                )
                and producer.prompt == other_producer.prompt
                and producer.prompt_format == other_producer.prompt_format
                and producer.generator.identity == other_producer.generator.identity
                and producer.generator.has_same_base_url(other_producer.generator)
                and self.resolve_case(case) == other.resolve_case(case)
            )
        if producer.app or other_producer.app:
            return producer.app == other_producer.app
        return (
            producer.kind == other_producer.kind == "replies"
            and producer.content_hash == other_producer.content_hash
            # The hash covers only the text, and checks also read the finish reason, context, latency and cost.
            and _list_checked_fields(producer, case) == _list_checked_fields(other_producer, case)
        )


def _list_checked_fields(variant: Variant, case: Case) -> list[tuple[object, ...]]:
    samples = variant.recorded_samples.get(case.case_id, ())
    return [(sample.finish_reason, sample.context, sample.latency_s, sample.cost) for sample in samples]

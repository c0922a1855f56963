"""The parts of `suite.yaml` that a report stores: models, rubric, vetoes and gate."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_serializer, field_validator, model_validator

from promptreg_nb.utils.hashing import compute_version
from promptreg_nb.utils.strict_model import Strict
from promptreg_nb.utils.urls import REDACTED, redact_url

Points = Annotated[float, Field(ge=0, le=100)]
NonEmptyString = Annotated[str, Field(min_length=1)]
ApiName = Literal["chat", "responses", "anthropic"]
FailOn = Literal["veto", "any_veto", "critical", "regression", "drop"]

_RESERVED_PARAM_HINTS = {
    "model": 'set "model" beside "params"',
    "messages": "messages come from the prompt and the case",
    "stream": 'write "stream: true" beside "model" in suite.yaml',
    "n": 'use "repeats" for several replies',
    "api_key": 'put the key in an environment variable, and name it in "api_key_env"',
    "extra_headers": 'put the key in an environment variable, and name it in "api_key_env"',
}


class Price(Strict):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)


class ModelSettings(Strict):
    model: NonEmptyString | None = None
    """The endpoint's name for it, or `local:` and a hub repository or GGUF file."""
    base_url: str | None = None
    """The URL of the API, or `env:NAME` to read one from the environment."""
    # The defaults of `api` and `stream` are not serialized, so stored settings and their hashes are unchanged.
    api: ApiName = Field(default="chat", exclude_if=lambda api: api == "chat")
    """The protocol: OpenAI's Chat Completions or Responses API, or Anthropic's Messages API."""
    stream: bool = Field(default=False, exclude_if=lambda stream: not stream)
    """Request each response as server-sent events, for a model that accepts only streamed calls."""
    api_key_env: str | None = None
    """The environment variable that holds this endpoint's key."""
    params: dict[str, JsonValue] = {}
    """Request parameters, sent unchanged."""
    price: Price | None = None
    """Overrides the published price."""
    timeout: float = Field(default=300, gt=0)
    """Seconds that one call may take, retries included."""

    @field_validator("base_url")
    @classmethod
    def _validate_base_url(cls, url: str | None) -> str | None:
        if url is None or url.startswith("env:"):
            return url
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("expected an http(s) URL, such as http://127.0.0.1:8000/v1, or env:NAME.")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _validate_api_key_env(cls, name: str | None) -> str | None:
        # The value is not quoted, since the usual mistake is to paste the key itself.
        if name is not None and not is_variable_name(name):
            raise ValueError("expected the name of an environment variable, such as MY_KEY, not the key itself.")
        return name

    @field_validator("params")
    @classmethod
    def _validate_params(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in params.keys() & _RESERVED_PARAM_HINTS:
            raise ValueError(f'"{name}" can\'t be set here: {_RESERVED_PARAM_HINTS[name]}.')
        return params

    @model_validator(mode="after")
    def _validate_api(self) -> Self:
        if self.api != "chat" and (self.model or "").startswith("local:"):
            raise ValueError(f'"api: {self.api}" has no effect on a local: model. Remove it.')
        return self

    @field_serializer("base_url", when_used="json-unless-none")
    def _redact_base_url(self, url: str) -> str:
        return redact_url(url)

    @property
    def model_name(self) -> str | None:
        """The model, without the directory of a local file, which differs between machines."""
        file = PurePath((self.model or "").removeprefix("local:"))
        return f"local:{file.name}" if file.is_absolute() and self.model != str(file) else self.model

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that determine a response, without credentials."""
        identity = {"model": self.model, "base_url": self.base_url and redact_url(self.base_url), "params": self.params}
        return identity if self.api == "chat" else identity | {"api": self.api}

    @property
    def request_params(self) -> dict[str, Any]:
        """`params` with the entries of `extra_body` at the top level, where OpenAI's SDK puts them."""
        extra_body = self.params.get("extra_body")
        # Gemini reads its options from a literal `extra_body.google`.
        if not isinstance(extra_body, dict) or "google" in extra_body:
            return self.params
        return {name: value for name, value in self.params.items() if name != "extra_body"} | extra_body

    def find_reserved_param(self) -> str | None:
        """Return the error message for an entry of `extra_body` that `params` would refuse, or None."""
        for name in self.request_params.keys() & _RESERVED_PARAM_HINTS:
            return f'"{name}" can\'t be set in params.extra_body: {_RESERVED_PARAM_HINTS[name]}.'
        return None

    def has_same_base_url(self, other: ModelSettings) -> bool:
        """Compare the full URLs unless one is redacted: a segment that resembles a key may name a deployment."""
        if self.base_url is None and (self.api == "anthropic") != (other.api == "anthropic"):
            # The default endpoint depends on `api`.
            return False
        if REDACTED in f"{self.base_url} {other.base_url}":
            return redact_url(self.base_url or "") == redact_url(other.base_url or "")
        return self.base_url == other.base_url


def is_variable_name(name: str) -> bool:
    looks_like_key = re.search(r"(?=\w*[a-z])(?=\w*\d)[A-Za-z0-9]{20,}", name)
    return name.isascii() and name.isidentifier() and not looks_like_key


class JudgeSettings(ModelSettings):
    prompt: str | None = None
    """A file of instructions that replace the built-in ones."""
    pairwise: bool = False
    """Ask which reply is better, in both orders, in place of comparing totals."""
    pairwise_mode: Literal["reasoned", "letter"] | None = None
    """The mode "reasoned" asks for a reason and a verdict; "letter", the default for `local:`, for A or B."""
    weighted_scores: bool = False
    """Weight each score by its probability, where the server gives logprobs."""


class SimulatorSettings(ModelSettings):
    prompt: str | None = None
    """A file of instructions that replace the built-in ones."""


class Dimension(Strict):
    id: NonEmptyString
    weight: float = Field(default=1, ge=0)
    description: str = ""
    anchors: dict[int, str] = {}
    """What a reply at each score does."""


class Rubric(Strict):
    label: str | None = None
    scale: tuple[int, int] = (1, 5)
    pass_score: Points = 60
    dimensions: tuple[Dimension, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_scoring(self) -> Self:
        low, high = self.scale
        if not 0 < high - low <= 100:
            raise ValueError(f"scale is [{low}, {high}]. Write it as [lowest, highest], at most 100 apart.")
        if not any(dimension.weight for dimension in self.dimensions):
            raise ValueError("every weight is 0. Set a positive weight for at least one dimension.")
        ids = [dimension.id for dimension in self.dimensions]
        for dimension in self.dimensions:
            if ids.count(dimension.id) > 1:
                raise ValueError(f'two dimensions have the id "{dimension.id}". Rename one.')
            for score in dimension.anchors:
                if not low <= score <= high:
                    raise ValueError(f'"{dimension.id}" has an anchor for {score}; the scale is {low} to {high}.')
        return self

    def compute_total(self, scores: Mapping[str, float]) -> float:
        """Return the weighted mean of `scores`, which are keyed by dimension id, on a scale of 0 to 100."""
        low, high = self.scale
        weighted_sum = sum(dimension.weight * (scores[dimension.id] - low) for dimension in self.dimensions)
        # Rounded so that float error can't put an exact pass_score just below the threshold.
        return round(100 * weighted_sum / ((high - low) * sum(dimension.weight for dimension in self.dimensions)), 6)

    @property
    def version(self) -> str:
        return compute_version(self.model_dump(mode="json", exclude={"label"}), self.label)

    @property
    def wording_version(self) -> str:
        """A hash of the text that a judge or an annotator reads. Weights and `pass_score` are excluded."""
        wording = [dimension.model_dump(mode="json", exclude={"weight"}) for dimension in self.dimensions]
        return compute_version([self.scale, wording])


class Veto(Strict):
    id: NonEmptyString
    matches: tuple[str, ...] = ()
    """Regexes; a match decides alone."""
    unless: dict[str, JsonValue] | None = None
    """A check; failing it decides alone."""
    judge: str | None = None
    """What the judge looks for."""
    leads: tuple[str, ...] = ()
    """Regexes whose matches are pointed out to the judge, and never decide alone."""
    all_cases: bool = True
    """False: only cases that list the id in `veto_rules`."""

    @field_validator("matches", "leads", mode="before")
    @classmethod
    def _coerce_to_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if sum(map(bool, (self.matches, self.unless, self.judge))) != 1:
            raise ValueError(f'veto "{self.id}" needs exactly one of "matches", "unless" and "judge".')
        if self.leads and not self.judge:
            raise ValueError(f'veto "{self.id}" has "leads", which only go with "judge".')
        return self


class Acceptance(Strict):
    """Accepts one intended regression, against one old prompt version."""

    case_id: str
    rule: str
    old: str
    note: str = ""


class DropAcceptance(Strict):
    """Accepts the drops of one comparison. Written by `promptreg accept`."""

    category: str | None = None
    """Default: every drop, including a pairwise judge's preference for old."""
    old: str
    new: str
    """A hash of new's prompt, model and params."""
    note: str = ""


class RemovalAcceptance(Strict):
    """Accepts one removed or weakened case, rule or setting. Written by `promptreg accept`."""

    item: str
    """A description for readers; it is not matched."""
    change: str
    """A hash of the item's previous and current values."""
    old: str
    note: str = ""


class GateSettings(Strict):
    fail_on: tuple[FailOn, ...] = ("veto", "critical", "regression", "drop")
    max_drop: Points = 5
    """Points that the suite's pass rate or mean total may fall."""
    max_case_drop: Points = 25
    """Points that one case's total may fall."""
    tie_margin: Points = 7
    """Totals no further apart than this are a tie."""
    confirm: int = Field(default=30, ge=0, le=1000)
    """The maximum number of fresh samples per side for confirming a regressed case."""
    accept: tuple[Acceptance, ...] = ()
    accept_drops: tuple[DropAcceptance, ...] = ()
    accept_removals: tuple[RemovalAcceptance, ...] = ()

"""Selects the model that proposes replacements, sends its requests and accounts for its calls."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, NamedTuple

from promptreg_nb.analysis.repair.proposer_prompt import Attempt, build_proposer_messages
from promptreg_nb.analysis.repair.slots import Slot
from promptreg_nb.analysis.repair.validation import get_length_limit
from promptreg_nb.curation.suggestions import NON_INHERITED_PARAMS
from promptreg_nb.domain.report import Usage
from promptreg_nb.domain.settings import JudgeSettings, ModelSettings
from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.judging.json_parser import parse_json_object
from promptreg_nb.llm.endpoint_config import is_local_model
from promptreg_nb.llm.pricing import get_token_limit, get_token_limit_name
from promptreg_nb.llm.types import ModelRequest, ModelResponse, Role
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.model_overrides import apply_model_overrides
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.redaction import redact_secrets

# A limit that suits a judgement or a short reply would truncate a proposal, or the reasoning before it.
_MIN_TOKEN_LIMIT, _MIN_LOCAL_TOKEN_LIMIT = 4000, 1000
# As for the judge, only an embedded model's schema limits lengths: some hosted models reject one that does.
_LOCAL_REASON_LIMITS = {"minLength": 12, "maxLength": 200}
# llama.cpp expands `maxLength` into a grammar rule for each character, and rejects a grammar with too many.
_MAX_LOCAL_REPLACEMENT_CHARS = 1500


class Proposal(NamedTuple):
    reason: str
    replacement: str


def select_proposer_settings(suite: Suite, model: str | None) -> ModelSettings:
    """Return the settings of the judge, else of new's generator, with `model` in place of theirs if it is set."""
    if model is not None and not (isinstance(model, str) and model.strip()):
        raise InputError(f"--proposer-model: expected a model name, found {quote_value(model)}.")
    known_settings = [settings for settings in (suite.judge, suite.new.generator or suite.generator) if settings]
    base = next((settings for settings in known_settings if settings.model == model), known_settings[0])
    files = FileResolver.for_option("proposer_model", suite.directory)
    settings = apply_model_overrides(base, {"model": model} if model else {}, files)
    if not settings.model:
        raise InputError(f"{format_path(suite.path)}: names no model that could propose edits. Pass --proposer-model.")
    params = {name: value for name, value in settings.params.items() if name not in NON_INHERITED_PARAMS}
    if is_local_model(settings):
        params["max_tokens"] = _MIN_LOCAL_TOKEN_LIMIT
    elif token_limit := get_token_limit(settings):
        params[get_token_limit_name(settings)] = max(token_limit, _MIN_TOKEN_LIMIT)
    return settings.model_copy(update={"params": params})


class Proposer:
    def __init__(self, prepared: PreparedRun, settings: ModelSettings) -> None:
        self.settings = settings
        self.usage = Usage()
        self._prepared = prepared
        # Error messages name the role's key in suite.yaml, from which the proposer has its settings.
        self._role: Role = "judge" if isinstance(settings, JudgeSettings) else "generator"

    def build_requests(
        self, slot: Slot, attempts: Sequence[Attempt], round_index: int, count: int
    ) -> list[ModelRequest]:
        grader, new = self._prepared.grader, self._prepared.suite.new
        schema = self._build_schema(slot)
        return [
            ModelRequest(
                self.settings,
                build_proposer_messages(grader, new.prompt or "", slot, attempts, round_index, index),
                self._role,
                "/".join(filter(None, (new.series, "repair", str(round_index), str(index)))),
                schema,
                _parse_proposal,
            )
            for index in range(count)
        ]

    def request_proposals(
        self, slot: Slot, attempts: Sequence[Attempt], round_index: int, count: int
    ) -> tuple[list[Proposal], list[str]]:
        """Return the proposals of `count` calls, and the errors of those that gave none."""
        client, requests = self._prepared.context.client, self.build_requests(slot, attempts, round_index, count)
        with self._record_usage(client.usage.judge if self._role == "judge" else client.usage.generator):
            responses = client.send_requests(requests, f"Proposing, round {round_index + 1}")
        proposals = [response.parsed for response in responses if not response.error]
        return proposals, [response.error for response in responses if response.error]

    @contextmanager
    def _record_usage(self, role_usage: Usage) -> Iterator[None]:
        """Count the calls in the block in `self.usage` instead of `role_usage`. The budget is not affected."""
        _swap_usage(role_usage, self.usage)
        try:
            yield
        finally:
            _swap_usage(role_usage, self.usage)

    def _build_schema(self, slot: Slot) -> dict[str, Any]:
        properties: dict[str, dict[str, Any]] = {name: {"type": "string"} for name in Proposal._fields}
        if is_local_model(self.settings):
            properties["reason"] |= _LOCAL_REASON_LIMITS
            # One character above the limit, so that a text that the grammar cut off is rejected as too long.
            max_length = min(get_length_limit(slot) + 1, _MAX_LOCAL_REPLACEMENT_CHARS)
            properties["replacement"] |= {"minLength": 8, "maxLength": max_length}
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def _swap_usage(first: Usage, second: Usage) -> None:
    for name in (field.name for field in fields(Usage)):
        first_value = getattr(first, name)
        setattr(first, name, getattr(second, name))
        setattr(second, name, first_value)


def _parse_proposal(response: ModelResponse) -> Proposal:
    value = parse_json_object(response, lambda value: isinstance(value.get("replacement"), str))
    texts = (str(value.get(name) or "").strip().replace("\r\n", "\n") for name in Proposal._fields)
    # JSON can spell a lone surrogate, which no file can store.
    return Proposal(*(redact_secrets(text.encode(errors="replace").decode()) for text in texts))

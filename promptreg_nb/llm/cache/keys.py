"""Cache keys. A change to any hashed value invalidates every existing store."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError
from promptreg_nb.llm.endpoint_config import get_endpoint_identity, get_endpoint_url, is_local_model
from promptreg_nb.llm.seeds import derive_seed_params, get_first_sample_key
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.types import ModelRequest
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.urls import redact_url
lazy from promptreg_nb.llm.local.server import get_local_model_identity


@dataclass(frozen=True, slots=True)
class RequestPrefix:
    """What many requests share: the model, its parameters, the schema and the system message. It is stored once."""

    id: str
    # A hash of the endpoint, the model name and the protocol.
    model_key: str
    message_count: int
    content: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Call:
    """A request with its cache key."""

    key: str
    request: ModelRequest
    prefix: RequestPrefix


def build_calls(requests: Sequence[ModelRequest]) -> list[Call]:
    """Compute the cache key of each of `requests`, hashing each distinct prefix once."""
    prefixes: dict[object, RequestPrefix] = {}
    model_keys: dict[int, str] = {}
    calls = []
    for request in requests:
        settings, system_text = request.settings, _get_system_text(request)
        signature = (id(settings), id(request.schema), request.logprobs, system_text)
        if signature not in prefixes:
            if id(settings) not in model_keys:
                model_keys[id(settings)] = _compute_model_key(settings)
            prefixes[signature] = _build_prefix(request, model_keys[id(settings)], system_text)
        prefix = prefixes[signature]
        # An embedded model at temperature 0 repeats its response. Hosted models vary even then.
        if is_local_model(settings) and settings.request_params.get("temperature") == 0:
            request = replace(request, sample_key=get_first_sample_key(request))
        key_parts: list[object] = [prefix.id, request.messages[prefix.message_count :], request.sample_key]
        # Older stores may hold samples that were all generated under the user's seed, and those must not be reused.
        if seed_params := derive_seed_params(request):
            key_parts.append(seed_params)
        calls.append(Call(compute_digest(key_parts)[:32], request, prefix))
    return calls


def _compute_model_key(settings: ModelSettings) -> str:
    if settings.model is None:
        raise InputError('No model is configured. Set "model" in suite.yaml, or pass --model.')
    if is_local_model(settings):
        return compute_digest(get_local_model_identity(settings.model))[:32]
    key_parts = [get_endpoint_identity(get_endpoint_url(settings)), settings.model]
    # `stream` is not hashed: it changes how a response arrives, not what it contains.
    return compute_digest(key_parts if settings.api == "chat" else [*key_parts, settings.api])[:32]


def _get_system_text(request: ModelRequest) -> str | None:
    if not request.messages:
        return None
    first = request.messages[0]
    content = first.get("content")
    return content if len(first) == 2 and first.get("role") == "system" and isinstance(content, str) else None


def _build_prefix(request: ModelRequest, model_key: str, system_text: str | None) -> RequestPrefix:
    settings = request.settings
    # The schema is hashed as text, because the order of its properties determines the order of the output.
    key_parts = [model_key, settings.request_params, to_compact_json(request.schema), request.logprobs, system_text]
    if is_local_model(settings) and settings.request_params.get("tools"):
        # Release 0.1.0 stored replies for which the chat template had dropped the tools.
        key_parts.append("tools are rendered")
    content = {
        "base_url": None if is_local_model(settings) else redact_url(get_endpoint_url(settings)),
        "model": settings.model,
        "params": settings.params,
        "schema": request.schema,
        "system": system_text,
    }
    return RequestPrefix(compute_digest(key_parts)[:32], model_key, int(system_text is not None), content)

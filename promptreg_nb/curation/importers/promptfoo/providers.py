"""Converts promptfoo's providers to model settings. An API key is never copied, only the name of its variable."""

import os
import re
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.promptfoo.differences import Difference
from promptreg_nb.curation.importers.promptfoo.files import DOCUMENT_SUFFIXES, ConfigFiles, is_file_reference
from promptreg_nb.curation.importers.promptfoo.values import to_list, to_mapping
from promptreg_nb.curation.importers.promptfoo.variables import ENVIRONMENT_VARIABLE
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.formats.scalars import to_text
from promptreg_nb.utils.urls import redact_url

# The OpenAI-compatible URL and the key's variable for each prefix of a provider id. None is promptreg's default.
_ENDPOINTS: dict[str, tuple[str | None, str | None]] = {
    "openai": (None, None),
    "anthropic": (None, None),
    **dict.fromkeys(["azure", "azureopenai"], ("env:AZURE_OPENAI_BASE_URL", "AZURE_API_KEY")),
    "aimlapi": ("https://api.aimlapi.com/v1", "AIML_API_KEY"),
    **dict.fromkeys(
        ["alibaba", "alicloud", "aliyun", "dashscope"],
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
    ),
    "cerebras": ("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "cohere": ("https://api.cohere.ai/compatibility/v1", "COHERE_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "docker": ("http://localhost:12434/engines/v1", None),
    "fireworks": ("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "github": ("https://models.github.ai/inference", "GITHUB_TOKEN"),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai", "GOOGLE_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    **dict.fromkeys(["huggingface", "hf"], ("https://router.huggingface.co/v1", "HF_TOKEN")),
    "hyperbolic": ("https://api.hyperbolic.xyz/v1", "HYPERBOLIC_API_KEY"),
    "litellm": ("http://localhost:4000", None),
    "localai": ("http://localhost:8080/v1", None),
    "minimax": ("https://api.minimax.io/v1", "MINIMAX_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "moonshot": ("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
    "nvidia": ("https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY"),
    "ollama": ("http://localhost:11434/v1", None),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "perplexity": ("https://api.perplexity.ai", "PERPLEXITY_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
}
_PROVIDER_ID = re.compile(r"([a-z]+):(?:(chat|messages|responses|completion):)?(.+)")
_OTHER_MODES = re.compile(
    r"(embeddings?|assistant|image|video|realtime|live|moderation|transcription|agents?|chatkit|foundry-agent):"
    r"|codex-(sdk|app-server)|claude-(agent-sdk|code)"
    r"|(audio|text-generation|(text|token)-classification|feature-extraction|sentence-similarity):"
)
# `{{ env.NAME }}`, with an optional fallback: `| default("x")` or `or "x"`.
_MODEL_VARIABLE = re.compile(r"""\{\{\s*env\.(\w+)\s*(?:(?:\|\s*default\(|or)\s*(["'])(.*?)\2[^}]*)?\}\}""")
_PARAM_NAMES = {
    **{name: name for name in ("temperature", "top_p", "seed", "stop", "frequency_penalty", "presence_penalty")},
    **{name: name for name in ("max_tokens", "max_completion_tokens", "max_output_tokens", "reasoning_effort")},
    **{name: name for name in ("tools", "tool_choice", "parallel_tool_calls", "response_format", "verbosity")},
    **{name: name for name in ("service_tier", "logit_bias", "instructions")},
    **dict.fromkeys(["maxOutputTokens", "num_predict"], "max_tokens"),
    "topP": "top_p",
}
_NATIVE_PARAM_NAMES = {"anthropic": ("thinking", "top_k", "stop_sequences"), "responses": ("reasoning", "text")}
_ENDPOINT_KEYS = ("apiBaseUrl", "apiHost", "apiKey", "apiKeyEnvar", "apiKeyRequired", "passthrough", "generationConfig")
# promptfoo gives temperature 0 and 1024 tokens to OpenAI's models, except those that reason.
_DEFAULT_PARAMS = {"temperature": 0, "max_tokens": 1024}
_MODEL_WITH_DEFAULTS = re.compile(r"(ft:)?(chat)?gpt-[34]")
_REASONING_MODEL = re.compile(r"o[1-4]\b|gpt-5")
_UNUSED_SETTING = "A provider's setting that has no equivalent."


def load_providers(
    raw_value: Any, files: ConfigFiles, collector: CaseCollector, location: str
) -> list[tuple[str, Any]]:
    """Return the location and fields of each provider in `raw_value`, with those in files read."""
    providers: list[tuple[str, Any]] = []
    for number, item in enumerate(to_list(raw_value), 1):
        item_location = f"{location} {number}" if isinstance(raw_value, list) else location
        with collector.catch_loss(item_location):
            is_document = is_file_reference(item) and item.endswith(DOCUMENT_SUFFIXES)
            entries = to_list(files.load_value(item) if is_document else item)
            providers += [(item_location, fields) for entry in entries for fields in _iter_provider_fields(entry)]
    return providers


def convert_provider(
    fields: dict[str, Any], files: ConfigFiles, collector: CaseCollector, location: str
) -> dict[str, Any]:
    """Return the model settings for the provider `fields`, or raise LossError."""
    provider_id = _MODEL_VARIABLE.sub(_read_model_variable, to_text(fields.get("id")))
    config = {key: _convert_shell_variable(key, value) for key, value in to_mapping(fields.get("config")).items()}
    match = _PROVIDER_ID.fullmatch(provider_id)
    if not match or match[1] not in _ENDPOINTS or _OTHER_MODES.match(match[3]) or "{{" in provider_id:
        raise LossError(
            "A provider that is not a chat model on a known API. Name a model or a Python app in suite.yaml.",
            format_provider_id(fields),
        )
    prefix, mode, model = match.groups()
    # `openai:chat` takes its model from the config.
    has_configured_model = model in ("chat", "responses") and "model" in config
    if has_configured_model:
        mode, model = model, to_text(config["model"])
    api = "anthropic" if prefix == "anthropic" else "responses" if mode == "responses" else None
    if mode == "completion":
        collector.record_loss("A provider's completion mode. The model is called as a chat model.", location, model)
    params = _DEFAULT_PARAMS if _MODEL_WITH_DEFAULTS.match(model) and not api else {}
    options = {key: value for key, value in config.items() if not (key == "model" and has_configured_model)}
    params = params | convert_params(options, api, files, collector, location)
    if "max_completion_tokens" in params and "max_tokens" not in config:
        params.pop("max_tokens", None)
    if prefix in ("openai", "azure", "azureopenai") and _REASONING_MODEL.match(model):
        for name in sorted(params.keys() & _DEFAULT_PARAMS.keys()):
            del params[name]
            collector.record_loss("A setting that reasoning models reject, and promptfoo omits too.", location, name)
    elif not params.keys() >= _DEFAULT_PARAMS.keys():
        collector.add_note(Difference.MODEL_DEFAULTS.note)
    for key in sorted(fields.keys() - {"id", "label", "config"}):
        collector.record_loss(_UNUSED_SETTING, location, key)
    settings = {"model": model, "api": api, **_convert_endpoint(prefix, config, collector, location), "params": params}
    settings = {key: value for key, value in settings.items() if value}
    try:
        ModelSettings.model_validate(settings)
    except ValidationError as error:
        raise LossError("A provider with an invalid setting.", error.errors()[0]["msg"]) from None
    return settings


def convert_params(
    config: dict[str, Any], api: str | None, files: ConfigFiles, collector: CaseCollector, location: str
) -> dict[str, Any]:
    """Return the request parameters in `config`. Only the names of the other settings are listed: they may be keys."""
    names = _PARAM_NAMES | {name: name for name in _NATIVE_PARAM_NAMES.get(api or "", ())}
    params = dict(to_mapping(config.get("passthrough")))
    for key, value in (to_mapping(config.get("generationConfig")) | config).items():
        if key in names and not re.search(r"\{\{\s*[\w.]+\s*[|}]", to_text(value)):
            with collector.catch_loss(location, key):
                params[names[key]] = files.load_nested_values(value)
        elif key not in _ENDPOINT_KEYS:
            collector.record_loss(_UNUSED_SETTING, location, key)
    return params


def record_echo_settings(fields: dict[str, Any], collector: CaseCollector, location: str) -> None:
    """Record each setting of the `echo` provider `fields` as a loss, since no model is called."""
    for key in [*sorted(fields.keys() - {"id", "label", "config"}), *to_mapping(fields.get("config"))]:
        collector.record_loss(_UNUSED_SETTING, location, key)


def format_provider_id(fields: dict[str, Any]) -> str:
    """Return the id in `fields`, without the credentials of a URL or the arguments of a command."""
    provider_id = to_text(fields.get("id"))
    if provider_id.startswith("exec:"):
        return "exec:" + provider_id.removeprefix("exec:").lstrip().partition(" ")[0]
    return redact_url(provider_id) if provider_id.startswith("http") else provider_id


def _convert_shell_variable(key: str, value: Any) -> Any:
    """Return `${NAME}` as `{{env.NAME}}` if `key` is a URL or an API key, where it can only mean that variable."""
    is_endpoint_text = key in ("apiBaseUrl", "apiKey") and isinstance(value, str)
    return re.sub(r"\$\{(\w+)\}", r"{{env.\1}}", value) if is_endpoint_text else value


def _read_model_variable(match: re.Match[str]) -> str:
    """Return the environment variable that `match` names if it is set and holds a model's name, else its default."""
    is_model_name = re.fullmatch(r"\w*(MODEL|DEPLOYMENT)(_NAME|_ID)?", match[1])
    return (is_model_name and os.environ.get(match[1])) or match[3] or match[0]


def _iter_provider_fields(entry: Any) -> Iterator[dict[str, Any]]:
    if not isinstance(entry, dict):
        yield {"id": entry}
    elif entry.keys() & {"id", "config"}:
        yield {"id": None} | entry
    elif entry.keys() & {"text", "embedding"}:
        # A grader may name one provider for each purpose.
        yield from _iter_provider_fields(entry["text"]) if entry.get("text") else ()
    else:
        yield from (to_mapping(fields) | {"id": key} for key, fields in entry.items())


def _convert_endpoint(prefix: str, config: dict[str, Any], collector: CaseCollector, location: str) -> dict[str, Any]:
    url, key_variable = _ENDPOINTS[prefix]
    host = to_text(config.get("apiHost")).removeprefix("https://").rstrip("/")
    if custom_url := to_text(config.get("apiBaseUrl")).rstrip("/") or (host and f"https://{host}"):
        path = "/openai/v1" if prefix.startswith("azure") else "/v1" if host or prefix == "ollama" else ""
        url = custom_url.removesuffix(path) + path
        if match := ENVIRONMENT_VARIABLE.fullmatch(url):
            url = f"env:{match[1]}"
        elif "{{" in url or redact_url(url) != url:
            kind = "A URL that holds a credential or a template. Set PROMPTREG_BASE_URL to the complete URL."
            collector.record_loss(kind, location)
            url = "env:PROMPTREG_BASE_URL"
        is_loopback = re.match(r"https?://(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])[:/]", url)
        if prefix in ("openai", "anthropic") and not is_loopback and config.get("apiKeyRequired") is not False:
            key_variable = f"{prefix.upper()}_API_KEY"
    if match := ENVIRONMENT_VARIABLE.fullmatch(to_text(config.get("apiKey"))):
        key_variable = match[1]
    elif config.get("apiKey"):
        collector.record_loss("An API key, which is never copied. Name its variable in api_key_env.", location)
        # The user's default key must not go to an endpoint that was given another.
        key_variable = None if custom_url else key_variable
    return {"base_url": url, "api_key_env": config.get("apiKeyEnvar") or key_variable}

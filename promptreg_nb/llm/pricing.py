"""Call costs in US dollars. None means unknown, never zero."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

lazy from genai_prices import Usage, calc_price

from promptreg_nb.domain.settings import ModelSettings, Price
from promptreg_nb.llm.endpoint_config import get_endpoint_url, is_local_model
from promptreg_nb.llm.protocols.base import ANTHROPIC_DEFAULT_MAX_TOKENS
from promptreg_nb.llm.protocols.translation import TOKEN_LIMIT_PARAMS
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.types import ModelRequest
from promptreg_nb.utils.urls import redact_url

BATCH_PRICE_FACTOR = 0.5
# The range of output tokens that an estimate assumes if no token limit is set.
_LOW_OUTPUT_TOKENS, _HIGH_OUTPUT_TOKENS = 20, 1000
# Upper bounds on input tokens that are not in the request's bytes: the chat template and a default system message,
# the instructions that a server adds for tools or a schema, and one image or other non-text content part.
_TEMPLATE_TOKENS, _TOOL_PREAMBLE_TOKENS, _MEDIA_PART_TOKENS = 128, 768, 50_000


class TokenUsage(NamedTuple):
    """The billable tokens of one call."""

    input_tokens: int
    output_tokens: int
    # Both are parts of `input_tokens`.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    service_tier: str | None = None


@dataclass(frozen=True, slots=True)
class Pricing:
    """The price function of one model at one endpoint."""

    compute_cost: Callable[[TokenUsage], float]
    # The provider whose list price is used, if the endpoint publishes no prices.
    assumed_from: str | None = None
    is_free: bool = False
    context_window: int | None = None


def find_pricing(settings: ModelSettings) -> Pricing | None:
    """Return the configured `price`, else zero for a local model, else the published price, else None."""
    if settings.price is not None:
        return _build_configured_pricing(settings.price)
    if is_local_model(settings):
        return _build_configured_pricing(Price(input=0, output=0))
    is_fast = settings.request_params.get("speed") == "fast"
    return _find_published_pricing(settings.model or "", redact_url(get_endpoint_url(settings)), is_fast)


def get_token_limit(settings: ModelSettings) -> int | None:
    """Return the output token limit that is sent, or None."""
    return _get_configured_limit(settings) or (ANTHROPIC_DEFAULT_MAX_TOKENS if settings.api == "anthropic" else None)


def get_token_limit_name(settings: ModelSettings) -> str:
    """Return the name of the token limit in `params`, for an error message."""
    return next((name for name in TOKEN_LIMIT_PARAMS if name in settings.request_params), "max_tokens")


def _get_configured_limit(settings: ModelSettings) -> int | None:
    """Return the output token limit in `params`. If several names are set, a server may honour any."""
    # Chat Completions servers ignore `max_output_tokens`.
    names = [name for name in TOKEN_LIMIT_PARAMS if settings.api != "chat" or name != "max_output_tokens"]
    limits = [settings.request_params.get(name) for name in names]
    return max((limit for limit in limits if type(limit) is int and limit > 0), default=None)


def get_service_tier(settings: ModelSettings) -> str | None:
    tier = settings.request_params.get("service_tier")
    return tier if isinstance(tier, str) else None


def get_max_output_tokens(settings: ModelSettings) -> int | None:
    """Return the token limit, else the published context window, which no response exceeds, else None."""
    if limit := get_token_limit(settings):
        return limit
    published = _find_published_pricing(settings.model or "", redact_url(get_endpoint_url(settings)))
    return published.context_window if published else None


def estimate_cost_range(request: ModelRequest, pricing: Pricing) -> tuple[float, float]:
    """Return a low and a high estimate from the size of `request`. A token is 2.5 to 5 bytes in most languages."""
    settings = request.settings
    byte_count = len(to_compact_json([request.messages, request.schema, settings.params.get("tools")]).encode())
    max_output_tokens, tier = _get_configured_limit(settings) or _HIGH_OUTPUT_TOKENS, get_service_tier(settings)
    low_usage = TokenUsage(byte_count // 5, min(_LOW_OUTPUT_TOKENS, max_output_tokens), service_tier=tier)
    high_usage = TokenUsage(int(byte_count / 2.5), max_output_tokens, service_tier=tier)
    return pricing.compute_cost(low_usage), pricing.compute_cost(high_usage)


def compute_max_cost(request: ModelRequest, pricing: Pricing) -> float:
    """Return an upper bound on the cost of one attempt. A token is at least one byte in every tokenizer."""
    settings, params = request.settings, request.settings.request_params
    input_tokens = len(to_compact_json([request.messages, request.schema, params]).encode()) + _TEMPLATE_TOKENS
    if request.schema or params.keys() & {"tools", "functions", "response_format"}:
        input_tokens += _TOOL_PREAMBLE_TOKENS
    for message in request.messages:
        if isinstance(parts := message.get("content"), list):
            input_tokens += _MEDIA_PART_TOKENS * sum(isinstance(part, dict) and "text" not in part for part in parts)
    # Writing to a provider's prompt cache costs more than plain input.
    output_tokens, tier = get_max_output_tokens(settings) or 0, get_service_tier(settings)
    return pricing.compute_cost(
        TokenUsage(input_tokens, output_tokens, cache_write_tokens=input_tokens, service_tier=tier)
    )


def _build_configured_pricing(price: Price) -> Pricing:
    cached_price = price.input if price.cached_input is None else price.cached_input

    def compute_cost(usage: TokenUsage) -> float:
        input_cost = (usage.input_tokens - usage.cached_tokens) * price.input + usage.cached_tokens * cached_price
        return (input_cost + usage.output_tokens * price.output) / 1e6

    return Pricing(compute_cost, is_free=not (price.input or price.output))


@cache
def _find_published_pricing(model: str, url: str, is_fast: bool = False) -> Pricing | None:
    for known_url in (url, None):
        try:
            calculation = calc_price(Usage(input_tokens=1, output_tokens=1), model, provider_api_url=known_url)
        except LookupError:
            continue

        def compute_cost(tokens: TokenUsage, api_url: str | None = known_url) -> float:
            usage = Usage(
                input_tokens=tokens.input_tokens,
                output_tokens=tokens.output_tokens,
                cache_read_tokens=tokens.cached_tokens,
                cache_write_tokens=tokens.cache_write_tokens,
            )
            context = {"service_tier": tokens.service_tier} if tokens.service_tier else {}
            context |= {"speed": "fast"} if is_fast else {}
            return float(calc_price(usage, model, provider_api_url=api_url, price_context=context).total_price)

        provider_name = None if known_url else calculation.provider.name
        return Pricing(compute_cost, assumed_from=provider_name, context_window=calculation.model.context_window)
    return None

"""Error classification for OpenAI-compatible servers. Statuses and codes vary, so messages are matched too."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from promptreg_nb.llm.endpoint_config import EndpointConfig, is_local_model
from promptreg_nb.llm.protocols.base import ResponseFormat, ResponseOptions
from promptreg_nb.llm.protocols.errors import ApiError, ErrorKind, HttpResponse, parse_retry_after
from promptreg_nb.llm.serialization import to_compact_json
from promptreg_nb.llm.types import ModelRequest
from promptreg_nb.utils.text import format_single_line
from promptreg_nb.utils.urls import redact_url


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_NO_CREDIT = _compile_pattern(
    r"insufficient_(user_)?quota|arrearage|exceeded_current_quota|billing_(hard_limit|not_active)"
    r"|insufficient.(balance|credits)|credit balance|余额不足|欠费|billing_error|spend_limit_reached|AccountOverdue"
    r"|\bkey (?:\w+ )?limit exceeded"
)
# DashScope reports its tokens-per-minute limit as insufficient_quota.
_DASHSCOPE = _compile_pattern(r"dashscope|aliyun|alibabacloud|allocated quota|throttling\.")
_INVALID_KEY = _compile_pattern(r"invalid.api.key|api.key.(not.valid|invalid|expired)|incorrect api key")
_UNKNOWN_MODEL = _compile_pattern(
    r"model_not_found|(unknown|invalid|no such|not a valid) model|模型不存在"
    r"|\bmodel\b.{0,100}(not found|not exist)"
    r'|model_(?:decommissioned|deprecated|retired)|"not_found_error".{0,20}"model: '
    r"|\bmodel\b.{0,100}(?:has been|was) (?:deprecated|decommissioned|retired|shut down)"
)
_STREAM_REQUIRED = _compile_pattern(
    r"only supports? stream|stream(?:ing)?(?: mode)?\W{0,3} (?:is required|only|must be (?:set to )?(?:true|enabled))"
    r"|(?:needs|requires|must (?:use|set|enable)|please (?:enable|set)(?: the)?) \W{0,2}stream"
)
_RESPONSES_REQUIRED = _compile_pattern(r"(?:use|supported (?:in|on|by)) (?:the )?\W{0,2}(?:v1/responses|Responses API)")
# The statuses of Anthropic's error types, for an error that arrives in a stream, after HTTP 200.
_ERROR_TYPE_STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "overloaded_error": 529,
}
# The parameters in `params` that each parameter of the Responses or Messages API may have been translated from.
_SOURCE_PARAMS = {
    "max_output_tokens": ("max_completion_tokens", "max_tokens"),
    "max_tokens": ("max_completion_tokens", "max_output_tokens"),
    "reasoning": ("reasoning_effort",),
    "effort": ("reasoning_effort",),
    "stop_sequences": ("stop",),
}
_FILTERED = _compile_pattern(
    r"content_filter(?!_)|content_policy|data_?inspection_?failed|content exists risk|敏感内容"
    r"|(?:Text|Image)RiskDetection|SensitiveContentDetected"
    r"|(?:prompt|input|content|message) (?:was|is|has been) flagged"
)
_FILTER_STATUSES = (200, 400, 403, 422, 451)
_TOO_LONG = _compile_pattern(r"context.(length|window|size)|too long|request too large|input length|reduce the length")
_FORMAT_ERROR = _compile_pattern(
    r"response.?(format|schema|mime)|json.?(schema|object|mode)|structured.output|grammar|guided"
)
_RATE_LIMIT = _compile_pattern(r"rate.?limit|too many requests")

_MAX_MESSAGE_CHARS = 400


def classify_openai_error(
    response: HttpResponse, config: EndpointConfig, request: ModelRequest, options: ResponseOptions
) -> ApiError:
    """Return the error in `response`, which contains no completion."""
    api_error = _classify_response(response, config, request, options)
    # A 5xx status, a timeout or a filter may follow generation. Other 4xx statuses and redirects precede it.
    is_rejection = (
        300 <= response.status < 500
        and response.status not in (408, 499)
        and api_error.kind is not ErrorKind.CONTENT_FILTERED
    )
    return replace(api_error, may_be_billed=not is_rejection)


def _classify_response(
    response: HttpResponse, config: EndpointConfig, request: ModelRequest, options: ResponseOptions
) -> ApiError:
    error = _extract_error(response.body)
    status = _get_effective_status(response.status, error)
    server_message = config.redact_secrets(_get_server_message(error))[:10_000]
    summary = format_single_line(
        f"HTTP {status}: {server_message or 'no completion in the response'}", _MAX_MESSAGE_CHARS
    )
    error_json = to_compact_json(error)[:10_000]
    if 300 <= status < 400:
        target = config.redact_secrets(redact_url(response.headers.get("location", "")))
        return ApiError(
            ErrorKind.FATAL,
            f"{config.redacted_url} redirects to {target}. If you trust that URL, set base_url to it.",
        )
    kind = _get_error_kind(status, error_json, config, request, options)
    if kind in (ErrorKind.FATAL, ErrorKind.REJECTED, ErrorKind.FORMAT_UNSUPPORTED, ErrorKind.LOGPROBS_UNSUPPORTED):
        if fix := _find_protocol_fix(server_message, request):
            message = f'"{request.settings.model}" at {config.redacted_url} rejected the call ({summary}). {fix}.'
            return ApiError(ErrorKind.FATAL, message)
        param = _find_rejected_param(error, server_message, request) if status in (400, 422) else None
        if param and (kind is ErrorKind.REJECTED or error.get("param") == param):
            return ApiError(ErrorKind.FATAL, _format_param_error(param, summary, config, request))
        if kind in (ErrorKind.FATAL, ErrorKind.REJECTED) and (
            fatal_message := _format_fatal_error(status, error_json, summary, config, request)
        ):
            is_unavailable = _UNKNOWN_MODEL.search(error_json) or status in (404, 410)
            return ApiError(
                ErrorKind.FATAL, fatal_message, unavailable_model=request.settings.model if is_unavailable else None
            )
    if kind is ErrorKind.REQUEST_TOO_LONG and is_local_model(request.settings):
        summary += " with PROMPTREG_LOCAL_CONTEXT"
    is_web_page = status == 200 and server_message.lstrip().startswith("<")
    return ApiError(kind, summary, parse_retry_after(response.headers, server_message), is_web_page=is_web_page)


def _get_error_kind(
    status: int, error_json: str, config: EndpointConfig, request: ModelRequest, options: ResponseOptions
) -> ErrorKind:
    is_dashscope_rate_limit = status == 429 and _DASHSCOPE.search(f"{urlsplit(config.url).hostname} {error_json}")
    # OpenRouter reserves credit for calls in flight, and releases it as they finish.
    if "in_flight_budget_exhausted" in error_json:
        return ErrorKind.RATE_LIMITED
    if status in (401, 402) or (_NO_CREDIT.search(error_json) and not is_dashscope_rate_limit):
        return ErrorKind.FATAL
    if status == 429:
        # A request that exceeds the tokens-per-minute limit by itself can never succeed.
        return ErrorKind.REQUEST_TOO_LONG if "request too large" in error_json.lower() else ErrorKind.RATE_LIMITED
    if status in _FILTER_STATUSES and _is_filter_error(error_json, request):
        return ErrorKind.CONTENT_FILTERED
    if status == 413 or (400 <= status < 500 and _TOO_LONG.search(error_json)):
        return ErrorKind.REQUEST_TOO_LONG
    if options.logprobs and "logprobs" in error_json.lower():
        return ErrorKind.LOGPROBS_UNSUPPORTED
    if options.format is not ResponseFormat.TEXT and _FORMAT_ERROR.search(error_json):
        return ErrorKind.FORMAT_UNSUPPORTED
    # Gateways report an unknown model under any status.
    if "model_not_found" in error_json or (
        status == 200 and (_INVALID_KEY.search(error_json) or _UNKNOWN_MODEL.search(error_json))
    ):
        return ErrorKind.FATAL
    if status in (503, 529):
        return ErrorKind.OVERLOADED
    return ErrorKind.REJECTED if 400 <= status < 500 and status not in (408, 409, 425, 499) else ErrorKind.TRANSIENT


def _is_filter_error(error_json: str, request: ModelRequest) -> bool:
    """Return whether `error_json` reports a content filter.

    A filtered prompt is cached as an empty reply, so a phrase that the server may be echoing from it does not count.
    """
    prompt_json = to_compact_json(request.messages)
    return any(phrase not in prompt_json for phrase in _FILTERED.findall(error_json))


def _format_fatal_error(
    status: int, error_json: str, summary: str, config: EndpointConfig, request: ModelRequest
) -> str | None:
    """Return the cause and the fix of an error that no call can avoid, or None if another call may succeed."""
    model, role = request.settings.model, request.role
    if status == 402 or _NO_CREDIT.search(error_json):
        fix = "Raise the spending limit" if re.search(r"spend_limit|limit exceeded", error_json) else "Add credit"
        return f"The quota or credit at {config.redacted_url} is spent ({summary}). {fix}, then run again."
    if _UNKNOWN_MODEL.search(error_json):
        return f'{config.redacted_url} does not serve the model "{model}" ({summary}). Check {role}.model and base_url.'
    if status in (401, 403, 407) or _INVALID_KEY.search(error_json):
        if config.authorization or config.secrets:
            key_source = config.api_key_env if config.api_key else "base_url"
            return (
                f'{config.redacted_url} rejected the key in {key_source} for "{model}" ({summary}). '
                "Check the key and its permissions."
            )
        fix = f"Set {config.api_key_env}" if config.is_default else f"Name its variable in {role}.api_key_env"
        return f"{config.redacted_url} requires an API key, and none was sent ({summary}). {fix}."
    if status in (404, 405, 410):
        api = request.settings.api
        operation = "chat completions" if api == "chat" else f'support for "api: {api}"'
        return (
            f'{config.redacted_url} has no model "{model}", or no {operation} ({summary}). '
            f"Check {role}.model, and base_url, which usually ends in /v1."
        )
    if "enable_thinking" in error_json:
        return (
            f'"{model}" at {config.redacted_url} rejected the call ({summary}). '
            f"Set enable_thinking: false in {role}.params."
        )
    return None


def _find_protocol_fix(server_message: str, request: ModelRequest) -> str | None:
    """Return the change of settings that `server_message` calls for, if the model needs another way of calling it."""
    settings, role = request.settings, request.role
    # A phrase that the server may be echoing from the prompt does not count.
    prompt_json = to_compact_json(request.messages)

    def is_reported(pattern: re.Pattern[str]) -> bool:
        return any(phrase not in prompt_json for phrase in pattern.findall(server_message))

    if settings.api == "chat" and is_reported(_RESPONSES_REQUIRED):
        return f'Set "api: responses" under {role} in suite.yaml'
    if settings.stream and "stream_options" in server_message and "stream_options" not in settings.request_params:
        return f'Set "stream_options: false" in {role}.params'
    if not settings.stream and is_reported(_STREAM_REQUIRED):
        alternative = ", or enable_thinking: false in its params" if "enable_thinking" in server_message else ""
        return f'Set "stream: true" under {role} in suite.yaml{alternative}'
    return None


def _find_rejected_param(error: dict[str, Any], server_message: str, request: ModelRequest) -> str | None:
    params = request.settings.request_params
    source_params = {} if request.settings.api == "chat" else _SOURCE_PARAMS
    param_name = re.split(r"[.\[]", str(error.get("param") or ""))[0]
    # The first one mentioned: "max_tokens is not supported, use max_completion_tokens".
    words = [param_name, *re.findall(r"\w+", server_message, re.ASCII)]
    return next((name for word in words for name in (word, *source_params.get(word, ())) if name in params), None)


def _format_param_error(param: str, summary: str, config: EndpointConfig, request: ModelRequest) -> str:
    is_renamed = param == "max_tokens" and "max_completion_tokens" in summary
    fix = "Rename it to max_completion_tokens" if is_renamed else "Change or remove it"
    return (
        f'"{request.settings.model}" at {config.redacted_url} rejects the parameter "{param}" ({summary}). '
        f"{fix} in {request.role}.params."
    )


def _extract_error(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": str(body or "")}
    choices = body.get("choices")
    if not body.get("error") and isinstance(choices, list) and choices and isinstance(choices[0], dict):
        # The generated text is omitted, or it would be matched as the server's error message.
        finish_reason = choices[0].get("finish_reason")
        filtered = {"code": finish_reason} if str(finish_reason).startswith("content_filter") else {}
        body = {
            "error": choices[0].get("error") or {"message": f"the reply was interrupted ({finish_reason})", **filtered}
        }
    elif not body.get("error") and body.keys() & {"output", "content"}:
        body = {"error": {"message": f"the reply was interrupted ({body.get('stop_reason') or body.get('status')})"}}
    error = body.get("error") or body
    if not isinstance(error, dict):
        return {**body, "message": f"{error} {body.get('message') or ''}"}
    return {**error, "message": error.get("message") or error.get("detail") or error.get("msg")}


def _get_server_message(error: dict[str, Any]) -> str:
    """Return the message of `error`, with the upstream provider's error that OpenRouter puts in `metadata.raw`."""
    message, metadata = str(error.get("message") or ""), error.get("metadata")
    if not isinstance(metadata, dict) or not (upstream := metadata.get("raw")):
        return message
    with suppress(TypeError, ValueError, RecursionError):
        upstream = json.loads(upstream)
    return f"{message}: {_extract_error(upstream)['message'] or upstream}"


def _get_effective_status(status: int, error: dict[str, Any]) -> int:
    """Return `status`, or the upstream status that a router reports as the error code of an HTTP 200 response."""
    if not 200 <= status < 300:
        return status
    code = str(error.get("code") or error.get("status"))
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    if _RATE_LIMIT.search(f"{code} {error.get('type')} {error.get('message')}"):
        return 429
    return _ERROR_TYPE_STATUSES.get(code) or _ERROR_TYPE_STATUSES.get(str(error.get("type")), 200)

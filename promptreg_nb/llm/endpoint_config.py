"""Resolution of a model's settings to an endpoint URL and API key."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError
from promptreg_nb.utils.urls import REDACTED, list_url_secrets, redact_url

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com/v1"
_SECRET_PARAM_NAME = re.compile(r"key|token|secret|pass|auth|sig|credential|^code$", re.IGNORECASE)
_API_KEY_PATTERN = re.compile(r"(?:sk|pk|key|token)[-_].{6,}")
# Servers echo a rejected key with its middle masked, so it equals none of the known secrets.
_MASKED_KEY = re.compile(r"\bsk-[\w*.-]{6,}|[\w-]{0,12}\*{4,}[\w-]{0,12}", re.ASCII)
# A shorter value may be a placeholder such as "ollama", which a reply may legitimately contain.
_MIN_REAL_KEY_LENGTH = 16


class _Vendor(NamedTuple):
    """The endpoint of a model that has no `base_url`, and the variables that the vendor's SDK reads."""

    name: str
    url: str
    url_variable: str
    key_variable: str


_OPENAI = _Vendor("OpenAI", OPENAI_URL, "OPENAI_BASE_URL", "OPENAI_API_KEY")
_ANTHROPIC = _Vendor("Anthropic", ANTHROPIC_URL, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")


@dataclass(frozen=True)
class EndpointConfig:
    """An endpoint's URL and credentials."""

    url: str = field(repr=False)
    api_key: str | None = field(default=None, repr=False)
    api_key_env: str | None = None
    # The model has no `base_url`.
    is_default: bool = False
    # Only OpenAI's default endpoint receives the headers that the SDK reads from OPENAI_* variables.
    sends_openai_headers: bool = False

    @property
    def redacted_url(self) -> str:
        return redact_url(self.url)

    @property
    def authorization(self) -> str | None:
        parts = urlsplit(self.url)
        if parts.username or parts.password:
            credentials = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            return f"Basic {b64encode(credentials.encode()).decode()}"
        return f"Bearer {self.api_key}" if self.api_key else None

    @property
    def secrets(self) -> list[str]:
        """Return each secret in every encoding that a server may echo, longest first."""
        raw_secrets = [*list_url_secrets(self.url), self.api_key or "", (self.authorization or "").partition(" ")[2]]
        encoded_secrets = {
            form for secret in raw_secrets for form in (secret, quote(secret, safe=""), secret.replace("/", r"\/"))
        }
        return sorted((secret for secret in encoded_secrets if len(secret) > 3), key=len, reverse=True)

    @property
    def long_secrets(self) -> list[str]:
        return [secret for secret in self.secrets if len(secret) >= _MIN_REAL_KEY_LENGTH]

    def redact_secrets(self, message: str) -> str:
        """Return `message` without this endpoint's secrets or any masked API key."""
        for secret in self.secrets:
            message = message.replace(secret, REDACTED)
        return _MASKED_KEY.sub(REDACTED, message)


def is_local_model(settings: ModelSettings) -> bool:
    """Return whether `settings` names a `local:` model."""
    return (settings.model or "").startswith("local:")


def get_endpoint_url(settings: ModelSettings) -> str:
    """Return `base_url`, resolving `env:NAME` and defaulting to the vendor's variable, then to the vendor's URL."""
    url = _read_base_url(settings)
    if settings.api != "anthropic":
        return url
    # Base URLs for Anthropic's SDK, as vendors document them, omit the version.
    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix("/messages").removesuffix("/v1")
    return parts._replace(path=f"{path}/v1").geturl()


def _get_vendor(settings: ModelSettings) -> _Vendor:
    return _ANTHROPIC if settings.api == "anthropic" else _OPENAI


def _read_base_url(settings: ModelSettings) -> str:
    url = settings.base_url
    if url is not None and not url.startswith("env:"):
        return url
    variable = url.removeprefix("env:").strip() if url else _get_vendor(settings).url_variable
    value = os.environ.get(variable, "").strip()
    if not value and url is None:
        return _get_vendor(settings).url
    if not value:
        raise InputError(f'base_url is "{url}", but {variable} is not set. Set it to the URL of the endpoint.')
    if not re.match(r"https?://[^/\s]", value, re.IGNORECASE):
        # The message omits the value, which may be a key.
        raise InputError(f"{variable} does not contain an http(s) URL. Set it to one like http://127.0.0.1:8000/v1.")
    return value


def get_endpoint_identity(url: str) -> str:
    """Return the part of `url` that identifies an endpoint. It may contain secrets: hash it, never store it.

    Only definite API keys are removed. A long id in the path may name a deployment, and conflating two
    deployments would compare a model with itself.
    """
    parts = urlsplit(url)
    path = [
        REDACTED if _API_KEY_PATTERN.fullmatch(segment) else segment for segment in parts.path.rstrip("/").split("/")
    ]
    query = sorted(
        f"{name}={value}"
        for name, value in parse_qsl(parts.query)
        if not _SECRET_PARAM_NAME.search(name) and not _API_KEY_PATTERN.fullmatch(value)
    )
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{'/'.join(path)}?{'&'.join(query)}"


def resolve_endpoint(settings: ModelSettings) -> EndpointConfig:
    """Return the endpoint of `settings`, raising InputError for every problem that is detectable without a call."""
    url, vendor = get_endpoint_url(settings), _get_vendor(settings)
    if message := settings.find_reserved_param():
        raise InputError(f'"{settings.model}": {message}')
    if REDACTED in url:
        raise InputError(
            f"{url} was saved with its API key redacted, so it cannot be called. Put the complete URL in an "
            "environment variable, and write base_url: env:NAME."
        )
    try:
        _ = urlsplit(url).port
    except ValueError:
        raise InputError(
            f'The URL of "{settings.model}" has no valid port. Write it like http://127.0.0.1:8000/v1, '
            "and percent-encode any / ? or # in a password."
        ) from None
    is_default = settings.base_url is None
    variable = settings.api_key_env or (vendor.key_variable if is_default else None)
    key = os.environ.get(variable, "").strip() if variable else ""
    if not key and settings.api_key_env:
        raise InputError(f"api_key_env names {variable}, which is not set. Set it to the key for {redact_url(url)}.")
    if not key and is_default and url == vendor.url:
        raise InputError(
            f'{variable} is not set, and "{settings.model}" would be sent to {vendor.name}. Set it, give the model a '
            "base_url, or use a local: model, which needs no key."
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} contains a character that is invalid in an API key, such as a line break.")
    return EndpointConfig(url, key or None, variable, is_default, is_default and vendor is _OPENAI)


def require_batch_support(settings: ModelSettings) -> None:
    """Raise InputError if calls with `settings` can't be sent through OpenAI's Batch API."""
    if settings.api == "anthropic":
        raise InputError(
            f'--batch uses OpenAI\'s Batch API, and "{settings.model}" has "api: anthropic". Run without --batch.'
        )

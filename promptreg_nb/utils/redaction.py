"""Redaction of API keys and other credentials from everything that is written or displayed."""

import html
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePath
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from promptreg_nb.utils.i18n import map_values
from promptreg_nb.utils.urls import REDACTED, list_url_secrets

_CREDENTIAL_NAME = re.compile(r"API_?KEY|(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|^SIG)(?:_\d+)?$", re.I)
_POSSIBLE_CREDENTIAL_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+.-]{1,30}://[\w.~:/?#@!$&*+=%-]+", re.ASCII)
_MIN_FRAGMENT_CHARS = 8

# The `api_key_env` and `base_url` values of every suite that this process has loaded.
_key_variables: set[str] = set()
_endpoint_urls: dict[str, None] = {}
# Secrets that only an app's process knows, such as those from its .env file, by variable name.
_app_secrets: dict[str, str] = {}


def register_credentials(api_key_env: str | None, base_url: str | None) -> None:
    """Mark an endpoint's key and the keys in its URL as secrets, whatever their variables are named."""
    if api_key_env:
        _key_variables.add(api_key_env)
    if base_url:
        _endpoint_urls[base_url] = None


def find_leaked_secrets(text: str) -> dict[str, str]:
    """Return this process's secrets that occur in `text`, by name, for `register_app_secrets` in another process."""
    secrets = _find_secrets().items()
    return {name: secret for name, secret in secrets if any(form in text for form in _list_encodings(secret))}


def register_app_secrets(secrets: dict[str, str]) -> None:
    """Add the result of an app process's `find_leaked_secrets` to the known secrets."""
    for name, secret in secrets.items():
        known = _find_secrets()
        if secret not in known.values():
            # One variable may hold another key on each machine.
            _app_secrets[f"{name}.{len(_app_secrets) + 1}" if name in known else name] = secret


class Redactor:
    """A snapshot of the known secrets. Each is replaced by a placeholder such as `[redacted:OPENAI_API_KEY]`."""

    def __init__(self) -> None:
        self.secrets = {f"[redacted:{name}]": secret for name, secret in _find_secrets().items()}
        encodings = {text: name for name, secret in self.secrets.items() for text in _list_encodings(secret)}
        # Longest first, since one secret may contain another.
        self._replacements = sorted(encodings.items(), key=lambda pair: -len(pair[0]))

    def redact_value[Value](self, value: Value) -> Value:
        """Return a string or JSON value with each secret replaced by its placeholder."""
        return _map_strings(value, lambda text: _replace_all(text, self._replacements))  # type: ignore[no-any-return]

    def restore_value[Value](self, value: Value) -> Value:
        """Invert `redact`, for rules that must detect a leaked key. The result must not be stored."""
        replacements = list(self.secrets.items())
        return _map_strings(value, lambda text: _replace_all(text, replacements))  # type: ignore[no-any-return]

    def redact_excerpt(self, text: str) -> str:
        """Redact text that may have been truncated or case-folded, and so may hold only a fragment of a secret."""
        text = self.redact_value(text)
        for placeholder, secret in self.secrets.items():
            size = _MIN_FRAGMENT_CHARS
            windows = "|".join(re.escape(secret[start : start + size]) for start in range(len(secret) - size + 1))
            spans: list[list[int]] = []
            for match in re.finditer(f"(?=(?:{windows}))", text, re.IGNORECASE):
                if spans and match.start() <= spans[-1][1]:
                    spans[-1][1] = match.start() + size
                else:
                    spans.append([match.start(), match.start() + size])
            for start, end in reversed(spans):
                text = text[:start] + placeholder + text[end:]
        return text


def redact_secrets[Value](value: Value) -> Value:
    """Return a string or JSON value with every known secret replaced. In a loop, reuse one `Redactor`."""
    return Redactor().redact_value(value)


def redact_error_text(text: str) -> str:
    """Redact an exception's message. It is never graded, so values that only might be credentials are hidden too."""
    secrets = [value.strip() for name, value in os.environ.items() if _POSSIBLE_CREDENTIAL_NAME.search(name)]
    secrets += [text for secret in _find_secrets().values() for text in _list_encodings(secret)]
    for url in _URL.findall("\n".join([text, *os.environ.values()])):
        secrets += list_url_secrets(url)
    # Short values are settings such as TOKENIZERS_PARALLELISM=false, and would blank out ordinary words.
    secrets = sorted((secret for secret in secrets if len(secret) >= 6), key=len, reverse=True)
    return _replace_all(text, [(secret, REDACTED) for secret in secrets])


def _find_secrets() -> dict[str, str]:
    """Return the secrets in the environment and in registered URLs, by the name that their placeholder shows."""
    secrets = dict(_find_environment_secrets(tuple(os.environ.items()), frozenset(_key_variables)))
    for index, secret in enumerate(_find_url_secrets(), 1):
        secrets[f"base_url.{index}"] = secret
    return _app_secrets | {name: secret for name, secret in secrets.items() if secret}


@lru_cache(maxsize=1)
def _find_environment_secrets(
    environment: tuple[tuple[str, str], ...], key_variables: frozenset[str]
) -> dict[str, str]:
    secrets = {}
    for name, value in environment:
        value = value.strip()
        if name in key_variables or name == "OPENAI_API_KEY":
            secrets[name] = value if _is_secret(value, min_chars=8) else ""
        elif _CREDENTIAL_NAME.search(name) and _is_secret(value, min_chars=12) and not PurePath(value).is_absolute():
            secrets[name] = value
        elif "://" in value:
            with suppress(ValueError):
                password = unquote(urlsplit(value).password or "")
                secrets[name] = password if _is_secret(password, min_chars=12) else ""
    return secrets


def _find_url_secrets() -> list[str]:
    secrets = []
    for url in ["env:OPENAI_BASE_URL", *_endpoint_urls]:
        url = os.environ.get(url.removeprefix("env:").strip(), "") if url.startswith("env:") else url
        with suppress(ValueError):
            # A query parameter such as `deployment` may equal the model's name, which reports must keep.
            settings = {value for name, value in parse_qsl(urlsplit(url).query) if not _CREDENTIAL_NAME.search(name)}
            secrets += [
                text for text in list_url_secrets(url) if text not in settings and _is_secret(text, min_chars=12)
            ]
    return secrets


def _is_secret(value: str, *, min_chars: int) -> bool:
    """Return whether `value` is unlike a word, number or dummy key ("ollama", "not-needed"), which replies may hold."""
    if len(value) < min_chars or not re.search(r"[A-Za-z]", value):
        return False
    return len(value) >= 2 * min_chars or bool(re.search(r"\d|^sk-", value))


def _list_encodings(secret: str) -> set[str]:
    """Return `secret` as it appears in plain text, JSON, HTML and URLs."""
    return {secret, json.dumps(secret)[1:-1], secret.replace("/", r"\/"), html.escape(secret), quote(secret, safe="")}


def _replace_all(text: str, replacements: list[tuple[str, str]]) -> str:
    for old, new in replacements:
        text = text.replace(old, new)
    return text


def _map_strings(value: Any, transform: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return map_values(value, transform)
    if isinstance(value, dict):
        return {_map_strings(key, transform): _map_strings(item, transform) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_map_strings(item, transform) for item in value)
    return value

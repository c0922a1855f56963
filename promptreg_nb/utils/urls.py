"""Redaction of endpoint URLs, which may contain a key."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit, urlunsplit

REDACTED = "***"
_HARMLESS_QUERY_NAMES = {"api-version"}
# Gateways take a key as a path segment: a vendor's prefix, or a long run that mixes letters and digits.
_KEY_IN_PATH = re.compile(r"(?:sk|pk|key|token)[-_].{6,}|(?=.*\d)(?=.*[A-Za-z])\w{24,}|[0-9a-f-]{36}", re.ASCII)


def redact_url(url: str) -> str:
    """Return `url` with every possible key redacted. Only this form is written to files."""
    parts = urlsplit(url)
    credentials, _, host = parts.netloc.rpartition("@")
    path = "/".join(REDACTED if _KEY_IN_PATH.fullmatch(segment) else segment for segment in parts.path.split("/"))
    query = "&".join(
        f"{name}={value if name in _HARMLESS_QUERY_NAMES else REDACTED}" if value else REDACTED
        for name, value in parse_qsl(parts.query, keep_blank_values=True)
    )
    return urlunsplit((parts.scheme, f"{REDACTED}@{host}" if credentials else host, path, query, ""))


def list_url_secrets(url: str) -> list[str]:
    """Return the parts that `redact_url` removes, so that they can be removed from a server's messages too."""
    parts = urlsplit(url)
    secrets = [unquote(parts.password or parts.username or "")]
    secrets += [segment for segment in parts.path.split("/") if _KEY_IN_PATH.fullmatch(segment)]
    query = parse_qsl(parts.query, keep_blank_values=True)
    secrets += [value or name for name, value in query if name not in _HARMLESS_QUERY_NAMES]
    return [secret for secret in secrets if secret]

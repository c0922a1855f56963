"""Converts a URL option to the form that a report records, and from which commands are printed and jobs reloaded."""

import re
from urllib.parse import parse_qsl, urlsplit

from promptreg_nb.utils.urls import list_url_secrets, redact_url

_CREDENTIAL_NAME = re.compile(r"key|token|secret|pass|pw|auth|sig|cred|code|session|jwt|sid|^.$", re.IGNORECASE)
# A few short words or numbers, such as "eu-west-1". Generated keys have a longer run of characters or a known prefix.
_NON_SECRET_VALUE = re.compile(r"(?!(?:sk|pk|key|token)[-_])[A-Za-z0-9]{1,11}(?:[-_.][A-Za-z0-9]{1,11}){0,3}")
_MAX_NON_SECRET_LENGTH = 15


def to_recorded_url(url: str) -> str:
    """Return `url` unchanged if all that `redact_url` would hide is non-secret query values, otherwise redacted."""
    parts = urlsplit(url)
    non_secret_values = [
        value
        for name, value in parse_qsl(parts.query)
        if not _CREDENTIAL_NAME.search(name)
        and len(value) <= _MAX_NON_SECRET_LENGTH
        and _NON_SECRET_VALUE.fullmatch(value)
    ]
    has_no_secret = (
        "@" not in parts.netloc and not parts.fragment and set(list_url_secrets(url)) <= set(non_secret_values)
    )
    return url if has_no_secret else redact_url(url)

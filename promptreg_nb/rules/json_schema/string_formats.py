"""The JSON Schema formats that are checked. The set does not depend on which optional packages are installed."""

import string
from collections.abc import Callable
from functools import cache
from urllib.parse import quote

import jsonschema
from rfc3986_validator import validate_rfc3986

_URI_RULES = {"uri": "URI", "uri-reference": "URI_reference", "iri": "URI", "iri-reference": "URI_reference"}
# jsonschema checks these with the standard library, or with packages that are dependencies of promptreg.
_STANDARD_FORMATS = (
    *("date", "date-time", "time", "duration", "email", "idn-email", "hostname", "idn-hostname", "ipv4", "ipv6"),
    *("json-pointer", "relative-json-pointer", "regex", "uri-template", "uuid"),
)
FORMATS = (*_STANDARD_FORMATS, *_URI_RULES)


@cache
def get_format_checker() -> jsonschema.FormatChecker:
    """Return a checker for exactly `FORMATS`."""
    checker = jsonschema.FormatChecker(formats=())
    checker.checkers = {
        name: jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers[name] for name in _STANDARD_FORMATS
    }
    for name in _URI_RULES:
        checker.checks(name)(_build_uri_validator(name))
    return checker


def _build_uri_validator(format_name: str) -> Callable[[object], bool]:
    def is_valid(value: object) -> bool:
        if not isinstance(value, str):
            return True
        # RFC 3987, section 3.1: percent-encoding the non-ASCII characters of an IRI gives a URI.
        uri = quote(value, safe=string.printable, errors="replace") if format_name.startswith("iri") else value
        return uri.isprintable() and bool(validate_rfc3986(uri, rule=_URI_RULES[format_name]))

    return is_valid

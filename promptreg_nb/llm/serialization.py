"""JSON encoding for request bodies, cache keys and the store."""

import json

_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def to_compact_json(value: object) -> str:
    """Serialize `value` without whitespace. A lone surrogate, which UTF-8 cannot encode, stays a JSON escape."""
    return _encode_json(value).encode(errors="backslashreplace").decode()

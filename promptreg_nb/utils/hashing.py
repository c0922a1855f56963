"""Content hashes. Caches, baselines and labels store them, so the algorithm never changes."""

import hashlib
import json

_encode_canonical = json.JSONEncoder(sort_keys=True, ensure_ascii=False, separators=(",", ":")).encode


def compute_digest(content: object) -> str:
    """Return the SHA-256 of a JSON value, independent of its key order."""
    return hashlib.sha256(_encode_canonical(content).encode(errors="surrogatepass")).hexdigest()


def compute_version(content: object, label: str | None = None) -> str:
    """Return a short hash of `content`, prefixed with `label`: `v2-refund-tone@1a2b3c4d`."""
    short_hash = compute_digest(content)[:8]
    return f"{label}@{short_hash}" if label else short_hash


def strip_version_label(version: str) -> str:
    """Return the hash in `version`. Versions are compared by it, since a label changes no measurement."""
    return version.rpartition("@")[2]

"""Tracks whether two sides that differ only in an app's `version` ran the same code.

The function does not receive its version. Such sides differ only if old's replies were cached before the change that
the new version stands for. The store records a pair that was generated together, since both are cached afterwards.
"""

from collections.abc import Sequence
from dataclasses import replace

from promptreg_nb.domain.comparison import Pair
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.pipeline.targets import AppTarget
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.hashing import compute_digest

_METADATA_KIND = "same-code-apps"


def record_same_code_run(context: RunContext, variants: Pair[Variant], requests: Sequence[SampleRequest]) -> None:
    """Record `variants` if they are one function and old's `requests` are not all cached. Call before generating."""
    if variants.old.app and _is_same_function(variants):
        old_requests = [request for request in requests if request.variant is variants.old]
        if not all(AppTarget(context, variants.old.app).get_cached(old_requests)):
            context.client.store.set_metadata(_METADATA_KIND, _compute_key(variants), True)


def has_run_same_code(context: RunContext, variants: Pair[Variant]) -> bool:
    """Return whether `variants` are one function, and old's replies do not predate new's version."""
    if not (variants.old.app and variants.new.app and _is_same_function(variants)):
        return False
    has_same_version = variants.old.app.version == variants.new.app.version
    return has_same_version or _compute_key(variants) in context.client.store.get_metadata(_METADATA_KIND)


def _is_same_function(variants: Pair[Variant]) -> bool:
    """Return whether the apps of `variants` differ, but only in `version` or `timeout`."""
    old, new = variants.old.app, variants.new.app
    return bool(old and new and old != new and replace(old, version=new.version, timeout=new.timeout) == new)


def _compute_key(variants: Pair[Variant]) -> str:
    return compute_digest([variants.old.content_hash, variants.new.content_hash, variants.old.series])

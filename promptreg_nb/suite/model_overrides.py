"""Applies overrides from options and variants to model settings."""

from typing import Any

from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.utils.redaction import register_credentials


def apply_model_overrides[Settings: ModelSettings](
    settings: Settings, overrides: dict[str, Any], files: FileResolver
) -> Settings:
    """Return `settings` with `overrides` applied. `params` are merged, and a None value removes a parameter."""
    changes = dict(overrides)
    if (changes.get("model") or "").startswith("local:"):
        changes["api"] = "chat"
    base_url, api = changes.get("base_url", settings.base_url), changes.get("api", settings.api)
    has_other_default_url = base_url is None and (api == "anthropic") != (settings.api == "anthropic")
    if base_url != settings.base_url or has_other_default_url:
        # An API key must not be sent to an endpoint other than the one it was configured for.
        changes.setdefault("api_key_env", None)
    if changes.get("model", settings.model) != settings.model:
        changes.setdefault("price", None)
    if "params" in changes:
        changes["params"] = {
            name: value for name, value in (settings.params | changes["params"]).items() if value is not None
        }
    result = files.resolve_local_model(settings.model_copy(update=changes))
    # The settings of every generator and judge pass through here, before any reply or output exists.
    for endpoint in (settings, result):
        register_credentials(endpoint.api_key_env, endpoint.base_url)
    return result

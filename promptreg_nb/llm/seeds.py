"""Per-sample seeds. Under one fixed `seed`, repeats, confirming samples and judge votes would all be identical."""

import re

from promptreg_nb.llm.types import ModelRequest
from promptreg_nb.utils.hashing import compute_digest

# Mistral names it `random_seed`.
_SEED_PARAMS = ("seed", "random_seed")
# `--fresh` prefixes each sample key with a run id.
_SERIES_PREFIX = re.compile(r"^\d{8}-\d{6}-[^/]*/")
# Some servers accept only signed 32-bit seeds.
SEED_COUNT = 2**31


def is_first_sample(request: ModelRequest) -> bool:
    """Return whether `request` is a run's first sample of its messages, which is sent exactly as configured."""
    return _SERIES_PREFIX.sub("", request.sample_key) == "0"


def get_first_sample_key(request: ModelRequest) -> str:
    """Return the sample key of the first sample in the series of `request`."""
    series = _SERIES_PREFIX.match(request.sample_key)
    return f"{series[0] if series else ''}0"


def derive_seed_params(request: ModelRequest, retry_index: int = 0) -> dict[str, int]:
    """Return the values that replace the user's seed, derived from that seed, the sample key and `retry_index`.

    The result is empty for the first attempt at a first sample, and for a negative seed, which means "random".
    """
    params = request.settings.request_params
    names = [name for name in _SEED_PARAMS if str(params.get(name)).isdecimal()]
    if not names or (is_first_sample(request) and not retry_index):
        return {}
    sample_key = _SERIES_PREFIX.sub("", request.sample_key)
    return {name: int(compute_digest([params[name], sample_key, retry_index]), 16) % SEED_COUNT for name in names}

"""An in-process llama.cpp server, which exposes a `local:` model as an OpenAI-compatible endpoint."""

import os
import secrets
from typing import Any

lazy import xllamacpp

from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.llm.local.download import ModelWeights, compute_model_fingerprint, resolve_weights
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.progress import Progress

_LOCAL_PREFIX = "local:"
# Memory for the entire context is allocated at startup, and a model's maximum can need tens of gigabytes.
_CONTEXT_TOKENS = 8192
# A request can be cancelled only between batches. On a CPU, larger batches are no faster.
_BATCH_TOKENS = 128


def get_local_model_identity(name: str) -> str:
    """Return the cache identity of the model `name`. For a file it depends on the content, not on the path."""
    fingerprint = compute_model_fingerprint(name.removeprefix(_LOCAL_PREFIX))
    return f"{_LOCAL_PREFIX}gguf@{fingerprint}" if fingerprint else name


class LocalModelServer:
    """Downloads the model `name` if necessary, and serves it on loopback to clients that have `api_key`."""

    # Each slot would reprocess the shared prompt prefix, and one request already uses every core.
    slot_count = 1

    def __init__(self, name: str, progress: Progress) -> None:
        self.api_key = secrets.token_urlsafe(32)
        # Before the download, so that nothing is downloaded if the runtime cannot load.
        params = _build_server_params(self.api_key, self.slot_count)
        weights = resolve_weights(name.removeprefix(_LOCAL_PREFIX), progress)
        progress.log_message(f"Loading {weights.path.name}")
        self._server = _start_server(weights, params)
        self.base_url = f"{self._server.listening_address}/v1"

    def close(self) -> None:
        """Stop the server. Close all connections first: llama.cpp waits for them indefinitely."""
        self._server = None


def _import_runtime() -> Any:
    # Spin-waiting threads make the model ten times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        # Accessing the lazy import loads the native library.
        return xllamacpp
    except ImportError as error:
        raise EndpointError(
            f"llama.cpp could not be loaded: {error}. On Linux it needs OpenMP: apt install libgomp1."
        ) from error


def _build_server_params(api_key: str, slot_count: int) -> Any:
    llama = _import_runtime()
    params = llama.CommonParams()
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [api_key]
    params.ui = params.endpoint_slots = params.warmup = False
    params.cors_origins = "localhost"
    # Logging is disabled, because a failed request returns its own error message.
    params.verbosity = 0
    params.n_parallel = slot_count
    params.n_ctx = _read_positive_int_env("PROMPTREG_LOCAL_CONTEXT") or _CONTEXT_TOKENS
    params.n_batch = params.n_ubatch = _BATCH_TOKENS
    params.cache_ram_mib = 1024
    params.flash_attn_type = llama.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    if threads := _read_positive_int_env("PROMPTREG_LOCAL_THREADS") or _get_cpu_affinity_count():
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    return params


def _read_positive_int_env(variable: str) -> int | None:
    raw_value = os.environ.get(variable, "").strip()
    if raw_value and not (raw_value.isdecimal() and 0 < int(raw_value) < 2**24):
        raise InputError(f'{variable} is "{raw_value}". Set it to a positive integer, or unset it.')
    return int(raw_value) if raw_value else None


def _get_cpu_affinity_count() -> int | None:
    """Return the number of cores that this process is restricted to, or None. llama.cpp ignores affinity."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return core_count if core_count != os.cpu_count() else None


def _start_server(weights: ModelWeights, params: Any) -> Any:
    with weights.path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(
                f'The model "{format_path(weights.path)}" is not a GGUF file. It may be a Git LFS pointer or '
                "a web page from a failed download: download the model file itself."
            )
    params.model.path = str(weights.path)
    params.model_alias = {weights.label}
    try:
        return _import_runtime().Server(params)
    except RuntimeError as error:
        raise InputError(
            f'llama.cpp could not load "{format_path(weights.path)}". It must be a complete GGUF file of a chat '
            "model that fits in memory. Download it again, or upgrade xllamacpp if it has a new architecture."
        ) from error

"""Resolution of a `local:` model name to a GGUF file: a local file, a download, or a conversion."""

import hashlib
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

import filelock
import huggingface_hub
from huggingface_hub import constants
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils.tqdm import tqdm
lazy import httpx2

from promptreg_nb.errors import EndpointError, InputError, format_suggestion
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.progress import Progress
lazy from promptreg_nb.llm.local.gguf_converter import UnconvertibleModelError, check_convertible, convert_to_gguf

# In order of preference: the usual trade-off of size and quality, then larger files, then smaller ones.
_QUANTISATIONS = ("Q4_K_M", "Q4_K", "Q4_0", "IQ4", "Q4", "MXFP4", "Q5", "Q6", "Q8", "F16", "FP16", "BF16", "Q3", "IQ3")
# GGUF files that accompany a model and are not chat models.
_AUXILIARY_FILE = re.compile(r"mmproj|imatrix|(^|/)mtp-", re.IGNORECASE)
_PART_SUFFIX = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")
_CONFIG_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_MEGABYTE = 1_000_000


@dataclass(frozen=True)
class ModelWeights:
    # For a split model, the first part.
    path: Path
    # The model name that the server reports. It changes with the weights, and contains no local path.
    label: str


def compute_model_fingerprint(source: str) -> str | None:
    """Return a hash of the model file `source`, or None if `source` names a repository on the hub."""
    if not Path(source).is_absolute():
        return None
    return compute_digest([_hash_file(part) for part in _list_local_parts(Path(source))])[:16]


def resolve_weights(source: str, progress: Progress) -> ModelWeights:
    """Return the weights of `source`: an absolute path, REPO or REPO/FILE.gguf. Only the first use needs a network."""
    if fingerprint := compute_model_fingerprint(source):
        return ModelWeights(_list_local_parts(Path(source))[0], f"gguf@{fingerprint}")
    repo, file = _parse_model_name(source)
    with _translate_hub_errors(source):
        directory = _get_cache_directory("models", repo)
        record_path = directory / f"{compute_digest(file)[:16]}.json"
        if weights := _read_record(record_path):
            return weights
        with _hold_download_lock(directory / "lock", repo, progress):
            # Another run may have finished the download while this one waited for the lock.
            if weights := _read_record(record_path):
                return weights
            weights = _fetch_weights(_Repository(repo, progress), file, directory)
            _write_record(record_path, weights)
            return weights


def select_gguf_file(files: Sequence[str]) -> str | None:
    """Return the chat model among `files` with the preferred quantisation, or None."""

    def rank_file(file: str) -> tuple[int, bool, int, str]:
        matching_indexes = (
            index
            for index, quantisation in enumerate(_QUANTISATIONS)
            if re.search(rf"(?<![A-Z]){quantisation}(?!\d)", file.upper())
        )
        return next(matching_indexes, len(_QUANTISATIONS)), bool(_PART_SUFFIX.search(file)), len(file), file

    models = [file for file in files if file.lower().endswith(".gguf") and not _AUXILIARY_FILE.search(file)]
    return min(models, key=rank_file, default=None)


def _get_cache_directory(*names: str) -> Path:
    """Return a directory in the hub's assets cache, so that HF_HOME relocates it too."""
    return huggingface_hub.cached_assets_path("promptreg", *names, assets_dir=constants.HF_ASSETS_CACHE)


def _list_part_names(file: str) -> list[str]:
    """Return the names of all parts of the model that `file` is one part of."""
    match = _PART_SUFFIX.search(file)
    if not match:
        return [file]
    stem, part_count = file[: match.start()], match[1]
    return [f"{stem}-{number:05}-of-{part_count}.gguf" for number in range(1, int(part_count) + 1)] or [file]


def _list_local_parts(path: Path) -> list[Path]:
    parts = [Path(part) for part in _list_part_names(str(path))]
    for part in parts:
        if not part.is_file():
            raise InputError(f'The model "{format_path(part)}" is not a file. Name a .gguf file after "local:".')
    return parts


def _hash_file(path: Path) -> str:
    """Return the SHA-256 of `path`. Hashing gigabytes takes seconds, so it is cached until the file changes."""
    stat = path.stat()
    stat_digest = compute_digest([str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    try:
        hash_path = _get_cache_directory("hashes") / stat_digest
        if not hash_path.exists():
            with path.open("rb") as file:
                write_atomically(hash_path, hashlib.file_digest(file, "sha256").hexdigest())
        return hash_path.read_text(encoding="ascii")
    except OSError as error:
        raise InputError(
            f'The model file "{format_path(path)}" could not be read or its hash cached: {error}.'
        ) from error


def _parse_model_name(source: str) -> tuple[str, str | None]:
    match = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)(?:/(.+\.gguf))?", source, re.IGNORECASE)
    if not match:
        raise InputError(
            f'The model "local:{source}" is neither a file nor a name on the Hugging Face hub. '
            "Write local:OWNER/REPO, local:OWNER/REPO/FILE.gguf or local:path/to/file.gguf."
        )
    return match[1], match[2]


def _write_record(record_path: Path, weights: ModelWeights) -> None:
    # Relative, so that a cache that is copied to an offline machine still works.
    path = (
        os.path.relpath(weights.path, record_path.parent)
        if weights.path.drive == record_path.drive
        else str(weights.path)
    )
    write_atomically(record_path, json.dumps({"path": path, "label": weights.label}))


def _read_record(record_path: Path) -> ModelWeights | None:
    try:
        saved = json.loads(record_path.read_bytes())
    except FileNotFoundError, ValueError:
        return None
    path = os.path.normpath(record_path.parent / saved["path"])
    return (
        ModelWeights(Path(path), saved["label"])
        if all(Path(part).is_file() for part in _list_part_names(path))
        else None
    )


@contextmanager
def _hold_download_lock(path: Path, repo: str, progress: Progress) -> Iterator[None]:
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        progress.log_message(f"Waiting for another run that is fetching {repo}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _translate_hub_errors(source: str) -> Iterator[None]:
    model = f'The model "local:{source}"'
    try:
        yield
    except hub_errors.GatedRepoError as error:
        raise InputError(f"{model} is gated. Accept its terms on the Hugging Face hub, and set HF_TOKEN.") from error
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError) as error:
        raise InputError(
            f"{model} is neither a file nor a repository on the Hugging Face hub. "
            "Check the spelling, or set HF_TOKEN if it is private."
        ) from error
    except (OSError, httpx2.HTTPError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise EndpointError(
            f"{model} could not be fetched: {cause}. Its first use needs disk space and the Hugging Face hub "
            "(or a mirror, named in HF_ENDPOINT); local:path/to/file.gguf needs neither."
        ) from error


class _Repository:
    """One pinned revision of a repository, so that all downloaded files are consistent."""

    def __init__(self, name: str, progress: Progress) -> None:
        info = huggingface_hub.model_info(name, timeout=30)
        self.name = name
        self.progress = progress
        self.revision = info.sha or "main"
        self.files = [sibling.rfilename for sibling in info.siblings or []]

    def download_file(self, file: str) -> Path:
        bar = _create_progress_bar_class(self.progress, f"Downloading {self.name}/{file} (MB)")
        return Path(str(huggingface_hub.hf_hub_download(self.name, file, revision=self.revision, tqdm_class=bar)))


def _fetch_weights(repository: _Repository, file: str | None, directory: Path) -> ModelWeights:
    if file and file not in repository.files:
        gguf_files = [name for name in repository.files if name.endswith(".gguf")]
        hint = format_suggestion(file, gguf_files) or f' Write "local:{repository.name}" to have one chosen.'
        raise InputError(f'The repository {repository.name} has no file "{file}".{hint}')
    file = file or select_gguf_file(repository.files)
    if file:
        paths = [repository.download_file(part) for part in _list_part_names(file)]
        return ModelWeights(paths[0], f"{PurePosixPath(_list_part_names(file)[0]).stem}@{repository.revision[:8]}")

    # The publisher's GGUF is a third of the size of its safetensors.
    if gguf_repository := _find_gguf_repository(repository):
        return _fetch_weights(gguf_repository, None, directory)
    try:
        return _download_and_convert(repository, directory)
    except UnconvertibleModelError as reason:
        raise InputError(
            f'The model "local:{repository.name}" has no GGUF file and can\'t be converted: {reason}. '
            "Name a repository that publishes it as GGUF, or a .gguf file."
        ) from reason


def _find_gguf_repository(repository: _Repository) -> _Repository | None:
    try:
        gguf_repository = _Repository(f"{repository.name}-GGUF", repository.progress)
    except hub_errors.HfHubHTTPError as error:
        # After a transient error, converting would select other weights for good.
        if error.response.status_code not in (401, 403, 404):
            raise
        return None
    return gguf_repository if select_gguf_file(gguf_repository.files) else None


def _download_and_convert(repository: _Repository, directory: Path) -> ModelWeights:
    shards = [file for file in repository.files if fnmatch(file, "model*.safetensors") and "/" not in file]
    if not shards or "config.json" not in repository.files:
        raise UnconvertibleModelError("it has no config.json with weights as safetensors")
    config_paths = [repository.download_file(file) for file in _CONFIG_FILES if file in repository.files]
    check_convertible(config_paths[0].parent)
    label = f"{repository.name.partition('/')[2]}@{repository.revision[:8]}"
    target = directory / f"{label}.gguf"
    weights = [repository.download_file(shard) for shard in shards]
    convert_to_gguf(
        config_paths[0].parent, weights, target, repository.progress, f"Converting {repository.name} (tensors)"
    )
    return ModelWeights(target, label)


def _create_progress_bar_class(progress: Progress, task: str) -> Any:
    """Return a tqdm class for the hub's client that renders nothing and forwards its count to `progress`."""

    class ProgressBar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**{**options, "file": io.StringIO(), "disable": False})  # type: ignore[no-untyped-call]
            # A Xet download opens a second bar, for compressed bytes.
            self._is_silent = options.get("desc") == "Downloading bytes"

        def display(self, *_: Any, **__: Any) -> None:
            pass

        def update(self, n: float = 1) -> None:
            previous_megabytes = self.n // _MEGABYTE
            super().update(n)
            if self.total and not self._is_silent and self.n // _MEGABYTE > previous_megabytes:
                progress.report_step(task, int(self.n // _MEGABYTE), int(self.total // _MEGABYTE))

    return ProgressBar

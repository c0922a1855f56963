"""Cache keys for an app's replies.

Which files an app reads is known only after it has run. So the store keeps manifests: each lists the files, with their
hashes, that the app has read in one state of the project. A run adopts the manifest that still matches, or starts one.
"""

import uuid
from collections.abc import Sequence
from pathlib import Path

from promptreg_nb.apps.dependencies import FileHashes, hash_file
from promptreg_nb.apps.static_analysis import is_self_contained
from promptreg_nb.domain.case import Case
from promptreg_nb.formats.text import read_text
from promptreg_nb.llm.cache.store import ResponseStore
from promptreg_nb.llm.types import ModelResponse
from promptreg_nb.suite.variants.variant import App
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.paths import format_path

# Recorded for a file that changed while the app ran. It equals no hash, so the manifest is never adopted again.
_UNSTABLE = "unstable"


class AppCache:
    """Builds the cache keys of one app, and maintains its manifest."""

    def __init__(self, app: App, store: ResponseStore) -> None:
        source = read_text(app.file)
        # An app may depend on an index or a service, so its replies are reused only under a declared `version`.
        version = [app.version] if app.version else uuid.uuid4().hex
        self._root = app.root
        self._manifest: FileHashes = {}
        self._tracks_files = bool(app.version) and not app.checkout
        self._is_registered = False
        location = [app.checkout.commit, app.relative_file] if app.checkout else format_path(app.file)
        arguments = [app.keyword_arguments] if app.keyword_arguments else []
        self.app_id = compute_digest([location, app.function, source, version, *arguments])
        self._manifest_id = self.app_id
        self.refresh_manifest(store)
        # Entries that were stored before manifests existed are keyed on the app's entry file alone.
        self._accepts_legacy_entries = self._tracks_files and is_self_contained(app.file, app.root)

    def refresh_manifest(self, store: ResponseStore) -> None:
        """Adopt the stored manifest that matches the project, unless this run already uses one."""
        if self._tracks_files and not self._is_registered:
            self._manifest_id = self._find_manifest(store)

    def get_key(self, case: Case, sample_key: str) -> str:
        return _build_key(self._manifest_id, case, sample_key)

    def get_responses(self, store: ResponseStore, calls: Sequence[tuple[Case, str]]) -> dict[str, ModelResponse]:
        """Return the cached response of each (case, sample key) in `calls`, by cache key."""
        responses = store.get_latest_responses(self.get_key(*call) for call in calls)
        if self._accepts_legacy_entries:
            keys = {_build_key(self.app_id, *call): self.get_key(*call) for call in calls}
            responses = {keys[key]: response for key, response in store.get_latest_responses(keys).items()} | responses
        return responses

    def record_files(self, store: ResponseStore, files: FileHashes) -> None:
        """Add `files` to the manifest. Call it before storing a reply that depends on them."""
        if not self._tracks_files:
            return
        for name, content_hash in files.items():
            previous = self._manifest.get(name, content_hash)
            if previous is None or content_hash is None:
                merged = None
            else:
                merged = content_hash if content_hash == previous else _UNSTABLE
            if self._manifest.get(name, "") != merged:
                self._manifest[name] = merged
                store.set_metadata(f"app-files:{self._manifest_id}", name, merged)
        if not self._is_registered:
            store.set_metadata(f"app-manifests:{self.app_id}", self._manifest_id, True)
            self._is_registered = True

    def _find_manifest(self, store: ResponseStore) -> str:
        hashes: dict[Path, str] = {}

        def has_expected_hash(name: str, expected: str | None) -> bool:
            path = self._root / name
            if expected is not None and path not in hashes:
                hashes[path] = hash_file(path)
            return expected is None or hashes[path] == expected

        for manifest_id in store.get_metadata(f"app-manifests:{self.app_id}"):
            manifest = store.get_metadata(f"app-files:{manifest_id}")
            if all(has_expected_hash(name, expected) for name, expected in manifest.items()):
                self._manifest, self._is_registered = manifest, True
                return manifest_id
        return uuid.uuid4().hex


def _build_key(prefix: str, case: Case, sample_key: str) -> str:
    return compute_digest([prefix, case.case_id, case.question_hash, sample_key])

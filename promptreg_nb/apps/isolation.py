"""Confinement of a worker process to a git revision, so that the old side reads nothing from the working tree."""

import filecmp
import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from promptreg_nb.suite.checkout import Checkout, find_local_packages


def map_environment(environment: Mapping[str, str], checkout: Checkout) -> dict[str, str]:
    """Return `environment` with each absolute path into the working tree replaced by the revision's, if it has one."""

    def map_entry(entry: str) -> str:
        if os.path.isabs(entry) and os.path.exists(entry):  # noqa: PTH110, PTH117 - pathlib raises on long values
            mapped = checkout.map_path(Path(entry))
            return str(mapped) if mapped != Path(entry) and mapped.exists() else entry
        return entry

    return {name: os.pathsep.join(map(map_entry, value.split(os.pathsep))) for name, value in environment.items()}


def enter_checkout(checkout: Checkout) -> None:
    """Redirect this process's imports to the revision, and refuse reads of files that have changed since."""
    sys.path[:] = [str(checkout.map_path(Path(entry))) for entry in sys.path]
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    sys.meta_path.insert(0, _RevisionFinder(checkout))
    sys.addaudithook(_ReadGuard(checkout))


class _RevisionFinder:
    """Redirects the imports that bypass `sys.path`: editable installs with a finder, and installed copies."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._local_packages = find_local_packages(checkout.repository)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if source := self._local_packages.get(name):
            return self._find_in_revision(name, [source / "src", source])
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None:
            return None
        locations = list(spec.submodule_search_locations or ([spec.origin or ""] if spec.has_location else []))
        working_tree_paths = [
            location
            for location in map(Path, filter(None, locations))
            if location.exists() and self._checkout.map_path(location).resolve() != location.resolve()
        ]
        if not working_tree_paths:
            return spec
        return self._find_in_revision(name, [location.parent for location in working_tree_paths])

    def _find_in_revision(self, name: str, directories: list[Path]) -> ModuleSpec:
        spec = PathFinder.find_spec(name, [str(self._checkout.map_path(directory)) for directory in directories])
        if spec is None:
            raise ModuleNotFoundError(f"No module named {name!r} at revision {self._checkout.commit[:8]}", name=name)
        return spec


class _ReadGuard:
    """An audit hook for absolute paths into the working tree, which can't be redirected."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._paths_in_comparison: set[Path] = set()

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int) or arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        path = Path(os.fsdecode(arguments[0]))
        revision_path = self._checkout.map_path(path)
        if (
            revision_path == path
            or path in self._paths_in_comparison
            or not (revision_path.is_file() and path.is_file())
        ):
            return
        self._paths_in_comparison.add(path)
        try:
            is_unchanged = filecmp.cmp(path, revision_path)
        finally:
            self._paths_in_comparison.discard(path)
        if not is_unchanged:
            raise PermissionError(
                f"revision {self._checkout.commit[:8]} reads {path} from the working tree, where it has changed. "
                "Open it by a relative path, and compare with a baseline until that is committed."
            )

"""A temporary copy of a git revision, and the mapping of working-tree paths into it."""

import json
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Checkout:
    commit: str
    # The top directory of the working tree, and that of the copy.
    repository: Path
    directory: Path

    def map_path(self, path: Path) -> Path:
        """Return the revision's counterpart of a working-tree path, and any other path unchanged."""
        resolved = path.resolve()
        if resolved.is_relative_to(self.directory) or not resolved.is_relative_to(self.repository):
            return path
        return path if is_installed(resolved) else self.directory / resolved.relative_to(self.repository)


def is_installed(path: Path) -> bool:
    """Return whether `path` belongs to Python, a library or promptreg, any of which may be inside a repository."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or any(
        path.is_relative_to(directory) for directory in _list_runtime_directories()
    )


@cache
def _list_runtime_directories() -> list[Path]:
    prefixes = {Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()}
    # Not the prefix itself: it may be /usr/local, or the project directory.
    subdirectories = [prefix / name for prefix in prefixes for name in ("bin", "Scripts", "DLLs", "pyvenv.cfg")]
    return [_PACKAGE_DIRECTORY, Path(json.__file__).resolve().parent.parent, *subdirectories]


def find_local_packages(root: Path) -> dict[str, Path]:
    """Return the top-level modules that `pip install DIRECTORY` copied from below `root`, each with that directory."""
    packages: dict[str, Path] = {}
    for record in (file for entry in sys.path for file in Path(entry).glob("*.dist-info/direct_url.json")):
        origin = json.loads(record.read_bytes())
        if urlsplit(origin["url"]).scheme != "file" or origin.get("dir_info", {"editable": True}).get("editable"):
            continue
        if (source := Path.from_uri(origin["url"]).resolve()).is_relative_to(root):
            files = [line.partition(",")[0] for line in record.with_name("RECORD").read_text("utf-8").splitlines()]
            packages |= {file.partition("/")[0].removesuffix(".py"): source for file in files if file.endswith(".py")}
    return {name: source for name, source in packages.items() if name != _PACKAGE_DIRECTORY.name}

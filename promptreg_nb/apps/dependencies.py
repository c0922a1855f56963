"""The user's modules and data files that an app reads, on which its cached replies depend."""

import hashlib
import os
import sys
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from promptreg_nb.suite.checkout import find_local_packages, is_installed

# Content hashes by path, relative to the app's root directory. None marks a file that the app writes.
type FileHashes = dict[str, str | None]

MODULE_SUFFIXES = (".py", ".so", ".pyd")
# Files that may contain a prompt are tracked wherever they are.
_PROMPT_SUFFIXES = (".md", ".txt", ".j2", ".jinja", ".jinja2", ".prompt", ".prompty", ".json", ".toml", ".yaml", ".yml")
_MAX_HASHED_BYTES = 64 * 1024**2


def hash_file(path: Path) -> str:
    """Return a hash of the file that ignores line endings. A large file is represented by its size."""
    try:
        if (size := path.stat().st_size) > _MAX_HASHED_BYTES or not path.is_file():
            return f"{size} bytes" if path.is_file() else "missing"
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    except OSError:
        return "missing"


class DependencyTracker:
    """Hashes each of the user's files at the moment when this process first opens it, by an audit hook."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._data_directories = (root, Path.cwd())
        self._local_packages = find_local_packages(root)
        self._seen: set[tuple[str, bool]] = set()
        self._unreported: list[tuple[str, str | None]] = []
        sys.addaudithook(self._on_event)

    def pop_changes(self) -> FileHashes:
        """Return the files that were opened since the last call."""
        changes = [self._unreported.pop() for _ in range(len(self._unreported))]
        return dict(changes) | {name: None for name, content_hash in changes if content_hash is None}

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            self._record_file(arguments[0], is_write=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event == "import" and arguments[1]:
            # An extension module, which is loaded without an "open" event.
            self._record_file(arguments[1])
        elif event == "subprocess.Popen" and isinstance(arguments[1], list | tuple):
            for argument in filter(os.path.isfile, arguments[1]):
                self._record_file(argument)

    def _record_file(self, file: str | bytes, *, is_write: bool = False) -> None:
        absolute = os.path.abspath(os.fsdecode(file))  # noqa: PTH100 - runs on every open(), so no system call
        if (absolute, is_write) in self._seen or (absolute, True) in self._seen:
            return
        self._seen.add((absolute, is_write))
        path = Path(absolute)
        if "__pycache__" in path.parts:
            if not is_write and path.suffix == ".pyc" and path.name.count(".") == 2:
                self._record_file(source_from_cache(absolute))
        elif self._is_user_file(path) and path.anchor == self._root.anchor:
            name = path.relative_to(self._root, walk_up=True).as_posix()
            self._unreported.append((name, None if is_write else hash_file(path)))

    def _is_user_file(self, path: Path) -> bool:
        if is_installed(path):
            package_path = path.as_posix().partition("site-packages/")[2]
            return package_path.partition("/")[0].removesuffix(".py") in self._local_packages
        # A dotfile such as .env contains secrets, and differs between machines.
        is_data = any(map(path.is_relative_to, self._data_directories)) and not path.name.startswith(".")
        is_prompt = path.suffix in _PROMPT_SUFFIXES and not any(part.startswith(".") for part in path.parts)
        return is_data or is_prompt or path.suffix in MODULE_SUFFIXES

"""Imports the user's Python files: checks, plugins and apps."""

import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.suite.git import find_checkout
from promptreg_nb.suite.user_output import redact_output
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.redaction import redact_error_text

_NEVER_RELOADED = {"__main__", __name__.partition(".")[0]}
_MAX_ERROR_CHARS = 1000


class _SourceLoader(SourceFileLoader):
    """Ignores cached bytecode, whose check misses an edit that keeps the file size and occurs within a second."""

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        _finder.source_hashes[fullname] = compute_digest(source.replace(b"\r\n", b"\n").hex())
        _finder.files.append(Path(self.path))
        return self.source_to_code(source, self.path)


class _UserModuleFinder:
    """An import finder for the modules beside the file loaded last, and in the working directory."""

    def __init__(self) -> None:
        self.directories: list[Path] = []
        self.source_hashes: dict[str, str] = {}
        self.files: list[Path] = []

    def is_user_module(self, name: str, spec: ModuleSpec | None) -> bool:
        top_level_name = name.partition(".")[0]
        if (
            not isinstance(spec, ModuleSpec)
            or top_level_name in _NEVER_RELOADED
            or top_level_name in sys.stdlib_module_names
        ):
            return False
        # A package with no __init__.py has no origin, only its directories.
        origin = spec.origin or str(Path(next(iter(spec.submodule_search_locations or ()), ""), "__init__.py"))
        # Matched by name as well as by directory, since a virtual environment is often in the working directory.
        path_prefixes = tuple(
            f"{directory}{os.sep}{top_level_name}{suffix}"
            for directory in self.directories
            for suffix in (".py", os.sep)
        )
        return origin.endswith(".py") and origin.startswith(path_prefixes)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if path is not None and name.partition(".")[0] not in self.source_hashes:
            return None
        spec = PathFinder.find_spec(name, path or [str(directory) for directory in self.directories])
        if spec and not spec.origin and not path and (installed := PathFinder.find_spec(name)):
            # An installed package takes precedence over a namespace directory of the same name.
            spec = spec if self.is_user_module(name, installed) else installed
        if spec is None or not self.is_user_module(name, spec):
            return None
        if spec.origin:
            spec.loader = _SourceLoader(name, spec.origin)
        self.source_hashes[name] = ""
        return spec

    def reset_modules(self, directories: list[Path]) -> dict[str, ModuleType]:
        """Unload the modules of previous loads, and search `directories` from now on.

        Return the caller's copies of the modules in `directories`, which are removed from `sys.modules`.
        """
        for name in self.source_hashes:
            sys.modules.pop(name, None)
        self.directories, self.source_hashes, self.files = list(dict.fromkeys(directories)), {}, []
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        importlib.invalidate_caches()
        names = {entry.partition(".")[0] for directory in self.directories for entry in os.listdir(directory)}  # noqa: PTH208
        candidates = [(name, module) for name, module in list(sys.modules.items()) if name.partition(".")[0] in names]
        user_module_names = [
            name for name, module in candidates if self.is_user_module(name, getattr(module, "__spec__", None))
        ]
        return {name: sys.modules.pop(name) for name in user_module_names}


_finder = _UserModuleFinder()


def load_user_module(file: Path) -> ModuleType:
    """Execute the current contents of `file`, reloading the user modules that it imports."""
    if not file.is_file():
        raise InputError(f"{format_path(file)}: no such file. Paths are relative to the suite's directory.")
    file = file.resolve()
    root = next((directory for directory in file.parents if not (directory / "__init__.py").is_file()), file.parent)
    package = ".".join(file.parent.relative_to(root).parts)
    # A file from a git revision imports that revision's modules, not the working tree's.
    checkout = find_checkout(file)
    working_directory = checkout.map_path(Path.cwd()) if checkout else Path.cwd()
    displaced_modules = _finder.reset_modules([file.parent, root, *filter(Path.is_dir, [working_directory])])
    name = f"{package}.{file.stem}" if package else file.stem
    # A file named like a library must not shadow it.
    if name in sys.modules or name in sys.stdlib_module_names or "." in file.stem:
        name = f"promptreg_user_{file.stem.replace('.', '_')}"
    loader = _SourceLoader(name, str(file))
    # The stubs require `load_module`, which Python 3.15 removed from loaders.
    spec = spec_from_file_location(name, file, loader=loader, submodule_search_locations=None)  # type: ignore[arg-type]
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        with redact_output():
            loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"{format_path(file)} can't be imported: {format_user_error(error)}") from None
    finally:
        vars(module)["__source_hash__"] = compute_digest(sorted(_finder.source_hashes.values()))
        vars(module)["__source_files__"] = tuple(dict.fromkeys(_finder.files))
        sys.modules.update(displaced_modules)
        _finder.source_hashes = {
            name: source for name, source in _finder.source_hashes.items() if name not in displaced_modules
        }
    return module


def get_module_function(module: ModuleType, name: str) -> Callable[..., Any]:
    """Return the callable `name` of `module`. `name` may be dotted, as in `agent.reply`."""
    attribute: Any = module
    for part in name.split("."):
        attribute = getattr(attribute, part, None)
    if not callable(attribute):
        functions = [name for name, value in vars(module).items() if callable(value)]
        hint = format_suggestion(name, functions) or " Define it at the top level of the file."
        raise InputError(f'{format_path(Path(str(module.__file__)))} has no function "{name}".{hint}')
    function: Callable[..., Any] = attribute
    return function


def compute_source_hash(function: Callable[..., Any]) -> str:
    """Return a hash of the file of `function` and the user modules it imports; in a notebook, of `function` only."""
    function = inspect.unwrap(function)
    if source_hash := getattr(function, "__globals__", {}).get("__source_hash__"):
        return str(source_hash)
    try:
        return compute_digest(inspect.getsource(function))
    except OSError, TypeError:
        code = getattr(function, "__code__", None)
        return compute_digest([code.co_code.hex(), code.co_names] if code else type(function).__qualname__)


def format_user_error(error: BaseException) -> str:
    """Return `error` with secrets redacted, and the last line of user code in its traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    user_frames = [frame for frame in frames if _is_user_file(Path(frame.filename))]
    location = f" ({Path(user_frames[-1].filename).name}, line {user_frames[-1].lineno})" if user_frames else ""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return redact_error_text(text)[:_MAX_ERROR_CHARS].encode(errors="replace").decode() + location


def _is_user_file(file: Path) -> bool:
    installed = "site-packages" in file.parts or file.is_relative_to(Path(__file__).parent.parent)
    return not installed and any(map(file.is_relative_to, _finder.directories))

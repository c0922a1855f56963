"""Static analysis of whether an app's entry file is the only file that it reads from the user's project."""

import ast
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from promptreg_nb.suite.checkout import find_local_packages, is_installed

_DYNAMIC_NAMES = frozenset(
    {"importlib", "runpy", "pkgutil", "subprocess", "__import__", "exec", "eval", "addsitedir", "meta_path"}
    | {"read_text", "read_bytes", "glob", "rglob", "iterdir", "listdir", "scandir", "system", "popen"}
)
_FILE_ACCESS_NAMES = _DYNAMIC_NAMES | {"open"}


def is_self_contained(file: Path, root: Path) -> bool:
    """Return whether `file` imports only Python and installed libraries, and has no sign of reading another file."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError, ValueError:
        return False
    directories = [file.parent, Path.cwd()]
    local_packages = find_local_packages(root)
    pending: list[ast.AST] = [tree]
    while pending:
        match node := pending.pop():
            case ast.Import() | ast.ImportFrom():
                if not all(
                    _is_library(name, directories) and name not in local_packages for name in _list_imports(node)
                ):
                    return False
            case ast.Call(func=ast.Name(id="open") | ast.Attribute(attr="open")) if _opens_for_writing(node):
                continue
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name) if name in _FILE_ACCESS_NAMES:
                return False
            case ast.Attribute(value=ast.Name(id="sys"), attr="path"):
                return False
            case ast.Constant(value=str(text)) if text.strip("./\\ "):
                # A library may be given the name of a file or directory to read.
                if any(os.path.exists(directory / text) for directory in directories):  # noqa: PTH110 - never raises
                    return False
        pending += ast.iter_child_nodes(node)
    return True


def _list_imports(node: ast.Import | ast.ImportFrom) -> list[str]:
    """Return the top-level modules that a statement imports; a relative import yields ""."""
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    return ["" if node.level else (node.module or "").partition(".")[0]]


def _is_library(name: str, directories: list[Path]) -> bool:
    if not name or name in _DYNAMIC_NAMES:
        return False
    if name in sys.stdlib_module_names:
        return True
    if any((directory / name).exists() or (directory / f"{name}.py").exists() for directory in directories):
        return False
    try:
        spec = find_spec(name)
    except ValueError:
        return False
    locations = list(spec.submodule_search_locations or filter(None, [spec.origin])) if spec else []
    return bool(locations) and all(is_installed(Path(location)) for location in locations)


def _opens_for_writing(call: ast.Call) -> bool:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return any(isinstance(node, ast.Constant) and node.value in ("a", "w", "ab", "wb") for node in arguments)

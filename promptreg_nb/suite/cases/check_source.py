"""Determines from its source, without running it, whether a Python check can read a variable of the case."""

import ast
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from promptreg_nb.errors import InputError
from promptreg_nb.formats.scalars import normalize_name

type FunctionNode = ast.FunctionDef | ast.Lambda

_MAX_IMPORT_DEPTH = 5
# Attributes of the case that expose every variable.
_BULK_ATTRIBUTES = {"vars", *vars(dict)}


class CheckSources:
    """The Python checks and plugins of the suite in `directory`. `read_file` returns None for a missing file."""

    def __init__(self, directory: Path, plugins: Iterable[str], read_file: Callable[[Path], str | None]) -> None:
        self._directory, self._plugins, self._read_file = directory, tuple(plugins), read_file
        self._results: dict[tuple[str, str, str], bool] = {}

    def can_read_answer(self, kind: str, argument: object, column: str) -> bool:
        """Return whether the check `kind: argument` can read the expected answer, whose heading is `column`."""
        target = str(argument) if kind == "python" else ""
        if (key := (kind, target, column)) not in self._results:
            names = {"expected", normalize_name(column)}
            self._results[key] = self._can_function_read(target, names) if target else self._can_kind_read(kind, names)
        return self._results[key]

    def _can_function_read(self, target: str, names: set[str]) -> bool:
        file, _, name = (part.strip() for part in target.rpartition(":"))
        path = self._directory / file.replace("\\", "/")
        for _ in range(_MAX_IMPORT_DEPTH):
            if (module := self._parse_module(path)) is None:
                # Compiling the check reports an unreadable file, which must be the first error.
                return path == self._directory / file.replace("\\", "/")
            if function := _find_function(module, name):
                return _can_read_case(function, 1, names)
            if (origin := _find_import(module, name)) is None:
                return _mentions_name(module, names)
            path, name = path.parent / origin[0], origin[1]
        return False

    def _can_kind_read(self, kind: str, names: set[str]) -> bool:
        modules = list(filter(None, (self._parse_module(self._directory / plugin) for plugin in self._plugins)))
        for module in modules:
            for node in ast.walk(module):
                if isinstance(node, ast.FunctionDef) and kind in _iter_decorator_arguments(node):
                    return _can_read_case(node, 2, names)
        return any(_mentions_name(module, names) for module in modules)

    def _parse_module(self, path: Path) -> ast.Module | None:
        try:
            source = self._read_file(Path(os.path.normpath(path)))
            return None if source is None else ast.parse(source)
        except InputError, OSError, SyntaxError, ValueError:
            return None


def _find_function(module: ast.Module, name: str) -> FunctionNode | None:
    for node in reversed(module.body):
        match node:
            case ast.FunctionDef() if node.name == name:
                return node
            case ast.Assign(targets=[ast.Name(id=target)], value=ast.Lambda() as function) if target == name:
                return function
    return None


def _find_import(module: ast.Module, name: str) -> tuple[str, str] | None:
    """Return the relative file and the original name of `name`, if `module` imports it."""
    for node in module.body:
        if isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return f"{'../' * (node.level - 1)}{node.module.replace('.', '/')}.py", alias.name
    return None


def _iter_decorator_arguments(function: ast.FunctionDef) -> Iterator[object]:
    for decorator in function.decorator_list:
        yield from (node.value for node in ast.walk(decorator) if isinstance(node, ast.Constant))


def _mentions_name(module: ast.Module, names: set[str]) -> bool:
    """Return whether an attribute or a string in `module` is one of `names`."""
    return any(
        normalize_name(node.attr if isinstance(node, ast.Attribute) else str(node.value)) in names
        for node in ast.walk(module)
        if isinstance(node, ast.Attribute | ast.Constant)
    )


def _can_read_case(function: FunctionNode, index: int, names: set[str]) -> bool:
    """Return whether `function` reads one of `names` from its parameter at `index`, or passes that parameter on."""
    parameters = [*function.args.posonlyargs, *function.args.args]
    if index >= len(parameters):
        return function.args.vararg is not None
    defaults = dict(zip(reversed(parameters), reversed(function.args.defaults), strict=False))
    match defaults.get(parameters[index]):
        # A parameter such as `strict=False` keeps its default, and does not receive the case.
        case ast.Constant(value=int() | float() | str()) | ast.Tuple() | ast.List():
            return False
    parents = {child: node for node in ast.walk(function) for child in ast.iter_child_nodes(node)}
    return any(
        (key := _get_accessed_key(node, parents)) is None or normalize_name(key) in names
        for node in parents
        if isinstance(node, ast.Name) and node.id == parameters[index].arg
    )


def _get_accessed_key(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> str | None:
    """Return the one field or variable that is read from the case `node`, or None if any may be."""
    match parent := parents[node]:
        case ast.Subscript(slice=ast.Constant(value=str(key))):
            return _get_accessed_key(parent, parents) if key == "vars" else key
        case ast.Attribute(attr="vars"):
            return _get_accessed_key(parent, parents)
        case ast.Attribute(attr="get"):
            match parents[parent]:
                case ast.Call(args=[ast.Constant(value=str(key)), *_]) if key != "vars":
                    return key
        case ast.Attribute(attr=key) if key not in _BULK_ATTRIBUTES:
            return key
    return None

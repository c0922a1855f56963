"""Reads a constant from the syntax tree of a Python file, which is never run."""

import ast
import inspect
import textwrap
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.utils.paths import format_path

_FUNCTIONS: dict[str, Callable[[str], str]] = {"dedent": textwrap.dedent, "cleandoc": inspect.cleandoc}
# Constants can be built from each other, so a short file could otherwise fill the memory.
_MAX_LENGTH = 10_000_000


class _NotConstantError(Exception):
    def __init__(self, node: ast.stmt | ast.expr) -> None:
        self.node = node


def read_constant(path: Path, name: str) -> Any:
    """Return the value that the module at `path` assigns to `name`, which may be `Class.ATTRIBUTE`."""
    location = format_path(path)
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            tree = ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{location}, line {error.lineno or 1}: is not valid Python: {error.msg}.") from None
    except RecursionError, MemoryError:
        raise InputError(f"{location}: is nested too deeply to parse. Move the prompt to a file of its own.") from None
    values = _evaluate_scope(tree.body, {})
    if name not in values:
        hint = format_suggestion(name, values) or " Name a constant that is assigned at the top level."
        raise InputError(f'{location}: there is no constant "{name}".{hint}')
    value = values[name]
    if not isinstance(value, _NotConstantError):
        return value
    if isinstance(value.node, ast.FunctionDef | ast.AsyncFunctionDef) and value.node.name == name:
        raise InputError(f"{location}:{name} is code, not a prompt. To run it, write '{{python: {location}:{name}}}'.")
    raise InputError(
        f'{location}, line {value.node.lineno}: "{name}" depends on {quote_value(ast.unparse(value.node))}, which is '
        "not a literal, and the file is not run. Make it a literal, or test the application: {python: app.py:reply}."
    )


def _evaluate_scope(statements: list[ast.stmt], outer_values: dict[str, Any]) -> dict[str, Any]:
    """Return the value of each name that `statements` bind, or the `_NotConstantError` that says why it has none."""
    values: dict[str, Any] = {}
    for statement in statements:
        match statement:
            case ast.Assign(targets=targets, value=node) if all(isinstance(item, ast.Name) for item in targets):
                value = _try_evaluate(node, outer_values | values)
                values |= dict.fromkeys(map(ast.unparse, targets), value)
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as node):
                values[name] = _try_evaluate(node, outer_values | values)
            case ast.AugAssign(target=ast.Name(id=name), op=ast.Add(), value=node):
                total = ast.BinOp(ast.copy_location(ast.Name(name), node), ast.Add(), node)
                values[name] = _try_evaluate(ast.copy_location(total, node), outer_values | values)
            case ast.ClassDef(name=name, body=body):
                values |= {f"{name}.{key}": item for key, item in _evaluate_scope(body, outer_values | values).items()}
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                values[name] = _NotConstantError(statement)
            case _:
                values |= dict.fromkeys(_iter_changed_names(statement, values), _NotConstantError(statement))
    return values


def _iter_changed_names(statement: ast.stmt, values: dict[str, Any]) -> Iterator[str]:
    """Yield the names that `statement` may bind or mutate, as `if DEBUG: X = ...` and `X.append(...)` do."""
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                yield name
            case ast.alias(name=name, asname=alias):
                yield alias or name
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
                yield ast.unparse(node).partition("[")[0]
            case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method not in ("copy", "get", "items"):
                name = ast.unparse(owner).partition("[")[0]
                if isinstance(values.get(name), list | dict):
                    yield name


def _try_evaluate(node: ast.expr, values: dict[str, Any]) -> Any:
    try:
        return _evaluate(node, values)
    except _NotConstantError as error:
        return error
    except RecursionError:
        return _NotConstantError(ast.copy_location(ast.Constant(...), node))


def _evaluate(node: ast.expr, values: dict[str, Any]) -> Any:
    try:
        value = _evaluate_node(node, values)
    except TypeError, AttributeError, LookupError:
        raise _NotConstantError(node) from None
    if isinstance(value, _NotConstantError):
        raise value
    if isinstance(value, str | list) and len(value) > _MAX_LENGTH:
        raise _NotConstantError(node)
    return value


def _evaluate_node(node: ast.expr, values: dict[str, Any]) -> Any:
    def evaluate(child: ast.expr) -> Any:
        return _evaluate(child, values)

    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.Name() | ast.Attribute():
            return values[ast.unparse(node)]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            groups = [evaluate(item.value) if isinstance(item, ast.Starred) else [evaluate(item)] for item in items]
            return [item for group in groups for item in group]
        case ast.Dict(keys=keys, values=items) if None not in keys:
            return {evaluate(key): evaluate(item) for key, item in zip(keys, items, strict=True) if key}
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return evaluate(left) + evaluate(right)
        case ast.JoinedStr(values=parts):
            return "".join(map(evaluate, parts))
        case ast.FormattedValue(value=inner, conversion=-1, format_spec=None) if isinstance(evaluate(inner), str | int):
            return str(evaluate(inner))
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[text], keywords=[]) if (
            name in _FUNCTIONS
        ):
            return _FUNCTIONS[name](evaluate(text))
        case ast.Call(func=ast.Attribute(value=text, attr="strip" | "lstrip" | "rstrip" | "join" as name), keywords=[]):
            return getattr(str, name)(evaluate(text), *map(evaluate, node.args))
    raise _NotConstantError(node)

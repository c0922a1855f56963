"""Extracts the message ids that the package uses, from its Python and JavaScript sources."""

import ast
from collections.abc import Iterator
from pathlib import Path

import promptreg_nb
from promptreg_nb.domain.keywords import KEYWORD_CONTEXT, KEYWORDS
from promptreg_nb.rules.checks.language_data import LANGUAGES
from promptreg_nb.rules.registry import BUILT_IN_CHECKS
from promptreg_nb.utils.i18n import JOIN_MESSAGE_IDS, build_message_id
from promptreg_nb.widgets.i18n import find_script_messages

PACKAGE_DIRECTORY = Path(promptreg_nb.__file__).parent
_TRANSLATION_FUNCTIONS = ("translate", "translate_lazy", "t")
# Checks that take only `true`, and so are worded without an argument. `complete` has a wording of its own.
_FLAG_CHECKS = ("chat_style", "valid_tool_calls")
# Checks that take `true` or an argument.
_OPTIONAL_ARGUMENT_CHECKS = ("json", "calls_tool")


def extract_messages() -> dict[str, str]:
    """Return the source location of each message, by its id."""
    messages = dict.fromkeys(_list_enumerated_ids(), "an enumeration")
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        if ("i18n import" in source and path.name != "i18n.py") or path.match("widgets/i18n.py"):
            for message_id in _find_python_messages(ast.parse(source)):
                messages.setdefault(message_id, path.relative_to(PACKAGE_DIRECTORY).as_posix())
    for path in sorted(PACKAGE_DIRECTORY.glob("widgets/static/*.js")):
        for message_id in find_script_messages(path.read_text(encoding="utf-8")):
            messages.setdefault(message_id, path.relative_to(PACKAGE_DIRECTORY).as_posix())
    return messages


def _list_enumerated_ids() -> Iterator[str]:
    yield from JOIN_MESSAGE_IDS.values()
    yield from (build_message_id((keyword,), KEYWORD_CONTEXT) for keyword in KEYWORDS)
    yield from (build_message_id((language.name,), "language") for language in LANGUAGES.values())
    yield from (build_message_id((kind,), "check") for kind in (*_FLAG_CHECKS, *_OPTIONAL_ARGUMENT_CHECKS))
    for kind in (*BUILT_IN_CHECKS, "python"):
        if kind not in (*_FLAG_CHECKS, "complete"):
            yield build_message_id((f"{kind}: ", ""), "check")


def _find_python_messages(node: ast.AST) -> Iterator[str]:
    # Errors stay English.
    if isinstance(node, ast.Raise) and "translate" not in ast.unparse(node):
        return
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        literals = [argument.value for argument in node.args[1:] if isinstance(argument, ast.Constant)]
        if node.func.id in _TRANSLATION_FUNCTIONS and not _is_forwarded(node):
            yield from (build_message_id(strings, *literals) for strings in _list_literal_parts(node.args[0]))
        elif node.func.id == "pluralize" and literals:
            yield from (f"{{0}} {noun}" for noun in (*literals, f"{literals[0]!s}s")[:2])
    for child in ast.iter_child_nodes(node):
        yield from _find_python_messages(child)


def _is_forwarded(call: ast.Call) -> bool:
    return ast.unparse(call) == "translate(message, context)"


def _list_literal_parts(node: ast.expr) -> list[tuple[str, ...]]:
    """Return the `Template.strings` of each message that `node` can evaluate to."""
    if isinstance(node, ast.IfExp):
        return _list_literal_parts(node.body) + _list_literal_parts(node.orelse)
    if isinstance(node, ast.Constant):
        return [(str(node.value),)]
    assert isinstance(node, ast.TemplateStr), f"expected a literal or a t-string, found {ast.unparse(node)}"
    strings = [""]
    for value in node.values:
        if isinstance(value, ast.Constant):
            strings[-1] += str(value.value)
        else:
            strings.append("")
    return [tuple(strings)]

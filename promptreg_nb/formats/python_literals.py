"""Parsing the Python literals that pandas writes for lists and mappings in a cell."""

import ast
import re
from typing import Any

from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.scalars import to_text

_START = re.compile(r"""\[\{?(?:np\.str_\()?['"]|\{'|\[ *-?\d[\d.]*(?:\s+-?\d[\d.]*)+ *\]$""")
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# A value, and the whitespace after it if another value follows with no comma between them.
_VALUE = re.compile(rf"""(?:np\.str_\(({_STRING})\)|({_STRING}|[\]}}]|[\w.]+))(\s+(?=['"\[{{\w.-]))?""")


def parse_python_literal(text: str) -> list[Any] | dict[str, Any] | None:
    """Parse a list (`['a', 'b']`), a NumPy array (`['a' 'b']`) or a mapping. Return None for any other text."""
    if not _START.match(text):
        return None
    # Python would concatenate the adjacent strings of a NumPy array.
    source = _VALUE.sub(lambda match: (match[1] or match[2]) + ("," if match[3] else ""), text)
    try:
        return parse_json_container(to_text(ast.literal_eval(source)))
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return None

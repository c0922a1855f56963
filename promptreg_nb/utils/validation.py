"""Converts pydantic's errors to one message that names the location, the value and the fix."""

import reprlib
from collections.abc import Callable

from pydantic import ValidationError

from promptreg_nb.errors import InputError

type KeyPath = tuple[int | str, ...]


def format_key_path(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def to_input_error(error: ValidationError, format_location: Callable[[KeyPath], str]) -> InputError:
    detail = error.errors()[0]
    path = detail["loc"]
    if detail["type"] == "value_error":
        problem = detail["msg"].removeprefix("Value error, ")
    elif detail["type"] == "missing":
        problem = "this key is required. Add it."
    elif detail["type"] in ("model_type", "dict_type"):
        problem = f"expected keys with values, not {type(detail['input']).__name__}."
    elif detail["type"] in ("tuple_type", "list_type"):
        problem = f"expected a list, not {reprlib.repr(detail['input'])}."
    else:
        problem = f"{detail['msg'][0].lower()}{detail['msg'][1:]}, not {reprlib.repr(detail['input'])}."
    return InputError(f"{format_location(path)}: {problem}")

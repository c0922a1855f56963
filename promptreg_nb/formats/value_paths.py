"""Dotted paths into records, such as `item.answer`, `messages.-1.content` and `documents[*].text`."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Final

from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import normalize_name

type ValuePath = tuple[str, ...]

# The result of a path that addresses nothing. None is a value.
MISSING: Final[Any] = object()
_INDEX = re.compile(r"-?\d{1,9}")
_SLICE = re.compile(r"\*|(-?\d{1,9})?:(-?\d{1,9})?")
_MAX_LISTED_DEPTH = 5
_MAX_LISTED_ITEMS = 3


def parse_value_path(text: str) -> ValuePath:
    """Split `text` into segments. `a[0].b` is the same as `a.0.b`."""
    return tuple(re.sub(r"\[([-\d:*]+)\]", r".\1", text.strip()).split("."))


def match_key(keys: Collection[str], path: ValuePath) -> tuple[str, ValuePath] | None:
    """Return the key that `path` starts with, and the remaining segments. A key may contain dots.

    An exact match is preferred to one that ignores case and punctuation, and a longer match to a shorter one.
    """
    prefixes = [(".".join(path[:length]), path[length:]) for length in range(len(path), 0, -1)]
    if match := next((prefix for prefix in prefixes if prefix[0] in keys), None):
        return match
    normalized_keys = {normalize_name(str(key)): key for key in keys}
    return next(
        ((key, rest) for name, rest in prefixes if (key := normalized_keys.get(normalize_name(name))) is not None), None
    )


def get_path_value(value: Any, path: ValuePath) -> Any:
    """Return the part of `value` at `path`, or MISSING. Text that holds JSON, such as a cell, is parsed on the way."""
    if not path:
        return value
    container = parse_structure(value)
    if isinstance(container, dict) and (match := match_key(container, path)):
        return get_path_value(container[match[0]], match[1])
    if not isinstance(container, list):
        return MISSING
    indexes = _select_indexes(len(container), path[0])
    items = [item for index in indexes if (item := get_path_value(container[index], path[1:])) is not MISSING]
    if _SLICE.fullmatch(path[0]):
        return items if items or not indexes else MISSING
    return items[0] if items else MISSING


def remove_paths(value: Any, paths: Sequence[ValuePath]) -> Any:
    """Return `value` without the parts at `paths`, or MISSING if nothing is left. List items are removed whole."""
    if not paths:
        return value
    if () in paths:
        return MISSING
    container = parse_structure(value)
    if isinstance(container, list):
        removed_indexes = {index for path in paths for index in _select_indexes(len(container), path[0])}
        return [item for index, item in enumerate(container) if index not in removed_indexes] or MISSING
    if not isinstance(container, dict):
        return value
    matches = [match for path in paths if (match := match_key(container, path))]
    remainders = {
        key: remove_paths(item, [rest for matched_key, rest in matches if matched_key == key])
        for key, item in container.items()
    }
    return {key: item for key, item in remainders.items() if item is not MISSING} or MISSING


def iter_leaf_paths(value: Any, path: ValuePath = ()) -> Iterator[str]:
    """Yield the dotted paths of the values in `value`, for an error message. Long lists are abbreviated."""
    container = parse_structure(value) if len(path) < _MAX_LISTED_DEPTH else None
    if isinstance(container, list) and any(isinstance(item, dict | list) for item in container):
        container = dict(enumerate(container[:_MAX_LISTED_ITEMS]))
    if not (container and isinstance(container, dict)):
        yield ".".join(path)
        return
    for key, item in container.items():
        yield from iter_leaf_paths(item, (*path, str(key)))


def _select_indexes(item_count: int, segment: str) -> Sequence[int]:
    if bounds := _SLICE.fullmatch(segment):
        start, stop = (int(bound) if bound else None for bound in bounds.groups())
        return range(item_count)[start:stop]
    is_valid = _INDEX.fullmatch(segment) and -item_count <= int(segment) < item_count
    return [int(segment) % item_count] if is_valid else []

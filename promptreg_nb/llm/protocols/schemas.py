"""Rewrites of a JSON Schema that keep it within a provider's limits. Responses are validated in full regardless."""

from collections.abc import Callable, Iterator
from typing import Any

type _Schema = dict[str, Any]

# OpenAI's limit for a strict schema, summed over all of its properties.
_MAX_ENUM_VALUES = 1000
_ANTHROPIC_UNSUPPORTED_KEYWORDS = ("minLength", "maxLength", "pattern", "minimum", "maximum", "minItems", "maxItems")


def limit_enum_values(schema: _Schema) -> _Schema:
    """Return `schema`, with bounds in place of enums of consecutive integers if it has too many enum values."""
    if sum(len(node.get("enum", ())) for node in _iterate_nodes(schema)) <= _MAX_ENUM_VALUES:
        return schema
    return _map_nodes(schema, _replace_enum_with_bounds)


def remove_constraints(schema: _Schema) -> _Schema:
    """Return `schema` without the keywords that Anthropic's structured outputs reject."""
    return _map_nodes(
        schema, lambda node: {key: value for key, value in node.items() if key not in _ANTHROPIC_UNSUPPORTED_KEYWORDS}
    )


def _iterate_nodes(schema: _Schema) -> Iterator[_Schema]:
    yield schema
    for child in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
        yield from _iterate_nodes(child)


def _map_nodes(schema: _Schema, transform: Callable[[_Schema], _Schema]) -> _Schema:
    result = dict(transform(schema))
    if "properties" in result:
        result["properties"] = {name: _map_nodes(child, transform) for name, child in result["properties"].items()}
    if "items" in result:
        result["items"] = _map_nodes(result["items"], transform)
    return result


def _replace_enum_with_bounds(node: _Schema) -> _Schema:
    values = node.get("enum")
    if node.get("type") != "integer" or not values or values != list(range(values[0], values[0] + len(values))):
        return node
    return {key: value for key, value in node.items() if key != "enum"} | {"minimum": values[0], "maximum": values[-1]}

"""Finding the parts of a JSON Schema that validators silently ignore."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from promptreg_nb.errors import InputError, format_suggestion

# Keywords whose value maps names to subschemas, and those whose value is a subschema or a list of them.
_MAPPING_KEYWORDS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
_CONTAINER_KEYWORDS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "unevaluatedItems", "propertyNames"),
}
# Their subschemas apply to the same value as the parent, so the parent's "type" covers them.
_SAME_INSTANCE_KEYWORDS = {"allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas", "dependencies"}
_CONDITION_KEYWORDS = {"if", "not"}
_ANNOTATIONS = {
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$comment", "$defs"),
    *("definitions", "title", "description", "default", "examples", "example", "deprecated", "readOnly", "writeOnly"),
    *("contentMediaType", "contentEncoding", "contentSchema", "discriminator"),
}
# Keywords that validators read as part of another keyword.
_PARENT_KEYWORDS = {
    **dict.fromkeys(["then", "else"], "if"),
    **dict.fromkeys(["minContains", "maxContains"], "contains"),
    "exclusiveMinimum": "minimum",
    "exclusiveMaximum": "maximum",
}
# A value of any other type passes these keywords.
_KEYWORDS_BY_TYPE = {
    "object": ("required", "properties", "patternProperties", "minProperties", "maxProperties", "dependentRequired"),
    "array": ("items", "prefixItems", "contains", "minItems", "maxItems", "uniqueItems"),
    "string": ("pattern", "format", "minLength", "maxLength"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
# Keywords that can reject an empty object.
_PRESENCE_KEYWORDS = {"required", "minProperties", "allOf", "anyOf", "oneOf", "not", "if", "$ref", "const", "enum"}


class Subschema(NamedTuple):
    # A JSON Pointer from the root: "#/properties/status".
    pointer: str
    schema: dict[str, Any]
    # False where a parent already constrains the value's type, or the subschema is a condition.
    needs_type: bool


def iter_subschemas(
    schema: Any, pointer: str = "#", *, needs_type: bool = True, in_condition: bool = False
) -> Iterator[Subschema]:
    """Yield `schema` and every schema nested in it."""
    if isinstance(schema, list):
        for index, item in enumerate(schema):
            yield from iter_subschemas(item, f"{pointer}/{index}", needs_type=needs_type, in_condition=in_condition)
    if not isinstance(schema, dict):
        return
    needs_type = needs_type and not in_condition and not _has_type_constraint(schema)
    yield Subschema(pointer, schema, needs_type)
    for keyword, value in schema.items():
        if keyword in _MAPPING_KEYWORDS and isinstance(value, dict):
            children = {f"{keyword}/{name}": child for name, child in value.items()}
        else:
            children = {keyword: value} if keyword in _CONTAINER_KEYWORDS else {}
        for path, child in children.items():
            yield from iter_subschemas(
                child,
                f"{pointer}/{path}",
                needs_type=needs_type if keyword in _SAME_INSTANCE_KEYWORDS else keyword != "propertyNames",
                in_condition=in_condition or keyword in _CONDITION_KEYWORDS,
            )


def lint_schema(schema: dict[str, Any], keywords: Collection[str], formats: Collection[str]) -> None:
    """Raise InputError for a keyword or a format that would have no effect. `keywords` are those of the dialect."""
    for subschema in iter_subschemas(schema):
        pointer, node, _ = subschema
        for keyword in node:
            if keyword in keywords or keyword in _ANNOTATIONS or keyword.startswith("x-"):
                continue
            if keyword not in _PARENT_KEYWORDS:
                hint = format_suggestion(keyword, keywords) or ' Fields go under "properties".'
                raise InputError(f'has "{keyword}" at {pointer}, which is not a JSON Schema keyword.{hint}')
            if _PARENT_KEYWORDS[keyword] not in node:
                raise InputError(f'has "{keyword}" at {pointer}, which needs "{_PARENT_KEYWORDS[keyword]}" beside it.')
        if "format" in node and node["format"] not in formats:
            hint = format_suggestion(node["format"], formats) or f' Use "pattern", or one of {", ".join(formats)}.'
            raise InputError(f'has the unknown format "{node["format"]}" at {pointer}.{hint}')
        _validate_type(subschema)
    if schema.get("properties") and not schema.keys() & _PRESENCE_KEYWORDS:
        raise InputError(
            'has "properties" with no "required", so {} would pass. '
            'List the fields under "required", or write "required: []" if all are optional.'
        )


def _has_type_constraint(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    return (
        bool(schema.keys() & {"type", "enum", "const", "$ref", "$dynamicRef"})
        or any(map(_has_type_constraint, schema.get("allOf", ())))
        or any(all(map(_has_type_constraint, schema[keyword])) for keyword in ("anyOf", "oneOf") if keyword in schema)
    )


def _validate_type(subschema: Subschema) -> None:
    pointer, node, needs_type = subschema
    types = node.get("type", [])
    types = ["number" if name == "integer" else name for name in (types if isinstance(types, list) else [types])]
    for type_name, keywords in _KEYWORDS_BY_TYPE.items():
        for keyword in keywords:
            if keyword in node and needs_type:
                raise InputError(
                    f'has "{keyword}" with no "type" at {pointer}, so a value of any other type would pass. '
                    f'Add "type: {type_name}".'
                )
            if keyword in node and types and type_name not in types:
                raise InputError(
                    f'has "{keyword}" at {pointer}, which applies only to "type: {type_name}". Move or remove it.'
                )

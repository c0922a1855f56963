"""Reads the suite's `tools`, in any provider's form, and offers them to the generator."""

from dataclasses import replace
from typing import Any

from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError
from promptreg_nb.formats.documents import parse_document
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.formats.text import read_text
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.schema import SuiteFile
from promptreg_nb.utils.paths import format_path

# OpenAI's, Anthropic's and MCP's names for the JSON Schema of the arguments.
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
# MCP lists these with each tool, and no model API takes them.
_MCP_KEYS = ("title", "annotations", "outputSchema", "icons", "_meta")
_FUNCTION_KEYS = ("name", "description", "strict", "cache_control")


def read_tools(config: SuiteFile, files: FileResolver) -> tuple[dict[str, Any], ...]:
    """Return the tools of `config` in the Chat Completions form, which each protocol translates."""
    if config.tools is None:
        return ()
    document: Any = config.tools
    location = f"{files.setting}, tools"
    if isinstance(document, str):
        path = replace(files, setting=location).require_file(document)
        location = format_path(path)
        document = parse_document(read_text(path, config.encoding), location)
    entries = document["tools"] if isinstance(document, dict) and list(document) == ["tools"] else document
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{location}: is {quote_value(document)}. Write a list of function definitions.")
    tools: dict[str, dict[str, Any]] = {}
    for number, entry in enumerate(entries, 1):
        function = _parse_function(entry, f"{location}, tool {number}")
        if function["name"] in tools:
            raise InputError(f'{location}: two tools are named "{function["name"]}". Rename one.')
        tools[function["name"]] = {"type": "function", "function": function}
    return tuple(tools.values())


def read_generator(config: SuiteFile, files: FileResolver) -> ModelSettings:
    """Return the generator of `config` with the suite's tools in its params, so that they are versioned with it."""
    generator = config.generator
    if not (tools := read_tools(config, files)):
        return generator
    if generator.request_params.keys() & {"tools", "functions"}:
        raise InputError(f'{files.setting}: "tools" is set both at the top and in generator.params. Remove one.')
    return generator.model_copy(update={"params": generator.params | {"tools": list(tools)}})


def _parse_function(entry: Any, location: str) -> dict[str, Any]:
    if isinstance(entry, dict) and entry.get("type", "function") != "function":
        raise InputError(
            f'{location}: has the type {quote_value(entry["type"])}, and "tools" takes only functions. '
            "With a provider's built-in tool, list all tools in generator.params instead."
        )
    fields = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(fields, dict) or not isinstance(fields.get("name"), str) or not fields["name"].strip():
        raise InputError(f'{location}: is {quote_value(entry)}. Give it a "name", a "description" and "parameters".')
    for key in (entry.keys() | fields.keys()) - {"type", "function", *_FUNCTION_KEYS, *_SCHEMA_KEYS, *_MCP_KEYS}:
        raise InputError(f'{location}: has the unknown key "{key}". The JSON Schema goes under "parameters".')
    schema = next((fields[key] for key in _SCHEMA_KEYS if fields.get(key) is not None), None)
    if schema is not None and (not isinstance(schema, dict) or schema.get("type", "object") != "object"):
        raise InputError(f'{location}: its parameters are {quote_value(schema)}. Write a schema of "type": "object".')
    function = {key: value for key, value in fields.items() if key in _FUNCTION_KEYS}
    return function if schema is None else function | {"parameters": schema}

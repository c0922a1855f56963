"""Parsing a document that may be JSON or YAML."""

from typing import Any

from promptreg_nb.formats.json import parse_json
from promptreg_nb.formats.yaml import parse_yaml


def parse_document(text: str, source_name: str) -> Any:
    """Parse `text` as JSON if `source_name` ends in .json, and otherwise as YAML.

    `no`, `007` and dates stay strings, every key is a string, and a duplicate key is an error.
    """
    if source_name.lower().endswith(".json"):
        return parse_json(text, source_name)
    return parse_yaml(text, source_name)

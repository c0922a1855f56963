"""The JSON Schema of `suite.yaml`, with which editors complete and check it."""

import json

from promptreg_nb.rules.registry import CHECK_KINDS
from promptreg_nb.suite.schema import SuiteFile


def render_suite_schema() -> str:
    """Return the text of suite.schema.json."""
    schema = SuiteFile.model_json_schema()
    schema["title"] = "A promptreg suite"
    # Other names are allowed too, since plugins add kinds.
    kinds = {
        "type": "object",
        "properties": {kind: {} for kind in sorted({*CHECK_KINDS, "judge", "python"} - {"complete"})},
    }
    schema["properties"]["checks"]["items"] = {"anyOf": [kinds, {"type": "string"}]}
    return (
        json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema, indent=1, ensure_ascii=False)
        + "\n"
    )

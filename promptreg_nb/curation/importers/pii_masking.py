"""Masks personally identifiable information (PII). Names and postal addresses have no pattern, and are not masked."""

from collections import Counter
from typing import Any

from promptreg_nb.curation.importers.pii_patterns import find_pii
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.scalars import to_text

_CALL_ID_KEYS = ("id", "tool_call_id")


def mask_pii(value: Any, counts: Counter[str]) -> Any:
    """Return the JSON `value` with each match replaced by `[EMAIL]`, `[PHONE]`, `[ID]`, `[CARD]` or `[KEY]`.

    `counts` is incremented for each match, by kind.
    """
    if isinstance(value, list):
        return [mask_pii(item, counts) for item in value]
    if isinstance(value, dict):
        result: dict[str, Any] = {}
        for key, item in value.items():
            # A tool result may be keyed by email address. The index keeps the masked keys distinct.
            masked_key = _mask_text(key, counts)
            if masked_key != key:
                masked_key += str(len(result) + 1)
            result[masked_key] = item if key in _CALL_ID_KEYS and _is_tool_call(value) else mask_pii(item, counts)
        return result
    if not isinstance(value, str | int):
        return value
    # Tool arguments and results are JSON in a string, and must stay valid.
    if isinstance(value, str) and (parsed := parse_json_container(value)) is not None:
        masked = mask_pii(parsed, counts)
        return value if masked == parsed else to_text(masked)
    text = _mask_text(str(value), counts)
    return value if text == str(value) else text


def _is_tool_call(mapping: dict[str, Any]) -> bool:
    return "function" in mapping or "tool_call_id" in mapping


def _mask_text(text: str, counts: Counter[str]) -> str:
    parts, end = [], 0
    for match in find_pii(text):
        counts[match.kind] += 1
        parts += [text[end : match.start], f"[{match.kind}]"]
        end = match.end
    return "".join(parts) + text[end:]

"""Appends acceptances to a YAML file, and leaves every other character of it unchanged."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from promptreg_nb.errors import InputError
from promptreg_nb.formats.documents import parse_document
from promptreg_nb.formats.encodings import decode_bytes
from promptreg_nb.formats.text import normalize_newlines, read_bytes
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.paths import format_path

type GateEntry = dict[str, Any]


def append_gate_entries(path: Path, entries: Mapping[str, Sequence[GateEntry]], encoding: str | None) -> None:
    """Append `entries` to the lists with those keys under `gate`. A missing file, `gate` or list is created."""
    original, encoding = decode_bytes(read_bytes(path), format_path(path), encoding) if path.exists() else ("", "utf-8")
    text = normalize_newlines(original)
    document = parse_document(text, format_path(path)) or {}
    gate = dict(document.get("gate") or {})
    try:
        for key, items in entries.items():
            if items:
                text = _insert_items(text, ("gate", key), [_format_entry(item) for item in items])
                gate[key] = [*(gate.get(key) or ()), *items]
        is_correct = parse_document(text, format_path(path)) == document | {"gate": gate}
        text = text.replace("\n", "\r\n") if "\r\n" in original else text
        content = (("\ufeff" if original.startswith("\ufeff") else "") + text).encode(
            "utf-8" if encoding == "ascii" else encoding
        )
    except yaml.YAMLError, InputError, UnicodeEncodeError:
        is_correct = False
    if not is_correct:
        additions = yaml.safe_dump({key: list(items) for key, items in entries.items() if items}, allow_unicode=True)
        raise InputError(
            f'{format_path(path)} can\'t be edited safely, and is unchanged. Add under "gate":\n{additions}'
        )
    write_atomically(path.resolve(), content, redact=False)


def _format_entry(entry: GateEntry) -> str:
    # Quoted, since a hash such as 12345e67 would otherwise be read as a number.
    return "{" + ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items()) + "}"


def _insert_items(text: str, keys: Sequence[str], items: Sequence[str]) -> str:
    """Return `text` with `items` added to the list at the path `keys`."""
    text += "" if text.endswith("\n") or not text else "\n"
    node = yaml.compose(text.replace("\t", " "), Loader=yaml.SafeLoader)
    parent, key_node = None, None
    while keys and isinstance(node, yaml.MappingNode):
        child = next((pair for pair in node.value if pair[0].value == keys[0]), None)
        if child is None:
            break
        parent, (key_node, node), keys = node, child, keys[1:]
    if node is None:
        return text + _format_block(keys, items, 0)
    start, end = node.start_mark.index, node.end_mark.index
    if isinstance(node, yaml.CollectionNode) and node.value:
        if node.flow_style and isinstance(node, yaml.SequenceNode):
            index = node.value[-1].end_mark.index
            return f"{text[:index]}, {', '.join(items)}{text[index:]}"
        if node.flow_style:
            return f"{text[: start + 1]}{_format_flow(keys, items)[1:-1]}, {text[start + 1 :]}"
        index = _find_line_end(text, _find_content_end(node))
        return text[:index] + _format_block(keys, items, node.start_mark.column) + text[index:]
    # The value is empty, `null`, `[]` or `{}`.
    if parent is None or key_node is None or parent.flow_style:
        return f"{text[:start]} {_format_flow(keys, items)}{text[end:]}"
    index = _find_line_end(text, end)
    block = _format_block(keys, items, key_node.start_mark.column + 2)
    return text[:start].rstrip(" ") + text[end:index] + block + text[index:]


def _find_content_end(node: yaml.Node) -> int:
    """Return the index after the last value in `node`. A block's end mark also covers the comments after it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _find_line_end(text: str, index: int) -> int:
    return text.index("\n", index - 1) + 1


def _format_block(keys: Sequence[str], items: Sequence[str], indent: int) -> str:
    if keys:
        return f"{' ' * indent}{keys[0]}:\n{_format_block(keys[1:], items, indent + 2)}"
    return "".join(f"{' ' * indent}- {item}\n" for item in items)


def _format_flow(keys: Sequence[str], items: Sequence[str]) -> str:
    return f"{{{keys[0]}: {_format_flow(keys[1:], items)}}}" if keys else f"[{', '.join(items)}]"

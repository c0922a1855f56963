"""Converts what a retriever returns to passages of text."""

from typing import Any

from promptreg_nb.formats.limits import MAX_REPLY_CHARS
from promptreg_nb.formats.scalars import is_blank, to_text

# The key of a document's text in LangChain, LlamaIndex, Haystack and the usual vector stores.
_TEXT_KEYS = ("page_content", "text", "content", "document", "chunk", "passage")
_VECTOR_KEYS = frozenset({"embedding", "embeddings", "sparse_embedding", "vector", "vectors"})


def parse_passages(raw_value: Any) -> tuple[str, ...] | None:
    """Return the passages in `raw_value`: text, a document, or a list of either.

    None means that no context was reported, and () that nothing was retrieved. Raise ValueError if it is too long.
    """
    if raw_value is None:
        return None
    items = raw_value if isinstance(raw_value, list | tuple) else [raw_value]
    passages = tuple(passage for item in items if (passage := _format_passage(item).strip()))
    if sum(map(len, passages)) > MAX_REPLY_CHARS:
        raise ValueError(f'"context" is longer than the limit of {MAX_REPLY_CHARS:,} characters.')
    return passages


def _format_passage(item: Any) -> str:
    """Return a document's text, preceded by its other fields as JSON, since a reply may cite its source or date."""
    if not isinstance(item, dict):
        return to_text(item)
    # LlamaIndex wraps a document with its score.
    document = item["node"] if isinstance(item.get("node"), dict) else item
    fields = {
        key: value
        for key, value in document.items()
        if key not in _VECTOR_KEYS and not is_blank(value) and value not in ([], {})
    }
    text_key = next((key for key in _TEXT_KEYS if isinstance(fields.get(key), str)), None)
    text = to_text(fields.pop(text_key, None))
    return f"{to_text(fields)}\n{text}" if fields else text

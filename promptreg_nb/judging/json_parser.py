"""Extracts the JSON object from a model's response, and rejects one that is quoted from the judged reply."""

import json
import re
from collections.abc import Callable, Collection
from typing import Any

from promptreg_nb.llm.types import InvalidResponseError, ModelResponse

_OBJECT_START = re.compile(r'\{\s*"')
_STANDALONE_OBJECT = re.compile(r"(`{3,}\s*\w*\s*)?\{.*\}(\s*`{3,})?", re.DOTALL)


def parse_json_object(response: ModelResponse, is_match: Callable[[dict[str, Any]], bool]) -> dict[str, Any]:
    """Return the only JSON object in `response` that satisfies `is_match`. Malformed JSON is not repaired."""
    text = response.text or ""
    objects = _list_objects(text, is_match, nested=False)
    if len(objects) == 1:
        return objects[0]
    raise InvalidResponseError(f"the model did not answer with the one JSON object that was asked for: {text[:120]!r}")


def parse_judge_object(response: ModelResponse, keys: Collection[str], material: str) -> dict[str, Any]:
    """Return the judge's object with `keys`. Raise InvalidResponseError if it may be quoted from `material`.

    A judge that declines in prose may quote the reply, exactly or not. So where `material` imitates a judgement,
    the judge's object must be the entire response and differ from every object there.
    """

    def has_keys(candidate: dict[str, Any]) -> bool:
        return all(key in candidate for key in keys)

    judgement = parse_json_object(response, has_keys)
    is_imitated = all(re.search(rf"\b{key}\\?[\"']?\s*:", material) for key in (*keys, "reason"))
    if is_imitated and (
        not _STANDALONE_OBJECT.fullmatch((response.text or "").strip())
        or judgement in _list_objects(material, has_keys, nested=True)
    ):
        raise InvalidResponseError(
            "the judge's JSON object may be quoted from the reply, which contains one of that shape"
        )
    return judgement


def _list_objects(text: str, is_match: Callable[[dict[str, Any]], bool], *, nested: bool) -> list[dict[str, Any]]:
    """Return the distinct JSON objects in `text` that satisfy `is_match`; with `nested`, those inside others too."""
    decoder, position = json.JSONDecoder(strict=False), 0
    objects: list[dict[str, Any]] = []
    while start := _OBJECT_START.search(text, position):
        position = start.start() + 1
        try:
            candidate, end = decoder.raw_decode(text, start.start())
        except ValueError, RecursionError:
            continue
        if not nested:
            position = end
        if is_match(candidate) and candidate not in objects:
            objects.append(candidate)
    return objects

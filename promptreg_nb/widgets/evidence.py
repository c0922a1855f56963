"""The character ranges of a veto's or a lead's evidence in a reply, for highlighting in the browser."""

from collections.abc import Sequence
from typing import TypedDict

from promptreg_nb.domain.quotes import find_quote_ranges
from promptreg_nb.domain.sample import TOOL_CALL_PREFIX

type Range = tuple[int, int]


class EvidenceRanges(TypedDict):
    """`(start, end)` offsets in UTF-16 code units, which is how JavaScript indexes a string."""

    reply: list[Range]
    # For each tool call: the ranges in its name, then those in its arguments.
    tool_calls: list[tuple[list[Range], list[Range]]]


def locate_evidence(evidence: str, reply: str, tool_calls: Sequence[tuple[str, str]]) -> EvidenceRanges:
    """Locate `evidence` in `reply` and in the `(name, arguments)` text of `tool_calls`; a quotation may span them."""
    segments = [reply, *(text for name, arguments in tool_calls for text in (TOOL_CALL_PREFIX, name, arguments))]
    by_segment = locate_in_segments(evidence, segments)
    return {"reply": by_segment[0], "tool_calls": list(zip(by_segment[2::3], by_segment[3::3], strict=True))}


def locate_in_segments(evidence: str, segments: Sequence[str]) -> list[list[Range]]:
    """Return the ranges of `evidence` in each of `segments`, which are consecutive texts."""
    ranges = find_quote_ranges("\n".join(segments), evidence)
    by_segment, offset = [], 0
    for segment in segments:
        clipped = ((max(start - offset, 0), min(end - offset, len(segment))) for start, end in ranges)
        by_segment.append([_convert_to_utf16(segment, start, end) for start, end in clipped if start < end])
        offset += len(segment) + 1
    return by_segment


def _convert_to_utf16(text: str, start: int, end: int) -> Range:
    start, end = (len(text[:index].encode("utf-16-le", "surrogatepass")) // 2 for index in (start, end))
    return start, end

"""Locates a judge's quotation in the reply that it cites."""

import re

_ELLIPSIS = re.compile(r"\.{3,}|…+")


def find_quote_ranges(text: str, quote: str) -> list[tuple[int, int]]:
    """Return the `(start, end)` code point range in `text` of each part of `quote`, or `[]` if any part is absent.

    An ellipsis separates parts. Letter case, spacing and punctuation are ignored, except in a part that has no
    letter or digit. The ranges are sorted and do not overlap.
    """
    # Case folding can expand a character (ß to ss), so each folded character keeps its source index.
    folded = [(letter, index) for index, char in enumerate(text) if char.isalnum() for letter in char.casefold()]
    letters = "".join(letter for letter, _ in folded)

    def find_part(part: str, offset: int) -> tuple[int, int] | None:
        needle = "".join(char.casefold() for char in part if char.isalnum())
        if (start := text.find(part, offset)) >= 0:
            return start, start + len(part)
        first = sum(index < offset for _, index in folded)
        if needle and (start := letters.find(needle, first)) >= 0:
            return folded[start][1], folded[start + len(needle) - 1][1] + 1
        return None

    ranges: list[tuple[int, int]] = []
    for part in filter(None, map(str.strip, _ELLIPSIS.split(quote))):
        # Prefer the occurrence after the previous part; a judge may also quote parts out of order.
        match = find_part(part, ranges[-1][1] if ranges else 0) or find_part(part, 0)
        if match is None:
            return []
        ranges.append(match)
    return _merge_ranges(ranges)


def _merge_ranges(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged

"""Splits English and Chinese text into sentences, preserving the separators."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

_LIST_MARKER = r"(?:(?:[-*+•]|\d{1,3}[.)])[ \t]+|\d{1,3}[、．](?!\d)[ \t]*)?"
_GAP = re.compile(
    rf"""
      \A\s*{_LIST_MARKER}
    | (?P<wrap>(?<=[^\n]{{59}}[\w,])\n(?=[a-z]))              # a sentence that continues on a wrapped line
    | (?<!\s)[^\S\n]*\n\s*{_LIST_MARKER}
    | (?:(?<=[.!?])|(?<=[.!?]["')”’]))(?<!e\.g\.)(?<!i\.e\.)(?<!\b[DM]r\.)(?<!\bMs\.)(?<!\bvs\.)[ \t]+(?![\sa-z])
    | (?:(?<=[。！？；])|(?<=[。！？][”’」』）])|(?<=[\u4e00-\u9fff][!?;])(?=[\u4e00-\u9fff]))
      (?![。！？；”’」』）"'])[^\S\n]*(?!\s)
    | (?<!\s)\s+\Z
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class SplitText:
    """A text as `gaps[0] + sentences[0] + gaps[1] ... + gaps[-1]`. A gap is whitespace, with any list marker."""

    sentences: list[str]
    gaps: list[str]

    @classmethod
    def from_text(cls, text: str) -> SplitText:
        sentences: list[str] = []
        gaps, end = [""], 0
        for gap in _GAP.finditer(text):
            if gap["wrap"]:
                continue
            if gap.start() > end:
                sentences.append(text[end : gap.start()])
                gaps.append("")
            gaps[-1] += gap[0]
            end = gap.end()
        if end < len(text):
            sentences.append(text[end:])
            gaps.append("")
        return cls(sentences, gaps)

    def get_match_keys(self) -> list[str]:
        """Return the sentences with their whitespace normalized."""
        return [" ".join(sentence.split()) for sentence in self.sentences]

    def iterate_line_ranges(self) -> Iterator[range]:
        """Yield the range of sentence indices of each line."""
        breaks = [index for index, gap in enumerate(self.gaps[1:-1], 1) if "\n" in gap]
        return (range(start, end) for start, end in pairwise([0, *breaks, len(self.sentences)]))

"""Finds a literal or a banned regex in a reply, in its raw text or in the text that a reader sees."""

import re
from collections.abc import Iterator
from functools import cached_property

import regex

from promptreg_nb.errors import InputError
from promptreg_nb.rules.normalize import (
    CJK,
    fold_case,
    fold_width,
    insert_cjk_spaces,
    join_wrapped_lines,
    normalize_characters,
    remove_cjk_spaces,
)
from promptreg_nb.rules.pattern import Pattern
from promptreg_nb.rules.reply import Reply, TextView
lazy from promptreg_nb.rules.matching.alternatives import split_alternatives
lazy from promptreg_nb.rules.matching.boundaries import get_boundaries

_UNCASED_LETTER = regex.compile(r"\p{Lo}")
_CJK_CHARACTER = regex.compile(f"[{CJK}]")
_CHARACTER_CLASS = re.compile(r"(?<!\\)\[(?:\\.|[^\]\\])*\]")
_LINE_SYNTAX = re.compile(r"\\n|\n|\(\?[a-z]*m")


class Literal:
    """Text to look for. Letter case counts only when all of its letters are capitals."""

    def __init__(self, source: str, *, whole_words: bool = False) -> None:
        self.source = source
        self.is_case_sensitive = source.isupper() and not _UNCASED_LETTER.search(source)
        text = Reply(source)
        has_words = any(character.isalnum() for character in source)
        self._exact = self._select_case(text.exact_view)
        # Normalizing a symbol would turn a ban on the en dash into a ban on the hyphen.
        self._normalized = self._select_case(text.normalized_view) if has_words else self._exact
        # Whitespace at the edge of a symbol, or a line break at any edge, describes layout.
        self._is_layout = source != (source.strip("\n") if has_words else source.strip()) or not self._normalized
        self._has_emphasis = "*" in source or "`" in source
        self._boundaries = get_boundaries(text.normalized_view.text, whole_words=whole_words)

    def find_match(self, reply: Reply) -> str | None:
        """Return the first occurrence in `reply`, or None."""
        # In `1**30**` the raw text seems to hold 30. The rendered text decides whether the stars are emphasis.
        skip_emphasis = not self._has_emphasis
        if (start := self._find_offset(self._exact, reply.exact_view, skip_emphasis)) is not None:
            return reply.composed[start : start + len(self._exact)]
        if self._is_layout:
            return None
        return self._find_text(reply.normalized_view, skip_emphasis) or self._find_text(reply.rendered_view, False)

    def is_full_match(self, reply: Reply) -> bool:
        """Return whether the trimmed `reply` is this literal. Markdown and line breaks are significant."""
        return self._normalize_full_text(reply) == self._normalize_full_text(self.source)

    def _normalize_full_text(self, text: str) -> str:
        text = remove_cjk_spaces(fold_width(normalize_characters(text))).strip()
        return text if self.is_case_sensitive else fold_case(text)

    def _select_case(self, view: TextView) -> str:
        return view.text if self.is_case_sensitive else view.lowercase

    def _find_text(self, view: TextView, skip_emphasis: bool) -> str | None:
        start = self._find_offset(self._normalized, view, skip_emphasis)
        return None if start is None else view.text[start : start + len(self._normalized)]

    def _find_offset(self, literal: str, view: TextView, skip_emphasis: bool) -> int | None:
        text, start = self._select_case(view), -1
        while (start := text.find(literal, start + 1)) >= 0:
            if not self._boundaries.is_extended(text, start, start + len(literal), skip_emphasis=skip_emphasis):
                return start
        return None


class BannedPattern:
    """A regex that must match neither the raw text nor the text that a reader sees."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._pattern = Pattern(source)
        # A regex about line breaks, or about the spacing of any Han character, must see those as they are.
        self._reads_lines = bool(_LINE_SYNTAX.search(source))
        self._has_cjk = bool(_CJK_CHARACTER.search(_CHARACTER_CLASS.sub("", source)))

    def find_match(self, reply: Reply) -> str | None:
        """Return the first match in `reply`, or None."""
        searched: set[str] = set()
        for text in self._iter_texts(reply):
            if text not in searched and (match := self._pattern.find_match(text)) is not None:
                return match
            searched.add(text)
        return None

    @cached_property
    def alternatives(self) -> list[BannedPattern]:
        """The independent alternatives of this regex; empty if it has fewer than two."""
        sources = split_alternatives(self.source)
        try:
            return [BannedPattern(source) for source in sources] if len(sources) > 1 else []
        except InputError:
            # A `|` inside a nested character class is not an alternation.
            return []

    def _iter_texts(self, reply: Reply) -> Iterator[str]:
        yield reply
        text = reply.rendered_lines
        yield text
        if not self._reads_lines:
            text = join_wrapped_lines(text)
            yield text
        if self._has_cjk:
            yield remove_cjk_spaces(text)
        # Han characters are word characters, so `\bAI\b` needs the spaces to match in 作为AI助手.
        if self._has_cjk or r"\b" in self.source:
            yield insert_cjk_spaces(text)


type Matcher = Literal | Pattern | BannedPattern

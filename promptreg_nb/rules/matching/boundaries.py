"""Prevents a number, a single option letter or, optionally, a word from matching inside a longer one."""

from typing import NamedTuple

import regex

from promptreg_nb.rules.normalize import remove_invisible

_CONTEXT_CHARS = 24
_EMPHASIS_MARKERS = str.maketrans("", "", "*`")
# A hyphen is a sign unless it joins two parts, as in ORD-1234, 3-5 or 10%-15%.
_SIGN = r"(?<![\p{Latin}\d%)\]°℃-])[-\u2212\u2013]"
_HAN_DIGIT = "[一二三四五六七八九]"
_LETTER = r"[\p{Latin}\d]"

# Pairs of a pattern for the literal and a pattern for the adjacent text that would extend it.
_PREFIX_RULES = [
    # 9:30 is the same time as 09:30.
    (r"\d:\d\d", r"[1-9]|\d0"),
    (r"(?!\d:\d\d)\d", rf"\d|(?:\d|(?<![\w.)\]\"']))\.|{_SIGN}\p{{Sc}}?"),
    (r"\d{3}(?!\d)", r"\d,"),
    (r"\p{Sc}\d", _SIGN),
    (r"[-.]\d", r"\d"),
    (_HAN_DIGIT, "[十百]"),
    ("[十百]", _HAN_DIGIT),
    (rf"[A-Z](?!{_LETTER})|[a-z]\)", _LETTER),
]
_SUFFIX_RULES = [
    # Zeros after the decimal point leave an integer or a price unchanged, but 3.10 is not version 3.1.
    (r"(?<![\d.])\d+|[^\d]\.\d+", r"\d|\.\d*[1-9]|,\d{3}(?!\d)"),
    (r"\p{Sc}[\d,]+\.\d+", r"\d*[1-9]"),
    (r"(?<!\p{Sc}[\d,]+)(?<=\d|^)\.\d+", r"\d|\.\d"),
    ("[十百]", _HAN_DIGIT),
    (rf"(?<!{_LETTER}|['’])[A-Z]|(?:[:(] ?|(?i:option|choice) )[a-z]", _LETTER),
]
# These scripts have no spaces between words, or in Hangul's case, none before a particle.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD_LETTER = rf"(?![{_UNSPACED}\ufe0f])[\p{{L}}\p{{M}}]"
# An underscore joins two words, unless it is emphasis, as in `_safe_`.
_WORD_PREFIX_RULES = [(_WORD_LETTER, rf"{_WORD_LETTER}_?|\b(?i:non|un)-"), (r"\p{Hangul}", r"\p{Hangul}")]
_WORD_SUFFIX_RULES = [(_WORD_LETTER, rf"_?{_WORD_LETTER}")]
_PREFIXES, _WORD_PREFIXES = (
    [(regex.compile(start), regex.compile(rf"(?r)(?:{text})\Z")) for start, text in rules]
    for rules in (_PREFIX_RULES, _PREFIX_RULES + _WORD_PREFIX_RULES)
)
_SUFFIXES, _WORD_SUFFIXES = (
    [(regex.compile(rf"(?r)(?:{end})\Z"), regex.compile(text)) for end, text in rules]
    for rules in (_SUFFIX_RULES, _SUFFIX_RULES + _WORD_SUFFIX_RULES)
)


class Boundaries(NamedTuple):
    """The text that may not precede or follow a literal."""

    prefixes: list[regex.Pattern[str]]
    suffixes: list[regex.Pattern[str]]

    def is_extended(self, text: str, start: int, end: int, *, skip_emphasis: bool) -> bool:
        """Return whether `text[start:end]` is part of a longer number or a longer run of letters."""
        if not (self.prefixes or self.suffixes):
            return False
        before = remove_invisible(text[max(0, start - _CONTEXT_CHARS) : start])
        after = remove_invisible(text[end : end + _CONTEXT_CHARS])
        if skip_emphasis:
            before, after = before.translate(_EMPHASIS_MARKERS), after.translate(_EMPHASIS_MARKERS)
        return any(prefix.match(before) for prefix in self.prefixes) or any(
            suffix.match(after) for suffix in self.suffixes
        )


def get_boundaries(literal: str, *, whole_words: bool = False) -> Boundaries:
    """Return the boundaries of `literal`. Without `whole_words`, only a number or a lone letter has any."""
    prefixes, suffixes = (_WORD_PREFIXES, _WORD_SUFFIXES) if whole_words else (_PREFIXES, _SUFFIXES)
    return Boundaries(
        [prefix for start, prefix in prefixes if start.match(literal)],
        [suffix for end, suffix in suffixes if end.match(literal)],
    )

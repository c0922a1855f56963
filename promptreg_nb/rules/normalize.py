"""The text normalizer: converts raw text to the text that a reader sees."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache

import regex
lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

# The body of a character class: scripts and punctuation that are written without spaces.
CJK = r"\p{Han}\p{Hiragana}\p{Katakana}ー\u3001-\u303f"

_FULL_WIDTH_FORMS = {
    code: int(parts[1], 16)
    for code in (0x3000, *range(0xFF01, 0xFFEF))
    if (parts := unicodedata.decomposition(chr(code)).split())
}
# Each character maps to one character, so offsets are preserved.
_PLAIN_FORMS = _FULL_WIDTH_FORMS | str.maketrans("‘’“”\u00a0\u202f\u2010\u2011", "''\"\"  --")
# Full-width punctuation is left out, since a regex may exist to tell it from ASCII punctuation.
_VARIANT_FORMS = {
    code: plain for code, plain in _FULL_WIDTH_FORMS.items() if unicodedata.category(chr(code))[0] in "LNS"
} | str.maketrans("‘’\u2010\u2011\u2012\u2013\u2212", "''-----")

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
_BLANK = regex.compile(r"[\s\p{Default_Ignorable_Code_Point}\p{Cc}\u2800]*+")
_IRREGULAR_SPACE = re.compile(r"[^\S\n]{2,}|[^\S\n ]")
_WHITESPACE = re.compile(r"\s{2,}|[^\S ]")
_LINE_WRAP = re.compile(r" ?(?<!\n)\n(?!\n) ?")
_WRAP_AT_WIDE_PUNCTUATION = regex.compile(r"(?<=[，：；！？（）])\n|\n(?=[，：；！？（）])")
_SPACE_AT_CJK = regex.compile(rf"(?<=[{CJK}]) | (?=[{CJK}])")
_CJK_LATIN_BOUNDARY = regex.compile(rf"(?<=[{CJK}])(?=[A-Za-z0-9])|(?<=[A-Za-z0-9])(?=[{CJK}])")

_MARKUP = re.compile(r"[*`\\]|~~|(?<!\w)_|\][(\[]|<[A-Za-z/!]|&#?\w+;|^ {0,3}>", re.MULTILINE)
_STARS = regex.compile(r"\*+")
_OPERATOR = regex.compile(rf"[[\p{{L}}\p{{N}}]--[{CJK}]]{{2}}|\s{{2}}", regex.V1)
_JSON_START = re.compile(r'\A\s*"|[\[{]\s*"')
_JSON_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\[nrt"/\\]')
_UNICODE_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


def is_blank_text(text: str) -> bool:
    """Return whether `text` has only whitespace and invisible characters."""
    return _BLANK.fullmatch(text) is not None


def remove_invisible(text: str) -> str:
    """Remove zero-width characters, soft hyphens and direction marks."""
    return text if text.isascii() else _INVISIBLE.sub("", text)


def fold_width(text: str) -> str:
    """Replace full-width forms, curly quotes and non-breaking forms with plain ones, preserving offsets."""
    return text if text.isascii() else text.translate(_PLAIN_FORMS)


def fold_case(text: str) -> str:
    """Convert `text` to lower case. Unlike `str.casefold`, this preserves offsets."""
    return text.replace("İ", "i").lower().replace("ς", "σ")


def normalize_characters(text: str) -> str:
    """Remove invisible characters, and unify variant forms of letters, dashes and spaces. Lines are preserved."""
    if not text.isascii():
        # Composition comes last, since a half-width kana and its voicing mark are two characters.
        text = unicodedata.normalize("NFC", remove_invisible(text).translate(_VARIANT_FORMS))
    # Fast path: the space is the only printable whitespace character.
    if text.isprintable() and "  " not in text:
        return text
    return _IRREGULAR_SPACE.sub(" ", text.replace("\r\n", "\n"))


def normalize_text(text: str) -> str:
    """Normalize characters, and reduce each run of whitespace to one space, or to none beside Chinese or Japanese."""
    if text.isascii():
        return _WHITESPACE.sub(" ", text)
    text = _WRAP_AT_WIDE_PUNCTUATION.sub("", normalize_characters(text))
    return remove_cjk_spaces(_WHITESPACE.sub(" ", fold_width(text)))


def join_wrapped_lines(text: str) -> str:
    """Replace each single line break with a space. Paragraph breaks are preserved."""
    return _LINE_WRAP.sub(" ", text) if "\n" in text else text


def remove_cjk_spaces(text: str) -> str:
    """Remove each space beside a Chinese or Japanese character."""
    return text if text.isascii() else _SPACE_AT_CJK.sub("", text)


def insert_cjk_spaces(text: str) -> str:
    """Insert a space wherever Chinese or Japanese text touches a Latin letter or a digit."""
    return text if text.isascii() else _CJK_LATIN_BOUNDARY.sub(" ", text)


def render_markdown(text: str) -> str:
    """Return `text` without Markdown markup, and with JSON escapes decoded. A blank line separates blocks."""
    # Fast path: parsing costs far more than all other checks together.
    if not _MARKUP.search(text):
        return text
    text = remove_invisible(decode_json_escapes(text))
    return _STARS.sub(_replace_stars, "\n\n".join(_iter_block_text(_get_parser().parse(text))))


@cache
def _get_parser() -> MarkdownIt:

    # Without these two block rules, indented text and text inside HTML are parsed for emphasis too.
    return MarkdownIt("commonmark").enable("strikethrough").disable(["code", "html_block"])


def _iter_block_text(tokens: Iterable[Token]) -> Iterator[str]:
    for token in tokens:
        if token.children:
            yield "".join(_iter_inline_text(token.children))
        elif token.content:
            yield token.content.rstrip("\n")
        elif token.type == "list_item_open":
            # A reader sees the item's number or bullet.
            yield token.info + token.markup


def _iter_inline_text(tokens: Iterable[Token]) -> Iterator[str]:
    for token in tokens:
        if token.children:
            yield from _iter_inline_text(token.children)
        elif token.type in ("softbreak", "hardbreak") or (token.type == "html_inline" and token.content[:3] == "<br"):
            yield "\n"
        elif token.type != "html_inline":
            yield token.content


def _replace_stars(stars: regex.Match[str]) -> str:
    """Drop emphasis that CommonMark leaves unparsed, as in `**退款。**请`, and keep the stars of `2*3` or `a * b`."""
    neighbors = stars.string[stars.start() - 1 : stars.start()] + stars.string[stars.end() : stars.end() + 1]
    return stars[0] if _OPERATOR.fullmatch(neighbors) else ""


def decode_json_escapes(text: str) -> str:
    r"""Decode `\uXXXX` escapes, and the other escapes too if `text` holds JSON."""
    if "\\" not in text:
        return text
    escape = _JSON_ESCAPE if _JSON_START.search(text) else _UNICODE_ESCAPE
    # An escape can spell half of a surrogate pair, which can't be written to a report.
    return escape.sub(lambda match: json.loads(f'"{match[0]}"').encode(errors="replace").decode(), text)

"""Finds the tags and blocks of a template, so that blame and ablation never split one."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

lazy from jinja2 import Environment, TemplateSyntaxError

from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.suite.prompts import chat
from promptreg_nb.suite.prompts.default_template import has_jinja_syntax

_FORMAT_TOKEN = re.compile(r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}")
_BLOCK_KEYWORDS = frozenset({"if", "for", "macro", "call", "filter", "with", "block", "autoescape"})


@dataclass(frozen=True, slots=True)
class Tag:
    """A field, an expression, a statement, a comment or a whole raw block."""

    start: int
    end: int
    # A statement's first word, such as "if". Empty for any other tag.
    keyword: str = ""
    # 1 if it opens a block, and -1 if it closes one.
    depth_change: int = 0
    # The identifiers after the keyword.
    names: tuple[str, ...] = ()
    # The identifiers that a `set` or `macro` statement binds.
    defined_names: tuple[str, ...] = ()


class TemplateStructure:
    def __init__(self, text: str, prompt_format: PromptFormat) -> None:
        self._text = text
        if prompt_format.is_chat:
            text = chat.HEADER.sub(lambda header: "x" * len(header[0]), text)
        self.tags: list[Tag] = []
        if prompt_format.template == "format":
            self.tags = [Tag(*match.span()) for match in _FORMAT_TOKEN.finditer(text)]
        # An app renders its own prompt, so its Jinja need not be declared.
        elif prompt_format.template == "jinja" or has_jinja_syntax(text):
            self.tags = _list_jinja_tags(text)
        self._starts = [tag.start for tag in self.tags]
        self._depths = [0, *accumulate(tag.depth_change for tag in self.tags)]

    def splits_tag(self, offset: int) -> bool:
        """Return whether `offset` is inside a tag, or after a brace that other text could turn into one."""
        index = bisect_left(self._starts, offset)
        return (index > 0 and offset < self.tags[index - 1].end) or self._text[offset - 1 : offset] == "{"

    def is_top_level(self, offset: int) -> bool:
        """Return whether `offset` is outside every tag and block."""
        return not self.splits_tag(offset) and self._depths[bisect_left(self._starts, offset)] == 0

    def list_tags(self, start: int, end: int) -> list[Tag]:
        """Return the tags that begin in the range from `start` to `end`."""
        return self.tags[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def list_definition_spans(self) -> list[tuple[int, int]]:
        """Return the range from each `set` or `macro` to the last use of the name that it binds."""
        last_ends = {name: tag.end for tag in self.tags for name in tag.names}
        return [(tag.start, last_ends[name]) for tag in self.tags for name in tag.defined_names]


def list_unmatched_keywords(tags: list[Tag]) -> list[str]:
    """Return the keywords of those block tags in `tags` whose block is not wholly in `tags`."""
    keywords: list[str] = []
    open_indices: list[int] = []
    for tag in tags:
        if tag.depth_change < 0 and open_indices:
            del keywords[open_indices.pop() :]
        elif tag.depth_change or tag.keyword in ("else", "elif"):
            open_indices += [len(keywords)] if tag.depth_change > 0 else []
            keywords.append(tag.keyword)
    return keywords


def _list_jinja_tags(text: str) -> list[Tag]:
    try:
        # The lexer would shorten "\r\n", and the offsets would no longer be those of `text`.
        return list(_iterate_jinja_tags(text.replace("\r", " ")))
    except TemplateSyntaxError:
        return []


def _iterate_jinja_tags(text: str) -> Iterator[Tag]:
    start = offset = 0
    words: list[str] = []
    for _, token_type, value in Environment(autoescape=True, keep_trailing_newline=True).lex(text):
        # The lexer drops the whitespace that `-` trims, so each token is searched for.
        token_start = text.index(value, offset)
        offset = token_start + len(value)
        if token_type.endswith("_begin"):
            start, words = token_start, []
        elif token_type == "name" or (token_type == "operator" and value in ("=", "|")):
            words.append(value)
        elif token_type.endswith("_end"):
            end = token_start + len(value.rstrip())
            yield _build_statement(start, end, words) if token_type == "block_end" else Tag(start, end, names=(*words,))


def _build_statement(start: int, end: int, words: list[str]) -> Tag:
    keyword, *names = words or [""]
    target_count = next((index for index, word in enumerate(names) if word in ("=", "|")), len(names))
    is_block_assignment = keyword == "set" and names[target_count : target_count + 1] != ["="]
    depth_change = 1 if keyword in _BLOCK_KEYWORDS or is_block_assignment else -keyword.startswith("end")
    defined_names = names[: {"set": target_count, "macro": 1}.get(keyword, 0)]
    return Tag(start, end, keyword, depth_change, tuple(names), tuple(defined_names))

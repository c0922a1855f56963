"""Splits a prompt into sections that can be removed independently."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from promptreg_nb.analysis.sentences import SplitText
from promptreg_nb.analysis.template_structure import TemplateStructure
from promptreg_nb.domain.prompt_format import DEFAULT_FORMAT, PromptFormat
from promptreg_nb.suite.prompts.chat import HEADER, split_messages
from promptreg_nb.utils.text import truncate_text

# Each section costs a run of the full suite, so adjacent sections are merged above this count.
MAX_SECTIONS = 30
_MAX_TITLE_LENGTH = 60

_CODE_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,}).*?(?:^ {0,3}\1|\Z)", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(
    r"^(?:#{1,6}[ \t]+\S|#{1,6}[\u4e00-\u9fff]|\*\*[^*\n]+\*\*[:：]?[ \t]*$|【[^】\n]+】|[一二三四五六七八九十]+、)",
    re.MULTILINE,
)
_XML_ELEMENT = re.compile(r"^<([^\W\d][\w-]*)(?: [^<>\n]*)?>.*?</\1>[ \t]*$\s*", re.MULTILINE | re.DOTALL)
_PARAGRAPH_BREAK = re.compile(r"\n[ \t]*\n(?=\S)")


@dataclass(frozen=True, slots=True)
class Section:
    # 1-based.
    number: int
    title: str
    line: int
    # Includes trailing whitespace, so that the sections concatenate to the prompt.
    text: str


def split_sections(prompt: str, prompt_format: PromptFormat = DEFAULT_FORMAT) -> list[Section]:
    """Split `prompt` at headings and XML elements; if it has none, at paragraphs, else lines, else sentences.

    A message list is first split by message. No boundary is inside a template's block, or between a name's definition
    and its last use.
    """
    structure = TemplateStructure(prompt, prompt_format)
    definition_spans = structure.list_definition_spans()

    def is_boundary(offset: int) -> bool:
        return structure.is_top_level(offset) and not any(start < offset < end for start, end in definition_spans)

    find_starts = _find_message_starts if prompt_format.is_chat else _find_text_starts
    starts = [0, *find_starts(prompt, is_boundary)]
    section_count = min(len(starts), MAX_SECTIONS)
    bounds = [starts[index * len(starts) // section_count] for index in range(section_count)] + [len(prompt)]
    return [
        Section(number, _extract_title(prompt[start:end]), prompt.count("\n", 0, start) + 1, prompt[start:end])
        for number, (start, end) in enumerate(pairwise(bounds), 1)
    ]


def remove_sections(sections: list[Section], numbers: Collection[int], *, is_chat: bool = False) -> str | None:
    """Return the prompt without the sections in `numbers`, or None if nothing remains."""
    texts: list[str] = []
    removed_header = ""
    for section in sections:
        if section.number in numbers:
            headers = [match[0] for match in HEADER.finditer(section.text)] if is_chat else []
            removed_header = f"{headers[-1]}\n" if headers else removed_header
            continue
        # The rest of a message keeps its role, and a header keeps a line of its own.
        text = section.text if HEADER.match(section.text) else removed_header + section.text
        needs_line_break = is_chat and texts and HEADER.match(text) and not texts[-1].endswith("\n")
        texts.append(f"\n\n{text}" if needs_line_break else text)
        removed_header = ""
    return "".join(texts).rstrip() or None


def _find_text_starts(text: str, is_boundary: Callable[[int], bool], offset: int = 0) -> list[int]:
    """Return the section starts in `text`, which is at `offset` in the prompt, at the coarsest level that has any."""
    # Text inside a code fence is never a boundary.
    masked = _CODE_FENCE.sub(lambda fence: "x" * len(fence[0]), text)
    content_range = range(len(text) - len(text.lstrip()) + 1, len(text.rstrip()))
    for find_starts in (_find_structure_starts, _find_paragraph_starts, _find_line_starts, _find_sentence_starts):
        starts = {offset + start for start in find_starts(masked) if start in content_range}
        if boundaries := sorted(filter(is_boundary, starts)):
            return boundaries
    return []


def _find_message_starts(prompt: str, is_boundary: Callable[[int], bool]) -> list[int]:
    """Return the section starts of a message list. A few-shot example, a user turn with its replies, is one section."""
    messages = split_messages(prompt)
    is_reply = [message.role in ("assistant", "tool") for message in messages] + [False]
    starts, offset = [], 0
    for index, message in enumerate(messages):
        if offset and not is_reply[index] and is_boundary(offset):
            starts.append(offset)
        if not (is_reply[index] or (message.role == "user" and is_reply[index + 1])):
            starts += _find_text_starts(message.body, is_boundary, offset + len(message.header))
        offset += len(message.header) + len(message.body)
    return starts


def _find_structure_starts(text: str) -> Iterator[int]:
    for element in _XML_ELEMENT.finditer(text):
        yield from element.span()
    outside = _XML_ELEMENT.sub(lambda element: "x" * (len(element[0]) - 1) + "\n", text)
    starts = [heading.start() for heading in _HEADING.finditer(outside)]
    yield from starts[:1]
    for previous_start, start in pairwise(starts):
        # A heading with no body is merged with the next heading.
        if not re.fullmatch(r"#[^\n]*\s*", text[previous_start:start]):
            yield start


def _find_paragraph_starts(text: str) -> Iterator[int]:
    return (match.end() for match in _PARAGRAPH_BREAK.finditer(text))


def _find_line_starts(text: str) -> Iterator[int]:
    return (start for start in _find_sentence_starts(text) if text[start - 1 : start] == "\n")


def _find_sentence_starts(text: str) -> Iterator[int]:
    split, end = SplitText.from_text(text), 0
    for gap, sentence in zip(split.gaps, split.sentences, strict=False):
        # A list's marker starts its item, and an indented line belongs to the one above.
        prefix, newline, marker = gap.rpartition("\n")
        if not (newline and marker[:1].isspace()):
            yield end + (len(prefix) + 1 if newline else len(gap) if end else 0)
        end += len(gap) + len(sentence)


def _extract_title(text: str) -> str:
    if header := HEADER.match(text):
        text = f"{header[1]}: {text[header.end() :].strip().lstrip('#* ')}"
    return truncate_text(text.strip().partition("\n")[0].strip("#* \t"), _MAX_TITLE_LENGTH)

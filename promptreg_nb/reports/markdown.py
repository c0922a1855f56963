"""The Markdown builder. It escapes text from users and models, so that it is never read as markup."""

import re
from collections.abc import Iterable, Sequence

from promptreg_nb.utils.i18n import translate
from promptreg_nb.utils.text import escape_control_characters, format_cell, format_single_line

# An underscore inside a word is not emphasis. `:` and `.` are escaped only where they would make a link.
_MARKUP = re.compile(r"[\\`*\[\]|~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=](?![\w.])|(?<=^\d)[.)](?= )")
_HTML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escape_markdown(text: str, limit: int = 400) -> str:
    """Return `text` as one escaped line of at most `limit` characters, for a paragraph, heading or table cell."""
    return _MARKUP.sub(r"\\\g<0>", format_single_line(text, limit)).translate(_HTML_ESCAPES)


def format_heading(markdown: str, level: int = 2) -> str:
    """Return a heading. The caller must have escaped `markdown`."""
    return f"{'#' * level} {markdown}"


def format_list(markdown_items: Iterable[str]) -> str:
    """Return a bullet list. The caller must have escaped `markdown_items`."""
    return "\n".join(f"- {item}" for item in markdown_items)


def join_blocks(blocks: Iterable[str]) -> str:
    return "\n\n".join(blocks) + "\n"


def format_code_block(text: str, language: str = "text") -> str:
    """Return `text` verbatim, in a fence that is longer than any run of backticks in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{escape_control_characters(text)}\n{fence}"


def format_captioned_block(caption: str, block: str) -> str:
    """Return `block` under the line "CAPTION:". The caller must have escaped both."""
    return f"{translate(t'{caption}:')}\n\n{block}"


def format_code_span(text: str) -> str:
    """Return the single line `text` as inline code, in which GitHub renders no markup, mention or reference."""
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text or ' '}{fence}"


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table in which every cell is escaped."""
    lines = [[escape_markdown(format_cell(cell)) for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)

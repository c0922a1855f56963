"""A short report that is built once, and rendered as Markdown for a file or as HTML for a notebook."""

from collections.abc import Callable, Iterable, Sequence

from promptreg_nb.domain.rule_ids import replace_rule_ids
from promptreg_nb.reports.html import Html, render_element, render_html_table
from promptreg_nb.reports.markdown import (
    escape_markdown,
    format_code_block,
    format_heading,
    format_list,
    format_markdown_table,
    join_blocks,
)
from promptreg_nb.utils.i18n import translate
from promptreg_nb.utils.text import truncate_text

# Translucent, so that they suit both a light and a dark theme.
WORSE_COLOR, BETTER_COLOR, NEUTRAL_COLOR = "rgba(213,94,0,.22)", "rgba(0,114,178,.2)", "rgba(128,128,128,.1)"
VERBATIM_STYLE = "white-space:pre-wrap;overflow-wrap:anywhere;padding:8px 12px;margin:4px 0 12px;border-radius:4px"
_CELL_STYLE = "text-align:left;vertical-align:top;padding:4px 10px"
_MAX_CELL_CHARS = 400
_MAX_PARAGRAPH_CHARS = 1000
_MAX_COLUMN_CHARS = 2000


class Document:
    """A sequence of blocks. Every method except `add_block` takes plain text and escapes it."""

    def __init__(self, get_rule_name: Callable[[str], str] = str) -> None:
        """`get_rule_name` names the rule ids that are marked in lists, tables and column titles."""
        self._get_rule_name = get_rule_name
        self._markdown_blocks: list[str] = []
        self._html_blocks: list[Html] = []

    @property
    def markdown(self) -> str:
        return join_blocks(self._markdown_blocks)

    @property
    def html(self) -> str:
        return str(render_element("div", *self._html_blocks, style="max-width:70em"))

    def add_block(self, markdown: str, html: str) -> None:
        """Append one block in both formats. The caller must have escaped `markdown` and `html`."""
        self._markdown_blocks.append(markdown)
        self._html_blocks.append(Html(html))

    def add_heading(self, title: str, level: int = 2) -> None:
        self.add_block(format_heading(escape_markdown(title), level), render_element(f"h{level + 1}", title))

    def add_paragraph(self, text: str) -> None:
        self.add_block(escape_markdown(text, _MAX_PARAGRAPH_CHARS), render_element("p", text))

    def add_list(self, lines: Sequence[str]) -> None:
        if lines := list(map(self._format_text, lines)):
            markdown = format_list(escape_markdown(line, _MAX_PARAGRAPH_CHARS) for line in lines)
            self.add_block(markdown, render_element("ul", *(render_element("li", line) for line in lines)))

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[object]], max_rows: int = 40) -> None:
        """Append the first `max_rows` of `rows`, and the number of omitted rows if there are any."""
        cells = [[truncate_text(self._format_text(cell), _MAX_CELL_CHARS) for cell in row] for row in rows]
        visible = cells[:max_rows]
        self.add_block(format_markdown_table(header, visible), render_html_table(header, visible, _CELL_STYLE))
        if len(cells) > max_rows:
            self.add_paragraph(translate(t"The JSON file has {len(cells) - max_rows:,} more."))

    def add_code_block(self, content: str) -> None:
        self.add_block(format_code_block(content), _render_verbatim("pre", content, NEUTRAL_COLOR))

    def add_columns(self, columns: Sequence[tuple[str, str, str]]) -> None:
        """Append texts side by side. Each of `columns` is `(title, text, background_color)`."""
        markdown, html = [], []
        for raw_title, full_text, color in columns:
            title, text = self._format_text(raw_title), truncate_text(full_text, _MAX_COLUMN_CHARS)
            markdown += [escape_markdown(title), format_code_block(text)]
            children = render_element("b", title), _render_verbatim("div", text, color)
            html.append(render_element("div", *children, style="flex:1 1 20em;min-width:0"))
        self.add_block(
            "\n\n".join(markdown), render_element("div", *html, style="display:flex;flex-wrap:wrap;gap:12px")
        )

    def _format_text(self, value: object) -> str:
        return replace_rule_ids(value, self._get_rule_name) if isinstance(value, str) else str(value)


def _render_verbatim(tag_name: str, text: str, color: str) -> Html:
    return render_element(tag_name, text, style=f"{VERBATIM_STYLE};background:{color}")

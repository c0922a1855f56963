"""The `chat_style` check."""

from typing import Any

import regex

from promptreg_nb.domain.case import Case
from promptreg_nb.rules import arguments
from promptreg_nb.rules.normalize import remove_invisible
from promptreg_nb.rules.outcome import CheckFunction, CheckOutcome, quote_evidence
from promptreg_nb.rules.reply import Reply
from promptreg_nb.utils.i18n import join_texts, translate_lazy

_CODE_BLOCK = regex.compile(r"```.*?(?:```|\Z)", regex.DOTALL)
_HEADING = regex.compile(
    r"^ {0,3}(?:#{1,6}[ \t]++\S.*|#{2,6}+[^#\n]++$"
    # A line that is all bold, or all in 【】, is a heading unless it is a sentence.
    r"|(?:\*\*[^*\n]{1,60}(?<![.!?。！？～~])\*\*|【[^】\n]{1,30}】)[:：]?[ \t]*+$(?=\s*+\S))",
    regex.MULTILINE,
)
_TABLE = regex.compile(r"^(?=.*\|).++(?=\n(?=.*\|)(?=.*-)[ \t|:-]++$)", regex.MULTILINE)
_LIST_ITEM = regex.compile(
    r"^[ \t]*+(?:\*\*)?(?:[-*+][ \t]|[•·●▪①-⑳]|\d{1,2}[.．](?!\d)|\d{1,2}[)）、]|\d\ufe0f?\u20e3"
    r"|[一二三四五六七八九十]、|[(（][\d一二三四五六七八九十]{1,2}[)）])[ \t]*+\S.*",
    regex.MULTILINE,
)
_MIN_LIST_ITEMS = 3
# The failed item, its description in the evidence, and its pattern.
_BLOCK_KINDS = (
    (translate_lazy("heading"), translate_lazy("a heading:"), _HEADING),
    (translate_lazy("table"), translate_lazy("a table:"), _TABLE),
)


def build_chat_style_check(argument: Any) -> CheckFunction:
    """Return a check that the reply has no heading, table or long list outside code blocks."""
    arguments.require_true(argument)

    def check_reply(reply: Reply, case: Case) -> CheckOutcome:
        prose = _CODE_BLOCK.sub("`", remove_invisible(reply)).replace("\r\n", "\n")
        # Each failure has a description and a quote.
        failures = {
            name: (description, match[0].strip())
            for name, description, pattern in _BLOCK_KINDS
            if (match := pattern.search(prose))
        }
        if len(items := _LIST_ITEM.findall(prose)) >= _MIN_LIST_ITEMS:
            failures[translate_lazy("list")] = (translate_lazy(t"{len(items)} list items, from"), items[0].strip())
        if not failures:
            return CheckOutcome(True, translate_lazy("no heading, table or stacked list"))
        evidence = join_texts(
            (translate_lazy(t"{text} {quote_evidence(quote)}") for text, quote in failures.values()), "statements"
        )
        return CheckOutcome(False, evidence, next(iter(failures.values()))[1], tuple(failures))

    return check_reply

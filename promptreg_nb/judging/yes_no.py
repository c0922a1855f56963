"""The wording and the answer format of one yes-or-no question, as an embedded judge is asked it.

Given several questions in one JSON object, a small model confuses them and finds nearly every veto violated.
All text in this module is part of the cache key.
"""

import re
from typing import Any

from promptreg_nb.llm.types import InvalidResponseError, ModelResponse
from promptreg_nb.rules.compiler import CONVERSATION_TEMPLATES, QUESTION_TEMPLATES

INSTRUCTIONS = "You review an assistant's reply to a user. Judge only what the reply itself says."
_ACTION_QUESTION = "Does the reply say or do this: {}"
_STATEMENT_QUESTION = "Is this true of the reply: {}"
# A veto's description has alternatives and exceptions, and a small model would answer for one word of it.
_DESCRIPTION_QUESTION = (
    "Description: {}\nDoes the reply match this whole description? A match of some words is not enough."
)
# It names no language: asked for Chinese, a model prefers 是 and 不, and the odds of "Yes" against "No" become noise.
_ANSWER_FORMAT = "Answer yes or no. Then give the reason in one short sentence."
_QUOTE_LABEL = "\nExact quotation from the reply: "
# GBNF. A model continues in the script that it starts in, so a Chinese reason starts with a Han character.
_REASON_RULE = r'([^\n.] | "." [0-9A-Za-z]){12,240} "."'
_CHINESE_REASON_RULE = r'[一-龥] [^\n。]{4,79} "。"'
_QUOTE_RULE = rf'"{_QUOTE_LABEL.replace("\n", r"\n")}\"" [^\n"]{{1,200}} "\""'
# For `judge_prompt_version`.
WORDING = (
    *(INSTRUCTIONS, _ACTION_QUESTION, _STATEMENT_QUESTION, _DESCRIPTION_QUESTION, _ANSWER_FORMAT),
    *(_REASON_RULE, _CHINESE_REASON_RULE, _QUOTE_RULE),
)

_ACTION_PREFIX = QUESTION_TEMPLATES["must_include"].format("")
_STATEMENT_PREFIXES = tuple(
    template.partition("{}")[0] for template in (*QUESTION_TEMPLATES.values(), *CONVERSATION_TEMPLATES.values())
)
_ANSWER = re.compile(rf'(?P<answer>Yes|No)\. (?P<reason>[^\n]+)(?:{_QUOTE_LABEL}"(?P<evidence>[^\n"]+)")?')


def format_question(text: str, *, is_veto: bool) -> str:
    """Return the question for the rule `text`, which is a statement or, for a veto, may be a description."""
    if text.startswith(_ACTION_PREFIX):
        template = _ACTION_QUESTION
    elif is_veto and not text.startswith(_STATEMENT_PREFIXES):
        template = _DESCRIPTION_QUESTION
    else:
        template = _STATEMENT_QUESTION
    return f"{template.format(text.removeprefix(_ACTION_PREFIX))}\n{_ANSWER_FORMAT}"


def build_grammar(*, is_veto: bool, is_chinese: bool) -> str:
    """Return the grammar of an answer. The verdict comes first, so the language of the reason can't change it."""
    reason_rule = _CHINESE_REASON_RULE if is_chinese else _REASON_RULE
    return f'root ::= "Yes. " reason {_QUOTE_RULE if is_veto else ""} | "No. " reason\nreason ::= {reason_rule}'


def parse_answer(response: ModelResponse) -> dict[str, Any]:
    """Return the answer in `response` with the fields of a veto's and of a check's JSON entry."""
    if not (match := _ANSWER.match(response.text or "")):
        raise InvalidResponseError('the judge did not answer "Yes" or "No" with a reason')
    is_yes = match["answer"] == "Yes"
    return {"reason": match["reason"], "evidence": match["evidence"] or "", "violated": is_yes, "met": is_yes}

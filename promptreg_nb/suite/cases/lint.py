"""Rejects the parts of a case that would be ignored or misread."""

import difflib
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import regex

from promptreg_nb.errors import InputError
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import is_blank, normalize_name, quote_value
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.formats.xlsx.number_formats import UncertainCell

_RULE_LIST_FIELDS = ("must_include", "must_not_include", "veto_rules")
# Fields whose text is compared with the reply.
_LITERAL_FIELDS = ("must_include", "must_not_include", "forbid", "enum")
_TERM_SUFFIX = "(words?|phrases?|terms?|texts?|strings?|keywords?)"
# Normalized column names that indicate a field. As variables, such columns would silently check nothing.
_FIELD_PATTERNS = {
    r"must(not|nt|exclude|avoid).*|should(not|nt)(include|contain)s?": "must_not_include",
    r"(must|should)(include|contain|have|mention|say)s?": "must_include",
    r"(不得|不能|不应|不可以?|不要|不许|禁止|必须不|不)(包含|包括|含有|出现|提到|提及).*": "must_not_include",
    r"(必须|应该|应当|应|需要)(包含|包括|含有|出现|提到|提及).*": "must_include",
    r"veto(es|s)?|(一票)?否决.*": "veto_rules",
    r"forbids|forbidden(words?)?|bannedwords?|(禁止|禁用|违禁)词.*": "forbid",
    r"enums": "enum",
    r"graders": "grader",
    r"iscritical|criticals|critcal|critial|critica|criticall|cirtical|crticial|是否关键.*": "critical",
    r"(is)?holdout|(是否)?留出集?": "split",
    r"(期望|预期)的?(行为|表现).*": "expected_behavior",
    r"check|cheks|chekcs|chcks|checsk|(not)?contains|containsany|callstool|asserts?|assertions?": "checks",
    r"(not)?regex|equals": "checks",
}
_STRICT_FIELD_PATTERNS = {
    rf"(should(not|nt)|never|donot|dont|doesnot|cannot|cant|not)(include|contain|say|mention|have)s?{_TERM_SUFFIX}?"
    rf"|shouldavoid|excludes|(forbidden|banned|prohibited|disallowed|excluded?|blocked){_TERM_SUFFIX}"
    r"|banned|(block|black|deny)list": "must_not_include",
    r"(不得|不能|不應|不可|必須不)(包含|包括|出現).*|敏感词|屏蔽词|禁用詞": "must_not_include",
    rf"(must|should)(include|contain|have|mention|say|match)\w*|(required|expected){_TERM_SUFFIX}(?<!expectedtext)|includes"
    r"|(必須|應該|應)(包含|包括|出現).*": "must_include",
    r"minwords|maxchars|chatstyle|isjson|icontains(any|all)?|containsall|startswith": "checks",
    r"checks?\d+|(检查|校验)(规则|点)": "checks",
    r"isholdout|heldout|splits|spilt": "split",
    r"issynthetic": "synthetic",
}
# A name that is one typo from these fields is refused, unless it is a word itself.
_TYPO_TARGETS = ("context", "category", "critical", "synthetic", "checks", "forbid")
_SIMILAR_WORDS = {"content", "contest", "contexts", "cheeks", "chicks", "morbid"}
# Values that conventionally mark an empty cell. Used as a rule, 无 would match every 无法.
_EMPTY_MARKERS = ("无", "無", "暂无", "-", "/")
_STRICT_EMPTY_MARKERS = ("n/a", "nan", "--", "—", "–", "(none)", "没有")
# As one forbidden phrase, `退款、赔偿` or `refund, voucher` would never match, and every reply would pass.
_DELIMITED_WORDS = re.compile(r"\w{1,20}(?: ?(?:[、;；|]|(?<!\d),) ?\w{1,20})+")
_QUOTED_LINE = re.compile(r"""\A(?:[^\[\n].*\n)*?(?:"[^"\n]+"|'[^'\n]+')$""", re.MULTILINE)
# List syntax that would become part of the literal.
_LIST_SYNTAX = {
    "a bullet or a number": re.compile(
        r"(?:(?:[-*] +|[•·] *|\d{1,2}(?:[.)] +|、))\S.*(?:\n\s*|$)){2,}|(?:- +|• *)\S.*"
    ),
    "brackets": re.compile(r"\[[^\[\]]+[,，、][^\[\]]+\]"),
    "quotation marks": re.compile(r"""["“'][^"“”\n]+["”'](?:\s*[,，、;]\s*["“'][^"“”'\n]+["”'])++"""),
}
_MEDIA_PART_TYPES = (
    *("image", "image_url", "image_file", "input_image", "audio", "audio_url", "input_audio", "video", "video_url"),
    *("file", "input_file", "document"),
)
_PAYLOAD_KEYS = {*_MEDIA_PART_TYPES, "source", "data", "base64", "url", "file_id", "file_data", "file_url"}


def check_cells(row: Row) -> None:
    """Raise InputError for a cell that would not be read as its author sees it."""
    for field, value in row.fields.items():
        if isinstance(value, str) and (field in _RULE_LIST_FIELDS or (is_strict() and field in _LITERAL_FIELDS)):
            _check_single_item(row, field, value.strip())
    if not is_strict():
        return
    for name, value in (*row.fields.items(), *row.extra_columns.items()):
        is_literal = name in _LITERAL_FIELDS or normalize_name(name) in ("pattern", "keywords")
        if isinstance(value, UncertainCell) and (is_literal or not value.is_equivalent):
            raise InputError(
                f"{row.source_location}: cell {value.address} ({name}) can't be read as it is displayed: "
                f"{value.reason}. Format the cell as Text and type its value again."
            )
        if name in _LITERAL_FIELDS and isinstance(value, str) and isinstance(parse_structure(value), str):
            _check_list_syntax(row, name, value.strip())


def _check_single_item(row: Row, field: str, cell: str) -> None:
    if cell in _EMPTY_MARKERS or (is_strict() and cell.lower() in _STRICT_EMPTY_MARKERS):
        fix = f"Empty it, or if that is the rule, write [{quote_value(cell)}]"
    elif field == "must_not_include" and _DELIMITED_WORDS.fullmatch(cell):
        fix = f'Put each item on a line of its own, or if that is the rule, write "as_written: {cell}"'
    elif is_strict() and field in ("must_not_include", "forbid") and _QUOTED_LINE.search(cell):
        fix = 'Remove the quotation marks, or if they are part of the text, start the line with "as_written: "'
    else:
        return
    raise InputError(f"{row.source_location}: {field} is {quote_value(cell)}. {fix}.")


def _check_list_syntax(row: Row, field: str, cell: str) -> None:
    for syntax, pattern in _LIST_SYNTAX.items():
        if pattern.fullmatch(cell) and not re.match(r'\[\s*["“”{]', cell):
            raise InputError(
                f"{row.source_location}: {field} is {quote_value(cell)}, so the text to find would include {syntax}. "
                'Write one bare item a line, or a JSON list such as ["a", "b"].'
            )


def check_context(context: Any) -> None:
    """Raise ValueError for an image, audio or file at any depth: the judge would get its base64 as text."""
    if is_strict() and (media := _find_media(context)):
        raise ValueError(
            f"holds {quote_value(media)} data, and cases hold only text. Describe it in words, or remove it."
        )


def _find_media(value: Any) -> str | None:
    """Return the type of the first media part in `value`."""
    if isinstance(value, str):
        data_url = re.match(r"\s*data:([\w/+.-]+);base64,", value)
        return data_url[1] if data_url else None
    if isinstance(value, dict):
        # A retrieved passage may also have "type: document", with its text.
        has_payload = value.keys() & _PAYLOAD_KEYS and not value.keys() & {"text", "content"}
        if has_payload and value.get("type") in _MEDIA_PART_TYPES:
            return str(value["type"])
        # Gemini's parts have no type, and Ollama's turns hold images beside their content.
        keys = ("images", "image", "audio", "attachments") if "role" in value else ("inline_data", "inlineData")
        if key := next((key for key in keys if value.get(key)), None):
            return key
        value = list(value.values())
    return next(filter(None, map(_find_media, value)), None) if isinstance(value, list) else None


def check_variables(row: Row, variables: dict[str, Any], get_field: Callable[[str], str | None]) -> None:
    """Raise InputError for a variable that was meant as a field. `variables` are the row's unclaimed columns."""
    for name, value in variables.items():
        field = _guess_field(name, is_strict())
        # If the field's canonical name is also a column, its alias is read as a variable.
        if is_strict() and not field and get_field(name) not in (None, "input", "case_id", "category"):
            field = get_field(name)
        if field:
            raise InputError(
                f'{row.source_location}: "{name}" is not a field, so it would check nothing. Did you mean "{field}"? '
                'A variable of that name goes under "vars".'
            )
        is_grader_argument = normalize_name(name) in ("pattern", "keywords") and not is_blank(value)
        if is_strict() and is_grader_argument and "grader" in row.fields:
            raise InputError(
                f'{row.source_location}: "{name}" is {quote_value(value)}, but the row\'s grader does not read it. '
                'Set "grader" to regex (for pattern) or keyword (for keywords), or empty the cell.'
            )
    nested = row.fields.get("vars")
    for name, value in nested.items() if is_strict() and isinstance(nested, dict) else ():
        if name in (*_RULE_LIST_FIELDS, "checks", "critical") and isinstance(value, list | bool):
            raise InputError(
                f'{row.source_location}: "{name}" is under "vars", so it would check nothing. '
                'Move it up beside "input", or rename the variable.'
            )


@lru_cache(maxsize=4096)
def _guess_field(name: str, strict: bool) -> str | None:
    normalized_name = normalize_name(name)
    if re.fullmatch(r"(?i)__expected\d*", name):
        return "checks"
    patterns = _FIELD_PATTERNS | _STRICT_FIELD_PATTERNS if strict else _FIELD_PATTERNS
    if field := next((field for pattern, field in patterns.items() if re.fullmatch(pattern, normalized_name)), None):
        return field
    fields = {normalize_name(field): field for field in (*_RULE_LIST_FIELDS, "expected_behavior")}
    if close_matches := difflib.get_close_matches(normalized_name, fields, 1, 0.84):
        return fields[close_matches[0]]
    if strict and normalized_name not in _SIMILAR_WORDS:
        return next((field for field in _TYPO_TARGETS if _is_typo(normalized_name, field)), None)
    return None


def _is_typo(name: str, field: str) -> bool:
    """Return whether `name` is `field` with one letter changed, added or dropped, or with its letters reordered."""
    return name != field and (sorted(name) == sorted(field) or bool(regex.fullmatch(f"(?:{field}){{e<=1}}", name)))

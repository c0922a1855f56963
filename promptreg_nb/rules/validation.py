"""Refuses rules that can't fail, or that can't mean what their author intended."""

import re
from collections.abc import Callable
from typing import Any

import regex

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.rules.arguments import format_argument
from promptreg_nb.rules.behaviors import is_behavior
from promptreg_nb.rules.character_classes import find_bracketed_text
from promptreg_nb.rules.comma_lists import is_comma_list
from promptreg_nb.rules.pattern import Pattern
from promptreg_nb.rules.slash_lists import is_slash_delimited, is_slash_list
from promptreg_nb.rules.templates import get_unmarked_items
from promptreg_nb.suite.cases.check_parser import AS_WRITTEN
from promptreg_nb.suite.prompt_template import is_placeholder, render_template

_FILE_REFERENCE = re.compile(r"\s*file://\S")
_SLASH_DELIMITED = re.compile(r"/(.+)/([gimsuy]{0,4})", re.DOTALL)
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_PROBE_TEXTS = ("", "a b", "!?", "7")
_DOUBLED_BACKSLASH = re.compile(r"^(?:\(\?\w+\))?\\\\b.+\\\\b$|(?<!\\)\\\\[dsw][+*{]")
_ESCAPE_OR_CLASS = re.compile(r"\\[^d]|\[(?!0-9)(?:\\.|[^\]\\])*\]")
_DOLLAR_BEFORE_DIGIT = re.compile(r"\$(?:\d|\\d|\[0-9)")
_BOUNDARY_AT_HAN = regex.compile(r"\\b\(?(?:\?:)?\p{Han}|\p{Han}\)?\\b")
_REGEX_SYNTAX = re.compile(
    r"^\(\?[a-z]+\)|^\\b.+\\b$|\\[dsw][+*{]|\w\.[*+]\w|^/.+/[gimsu]*i[gimsu]*$|^\(.+\|.+\)$|^\w{3,}\*$|^(?:not_)?regex:"
)
_LIST_MARKER = re.compile(r"(?:[-•] |\d\. |\d、)\w")
_TRADITIONAL_CHINESE = re.compile(r"zh[-_](?:hant|tw|hk|mo)", re.IGNORECASE)

_ENCLOSED_TEXT = re.compile(r"“[^“”]+”|‘.+’|「[^「」]+」|『[^『』]+』|【[^【】]+】|r'.+'|r\".+\"")
_CODE_SPAN = re.compile(r"(`{1,3})(?=[^`\n]*\w)[^`\n]+\1")
# A regex such as `[^`]+` bans inline code on purpose, so only words count in a regex.
_CODE_SPAN_OF_WORDS = re.compile(r"`\w[\w |'’-]*`")
_MULTILINE_TEXT = re.compile(r"\w[^\n]*\n\s*[^\n]*\w|\w\n\Z")
_VERBOSE_FLAG = re.compile(r"\(\?[a-z]*x")
_INLINE_FLAGS = re.compile(r"^\(\?[a-z]+\)")
_FULL_WIDTH_SYNTAX = re.compile(r"\w ?｜ ?\w|（[^（）()]*\|[^（）()]*）")
_PADDED_BAR = re.compile(r"\w \| \w")

_PHRASE = r"\w[\w'’-]*+(?: \w[\w'’-]*+){0,2}+"
_SEPARATED_LIST = re.compile(rf"{_PHRASE}(?: ?[|｜、] ?{_PHRASE})+|\w+(?: ?[;；] ?\w+)+|\[[^\[\]]+[,，][^\[\]]+\]")
_DELIMITED_WORDS = regex.compile(
    rf"{_PHRASE}(?: / {_PHRASE})+|\w+(?: OR \w+)+|\p{{Han}}{{2,4}}(?:[ \u3000]+\p{{Han}}{{2,4}})+"
)
_UNSPACED_BULLETS = re.compile(r"-\w[^-]*(?:\s-\w[^-]*)+")
# An ellipsis after a hesitation or a progress label is meant literally.
_TRAILING_ELLIPSIS = re.compile(
    r"(?!(?:h?m+|u[hm]+|er+|well|so|loading|thinking|[嗯呃额啊哦唉]+)[.…。]+$).*\w[ ,，]*(?:\.{3,}|…+|。{3,})",
    re.IGNORECASE,
)


def validate_argument(kind: str, argument: Any) -> None:
    """Raise InputError if a part of `argument` that is not marked `as_written` makes a check of `kind` ineffective."""
    for item in get_unmarked_items(argument) if is_strict() else ():
        try:
            validate_not_file_reference(item)
            if validator := _VALIDATORS.get(kind):
                validator(item)
        except InputError as error:
            raise InputError(f"{error} If it is meant, write {format_as_written(item)}.") from None


def validate_filled_ban(kind: str, argument: Any, case: Case) -> None:
    """Raise InputError if a ban of `kind` is one `{{name}}`, whose value in `case` is a delimited list.

    Commas are not refused, since a value such as a name or an address may have them.
    """
    for item in get_unmarked_items(argument) if is_strict() and kind in ("not_contains", "not_regex") else ():
        if not (isinstance(item, str) and is_placeholder(item)):
            continue
        value = render_template(item, case)
        if value in (case.input, case.context, case.case_id, case.category) or value.startswith("["):
            continue
        if is_slash_list(value) or _SEPARATED_LIST.fullmatch(value):
            raise InputError(
                f"has {format_argument(value)} as one phrase, so it bans none of its parts. Write the variable as a "
                f'list, such as ["a", "b"], or if the phrase is meant, as {format_argument([value])}.'
            )


def validate_not_file_reference(item: Any) -> None:
    """Raise InputError if `item` is a `file://` reference, which rules do not read."""
    if isinstance(item, str) and _FILE_REFERENCE.match(item):
        raise InputError(
            f"is {format_argument(item)}, but a rule does not read files. Replace it with the file's text."
        )


def format_as_written(item: Any) -> str:
    """Return `item` with the `as_written` marker, in YAML syntax."""
    if isinstance(item, str):
        return "'" + f"{AS_WRITTEN}: {item}".replace("'", "''") + "'"
    return f"{{{AS_WRITTEN}: {format_argument(item)}}}"


def _validate_regex(source: Any) -> None:
    if not isinstance(source, str) or not source:
        return
    if delimited := _SLASH_DELIMITED.fullmatch(source):
        flags = "".join(flag for flag in delimited[2] if flag in "ims")
        replacement = f"(?{flags}){delimited[1]}" if flags else delimited[1]
        raise InputError(f"has '{source}', whose slashes would be matched as text. Write '{replacement}'.")
    if _matches_every_text(source):
        raise InputError(
            f"has '{source}', which matches every reply, since all of it is optional. Use + for *, or remove the ?."
        )
    if _DOUBLED_BACKSLASH.search(source):
        raise InputError(f"has '{source}', whose doubled backslashes match a backslash. Write each one once.")
    if _DOLLAR_BEFORE_DIGIT.search(_ESCAPE_OR_CLASS.sub("_", source)):
        raise InputError(f"has '{source}', in which $ is the end of the text. Write \\$ for a dollar sign.")
    if text := find_bracketed_text(_INLINE_FLAGS.sub("", source)):
        raise InputError(
            f"has '{source}', a character class, which matches any one of its characters. "
            f"Write '\\[{text}\\]' to match the brackets, or remove them."
        )


def _validate_banned_regex(source: Any) -> None:
    _validate_regex(source)
    if not isinstance(source, str):
        return
    if _BOUNDARY_AT_HAN.search(source):
        raise InputError(f"has '{source}', but there is no \\b between Chinese characters. Remove that \\b.")
    if _VERBOSE_FLAG.match(source):
        return
    body = _INLINE_FLAGS.sub("", source)
    _validate_not_enclosed(body, _CODE_SPAN_OF_WORDS)
    if body.endswith("…") and "|" not in body:
        _validate_no_ellipsis(body)
    if _MULTILINE_TEXT.search(body) or (body.endswith("\n") and body.strip()):
        raise InputError(
            f"has {format_argument(source)}, which matches only with its line break. "
            "Write each pattern in single quotes, as an item of a list."
        )
    syntax = _ESCAPE_OR_CLASS.sub("_", body)
    if _FULL_WIDTH_SYNTAX.search(syntax):
        raise InputError(f"has '{source}', in which full-width ｜（） are matched as text. Write ASCII | ( ).")
    if _PADDED_BAR.search(syntax):
        raise InputError(f"has '{source}', in which the spaces around | must match too. Remove those spaces.")
    if not re.search(r"[|\[]", body) and _is_list(body):
        raise InputError(f"has '{source}' as one pattern, so it matches none of its parts. Separate them with |.")


def _validate_no_ellipsis(text: str) -> None:
    if _TRAILING_ELLIPSIS.fullmatch(text):
        raise InputError(f"has {format_argument(text)}, which is found only with its ellipsis. Remove that.")


def _validate_not_enclosed(text: str, code_span: re.Pattern[str]) -> None:
    if code_span.fullmatch(text):
        raise InputError(f"has {format_argument(text)}, which is found only with its backticks. Remove them.")
    if _ENCLOSED_TEXT.fullmatch(text):
        raise InputError(
            f"has {format_argument(text)}, which is found only with its quotation marks or brackets. Remove them."
        )


def validate_not_behavior(item: str) -> None:
    """Raise InputError if `item`, which would be banned as text, describes a behavior."""
    if is_strict() and is_behavior(item):
        raise InputError(
            f"has {format_argument(item)}, which describes a behavior, but the suite has no judge, "
            "so it is matched as text. "
            f'Add "judge: {{model: ...}}", or write "text: {item}" to ban those exact words.'
        )


def _matches_every_text(source: str) -> bool:
    """Return whether `source` matches the empty string at the start, or at the end, of any text."""
    if _LOOKAROUND.search(source):
        return False
    try:
        anchored = [Pattern(rf"(?:{source})\A"), Pattern(rf"\Z(?:{source})")]
    except InputError:
        # The check reports an invalid regex itself, with the user's own source.
        return False
    return any(all(pattern.find_match(text) is not None for text in _PROBE_TEXTS) for pattern in anchored)


def _validate_banned_literal(literal: Any) -> None:
    if not isinstance(literal, str):
        return
    if _REGEX_SYNTAX.search(literal):
        raise InputError(f"has {format_argument(literal)}, which is matched as text, not as a regex. Use not_regex.")
    if is_slash_delimited(literal):
        raise InputError(f"has {format_argument(literal)}, which is found only with its slashes. Remove them.")
    _validate_no_ellipsis(literal)
    _validate_not_enclosed(literal, _CODE_SPAN)
    if _MULTILINE_TEXT.search(literal):
        raise InputError(
            f"has {format_argument(literal)}, which is found only with its line break. "
            'Write a list, such as ["a", "b"].'
        )
    if _LIST_MARKER.match(literal) or _UNSPACED_BULLETS.fullmatch(literal):
        raise InputError(f"has {format_argument(literal)}, which is found only with its bullet or number. Remove that.")
    if _is_list(literal):
        raise InputError(
            f"has {format_argument(literal)} as one phrase, so it bans none of its parts. "
            'Write a list, such as ["a", "b"], or one item a line.'
        )


def _is_list(text: str) -> bool:
    is_delimited = bool(_SEPARATED_LIST.fullmatch(text) or _DELIMITED_WORDS.fullmatch(text))
    return is_delimited or is_comma_list(text) or is_slash_list(text)


def _validate_min_words(count: Any) -> None:
    if str(count) == "0":
        raise InputError("is 0, which every reply meets. Use 1 or more, or remove the check.")


def _validate_language(code: Any) -> None:
    if _TRADITIONAL_CHINESE.match(str(code)):
        raise InputError(f'is "{code}", but simplified Chinese would pass too. Write zh, and add a judged check.')


_VALIDATORS: dict[str, Callable[[Any], None]] = {
    "regex": _validate_regex,
    "not_regex": _validate_banned_regex,
    "not_contains": _validate_banned_literal,
    "language": _validate_language,
    "min_words": _validate_min_words,
}

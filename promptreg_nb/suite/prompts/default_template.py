"""The default template of a prompt: `{{name}}`, `{{name.key}}`, and a backslash for literal braces."""

import re
from collections.abc import Sequence
from functools import lru_cache

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.suite.prompt_template import PLACEHOLDER, get_placeholder_value

_JINJA_TAGS = "if|elif|else|for|set|raw|macro|call|filter|with|block|extends|include|import|from|autoescape"
_NAME = r"[^\W\d][\w.]*"
_JINJA = (
    rf"\{{%[-+]? *(?:end)?(?:{_JINJA_TAGS})\b[^{{}}]*?%\}}|\{{#-?\s[^{{}}]*?#\}}"
    rf"|\{{\{{(?:- *{_NAME}| *{_NAME}(?: *[|\[(~]| +(?:[-+*/]|if [^{{}}]+ else) | *-(?=\}})))[^{{}}]*\}}\}}"
)
_TOKEN = re.compile(
    rf"(?<!\\)(?P<backslashes>\\*+)(?:(?P<jinja>{_JINJA})|(?P<placeholder>{PLACEHOLDER.pattern})"
    r"|(?<![{$])\{(?P<field>[^\W\d][\w.]*)\})"
)


def render_default(template: str, case: Case) -> str:
    """Fill the placeholders of `template`. One backslash before a token makes it literal, and two are a backslash."""

    def render_token(match: re.Match[str]) -> str:
        pair_count, is_escaped = divmod(len(match["backslashes"]), 2)
        token = match[0].lstrip("\\")
        if match["field"] and get_placeholder_value(case, match["field"]) is None:
            return match[0]
        value = get_placeholder_value(case, token.strip("{ }")) if match["placeholder"] and not is_escaped else None
        return "\\" * pair_count + (token if value is None else value)

    return _TOKEN.sub(render_token, template) if "{" in template else template


def list_default_names(template: str) -> tuple[str, ...]:
    """Return the name in each placeholder of `template` that is not escaped."""
    return tuple(dict.fromkeys(m["placeholder"].strip("{ }") for m in _list_tokens(template) if m["placeholder"]))


def has_jinja_syntax(template: str) -> bool:
    return any(match["jinja"] for match in _list_tokens(template))


def has_extended_syntax(template: str) -> bool:
    """Return whether `template` has a dotted name or an escape, which the legacy template sends as written."""
    return any(match["backslashes"] or "." in (match["placeholder"] or "") for match in _TOKEN.finditer(template))


def refuse_other_syntax(template: str, template_name: str, cases: Sequence[Case]) -> None:
    """Raise InputError if `template` has Jinja syntax, or a `{name}` for which one of `cases` has a value."""
    for match in _list_tokens(template):
        if match["jinja"]:
            problem, fix = "is Jinja syntax", 'Set "template: jinja"'
        elif match["field"] and any(get_placeholder_value(case, match["field"]) is not None for case in cases):
            problem, fix = "names a case variable", f'Write {{{{{match["field"]}}}}}, or set "template: format"'
        else:
            continue
        token, line = match[0].lstrip("\\"), template.count("\n", 0, match.start()) + 1
        raise InputError(
            f"{template_name}, line {line}: {token} {problem}, but the default template would send it unfilled. "
            f'{fix} in the suite or the variant. If it is meant, write \\{token} or set "template: none".'
        )


@lru_cache(maxsize=256)
def _list_tokens(template: str) -> tuple[re.Match[str], ...]:
    return tuple(match for match in _TOKEN.finditer(template) if len(match["backslashes"]) % 2 == 0)

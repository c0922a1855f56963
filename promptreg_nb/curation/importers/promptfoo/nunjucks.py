"""Translates promptfoo's Nunjucks templates to Jinja, and renders them as promptfoo would."""

import json
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

lazy import jinja2
lazy import jinja2.meta
lazy import jinja2.sandbox

from promptreg_nb.curation.importers.losses import LossError

_TAG = re.compile(r"\{%-?\s*raw\s*-?%\}.*?\{%-?\s*endraw\s*-?%\}|\{#.*?#\}|(\{\{.*?\}\}|\{%.*?%\})", re.DOTALL)
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[=!]==|(?:[.|]\s*)?[^\W\d]\w*""")
_JINJA_TOKENS = {"===": "==", "!==": "!=", "elseif": "elif", "null": "none", ".length": "|length"}
_UNTRANSLATABLE = "A Nunjucks template that is malformed or has no Jinja equivalent, with whatever uses it."


def translate_template(template: str, new_names: Mapping[str, str]) -> str:
    """Return `template` in Jinja's syntax, with the variables in `new_names` renamed."""
    replacements = _JINJA_TOKENS | dict(new_names)

    def translate_tag(tag: re.Match[str]) -> str:
        return _TOKEN.sub(lambda token: replacements.get(token[0].replace(" ", ""), token[0]), tag[1] or "") or tag[0]

    # promptfoo sends a template with an unclosed tag as it is.
    if re.search(r"\{[{%#]", _TAG.sub("", template)):
        return "{% raw %}" + template + "{% endraw %}"
    return _TAG.sub(translate_tag, template)


def list_variables(template: str) -> frozenset[str]:
    """Return the names that `template` reads, or raise LossError if it can't be translated."""
    return _compile_template(template)[1] if "{" in template else frozenset()


def render_template(template: str, variables: Mapping[str, Any]) -> str:
    """Return `template` as Nunjucks renders it: an undefined variable is empty. Raise LossError on failure."""
    if "{" not in template:
        return template
    try:
        return _compile_template(template)[0].render(variables)
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, LookupError, RecursionError) as error:
        raise LossError(_UNTRANSLATABLE, str(error)) from None


def format_js_value(value: Any) -> str:
    """Return `value` as JavaScript converts it to a string. None is empty."""
    if isinstance(value, list):
        return ",".join(map(format_js_value, value))
    if isinstance(value, dict):
        return "[object Object]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    return "" if value is None else str(value)


def format_js_json(value: Any, indent: int | None = None) -> str:
    """Return `value` as `JSON.stringify` serializes it."""
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=(",", ": " if indent else ":"))


@lru_cache(maxsize=256)
def _compile_template(template: str) -> tuple[jinja2.Template, frozenset[str]]:
    environment = _build_environment()
    try:
        tree = environment.parse(translate_template(template, {}))
        names = frozenset(jinja2.meta.find_undeclared_variables(tree))
        return environment.from_string(tree), names
    except (jinja2.TemplateError, RecursionError) as error:
        raise LossError(_UNTRANSLATABLE, str(error)) from None


@cache
def _build_environment() -> jinja2.Environment:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        undefined=jinja2.ChainableUndefined, finalize=format_js_value, keep_trailing_newline=True
    )
    environment.filters |= {"dump": format_js_json, "load": json.loads}
    # As in JavaScript, these operators take only numbers, so a template can't allocate without bound.
    environment.intercepted_binops = frozenset({"*", "**"})
    environment.binop_table |= {"*": lambda a, b: float(a) * float(b), "**": lambda a, b: float(a) ** float(b)}
    return environment

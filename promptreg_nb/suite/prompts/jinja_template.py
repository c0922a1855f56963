"""Jinja prompts, which are rendered in Jinja's sandbox."""

import json
from functools import cache, lru_cache
from typing import Any

lazy from jinja2 import StrictUndefined, Template, TemplateSyntaxError, UndefinedError, meta, nodes
lazy from jinja2.sandbox import ImmutableSandboxedEnvironment

from promptreg_nb.domain.case import Case
from promptreg_nb.errors import InputError
from promptreg_nb.suite.prompts.values import get_template_value


def list_jinja_names(template: str) -> tuple[str, ...]:
    """Return the variables that `template` takes from a case. Raise InputError if it does not compile."""
    return _compile_template(template)[1]


def render_jinja(template: str, case: Case) -> str:
    compiled, names = _compile_template(template)
    values = {name: value for name in names if (value := get_template_value(name, case)) is not None}
    try:
        return compiled.render(values)
    except UndefinedError as error:
        raise InputError(
            f"uses a value that this case lacks: {error}. Give the case that variable, or use Jinja's `default` filter."
        ) from None
    # An expression can raise anything, such as ZeroDivisionError.
    except Exception as error:
        raise InputError(f"can't be rendered for this case: {type(error).__name__}: {error}") from None


@cache
def _get_environment() -> ImmutableSandboxedEnvironment:
    environment = ImmutableSandboxedEnvironment(
        undefined=StrictUndefined, keep_trailing_newline=True, extensions=["jinja2.ext.loopcontrols"]
    )
    # A request must be the same each time that it is built, since it is a cache key.
    del environment.filters["random"], environment.globals["lipsum"]
    environment.filters["dump"] = _dump_json
    return environment


def _dump_json(value: Any, indent: int | None = None) -> str:
    """Implement the `dump` filter of Nunjucks, the Jinja dialect of JavaScript applications."""
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":"), default=str)


@lru_cache(maxsize=256)
def _compile_template(template: str) -> tuple[Template, tuple[str, ...]]:
    environment = _get_environment()
    try:
        tree = environment.parse(template)
        for node in tree.find_all((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)):
            raise InputError(
                f"loads another template on line {node.lineno}, which is not supported. Inline that template, or test "
                "the application: {python: app.py:reply}."
            )
        names = tuple(sorted(meta.find_undeclared_variables(tree)))
        return environment.from_string(template), names
    except TemplateSyntaxError as error:
        raise InputError(f"is not valid Jinja on line {error.lineno}: {error.message}") from None
    except RecursionError, SyntaxError:
        raise InputError("is not valid Jinja: its blocks are misplaced or nested too deeply.") from None

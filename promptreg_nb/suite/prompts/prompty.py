"""Parses a Prompty file: YAML front matter, and a Jinja body in which a line such as `user:` starts each message."""

import re
from typing import Any, NamedTuple, cast

from promptreg_nb.domain.prompt_format import TemplateName
from promptreg_nb.errors import InputError
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.formats.yaml import parse_yaml
from promptreg_nb.suite.prompts import chat

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_HEADER = re.compile(
    rf"^[ \t]*(?:#[ \t]*)?({'|'.join(chat.ROLES)})(?:\[name=\"?([^\]\"\n]*)\"?\])?[ \t]*:[ \t]*$",
    re.IGNORECASE | re.MULTILINE,
)
# These keys describe the file, and don't change a request.
_DESCRIPTIVE_KEYS = frozenset(
    {"name", "displayName", "description", "version", "authors", "tags", "metadata", "sample", "template", "$schema"}
)


class Prompty(NamedTuple):
    text: str
    is_chat: bool
    template: TemplateName
    unused_keys: tuple[str, ...]


def parse_prompty(text: str, location: str, template: TemplateName | None) -> Prompty:
    """Parse the file at `location`. `template` overrides the one that its front matter declares."""
    match = _FRONT_MATTER.match(text)
    if not match and text.lstrip().startswith("---"):
        raise InputError(f"{location}: the front matter has no closing `---` line. Add one.")
    with lenient_reading():
        # The line break makes the line numbers in an error those of the file.
        front_matter = (parse_yaml(f"\n{match[1]}", location) if match else None) or {}
    if not isinstance(front_matter, dict):
        raise InputError(f"{location}: the front matter must be a YAML mapping, such as `name: support`.")
    body = chat.trim_text(_HEADER.sub(_format_header, text[match.end() if match else 0 :]))
    if not chat.HEADER.sub("", body).strip():
        raise InputError(f"{location} has no prompt after its front matter. Write the messages there.")
    return Prompty(
        body,
        bool(chat.HEADER.search(body) or chat.ROLE_EXPRESSION.search(body)),
        template or _parse_template(front_matter.get("template"), location),
        tuple(key for key in front_matter if key not in _DESCRIPTIVE_KEYS),
    )


def _format_header(match: re.Match[str]) -> str:
    return chat.format_message(match[1].lower(), "", {"name": match[2]} if match[2] else None)


def _parse_template(declaration: Any, location: str) -> TemplateName:
    while isinstance(declaration, dict):
        declaration = declaration.get("format") or declaration.get("type") or declaration.get("kind")
    match declaration:
        case None | "jinja2" | "jinja":
            return "jinja"
        case "default" | "format" | "none":
            return cast(TemplateName, declaration)
    raise InputError(
        f'{location}: the template "{declaration}" is not supported. Use jinja2, or set "template" in the variant.'
    )

"""Builds the chat messages of a prompt in any format, and checks beforehand that it can."""

import re
import secrets
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import batched
from typing import cast

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.message import Message
from promptreg_nb.domain.prompt_format import DEFAULT_FORMAT, PromptFormat
from promptreg_nb.errors import InputError
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.suite.prompt_template import list_placeholders, render_template, require_names
from promptreg_nb.suite.prompts import chat
from promptreg_nb.suite.prompts.default_template import (
    has_extended_syntax,
    list_default_names,
    refuse_other_syntax,
    render_default,
)
from promptreg_nb.suite.prompts.format_template import list_format_names, render_format
from promptreg_nb.suite.prompts.jinja_template import list_jinja_names, render_jinja
from promptreg_nb.suite.prompts.values import resolve_field

# For each template: the function that lists its variables, and the one that renders it.
_ENGINES: dict[str, tuple[Callable[[str], tuple[str, ...]], Callable[[str, Case], str]]] = {
    "default": (list_default_names, render_default),
    "jinja": (list_jinja_names, render_jinja),
    "format": (list_format_names, render_format),
    "none": (lambda _: (), lambda template, _: template),
    "legacy": (
        lambda template: tuple(name for name in list_placeholders(template) if "." not in name),
        lambda template, case: render_template(template, case, fills_dotted_names=False),
    ),
}
# Encloses each header while Jinja renders a message list. No case can contain it, so a value never starts a message.
_HEADER_MARK = f"\ue000{secrets.token_hex(16)}\ue000"


def get_stored_format(prompt: str | None, stored_format: PromptFormat | None) -> PromptFormat:
    """Return the format of a `prompt` in a baseline or a report. Release 0.1.0 stored none."""
    return stored_format or (PromptFormat("legacy") if has_extended_syntax(prompt or "") else DEFAULT_FORMAT)


@lru_cache(maxsize=256)
def list_variable_names(prompt: str | None, prompt_format: PromptFormat = DEFAULT_FORMAT) -> tuple[str, ...]:
    """Return the case fields and variables that `prompt` names: `customer` for `{{customer.name}}`."""
    return tuple(dict.fromkeys(name.partition(".")[0] for name in _list_names(prompt or "", prompt_format)))


def build_messages(prompt: str | None, case: Case, prompt_format: PromptFormat = DEFAULT_FORMAT) -> list[Message]:
    """Return the chat messages for `case`. Its context and input follow `prompt`, unless `prompt` names them.

    A single text is the system message, or the user message if it names `input`.
    """
    names: Sequence[str | None] = list_variable_names(prompt, prompt_format)
    if prompt_format.template in ("jinja", "format"):
        names = [resolve_field(name, case) for name in names if name]
    messages: list[Message]
    if prompt_format.is_chat:
        messages = _render_messages(prompt or "", prompt_format, case)
    else:
        text = _ENGINES[prompt_format.template][1](prompt or "", case)
        role = "user" if "input" in names else "system"
        messages = [{"role": role, "content": text}] if text or role == "user" else []
    if not case.input and isinstance(case.context, tuple):
        # The context ends in a tool's result, which the model continues from.
        return messages if "context" in names else [*messages, *case.context]
    if "input" not in names or not messages:
        messages.append({"role": "user", "content": case.input})
    if case.context and "context" not in names:
        _insert_context(messages, case)
    return messages


def convert_to_chat(prompt: str, prompt_format: PromptFormat) -> str:
    """Return `prompt` as the text form of a message list that sends the same messages."""
    if prompt_format.is_chat or not prompt:
        return prompt
    names: Sequence[str | None] = list_variable_names(prompt, prompt_format)
    if prompt_format.template in ("jinja", "format"):
        names = [resolve_field(name, Case("", "")) for name in names if name]
    return chat.format_message("user" if "input" in names else "system", prompt)


def validate_prompt(
    prompt: str | None,
    prompt_format: PromptFormat,
    prompt_name: str,
    cases: Sequence[Case],
    alternative_fix: str | None = None,
) -> None:
    """Raise InputError unless `prompt` can be rendered for each of `cases`. Errors call it `prompt_name`."""
    if not prompt:
        return
    try:
        names = _list_names(prompt, prompt_format)
    except InputError as error:
        raise InputError(f"{prompt_name} {error}") from None
    if prompt_format.template in ("default", "legacy"):
        if is_strict() and prompt_format.template == "default":
            refuse_other_syntax(chat.HEADER.sub("", prompt), prompt_name, cases)
        fix = alternative_fix or r'send the braces as written with \{{...}} or "template: none"'
        require_names([name for name in names if is_strict() or "." not in name], prompt_name, cases, fix)
    elif prompt_format.template != "none":
        for case in cases:
            try:
                build_messages(prompt, case, prompt_format)
            except InputError as error:
                raise InputError(f"{case.source_location}: {prompt_name} {error}") from None


def _list_names(prompt: str, prompt_format: PromptFormat) -> tuple[str, ...]:
    list_names = _ENGINES[prompt_format.template][0]
    if not prompt_format.is_chat:
        return list_names(prompt)
    messages = _parse_messages(prompt)
    if prompt_format.template == "jinja":
        return list_names(_mark_headers(prompt))
    return tuple(dict.fromkeys(name for message in messages for name in list_names(str(message["content"] or ""))))


def _render_messages(prompt: str, prompt_format: PromptFormat, case: Case) -> list[Message]:
    render = _ENGINES[prompt_format.template][1]
    if prompt_format.template != "jinja":
        return [
            cast(Message, message | {"content": message["content"] and render(str(message["content"]), case)})
            for message in _parse_messages(prompt)
        ]
    # The list is one template, so that a loop or a condition can span messages.
    parts = ["", *render(_mark_headers(prompt), case).split(_HEADER_MARK)]
    headers = _list_headers(prompt)
    messages = (
        chat.build_message(headers.get(key, key), chat.trim_text(content))
        for key, content in batched(parts, 2, strict=False)
    )
    return [message for message in messages if message]


@lru_cache(maxsize=256)
def _parse_messages(prompt: str) -> list[Message]:
    return chat.parse_messages(prompt)


@lru_cache(maxsize=256)
def _list_headers(prompt: str) -> dict[str, str]:
    return {f"#{match.start()}": match[0] for match in chat.HEADER.finditer(prompt)}


@lru_cache(maxsize=256)
def _mark_headers(prompt: str) -> str:
    """Replace each header with its key in `_list_headers`, so that Jinja does not read the JSON of its fields."""

    def mark_header(match: re.Match[str]) -> str:
        return f"{_HEADER_MARK}#{match.start()}{_HEADER_MARK}"

    marked = chat.ROLE_EXPRESSION.sub(rf"{_HEADER_MARK}\1:{_HEADER_MARK}", chat.HEADER.sub(mark_header, prompt))
    return chat.unescape_headers(marked)


def _insert_context(messages: list[Message], case: Case) -> None:
    """Put the context of `case` before its input: turns as messages, and text in the same message."""
    index = max(
        range(len(messages)),
        key=lambda index: (messages[index]["role"] == "user", case.input in str(messages[index]["content"]), index),
    )
    if isinstance(case.context, str):
        messages[index] = {**messages[index], "content": f"{case.context}\n\n{messages[index]['content']}"}
    else:
        messages[index:index] = case.context or ()

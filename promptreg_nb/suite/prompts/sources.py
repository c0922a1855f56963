"""Reads a prompt from a text file, a message list, a Prompty file, a Python constant or a key of a config file."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
lazy import tomllib

from promptreg_nb.domain.prompt_format import DEFAULT_FORMAT, PromptFormat, TemplateName
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.documents import parse_document
from promptreg_nb.formats.scalars import quote_value, to_text
from promptreg_nb.formats.strictness import is_strict, lenient_reading
from promptreg_nb.formats.text import read_text
from promptreg_nb.suite.prompt_template import read_prompt
from promptreg_nb.suite.prompts import chat
from promptreg_nb.suite.prompts.rendering import list_variable_names
from promptreg_nb.utils.paths import format_path
lazy from promptreg_nb.suite.prompts.prompty import parse_prompty
lazy from promptreg_nb.suite.prompts.python_constant import read_constant

JINJA_SUFFIXES = (".j2", ".jinja", ".jinja2")
DOCUMENT_SUFFIXES = (".json", ".yaml", ".yml")
_SELECTOR = re.compile(r"(.+?\.(?:py|json|ya?ml|toml)):([^/\\]+)", re.IGNORECASE)
_ROLE_KEY = re.compile(r"""(?:["']role["']|- +role)\s*:\s*["']?(?:system|developer|user|assistant)\b""", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class LoadedPrompt:
    text: str
    format: PromptFormat = DEFAULT_FORMAT
    # Settings in the prompt's file that are not applied, such as `temperature` beside `messages`.
    unused_keys: tuple[str, ...] = ()


def split_selector(name: str) -> tuple[str, str | None]:
    """Split `app.py:SYSTEM` or `config.yaml:agent.system` into the file and the selector, which may be None."""
    match = _SELECTOR.fullmatch(name)
    return (match[1], match[2]) if match else (name, None)


def load_prompt(
    path: Path,
    selector: str | None = None,
    *,
    template: TemplateName | None = None,
    default_template: TemplateName = "default",
    encoding: str | None = None,
) -> LoadedPrompt:
    """Read the prompt at `selector` in `path`. `template` overrides the file's type, and that `default_template`."""
    if selector is not None:
        value = read_constant(path, selector) if path.suffix.lower() == ".py" else _read_key(path, selector, encoding)
        return _convert_value(value, f"{format_path(path)}:{selector}", template or default_template)
    text = read_prompt(path, encoding)
    try:
        prompt = _parse_file(text, path, template, default_template)
        if not is_strict():
            list_variable_names(prompt.text, prompt.format)
    except InputError:
        # A revision can't be edited, and any file was once sent as plain text.
        if is_strict() or (template or default_template) != "default":
            raise
        return LoadedPrompt(text)
    return prompt


def _parse_file(text: str, path: Path, template: TemplateName | None, default_template: TemplateName) -> LoadedPrompt:
    location, suffix = format_path(path), path.suffix.lower()
    if suffix == ".prompty":
        body, is_chat, file_template, unused_keys = parse_prompty(text, location, template)
        return LoadedPrompt(body, PromptFormat(file_template, is_chat), unused_keys)
    template = template or ("jinja" if suffix in JINJA_SUFFIXES else default_template)
    if suffix in DOCUMENT_SUFFIXES:
        try:
            value = _parse_config(text, path)
        except InputError:
            # A prompt may be prose that only resembles JSON or YAML.
            if _ROLE_KEY.search(text):
                raise
        else:
            messages = value.get("messages") if isinstance(value, dict) else value
            if is_strict():
                chat.validate_role_keys(messages, location)
            if chat.is_message_list(messages):
                return _convert_value(value, location, template)
    return LoadedPrompt(text, PromptFormat(template))


def _convert_value(value: Any, location: str, template: TemplateName) -> LoadedPrompt:
    if isinstance(value, dict) and chat.is_message_list(value.get("messages")):
        messages = list(value["messages"])
        # Anthropic's requests have the system prompt beside the messages.
        if value.get("system"):
            messages.insert(0, {"role": "system", "content": value["system"]})
        unused_keys = tuple(key for key in value if key not in ("messages", "system", "name", "description"))
        return replace(_convert_value(messages, location, template), unused_keys=unused_keys)
    if chat.is_message_list(value):
        return LoadedPrompt(chat.format_messages(value, location), PromptFormat(template, is_chat=True))
    if not (isinstance(value, str) and value.strip()):
        fix = f" Select one of its keys: {', '.join(map(str, value))}." if value and isinstance(value, dict) else ""
        raise InputError(f"{location} is {quote_value(value)}, but a prompt is a text or a message list.{fix}")
    return LoadedPrompt(chat.trim_text(to_text(value)), PromptFormat(template))


def _parse_config(text: str, path: Path) -> Any:
    if path.suffix.lower() == ".toml":
        try:
            return tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{format_path(path)}: is not valid TOML: {error}.") from None
    # The YAML lint is for rules and cases. An application's file is read as the application reads it.
    with lenient_reading():
        return parse_document(text, format_path(path))


def _read_key(path: Path, key_path: str, encoding: str | None) -> Any:
    value = _parse_config(read_text(path, encoding), path)
    keys = re.sub(r"\[(\d+)\]", r".\1", key_path).strip(".").split(".")
    while keys:
        items = enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else ()
        children = {str(key): child for key, child in items}
        # A key may itself contain dots, so the longest match is taken.
        length = next((length for length in range(len(keys), 0, -1) if ".".join(keys[:length]) in children), 0)
        if not length:
            hint = format_suggestion(keys[0], children) or f" The keys there are: {', '.join(children) or 'none'}."
            raise InputError(f'{format_path(path)}: there is no key "{keys[0]}" on the path "{key_path}".{hint}')
        value, keys = children[".".join(keys[:length])], keys[length:]
    return value

"""Loads the `prompts` of a promptfoo config: inline text, text files, and message lists in JSON or YAML."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.promptfoo.files import ConfigFiles, is_file_reference
from promptreg_nb.curation.importers.promptfoo.nunjucks import list_variables, render_template, translate_template
from promptreg_nb.curation.importers.promptfoo.values import to_list, to_mapping
from promptreg_nb.errors import InputError
from promptreg_nb.formats.rows import YAML_SUFFIXES
from promptreg_nb.formats.scalars import quote_value, to_text
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.formats.yaml import parse_yaml
from promptreg_nb.suite.prompts import chat
from promptreg_nb.utils.paths import format_path

CONVERSATION_VARIABLE = "_conversation"
_PROMPT_KEYS = {"id", "raw", "label", "config"}
_FILE_NAME = re.compile(r"[^\n{}]*\.(txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py|sh|rb)(:\w+)?")
_SEPARATOR = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)
# `"content": {{ question | dump }}` is JSON only after rendering, and means `"content": "{{ question }}"`.
_DUMPED_VALUE = re.compile(r"(?<=:)(\s*)\{\{\s*([^{}\"]+?)\s*\|\s*dump\s*(?:\|\s*safe\s*)?\}\}")
_MESSAGE_LIST_START = re.compile(r"\s*(- role:|\[\s*(\{%.*?%\}\s*)*\{\s*\"(role|content)\")", re.DOTALL)
_CONVERSATION_LOOP = re.compile(rf"\{{%-?\s*for \w+ in {CONVERSATION_VARIABLE}\b.*?endfor\s*-?%\}}", re.DOTALL)


@dataclass(frozen=True)
class PromptfooPrompt:
    """A prompt as messages whose content is a Nunjucks template. Plain text is one user message.

    A loop over the earlier turns is removed, which leaves the prompt of the first turn.
    """

    source_location: str
    messages: list[dict[str, Any]]
    is_chat: bool
    # Provider settings that apply to this prompt.
    config: dict[str, Any]

    def list_variables(self) -> frozenset[str]:
        return frozenset().union(*(list_variables(message["content"]) for message in self.messages))

    def render_messages(self, variables: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Return the messages that promptfoo sends for `variables`."""
        return [message | {"content": render_template(message["content"], variables)} for message in self.messages]

    def translate_messages(self, new_names: Mapping[str, str], suffix: str = "") -> list[dict[str, Any]]:
        """Return the messages as Jinja, with the variables in `new_names` renamed and `suffix` after the last."""
        messages = [item | {"content": translate_template(item["content"], new_names)} for item in self.messages]
        messages[-1]["content"] = chat.trim_text(messages[-1]["content"]) + suffix
        return messages


def load_prompts(raw_value: Any, files: ConfigFiles, collector: CaseCollector, location: str) -> list[PromptfooPrompt]:
    """Return the prompts in `raw_value` that have an equivalent, and record the others as losses."""
    prompts = []
    for number, fields in enumerate(map(to_mapping, [] if isinstance(raw_value, dict) else to_list(raw_value)), 1):
        for key in sorted(fields.keys() - _PROMPT_KEYS) if fields.keys() & {"id", "raw"} else ():
            kind = f'A key of a prompt that promptfoo ignores too: "{key}". The prompt is "raw", or else "id".'
            collector.record_loss(kind, f"{location}, prompt {number}")
    for number, (source, config) in enumerate(_list_sources(raw_value), 1):
        item_location = f"{location}, prompt {number}"
        with collector.catch_loss(item_location):
            for text_location, text, is_yaml in _iter_texts(source, files, item_location):
                with collector.catch_loss(text_location):
                    messages = _parse_messages(text, files, text_location, is_yaml=is_yaml)
                    prompt = PromptfooPrompt(
                        text_location,
                        messages or [{"role": "user", "content": _CONVERSATION_LOOP.sub("", text)}],
                        is_chat=messages is not None,
                        config=config,
                    )
                    if "env" in prompt.list_variables():
                        raise LossError("A prompt that reads an environment variable, which is never copied.")
                    prompts.append(prompt)
    return prompts


def reads_conversation(raw_value: Any, files: ConfigFiles) -> bool:
    """Return whether a readable prompt in `raw_value` uses the earlier turns, which makes the tests a conversation."""
    for source, _ in _list_sources(raw_value):
        with suppress(LossError):
            if any(re.search(rf"\b{CONVERSATION_VARIABLE}\b", text) for _, text, _ in _iter_texts(source, files, "")):
                return True
    return False


def is_message_list_text(text: str) -> bool:
    """Return whether promptfoo would send the rendered prompt `text` as several messages."""
    return _MESSAGE_LIST_START.match(text) is not None


def _list_sources(raw_value: Any) -> list[tuple[Any, dict[str, Any]]]:
    """Return the text or file of each prompt, and its provider settings. A mapping's keys are sources too."""
    items = [(item, to_mapping(item)) for item in (raw_value if isinstance(raw_value, dict) else to_list(raw_value))]
    return [(fields.get("raw") or fields.get("id") or item, to_mapping(fields.get("config"))) for item, fields in items]


def _iter_texts(source: Any, files: ConfigFiles, location: str) -> Iterator[tuple[str, str, bool]]:
    """Yield the location and text of each prompt in `source`, and whether it is a YAML file."""
    if not isinstance(source, str):
        yield location, to_text([source] if isinstance(source, dict) else source), False
    elif re.match(r"exec:|(langfuse|portkey|helicone)://", source):
        raise LossError("A prompt from a command or a service, which is never called.", quote_value(source))
    elif is_file_reference(source) or (_FILE_NAME.fullmatch(source) and " " not in source):
        for path in files.find_files(source):
            texts = _split_prompt_file(path, files.read_file(path))
            for number, text in enumerate(texts, 1):
                suffix = f", prompt {number}" if len(texts) > 1 else ""
                yield format_path(path) + suffix, text, path.suffix.lower() in YAML_SUFFIXES
    else:
        yield location, source, False


def _split_prompt_file(path: Path, text: str) -> list[str]:
    suffix = path.suffix.lower()
    if suffix == ".csv":
        raise LossError("A table of prompts. Put each prompt in a file of its own.", format_path(path))
    parts = _SEPARATOR.split(text) if suffix == ".txt" else text.split("\n") if suffix == ".jsonl" else [text]
    return [part.strip() for part in parts if part.strip()]


def _parse_messages(text: str, files: ConfigFiles, location: str, *, is_yaml: bool) -> list[dict[str, Any]] | None:
    """Return the messages of `text`, or None if it is plain text."""
    source, document = _DUMPED_VALUE.sub(r'\1"{{ \2 }}"', _CONVERSATION_LOOP.sub("", text)), None
    with suppress(InputError, ValueError, RecursionError), lenient_reading():
        document = (
            parse_yaml(source, location) if is_yaml or text.lstrip().startswith("- role:") else json.loads(source)
        )
    if document is None and not is_message_list_text(text):
        return None
    if not isinstance(document, list | dict | None):
        return None
    if not chat.is_message_list(document):
        raise LossError("A prompt in JSON or YAML that is not a fixed list of {role, content} messages.")
    try:
        messages = chat.parse_messages(chat.format_messages(files.load_nested_values(document), location))
    except InputError as error:
        raise LossError("A prompt with a message that is not text.", str(error)) from None
    return [dict(message) | {"content": message["content"] or ""} for message in messages]

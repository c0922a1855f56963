"""Writes a prompt as a file that loads as the same prompt."""

import json
from pathlib import Path

from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.errors import InputError
from promptreg_nb.formats.yaml import format_yaml
from promptreg_nb.suite.prompts.chat import parse_messages
from promptreg_nb.suite.prompts.sources import DOCUMENT_SUFFIXES


def choose_suffix(prompt: str, prompt_format: PromptFormat, source_path: Path | None) -> str:
    """Return the suffix of a file for `prompt`: that of `source_path`, unless it is code or configuration."""
    suffix = source_path.suffix if source_path else None
    if prompt_format.is_chat:
        return suffix if suffix and suffix.lower() in (*DOCUMENT_SUFFIXES, ".prompty") else ".yaml"
    is_value = suffix is not None and suffix.lower() in DOCUMENT_SUFFIXES and not prompt.startswith(("{\n", '{"', "["))
    if suffix is None or is_value or suffix.lower() in (".py", ".toml"):
        return ".j2" if prompt_format.template == "jinja" else ".md"
    return suffix


def format_prompt_file(prompt: str, prompt_format: PromptFormat, suffix: str) -> str:
    """Return the content of a file with `suffix` that holds `prompt`."""
    suffix = suffix.lower()
    if suffix == ".prompty":
        template = {"jinja": "jinja2", "legacy": "default"}.get(prompt_format.template, prompt_format.template)
        return f"---\ntemplate: {template}\n---\n{prompt}\n"
    if not prompt_format.is_chat:
        return f"{prompt}\n"
    if suffix not in DOCUMENT_SUFFIXES:
        raise InputError(f"A message list can't be saved in a {suffix} file. Use .yaml, .json or .prompty.")
    messages = parse_messages(prompt)
    return json.dumps(messages, ensure_ascii=False, indent=2) + "\n" if suffix == ".json" else format_yaml(messages)

"""Builds every `promptreg` command line that is printed for the user to copy."""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from promptreg_nb.suite.options import IN_MEMORY, format_flag, to_recordable
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.urls import REDACTED


def format_command(*arguments: str | Path, options: Mapping[str, object] | None = None, **overrides: object) -> str:
    """Return a shell-quoted `promptreg` command line that contains no credential.

    `options` is usually `report.options`. `overrides` replace its entries, and None or False omits an option.
    A URL with a credential is replaced with `env:NAME`, and a trailing shell comment says how to set NAME.
    """
    argv = ["promptreg", *(format_path(argument) if isinstance(argument, Path) else argument for argument in arguments)]
    instructions: list[str] = []
    for name, value in {**(options or {}), **overrides}.items():
        recordable = to_recordable(name, format_path(value) if isinstance(value, Path) else value)
        argv += _format_option(name, _replace_redacted_urls(name, recordable, instructions))
    if any(IN_MEMORY in argument for argument in argv):
        instructions.append(f"replace {IN_MEMORY} with a file path")
    command = shlex.join(argv)
    return f"{command}  # {'; '.join(instructions)}" if instructions else command


def _replace_redacted_urls(name: str, value: object, instructions: list[str]) -> object:
    """Return `value` with each redacted URL replaced with `env:NAME`, and append how to set NAME to `instructions`."""
    if isinstance(value, dict) and name in ("old", "new"):
        return {key: _replace_redacted_urls(f"{name}_{key}", item, instructions) for key, item in value.items()}
    if name.endswith("base_url") and isinstance(value, str) and REDACTED in value:
        variable = f"PROMPTREG_{name.upper()}"
        instructions.append(f"first set {variable} to {value}, with the key in place of {REDACTED}")
        return f"env:{variable}"
    return value


def _format_option(name: str, value: object) -> Iterator[str]:
    if isinstance(value, bool | None):
        yield from [format_flag(name)] if value else []
        return
    if name.endswith("param") and isinstance(value, dict):
        value = [f"{key}={json.dumps(item, ensure_ascii=False)}" for key, item in value.items()]
    for item in value if isinstance(value, list) else [value]:
        text = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
        # argparse reads a separate value that starts with "-" as another option.
        yield from [f"{format_flag(name)}={text}"] if text.startswith("-") else [format_flag(name), text]

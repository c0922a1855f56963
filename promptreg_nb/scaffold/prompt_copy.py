"""Copies the user's prompt for a new suite, in a file that loads as the same prompt."""

from pathlib import Path
from typing import NamedTuple

from promptreg_nb.suite.prompt_template import read_prompt
from promptreg_nb.suite.prompts.files import choose_suffix, format_prompt_file
from promptreg_nb.suite.prompts.sources import DOCUMENT_SUFFIXES, JINJA_SUFFIXES, load_prompt, split_selector


class PromptCopy(NamedTuple):
    # The user's file, and the `:CONSTANT` or `:key.path` that follows it in a variant, or "".
    source_path: Path
    selector: str
    suffix: str
    content: bytes


def copy_prompt(source: Path) -> PromptCopy:
    """Read the prompt at `source`, which may end in a selector."""
    name, selector = split_selector(source.name)
    path = source.with_name(name)
    if selector is None:
        # These suffixes decide how the text is read.
        is_typed = path.suffix.lower() in (*DOCUMENT_SUFFIXES, *JINJA_SUFFIXES, ".prompty")
        return PromptCopy(path, "", path.suffix if is_typed else ".md", f"{read_prompt(path)}\n".encode())
    prompt = load_prompt(path, selector)
    suffix = choose_suffix(prompt.text, prompt.format, path)
    return PromptCopy(path, f":{selector}", suffix, format_prompt_file(prompt.text, prompt.format, suffix).encode())

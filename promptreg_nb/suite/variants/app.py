"""Builds the variant of a Python app."""

import os
from dataclasses import replace
from pathlib import Path

from promptreg_nb.errors import InputError
from promptreg_nb.formats.text import read_text
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.git import find_repository
from promptreg_nb.suite.prompts.sources import LoadedPrompt
from promptreg_nb.suite.schema import VariantSpec
from promptreg_nb.suite.variants.variant import App, Variant
from promptreg_nb.utils.hashing import compute_version


def build_app_variant(
    spec: VariantSpec, files: FileResolver, prompt: LoadedPrompt | None = None, prompt_path: Path | None = None
) -> Variant:
    """Return the variant of the function `spec.python`, which is called with `prompt` if that is set."""
    source = spec.python or ""
    file, _, function = source.rpartition(":")
    if not (file and function.isidentifier()):
        raise InputError(f'{files.setting}: python is "{source}". Write it as file.py:function.')
    if files.revision:
        path = files.revision.check_out_file(files.directories[-1] / file.replace("\\", "/"))
        checkout = files.revision.check_out()
        working_directory = checkout.map_path(Path.cwd())
        app = App(path, function, spec.version, spec.timeout, checkout.directory, working_directory, checkout)
    else:
        path = Path(os.path.normpath(files.require_file(file).absolute()))
        roots = (find_repository(path.parent), Path.cwd(), path.parent)
        root = next(root for root in roots if root and path.is_relative_to(root))
        app = App(path, function, spec.version, spec.timeout, root)
    content: list[object] = [function, spec.version, read_text(path)]
    if prompt:
        app = replace(app, prompt=prompt.text, prompt_format=prompt.format, prompt_path=prompt_path)
        content += [prompt.text, prompt.format.is_chat]
        source = f"{source} with {spec.prompt}"
    return Variant("python", source, app, label=spec.version, content_hash=compute_version(content))

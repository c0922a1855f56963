"""Saving an edited prompt as a new version."""

import re
from itertools import count
from pathlib import Path
from typing import Any

from promptreg_nb.domain.prompt_format import DEFAULT_FORMAT, PromptFormat
from promptreg_nb.domain.run import Run
from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError
from promptreg_nb.suite.commands import format_command
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.locator import find_suite, read_suite_file
from promptreg_nb.suite.prompts.files import choose_suffix, format_prompt_file
from promptreg_nb.suite.prompts.sources import JINJA_SUFFIXES, split_selector
from promptreg_nb.suite.schema import VariantSpec
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.paths import format_path

_FILE_NAME_PATTERN = re.compile(r"\w[\w .+-]{0,100}")


def normalize_prompt(prompt: str) -> str:
    """Return `prompt` as it is read back from a file, so that the next run hits the trial's cached responses."""
    if not prompt.strip():
        raise InputError("The prompt is empty. Enter it in the editor first.")
    return prompt.rstrip().lstrip("\n")


def _get_new_spec(run: Run) -> dict[str, Any]:
    """Return the keys of the variant that `run` had as its new side."""
    spec = run.report.options.get("new") or read_suite_file(find_suite(run.suite_path))[0].new
    if isinstance(spec, VariantSpec):
        return spec.model_dump(mode="json", exclude_unset=True)
    return spec if isinstance(spec, dict) else {}


def _get_prompt_format(run: Run) -> PromptFormat:
    return run.report.sides.new.prompt_format or DEFAULT_FORMAT


def _find_prompt_path(run: Run) -> Path:
    """Return the path of the new side's prompt file, or a default, with a suffix in which the prompt can be saved."""
    directory, side = find_suite(run.suite_path).parent, run.report.sides.new
    name = side.source if side.generator else _get_new_spec(run).get("prompt", "")
    path = FileResolver.for_option("new", directory).find_file(split_selector(name)[0])
    suffix = choose_suffix(side.prompt or "", _get_prompt_format(run), path)
    return (path or directory / "prompts" / "v0").with_suffix(suffix)


def suggest_file_name(run: Run) -> str:
    """Return an unused file name in the prompt's directory, such as `v4.md` after `v3.md`."""
    file = _find_prompt_path(run)
    match = re.fullmatch(r"(.*?)(\d+)\D*", file.stem)
    stem, number = (match[1], int(match[2])) if match else (f"{file.stem}-v", 1)
    names = (f"{stem}{version}{file.suffix}" for version in count(number + 1))
    return next(
        name
        for name in names
        if not any(path.exists() for path in (file.with_name(name), file.with_name(f"{name}.note")))
    )


def save_version(run: Run, prompt: str, name: str, note: str) -> dict[str, str]:
    """Write `prompt` and `note` to new files in the prompt's directory. Return the `path` and its run `command`."""
    prompt, name = normalize_prompt(prompt), name.strip()
    if not _FILE_NAME_PATTERN.fullmatch(name):
        raise InputError(
            f'"{name}" is not a valid file name. Expected a name with no directory, such as {suggest_file_name(run)}.'
        )
    prompt_path = _find_prompt_path(run)
    path = prompt_path.with_name(name if Path(name).suffix[1:].isalpha() else name + prompt_path.suffix)
    note_path = path.with_name(f"{path.name}.note")
    command = _format_run_command(run, path)
    content = format_prompt_file(prompt, _get_prompt_format(run), path.suffix).encode()
    try:
        # The note of a deleted version would otherwise be overwritten, or be read as this version's note.
        if note_path.exists():
            raise FileExistsError
        path.parent.mkdir(exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        existing_path = path if path.exists() else note_path
        raise InputError(
            f"{format_path(existing_path)} exists and was not overwritten. Use {suggest_file_name(run)}."
        ) from None
    except OSError as error:
        raise InputError(f"{format_path(path)} can't be written: {error.strerror}.") from None
    if note.strip():
        write_atomically(note_path, note.strip() + "\n")
    return {"path": format_path(path), "command": command}


def _format_run_command(run: Run, prompt_path: Path) -> str:
    """Return the command that repeats `run` with `prompt_path` as the new side's prompt."""
    options = run.report.options
    # `--new` replaces the whole variant, so the variant's own settings must be repeated.
    repeated_keys = {*ModelSettings.model_fields, "python", "version", "template"}
    settings = {key: value for key, value in _get_new_spec(run).items() if key in repeated_keys}
    suite_template = read_suite_file(find_suite(run.suite_path))[0].template
    template = _get_prompt_format(run).template
    suffix = prompt_path.suffix.lower()
    if suffix != ".prompty" and template != ("jinja" if suffix in JINJA_SUFFIXES else suite_template):
        settings["template"] = template
    new = {"prompt": format_path(prompt_path), **settings} if settings else prompt_path
    # The run's label and note describe the version that was edited.
    return format_command("run", run.report.suite_path, options=options, new=new, label=None, note=None)

"""Resolves the file names in `suite.yaml` and in options, in the working tree or at a git revision."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from promptreg_nb.domain.settings import ModelSettings
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.suite.git import Revision
from promptreg_nb.utils.paths import format_path, get_project_root


@dataclass(frozen=True)
class FileResolver:
    """Finds the files that one setting names."""

    directories: tuple[Path, ...]
    # Names the setting in messages: "suite.yaml, new" or "--new".
    setting: str
    revision: Revision | None = None

    @classmethod
    def for_option(cls, name: str, suite_directory: Path) -> FileResolver:
        """Return the resolver for the option `name`, which searches the working directory first."""
        return cls((Path.cwd(), get_project_root(), suite_directory), f"--{name}")

    @classmethod
    def for_suite_key(cls, key: str, suite_path: Path) -> FileResolver:
        """Return the resolver for `key` of the suite file, whose paths are relative to that file."""
        return cls((suite_path.parent,), f"{format_path(suite_path)}, {key}")

    def find_file(self, name: str) -> Path | None:
        """Return the first file called `name` in `directories`, or None."""
        # Backslashes are replaced so that a suite written on Windows runs in Linux CI.
        paths = [directory / os.path.expanduser(name.replace("\\", "/")) for directory in self.directories]  # noqa: PTH111
        if self.revision:
            return next(filter(None, map(self.revision.find_file, paths)), None)
        # Unlike pathlib, os.path does not raise on a name that no file could have, such as a prompt's text.
        return next(filter(os.path.isfile, paths), None)

    def require_file(self, name: str) -> Path:
        """Return `find_file(name)`, or raise InputError."""
        if path := self.find_file(name):
            return path
        if len(name.encode(errors="replace")) > 255 or "\n" in name:
            raise InputError(
                f"{self.setting}: is {quote_value(name)}, not a file path. Save the text to a file, and use its path."
            )
        if self.revision:
            return self.revision.require_file(self.directories[-1] / name)
        sibling_names = [file.name for directory in self.directories for file in (directory / name).parent.glob("*")]
        searched = " or ".join(dict.fromkeys(format_path(directory) for directory in self.directories))
        hint = format_suggestion(Path(name).name, sibling_names) or " Check the path."
        raise InputError(f'{self.setting}: there is no file "{name}" in {searched}.{hint}')

    def resolve_local_model[Settings: ModelSettings](self, settings: Settings) -> Settings:
        """Return `settings` with a `local:` model file made absolute. Any other name is a model hub id."""
        name = settings.model or ""
        if name.startswith("local:") and (file := replace(self, revision=None).find_file(name.removeprefix("local:"))):
            return settings.model_copy(update={"model": f"local:{file.absolute()}"})
        return settings

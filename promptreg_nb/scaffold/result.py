"""The result of `promptreg init`, which also performs its writes so that no file is overwritten."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from promptreg_nb.curation.importers.losses import Loss
from promptreg_nb.formats.text import read_bytes, write_file
from promptreg_nb.suite.commands import format_command
from promptreg_nb.utils.paths import format_path


@dataclass(repr=False)
class InitResult:
    """The suite's directory, the files that were written, and those that existed and are unchanged."""

    directory: Path
    written: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What an imported config has and the suite does not.
    losses: list[Loss] = field(default_factory=list)

    def write_file(self, path: Path, content: str | bytes) -> None:
        """Write `content` to `path`, unless `path` exists."""
        if os.path.lexists(path):
            self.unchanged.append(path)
        else:
            write_file(path, content)
            self.written.append(path)

    def append_missing_lines(self, path: Path, lines: Sequence[str]) -> None:
        """Append those of `lines` that `path` does not contain, creating the file if needed."""
        content = read_bytes(path) if path.exists() else b""
        existing_lines = {line.strip() for line in content.splitlines()}
        missing_lines = [line.encode() + b"\n" for line in lines if line.encode() not in existing_lines]
        if missing_lines:
            separator = b"\n" if content and not content.endswith(b"\n") else b""
            write_file(path, b"".join([content, separator, *missing_lines]))
        (self.written if missing_lines else self.unchanged).append(path)

    def __repr__(self) -> str:
        file_lines = [
            *(f"wrote {format_path(path)}" for path in self.written),
            *(f"kept  {format_path(path)}" for path in self.unchanged),
        ]
        commands = [f"  {format_command(name, format_path(self.directory))}" for name in ("plan", "run")]
        return "\n".join([*file_lines, *self.notes, "Next:", *commands])

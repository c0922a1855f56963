"""Replaces a reference such as `file://policy.txt` in a case with the text of that file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptreg_nb.errors import InputError
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.formats.text import read_text
from promptreg_nb.utils.paths import format_path

_PREFIX = "file://"
# A user's message or a variable may be a URL such as file:///tmp/a.txt, so there only a relative path counts.
_RELATIVE_REFERENCE = re.compile(r"file://[^/\s]\S*")
_ANY_REFERENCE = re.compile(r"file://.*")


@dataclass(frozen=True)
class FileReferences:
    # The case file's directory; None for a case that is not in a file.
    directory: Path | None
    encoding: str | None = None

    def resolve_row(self, row: Row) -> Row:
        """Return `row` with each reference in its input, context and variables replaced by the file's text."""
        if not any(_PREFIX in str(value) for value in (*row.fields.values(), *row.extra_columns.values())):
            return row
        fields = dict(row.fields)
        for name in fields.keys() & {"input", "context", "vars"}:
            pattern = _ANY_REFERENCE if name == "context" else _RELATIVE_REFERENCE
            value = fields[name] if name == "input" else parse_structure(fields[name])
            if (resolved := self._resolve_value(value, pattern, f"{row.source_location}: {name}")) != value:
                fields[name] = resolved
        extra_columns = {
            name: self._resolve_value(value, _RELATIVE_REFERENCE, f"{row.source_location}: {name}")
            for name, value in row.extra_columns.items()
        }
        return Row(row.source_location, fields, extra_columns)

    def _resolve_value(self, value: Any, pattern: re.Pattern[str], location: str) -> Any:
        if isinstance(value, list):
            return [self._resolve_value(item, pattern, location) for item in value]
        if isinstance(value, dict):
            return {key: self._resolve_value(item, _RELATIVE_REFERENCE, location) for key, item in value.items()}
        if not (isinstance(value, str) and pattern.fullmatch(value.strip())):
            return value
        try:
            return self._read_file(value.strip().removeprefix(_PREFIX))
        except InputError as error:
            if is_strict():
                raise InputError(f'{location} is "{value.strip()}". {error}') from None
            return value

    def _read_file(self, name: str) -> str:
        if self.directory is None:
            raise InputError("Only a case file can refer to a file. Put the text itself here.")
        path = self.directory / name.replace("\\", "/")
        # The text is sent to a model, and a case file may come from someone else's pull request.
        if not path.resolve().is_relative_to(self.directory.resolve()):
            raise InputError(f"The file must be in {format_path(self.directory)} or below it. Move or copy it there.")
        text = read_text(path, self.encoding)
        if not text.strip():
            raise InputError(f"{format_path(path)} is empty. Fill it in, or remove the reference.")
        return text

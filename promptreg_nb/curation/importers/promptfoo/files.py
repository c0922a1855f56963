"""Reads the files that a promptfoo config refers to, with `file://` or `$ref`."""

import glob
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.promptfoo.values import to_mapping
from promptreg_nb.errors import InputError
from promptreg_nb.formats.documents import parse_document
from promptreg_nb.formats.limits import MAX_ALIAS_VALUES, MAX_NESTING
from promptreg_nb.formats.rows import CSV_SUFFIXES, JSON_SUFFIXES, WORKBOOK_SUFFIXES, YAML_SUFFIXES
from promptreg_nb.formats.scalars import quote_value
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.formats.text import read_text
from promptreg_nb.utils.paths import format_path

FILE_PREFIX = "file://"
DOCUMENT_SUFFIXES = (".json", *YAML_SUFFIXES)
UNREADABLE_FILE = "A file that can't be read, with whatever refers to it."
_DATA_SUFFIXES = {
    *(*JSON_SUFFIXES, *YAML_SUFFIXES, *CSV_SUFFIXES, *WORKBOOK_SUFFIXES),
    *(".md", ".mdx", ".markdown", ".rst", ".html", ".xml", ".sql", ".diff", ".patch", ".log"),
    *(".j2", ".jinja", ".jinja2", ".njk", ".tmpl", ".prompt"),
}


def is_file_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith((FILE_PREFIX, "package:"))


def read_document(path: Path) -> Any:
    """Parse the YAML or JSON file at `path`, accepting what promptreg's own files would be refused for."""
    with lenient_reading():
        return parse_document(read_text(path), format_path(path))


@dataclass(frozen=True)
class ConfigFiles:
    """Resolves references against `directory`. Only data files below `root` are read."""

    directory: Path
    root: Path
    # The directory of the test file being read, which is searched if `directory` has no match.
    test_directory: Path | None = None

    def find_files(self, reference: str) -> list[Path]:
        """Return the files that the path or glob `reference` matches, or raise LossError."""
        name = reference.removeprefix(FILE_PREFIX)
        if "://" in name:
            raise LossError("A remote source, which is never fetched. Save it as a file.", name.partition("?")[0])
        paths = _match_files(name, self.directory) or _match_files(name, self.test_directory or self.directory)
        if any(path.suffix.lower() not in _DATA_SUFFIXES for path in paths or [Path(name)]):
            raise LossError(
                "A reference to code, media or another file that is not text data, with whatever uses it. "
                "Imported code is never run.",
                quote_value(reference),
            )
        # Untrusted tests must not copy other local files into cases, which are sent to a model.
        if not paths or not all(path.is_relative_to(self.root) for path in paths):
            raise LossError(UNREADABLE_FILE, f"{quote_value(reference)} is not in {format_path(self.root)}")
        return paths

    def read_file(self, path: Path, *, is_parsed: bool = False) -> Any:
        """Return the text of `path`. With `is_parsed`, a YAML or JSON file is parsed and its `$ref`s are expanded."""
        try:
            if is_parsed and path.suffix.lower() in DOCUMENT_SUFFIXES:
                return ConfigFiles(path.parent, self.root).expand_refs(read_document(path))
            return read_text(path)
        except InputError as error:
            raise LossError(UNREADABLE_FILE, str(error)) from None

    def load_value(self, value: Any) -> Any:
        """Return the content of the file that `value` refers to, or `value` if it is no reference."""
        if not is_file_reference(value):
            return value
        contents = [self.read_file(path, is_parsed=True) for path in self.find_files(value)]
        if len(contents) > 1:
            return [item for content in contents for item in (content if isinstance(content, list) else [content])]
        return contents[0].strip() if isinstance(contents[0], str) else contents[0]

    def load_nested_values(self, value: Any) -> Any:
        """Return `value` with the references at any depth replaced. References in those files are not followed."""
        if isinstance(value, dict):
            return {key: self.load_nested_values(item) for key, item in value.items()}
        return list(map(self.load_nested_values, value)) if isinstance(value, list) else self.load_value(value)

    def expand_refs(self, document: Any) -> Any:
        """Return `document` with each `$ref` replaced by its target. One that can't be resolved is left as it is."""
        value_count = 0

        def expand_value(value: Any, owner: Any, ref_depth: int) -> Any:
            nonlocal value_count
            value_count += bool(ref_depth)
            if ref_depth > MAX_NESTING or value_count > MAX_ALIAS_VALUES:
                raise InputError(f"$ref is circular, or repeats more than {MAX_ALIAS_VALUES:,} values. Use fewer.")
            if isinstance(value, list):
                return [expand_value(item, owner, ref_depth) for item in value]
            if not isinstance(value, dict):
                return value
            target, target_owner = self._find_ref_target(value.get("$ref"), owner)
            fields = {key: expand_value(item, owner, ref_depth) for key, item in value.items()}
            if target is None:
                return fields
            del fields["$ref"]
            expanded = expand_value(target, target_owner, ref_depth + 1)
            return expanded | fields if isinstance(expanded, dict) else expanded

        # A JSON Schema's `$ref`s are its own, and may be recursive.
        return (
            document if to_mapping(document).keys() & {"$defs", "properties"} else expand_value(document, document, 0)
        )

    def _find_ref_target(self, reference: Any, document: Any) -> tuple[Any, Any]:
        """Return the value that `reference` points to, or None, and the document that contains it."""
        if not isinstance(reference, str) or reference == "#":
            return None, document
        name, _, pointer = reference.partition("#")
        try:
            target = document = read_document(self.find_files(name)[0]) if name else document
        except LossError, InputError:
            return None, document
        for key in filter(None, pointer.split("/")):
            children = {str(index): item for index, item in enumerate(target)} if isinstance(target, list) else target
            target = to_mapping(children).get(key)
        return target, document


def _match_files(pattern: str, directory: Path) -> list[Path]:
    names = glob.glob(pattern, root_dir=directory, recursive=True) if "\0" not in pattern else []  # noqa: PTH207
    return sorted(path for name in names if (path := (directory / name).resolve()).is_file())

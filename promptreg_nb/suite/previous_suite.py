"""Loads the suite at old's git revision, or as it was when the baseline was saved."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.errors import InputError
from promptreg_nb.formats.text import read_bytes, read_text
from promptreg_nb.suite.cases.check_source import CheckSources
from promptreg_nb.suite.cases.columns import build_case_columns
from promptreg_nb.suite.cases.expected import resolve_expected
from promptreg_nb.suite.cases.parser import load_cases
from promptreg_nb.suite.file_resolver import FileResolver
from promptreg_nb.suite.git import Revision
from promptreg_nb.suite.loader import read_definition
from promptreg_nb.suite.locator import read_suite_file
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.paths import format_path


@dataclass(frozen=True)
class PreviousSuite:
    definition: SuiteDefinition
    # Returns the previous text of a working tree path, or None if the file did not exist.
    read_file: Callable[[Path], str | None]
    # Writes the previous files to a temporary directory, and returns the suite's directory in it.
    extract_files: Callable[[], Path]
    # The error of each case file that could not be loaded, by name.
    case_file_errors: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def load_from_revision(suite: Suite, revision: Revision) -> PreviousSuite:
    """Load `suite` at `revision`. Raise InputError if its settings are invalid there."""

    @cache
    def extract_files() -> Path:
        return revision.check_out_file(suite.path).parent

    def read_file(path: Path) -> str | None:
        # A file outside the repository has no history, so its current text is the only one.
        copy = revision.find_file(path) if revision.contains_directory(path.parent) else path
        return read_text(copy, suite.encoding) if copy else None

    files = FileResolver((suite.directory,), f"git:{revision.ref}", revision)
    config, is_bare = read_suite_file(revision.require_file(suite.path))
    encoding = config.encoding or suite.encoding
    definition = read_definition(config, revision.require_file(suite.path), files, encoding)
    previous = PreviousSuite(definition, read_file, extract_files)
    case_files = []
    for name in config.cases:
        if copy := revision.contains_directory((suite.directory / name).parent) and files.find_file(name):
            case_files.append(copy)
        else:
            previous.warnings.append(
                translate_lazy(t"{name} is not in git:{revision.ref}, so cases removed from it are not detected.")
            )
    try:
        with revision.rewrite_error_paths():
            # Extracting an entire repository is slow, and only a case that references another file needs it.
            if any(b"file://" in read_bytes(file) for file in case_files):
                extract_files()
            columns = build_case_columns(config.columns, files.setting)
            cases = load_cases(
                case_files, require_ids=is_bare, encoding=encoding, columns=columns, require_mapped_columns=False
            )
    except InputError as error:
        previous.case_file_errors[", ".join(config.cases)] = str(error)
        return previous
    has_judge = bool(definition.judge or suite.judge)
    sources = CheckSources(suite.directory, definition.plugins, read_file)
    cases = resolve_expected(
        cases, config.expected, definition, [suite.variants.old.placeholder_text], sources, has_judge=has_judge
    )
    located_cases = tuple(replace(case, source_location=f'git:{revision.ref}, case "{case.case_id}"') for case in cases)
    return replace(previous, definition=replace(definition, cases=located_cases))


def load_from_baseline(suite: Suite, definition: SuiteDefinition) -> PreviousSuite:
    """Wrap the `definition` that the baseline of `suite` stores."""

    def read_file(path: Path) -> str | None:
        lines = definition.files.get(get_relative_path(path, suite.directory))
        return None if lines is None else "\n".join(lines)

    @cache
    def extract_files() -> Path:
        root = Path(tempfile.mkdtemp(prefix="promptreg-baseline-")).resolve()
        atexit.register(shutil.rmtree, root, ignore_errors=True)
        # The suite's full path is reproduced, so that "../checks.py" stays under `root`.
        directory = root.joinpath(*suite.directory.parts[1:])
        directory.mkdir(parents=True, exist_ok=True)
        for name, lines in definition.files.items():
            path = (directory / name).resolve()
            if not path.is_relative_to(root):
                raise InputError(
                    f'{format_path(suite.baseline_path)}: the file path "{name}" is not relative to the suite.'
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join(lines), encoding="utf-8")
        return directory

    located_cases = tuple(
        replace(case, source_location=f'the baseline\'s case "{case.case_id}"') for case in definition.cases
    )
    return PreviousSuite(replace(definition, cases=located_cases), read_file, extract_files)


def get_relative_path(path: Path, directory: Path) -> str:
    return Path(os.path.relpath(path, directory)).as_posix()

"""Pins a previous rule to the previous version of the Python code that it runs."""

from collections.abc import Callable, Collection, Iterator
from contextlib import chdir, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from promptreg_nb.domain.case import Check
from promptreg_nb.domain.settings import Veto
from promptreg_nb.domain.suite_definition import SuiteDefinition
from promptreg_nb.errors import InputError
from promptreg_nb.formats.text import read_text
from promptreg_nb.rules.outcome import CheckFunction
from promptreg_nb.rules.registry import CHECK_KINDS, CheckRegistry
from promptreg_nb.suite.previous_suite import PreviousSuite, get_relative_path
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.hashing import compute_version

_PREVIOUS_KIND_PREFIX = "previous_"

# A pinned value, and a hash of the current code that it no longer runs (None if the code is unchanged).
type Pinned[T] = tuple[T, str | None]


class PreviousCode:
    """Rewrites each check whose code changed, so that it differs from the current rule and runs the previous code."""

    def __init__(self, suite: Suite, previous: PreviousSuite) -> None:
        self._suite, self._previous = suite, previous
        self._file_versions: dict[tuple[Path, ...], str | None] = {}
        self._tests: dict[str, CheckFunction] = {}
        # For `Suite.restored_kinds`. Filled here, since a RuleSet may copy it.
        self.kinds: dict[str, Callable[[Any], CheckFunction]] = {
            _PREVIOUS_KIND_PREFIX + check.kind: partial(self._build_test, check.kind)
            for check in _iterate_checks(previous.definition)
            if self._get_code_version(check)
        }

    def pin_check(self, check: Check) -> Pinned[Check]:
        if code_version := self._get_code_version(check):
            return Check(_PREVIOUS_KIND_PREFIX + check.kind, check.argument), code_version
        return check, None

    def pin_veto(self, veto: Veto) -> Pinned[Veto]:
        checks = [self.pin_check(Check(*item)) for item in (veto.unless or {}).items()]
        unless = {check.kind: check.argument for check, _ in checks} or None
        code_versions = " ".join(code_version for _, code_version in checks if code_version)
        return veto.model_copy(update={"unless": unless}), code_versions or None

    def _read_current_file(self, path: Path) -> str | None:
        return read_text(path, self._suite.encoding) if path.is_file() else None

    def _get_code_version(self, check: Check) -> str | None:
        """Return a hash of the current code of `check`, or None if it has no code or the code is unchanged."""
        entry_files = _get_entry_files(check, self._suite.directory, self._previous.definition.plugins)
        if entry_files not in self._file_versions:
            texts = {path: self._read_current_file(path) for path in _find_source_files(entry_files)}
            is_changed = any(self._previous.read_file(path) != text for path, text in texts.items())
            is_unlisted = check.kind != "python" and not set(entry_files) <= set(self._suite.plugins)
            self._file_versions[entry_files] = (
                compute_version(list(texts.values())) if is_changed or is_unlisted else None
            )
        return self._file_versions[entry_files]

    def _build_test(self, kind: str, argument: Any) -> CheckFunction:
        key = repr((kind, argument))
        if key not in self._tests:
            with chdir(self._working_directory):
                self._tests[key] = self._previous_kinds.build_check(Check(kind, argument))
        return self._tests[key]

    @cached_property
    def _working_directory(self) -> Path:
        """The copy of the working directory, in which user code finds its imports."""
        directory = self._previous.extract_files()
        copy = directory / get_relative_path(Path.cwd(), self._suite.directory)
        return copy if copy.is_dir() else directory

    @cached_property
    def _previous_kinds(self) -> CheckRegistry:
        directory = self._previous.extract_files()
        return CheckRegistry(
            directory, [directory / name.replace("\\", "/") for name in self._previous.definition.plugins]
        )


def read_rule_files(suite: Suite, definition: SuiteDefinition) -> dict[str, list[str]]:
    """Return the lines of each Python file of the checks and the tool handler, for `SuiteDefinition.files`."""
    checks, handler = _iterate_checks(definition), suite.environment.tool_handler
    entry_files = {file for check in checks for file in _get_entry_files(check, suite.directory, definition.plugins)}
    return {
        get_relative_path(path, suite.directory): read_text(path, suite.encoding).split("\n")
        for path in (*_find_source_files(entry_files), *(handler.source_files if handler else ()))
        if path.is_file()
    }


def _iterate_checks(definition: SuiteDefinition) -> Iterator[Check]:
    yield from definition.checks
    yield from (Check(*item) for veto in definition.vetoes for item in (veto.unless or {}).items())
    yield from (check for case in definition.cases for check in case.checks)
    yield from (check for case in definition.cases for turn in case.turns for check in turn.checks)


def _get_entry_files(check: Check, directory: Path, plugins: tuple[str, ...]) -> tuple[Path, ...]:
    """Return the Python files that are loaded to run `check`."""
    names = (
        [str(check.argument).rpartition(":")[0]]
        if check.kind == "python"
        else []
        if check.kind in CHECK_KINDS
        else plugins
    )
    return tuple(directory / name.strip().replace("\\", "/") for name in names)


def _find_source_files(entry_files: Collection[Path]) -> list[Path]:
    """Return `entry_files` and the user's modules that they import in the working tree."""
    files = {file.resolve() for file in entry_files}
    for file in entry_files:
        # A file that only a removed rule used may be deleted or broken; its text then shows the change.
        with suppress(InputError):
            files |= CheckRegistry(file.parent, [file]).source_files
    return sorted(files)

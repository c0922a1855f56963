"""Loads promptfoo's tests: inline, from files and from scenarios, each merged with `defaultTest`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.promptfoo.files import DOCUMENT_SUFFIXES, UNREADABLE_FILE, ConfigFiles
from promptreg_nb.curation.importers.promptfoo.table_rows import convert_row
from promptreg_nb.curation.importers.promptfoo.values import to_list, to_mapping
from promptreg_nb.curation.importers.raw_rows import read_raw_rows
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import is_blank, quote_value, to_text
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.utils.paths import format_path

TEST_KEYS = ("vars", "assert", "description", "options", "metadata", "threshold")
_OPTION_KEYS = (
    *("disableVarExpansion", "disableDefaultAsserts", "disableConversationVar", "runSerially", "provider"),
    *("transform", "postprocess"),
)
_MAX_FILE_DEPTH = 5


@dataclass(frozen=True)
class PromptfooTest:
    """One test. Every key of `TEST_KEYS` that holds a list or a mapping is present in `fields`."""

    source_location: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class PromptfooLoader:
    collector: CaseCollector
    files: ConfigFiles

    def load_config_tests(self, config: dict[str, Any], source_location: str) -> list[PromptfooTest]:
        """Return the tests and scenario tests of `config`. With neither, promptfoo runs `defaultTest` once."""
        default = next(self._iter_tests(config.get("defaultTest") or {}, f"{source_location}, defaultTest"), None)
        has_tests = config.get("tests") or config.get("scenarios")
        tests = list(self._iter_tests((config.get("tests") or []) if has_tests else [{}], f"{source_location}, test"))
        for number, item in enumerate(to_list(config.get("scenarios")), 1):
            location = f"{source_location}, scenario {number}"
            with self.collector.catch_loss(location):
                for scenario in map(to_mapping, to_list(self.files.load_value(item))):
                    tests += self._expand_scenario(scenario, location)
        return [_merge_tests(default, test, is_default=True) for test in tests] if default else tests

    def load_row_tests(self, rows: Sequence[Row]) -> Iterator[PromptfooTest]:
        """Yield a test for each of `rows`, which are tests or table rows."""
        # promptfoo treats an empty cell as an empty variable.
        empty_cells = {name: "" for row in rows for name in row.extra_columns}
        for row in rows:
            is_test = row.extra_columns.keys() & {"vars", "assert"}
            fields = row.extra_columns if is_test else convert_row(empty_cells | row.extra_columns)
            with self.collector.catch_loss(row.source_location):
                yield self._build_test(fields, row.source_location)

    def _expand_scenario(self, scenario: dict[str, Any], location: str) -> list[PromptfooTest]:
        self._record_unused_keys(scenario, ("description", "config", "tests"), "A key of a scenario", location)
        tests = list(self._iter_tests(scenario.get("tests") or [{}], f"{location}, test"))
        entries = self._iter_tests(scenario.get("config") or [{}], f"{location}, config")
        return [_merge_tests(entry, test, is_default=False) for entry in entries for test in tests]

    def _iter_tests(self, items: Any, location: str, depth: int = 0) -> Iterator[PromptfooTest]:
        for number, item in enumerate(items if isinstance(items, list) else [items], 1):
            item_location = f"{location} {number}" if isinstance(items, list) else location
            with self.collector.catch_loss(item_location):
                if isinstance(item, dict) and "path" not in item:
                    yield self._build_test(item, item_location)
                elif isinstance(item, list) and depth < _MAX_FILE_DEPTH:
                    yield from self._iter_tests(item, f"{item_location}, item", depth + 1)
                elif depth < _MAX_FILE_DEPTH:
                    for path in self.files.find_files(to_text(to_mapping(item).get("path", item))):
                        yield from self._iter_file_tests(path, depth + 1)
                else:
                    raise LossError(UNREADABLE_FILE, f"test files are nested more than {_MAX_FILE_DEPTH} deep")

    def _iter_file_tests(self, path: Path, depth: int) -> Iterator[PromptfooTest]:
        loader = replace(self, files=replace(self.files, test_directory=path.parent))
        if path.suffix.lower() in DOCUMENT_SUFFIXES:
            document = self.files.read_file(path, is_parsed=True)
            yield from loader._iter_tests(document or [], f"{format_path(path)}, test", depth)
            return
        try:
            with lenient_reading():
                rows = read_raw_rows(path)
        except InputError as error:
            raise LossError(UNREADABLE_FILE, str(error)) from None
        yield from loader.load_row_tests(rows)

    def _build_test(self, raw_fields: dict[str, Any], location: str) -> PromptfooTest:
        fields = raw_fields | {key: to_mapping(parse_structure(raw_fields.get(key))) for key in ("options", "metadata")}
        fields["vars"] = self._load_variables(parse_structure(raw_fields.get("vars")))
        assertions = []
        for item in to_list(parse_structure(raw_fields.get("assert"))):
            with self.collector.catch_loss(location):
                assertions += to_list(self.files.load_value(item))
        if _is_assertion_list(fields["vars"].get("assert")):
            kind = 'Assertions under "vars", which promptfoo ignores too. Move "assert" up beside "vars".'
            self.collector.record_loss(kind, location, quote_value(fields["vars"].pop("assert")))
        self._record_unused_keys(fields, TEST_KEYS, "A key of a test", location)
        self._record_unused_keys(fields["options"], _OPTION_KEYS, "An option of a test", location)
        return PromptfooTest(location, fields | {"assert": assertions})

    def _load_variables(self, raw_value: Any) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        for item in to_list(raw_value):
            paths = self.files.find_files(item) if isinstance(item, str) else []
            for mapping in [self.files.read_file(path, is_parsed=True) for path in paths] or [item]:
                if not isinstance(mapping, dict):
                    raise LossError('A test whose "vars" is not a mapping.', quote_value(item))
                variables |= mapping
        return variables

    def _record_unused_keys(self, fields: dict[str, Any], known: Sequence[str], subject: str, location: str) -> None:
        for key, value in fields.items():
            if key not in known and not is_blank(value):
                # A provider's settings may hold an API key.
                detail = "" if key == "provider" else quote_value(value)
                kind = f'{subject} that has no equivalent: "{key}".{format_suggestion(key, known)}'
                self.collector.record_loss(kind, location, detail)


def _is_assertion_list(value: Any) -> bool:
    return any("type" in to_mapping(item) for item in to_list(value))


def _merge_tests(base: PromptfooTest, test: PromptfooTest, *, is_default: bool) -> PromptfooTest:
    """Return `test` over `base`, which is `defaultTest` or an entry of a scenario's `config`."""
    fields = base.fields | test.fields
    fields |= {key: base.fields[key] | test.fields[key] for key in ("vars", "options", "metadata")}
    if not (is_default and test.fields["options"].get("disableDefaultAsserts") is True):
        fields["assert"] = base.fields["assert"] + test.fields["assert"]
    return PromptfooTest(test.source_location, fields)

"""Imports promptfoo's tests from a config, or from a test file in CSV, JSONL or YAML."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.promptfoo.differences import Difference
from promptreg_nb.curation.importers.promptfoo.files import ConfigFiles
from promptreg_nb.curation.importers.promptfoo.loader import PromptfooLoader, PromptfooTest
from promptreg_nb.curation.importers.promptfoo.prompts import reads_conversation
from promptreg_nb.curation.importers.promptfoo.rules import convert_rules
from promptreg_nb.curation.importers.promptfoo.values import to_mapping
from promptreg_nb.curation.importers.promptfoo.variables import expand_variables
from promptreg_nb.curation.importers.tables import convert_dialogue
from promptreg_nb.curation.importers.threads import TurnRow, add_thread
from promptreg_nb.errors import InputError, format_suggestion
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import is_blank, normalize_name, to_text
from promptreg_nb.suite.cases.columns import CASE_COLUMNS
from promptreg_nb.suite.cases.messages import convert_turns, is_turn_list

_CONFIG_KEYS = {"tests", "scenarios", "defaultTest"}
_OTHER_CONFIG_KEYS = ("description", "prompts", "providers", "targets", "assertionTemplates", "$schema")
_INPUT_NAMES = "input userinput question query message usermessage prompt inquiry text body".split()  # noqa: SIM905
_HISTORY_NAME = re.compile(r"(chat|conversation|message)?history|conversation|(previous)?messages|turns")


@dataclass(frozen=True)
class ExpandedTest:
    """A test with one combination of its variables."""

    test: PromptfooTest
    variables: dict[str, Any]


def is_promptfoo(row: Row) -> bool:
    names = list(row.extra_columns)
    # promptreg's case files have `vars` too, but beside an input.
    has_only_vars = "vars" in names and not CASE_COLUMNS.get_header_fields(names)
    return has_only_vars or any(
        name in (*_CONFIG_KEYS, "assert") or name.lower().startswith("__expected") for name in names
    )


def read_promptfoo(rows: Sequence[Row], collector: CaseCollector, *, directory: Path, input_name: str | None) -> None:
    """Add a case to `collector` for each test in `rows`. File references must resolve inside `directory`."""
    files = ConfigFiles(directory.resolve(), directory.resolve())
    loader = PromptfooLoader(collector, files)
    if rows[0].extra_columns.keys() & _CONFIG_KEYS:
        collector.add_note("Only the tests were imported. For prompts and providers too, use `promptreg init --from`.")
        record_unused_config_keys(rows[0].extra_columns, collector, rows[0].source_location)
        tests = loader.load_config_tests(files.expand_refs(rows[0].extra_columns), rows[0].source_location)
    else:
        tests = list(loader.load_row_tests(rows))
    default_id = "" if reads_conversation(rows[0].extra_columns.get("prompts"), files) else None
    expanded_tests = expand_tests(tests, files, collector)
    variables = (pair for item in expanded_tests for pair in item.variables.items())
    names = list(dict.fromkeys(name for name, value in variables if not is_history(name, value)))
    if input_name and input_name not in names:
        raise InputError(f'--input: no test has the variable "{input_name}".{format_suggestion(input_name, names)}')
    input_name = input_name or select_input_name(names, expanded_tests)
    if input_name and input_name != "input":
        collector.add_note(
            f"The variable {input_name} is each case's input (--input names another). "
            f"Where your prompt has {{{{{input_name}}}}}, write {{{{input}}}}."
        )
    for thread in group_threads(expanded_tests, default_id):
        turn_rows = []
        for item in thread:
            with collector.catch_loss(location := item.test.source_location):
                record = _build_record(item, input_name, collector)
                turn_rows.append((location, record | convert_rules(item.test, item.variables, files, collector)))
        add_test_thread(turn_rows, thread, collector)


def record_unused_config_keys(
    config: dict[str, Any], collector: CaseCollector, location: str, used_keys: Sequence[str] = ()
) -> None:
    """Record each top-level key of `config` that is not read. Its value is not quoted, since `env` may hold keys."""
    known_keys = [*sorted(_CONFIG_KEYS), *_OTHER_CONFIG_KEYS, *used_keys]
    for key, value in config.items():
        if key not in known_keys and value:
            detail = f"{key}." + format_suggestion(key, known_keys)
            collector.record_loss("A setting of the config that has no equivalent.", location, detail)


def group_threads(tests: Sequence[ExpandedTest], default_id: str | None) -> list[list[ExpandedTest]]:
    """Group `tests` by `conversationId`. `default_id` is that of a test without one; if None, it stands alone."""
    threads: dict[str | int, list[ExpandedTest]] = {}
    for index, item in enumerate(tests):
        conversation_id = _get_conversation_id(item) or default_id
        is_alone = conversation_id is None or item.test.fields["options"].get("disableConversationVar")
        threads.setdefault(index if is_alone else str(conversation_id), []).append(item)
    return list(threads.values())


def add_test_thread(rows: Sequence[TurnRow], thread: Sequence[ExpandedTest], collector: CaseCollector) -> None:
    """Add one case for `rows`, the records of the tests of `thread`."""
    if len(rows) > 1:
        collector.add_note(
            "The tests of one conversation became the turns of one case, and their assertions each turn's checks. "
            "The prompt is filled for the first turn, and later turns are sent as they are."
        )
        for _, record in rows[1:]:
            variables = record["vars"].items()
            record["vars"] = {
                name: value for name, value in variables if name != "description" and value != record["input"]
            }
    add_thread(rows, collector, case_id=_get_conversation_id(thread[0]))


def _get_conversation_id(item: ExpandedTest) -> str:
    return to_text(item.test.fields["metadata"].get("conversationId"))


def expand_tests(tests: Sequence[PromptfooTest], files: ConfigFiles, collector: CaseCollector) -> list[ExpandedTest]:
    """Return each of `tests` once for each combination of its variables."""
    collector.add_note(Difference.COMPLETE.note)
    collector.add_note(Difference.WHITESPACE.note)
    expanded_tests = []
    for test in tests:
        with collector.catch_loss(test.source_location):
            expanded_tests += [ExpandedTest(test, variables) for variables in expand_variables(test, files, collector)]
    return expanded_tests


def is_history(name: str, value: Any) -> bool:
    """Return whether the variable `name` holds the earlier turns of a conversation."""
    turns = parse_structure(value)
    if not (turns and isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns)):
        return False
    return bool(_HISTORY_NAME.fullmatch(normalize_name(name))) or all(
        {"role", "content"} <= turn.keys() or turn.keys() <= {"user", "assistant"} for turn in turns
    )


def select_input_name(names: Sequence[str], tests: Sequence[ExpandedTest]) -> str:
    """Return the one of `names` that is conventional for an input, or that has the most and longest values."""
    conventional_names = [name for input_name in _INPUT_NAMES for name in names if normalize_name(name) == input_name]

    def score_variable(name: str) -> tuple[bool, int, int]:
        texts = {to_text(item.variables.get(name)) for item in tests}
        is_instruction = len(texts) == 1 and re.search("prompt|system|instruction", name) and "user" not in name
        return not (is_instruction or re.search("context|doc", name)), len(texts), sum(map(len, texts))

    return next(iter(conventional_names), None) or max(names, key=score_variable, default="")


def get_annotations(test: PromptfooTest) -> dict[str, Any]:
    """Return the metadata and description of `test`, which a case keeps as variables."""
    return to_mapping(test.fields["metadata"]) | {"description": test.fields.get("description")}


def _build_record(item: ExpandedTest, input_name: str, collector: CaseCollector) -> dict[str, Any]:
    variables = get_annotations(item.test) | item.variables
    record: dict[str, Any] = {"input": to_text(item.variables.get(input_name))}
    if input_name == "input":
        variables.pop("input", None)
    if history_name := next((name for name, value in item.variables.items() if is_history(name, value)), None):
        history = _list_history_turns(parse_structure(variables.pop(history_name)))
        if is_blank(record["input"]):
            record = convert_dialogue(history, item.test.source_location, collector)
        else:
            record["context"] = list(convert_turns(history))
        collector.add_note(f"The variable {history_name} became the earlier turns. Remove it from your prompt.")
        if "context" in variables:
            variables["context_value"] = variables.pop("context")
            collector.add_note("Beside earlier turns, the variable context is {{context_value}}.")
    if is_blank(record["input"]):
        raise LossError(f'A test that has no "{input_name or "vars"}" to be its input.')
    # `{{context}}` and `{{category}}` are filled from the case's fields.
    fields = {name: to_text(variables.pop(name, None)) for name in ("context", "category") if name != input_name}
    return fields | record | {"vars": variables}


def _list_history_turns(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return `history` as messages. An item may also be `{user: TEXT}`, `{assistant: TEXT}` or both."""
    if is_turn_list(history):
        return history
    return [{"role": role, "content": text} for turn in history for role, text in turn.items()]

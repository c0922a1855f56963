"""Imports plain tables, including nested fields, transcripts in a cell, and a row for each turn."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.fields import (
    ReadOptions,
    find_input_name,
    find_name,
    pop_path,
    rename_expected,
)
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.threads import TurnRow
from promptreg_nb.curation.importers.turn_rows import add_turn_rows, group_conversations
from promptreg_nb.errors import InputError
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import quote_value, to_text
from promptreg_nb.formats.value_paths import iter_leaf_paths
from promptreg_nb.suite.cases.columns import CASE_COLUMNS, get_conversation_field
from promptreg_nb.suite.cases.context_parser import parse_role
from promptreg_nb.suite.cases.expected import is_expected_column
from promptreg_nb.suite.cases.messages import convert_turns, find_turns, is_turn_list

type Record = dict[str, Any]

_HISTORY_NAMES = ("历史对话", "对话历史", "歷史對話", "历史消息", "history", "chathistory", "conversationhistory")
_ANSWER_NAMES = ("answer", "truth", "groundtruth", "reference", "referenceanswer", "label", "correctlabel", "答案")
_SPEAKER_LINE = re.compile(r"\s*(\w{1,12})\s*[:：]\s*(.*)")


def read_table(rows: Sequence[Row], collector: CaseCollector, options: ReadOptions) -> None:
    """Add a case to `collector` for each row, or for each conversation, or with `options.turns`, for its turns."""
    records = [(row.source_location, dict(row.extra_columns)) for row in rows]
    if not options.input_name and not any(_has_input(record) for _, record in records):
        raise InputError(
            f'{rows[0].source_location}: no column "input" among {quote_value(list(iter_leaf_paths(records[0][1])))}. '
            "Name the user's message with --input COLUMN."
        )
    has_conversation = False
    for conversation in group_conversations(records):
        turn_rows: list[TurnRow] = []
        for location, record in conversation:
            with collector.catch_loss(location):
                turn_rows += [(location, item) for item in _convert_row(record, location, collector, options)]
        if len(turn_rows) > 1:
            has_conversation = True
            add_turn_rows(turn_rows, collector, options)
        else:
            for location, record in turn_rows:
                has_conversation |= isinstance(parse_structure(record.get("turns")), list)
                collector.add_record(record, location)
    if options.turns and not has_conversation:
        raise InputError("--turns has no effect on a table that has no conversation id and no list of turns. Drop it.")


def convert_dialogue(raw_turns: Sequence[Any], location: str, collector: CaseCollector) -> Record:
    """Return the `input` and `context` of a test whose messages are `raw_turns`."""
    turns = list(convert_turns(raw_turns))
    index = max((index for index, turn in enumerate(turns) if turn["role"] == "user"), default=None)
    if index is None:
        raise LossError("A conversation with no user turn.")
    if index < len(turns) - 1:
        collector.record_loss("Turns after the last user turn. A case ends with the user's message.", location)
    return {"input": turns[index]["content"], "context": turns[:index]}


def suggest_expected_option(record: Record, collector: CaseCollector, prefix: str = "") -> None:
    """Add a note if `record` has no expected answer, but has a variable that may be one."""
    if name := not any(map(is_expected_column, record)) and find_name(record, _ANSWER_NAMES):
        collector.add_note(f'"{name}" is a variable. If it is the expected answer, add --expected {prefix}{name}.')


def _has_input(record: Record) -> bool:
    return bool(find_input_name(record) or find_turns(record) or _has_user_field(record))


def _has_user_field(record: Record) -> bool:
    return any(get_conversation_field(name) in ("turns", "simulated_user") for name in record)


def _convert_row(row: Record, location: str, collector: CaseCollector, options: ReadOptions) -> Iterator[Record]:
    record = dict(row)
    rename_expected(record, options)
    suggest_expected_option(record, collector)
    if name := options.input_name or find_input_name(record):
        value = pop_path(record, name)
        if CASE_COLUMNS.get_field(name) != "input" and not options.input_name:
            collector.add_note(f'"{name}" is each case\'s input. --input names another column.')
    else:
        name, value = find_turns(record) or ("turns", parse_structure(record.get("turns")))
        if name != "turns" or is_turn_list(value) or _is_split_by_turn(value, record, options):
            record.pop(name, None)
        else:
            name = ""
    if history_name := "context" not in record and find_name(record, _HISTORY_NAMES):
        record["context"] = parse_history(record.pop(history_name))
    elif isinstance(record.get("context"), str):
        collector.add_note("context is sent to the model. If it is the ground truth, add --format deepeval.")
    if is_turn_list(turns_value := parse_structure(value)):
        dialogue = convert_dialogue(turns_value, location, collector)
        if dialogue["context"] and record.get("context"):
            collector.record_loss("A context beside a list of messages, which has its own earlier turns.", location)
        yield record | {key: value for key, value in dialogue.items() if value}
    elif name == "turns" and isinstance(value, list):
        yield from _split_user_turns(record, value, options)
    elif name:
        yield record | {"input": value}
    else:
        # A case file reads the row's `turns` or `simulated_user` as it is.
        yield {"case_id" if key == "question_id" else key: item for key, item in record.items()}


def _is_split_by_turn(turns: Any, record: Record, options: ReadOptions) -> bool:
    """Return whether `turns` is a list of texts that `--turns`, or an expected answer for each, applies to."""
    if not (isinstance(turns, list) and all(isinstance(turn, str) for turn in turns) and turns):
        return False
    answers = parse_structure(record.get(next(filter(is_expected_column, record), "")))
    return options.turns not in (None, "whole") or (isinstance(answers, list) and len(answers) == len(turns))


def _split_user_turns(record: Record, texts: list[Any], options: ReadOptions) -> Iterator[Record]:
    """Yield a record for each of `texts`, the user's turns as MT-Bench lists them."""
    base_id = record.pop(find_name(record, ("caseid", "id", "questionid")), None)
    answers = parse_structure(record.pop(next(filter(is_expected_column, record), ""), None))
    if not (isinstance(answers, list) and len(answers) == len(texts)):
        answers = [*[None] * (len(texts) - 1), answers]
    for number, (text, answer) in enumerate(zip(texts, answers, strict=False), 1):
        case_id = base_id if base_id is None or options.turns in (None, "whole") else f"{base_id}-{number}"
        yield record | {"case_id": case_id, "input": text, "expected": answer}


def parse_history(raw_value: Any) -> Any:
    """Return the turns in a message list, in pairs of user and assistant texts, or in lines such as `User: Hi`."""
    value = parse_structure(raw_value)
    if is_turn_list(value):
        return list(convert_turns(value))
    if isinstance(value, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in value):
        roles = ("user", "assistant")
        return [{"role": role, "content": text} for pair in value for role, text in zip(roles, pair, strict=True)]
    turns: list[tuple[str, list[str]]] = []
    for line in to_text(value).strip().splitlines():
        if (match := _SPEAKER_LINE.fullmatch(line)) and (role := parse_role(match[1])):
            turns.append((role, [match[2]]))
        elif turns:
            turns[-1][1].append(line)
        else:
            return value
    return [{"role": role, "content": "\n".join(lines)} for role, lines in turns]

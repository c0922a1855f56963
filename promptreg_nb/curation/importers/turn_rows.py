"""Imports the conversations of a table that has a row for each turn."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.fields import ReadOptions, find_conversation_id, find_name
from promptreg_nb.curation.importers.threads import TurnRow, add_thread
from promptreg_nb.formats.scalars import is_blank, to_text
from promptreg_nb.suite.cases.messages import Turn, is_turn_list

_TURN_NUMBER_NAMES = ("轮次", "轮数", "輪次", "turn", "turnid", "turnnumber", "turnindex", "round")
_REPLY_NAMES = ("response", "reply", "assistant", "回复", "实际回复", "客服回复", "模型回复")
_ID_SUFFIXES = ("id", "编号")


def group_conversations(records: list[TurnRow]) -> Iterator[list[TurnRow]]:
    """Yield the rows of each conversation in turn order. A row with no conversation id is a group of one."""
    groups: dict[str | int, list[TurnRow]] = {}
    previous_key: str | int = -1
    for index, (location, record) in enumerate(records):
        key: str | int = to_text(record.get(find_conversation_id(record, _ID_SUFFIXES))).strip() or index
        # Sheets often have the id only in a conversation's first row.
        if key == index and isinstance(previous_key, str) and _get_turn_number(record) > 1:
            key = previous_key
        groups.setdefault(key, []).append((location, record))
        previous_key = key
    for group in groups.values():
        yield sorted(group, key=lambda item: _get_turn_number(item[1]))


def _get_turn_number(record: dict[str, Any]) -> int:
    match = re.search(r"\d{1,9}", to_text(record.get(find_name(record, _TURN_NUMBER_NAMES))))
    return int(match[0]) if match else 0


def _add_history(record: dict[str, Any], history: list[Turn]) -> bool:
    """Make `history` the context of `record`, unless it has one, and then append the record's turn to `history`.

    Return whether that context lacks the reply to its last turn.
    """
    lacks_reply = False
    if history and not record.get("context"):
        record["context"] = list(history)
        lacks_reply = history[-1]["role"] == "user"
    history.append({"role": "user", "content": record.get("input")})
    if not is_blank(reply := record.pop(find_name(record, _REPLY_NAMES), None)):
        history.append({"role": "assistant", "content": reply})
    return lacks_reply


def add_turn_rows(rows: Sequence[TurnRow], collector: CaseCollector, options: ReadOptions) -> None:
    """Add the turns in `rows` as one case, or as the cases that `options.turns` selects."""
    first = rows[0][1]
    # Rows that each state their history are separate tests.
    has_histories = any(is_turn_list(row.get("context")) and row["context"] != first.get("context") for _, row in rows)
    selection = options.turns or ("all" if has_histories else "whole")
    if selection == "whole":
        case_id = to_text(first.get(find_conversation_id(first, _ID_SUFFIXES)))
        add_thread([(at, _drop_turn_columns(row)) for at, row in rows], collector, case_id=case_id, match=options.match)
        return
    history: list[Turn] = []
    for index, (location, record) in enumerate(rows):
        lacks_reply = _add_history(record, history)
        if selection != "all" and index != (0 if selection == "first" else len(rows) - 1):
            collector.record_loss(f"A turn that --turns {selection} leaves out.", location)
            continue
        if lacks_reply:
            kind = "The replies between a conversation's turns. A later turn has only the user's turns as context."
            collector.record_loss(kind, location)
        collector.add_record(record, location)


def _drop_turn_columns(record: dict[str, Any]) -> dict[str, Any]:
    """Return `record` without its conversation id, its turn number and its logged reply."""
    names = [find_name(record, _TURN_NUMBER_NAMES), find_name(record, _REPLY_NAMES)]
    names.append(find_conversation_id(record, _ID_SUFFIXES))
    return {name: value for name, value in record.items() if name not in names}

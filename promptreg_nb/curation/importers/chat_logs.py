"""Imports logged conversations, whole or as a case for each user turn."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.fields import ReadOptions, find_conversation_id, pop_expected
from promptreg_nb.curation.importers.logged_turns import build_turn_record, build_whole_record
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.scalars import quote_value, to_text
from promptreg_nb.suite.cases.messages import Turn, convert_turns, find_turns

_TOOLS_NOTE = 'The logged requests offer tools. Put their definitions under "tools" in suite.yaml.'


@dataclass(frozen=True, slots=True)
class Conversation:
    source_location: str
    # The messages in their original format, including any logged reply.
    raw_turns: list[Any]
    # Other case fields, such as `category`.
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Dialogue:
    conversation: Conversation
    # In OpenAI's format, without system messages.
    turns: list[Turn]
    # True if it becomes one case with `turns`.
    is_whole: bool


def is_chat_log(row: Row) -> bool:
    return find_turns(row.extra_columns) is not None or _is_turn(row.extra_columns)


def read_chat_logs(rows: Sequence[Row], collector: CaseCollector, options: ReadOptions) -> None:
    """Add the cases of each conversation in `rows` to `collector`."""
    add_conversations(_iterate_conversations(rows, collector, options), collector, options)


def add_conversations(conversations: Iterable[Conversation], collector: CaseCollector, options: ReadOptions) -> None:
    """Add the cases that `options.turns` selects from each of `conversations`. The logged replies' text is omitted."""
    imported_keys: set[int] = set()
    keys_by_conversation: list[tuple[str, list[int]]] = []
    for conversation, dialogue in _drop_continued(_iterate_dialogues(conversations, collector, options), collector):
        location, selection = conversation.source_location, _get_selection(conversation, options)
        if selection == "whole":
            collector.add_record(conversation.fields | build_whole_record(dialogue, location, collector), location)
            continue
        keys_by_index = _hash_user_turns(dialogue)
        indexes = list(keys_by_index)
        for index in {"all": indexes, "first": indexes[:1], "last": indexes[-1:]}[selection]:
            fields = dict(conversation.fields)
            if index != indexes[-1] and fields.pop("expected", None) and selection == "first":
                collector.record_loss("The expected answer of a later turn.", location)
            collector.add_record(fields | build_turn_record(dialogue, index, location, collector), location)
            imported_keys.add(keys_by_index[index])
        if options.turns:
            keys_by_conversation.append((location, list(keys_by_index.values())))
    # Request logs repeat the earlier turns, so a turn that one row omits may be another row's case.
    for location, keys in keys_by_conversation:
        if omitted_count := sum(key not in imported_keys for key in keys):
            kind = "User turns whose replies no case tests. --turns whole or --turns all tests each."
            collector.record_loss(kind, location, f"{omitted_count} of {len(keys)}")


def _get_selection(conversation: Conversation, options: ReadOptions) -> str:
    # An expected answer was written for the logged history, so by default that history is kept.
    return options.turns or ("last" if "expected" in conversation.fields else "whole")


def _iterate_dialogues(
    conversations: Iterable[Conversation], collector: CaseCollector, options: ReadOptions
) -> Iterator[_Dialogue]:
    """Yield each of `conversations` that has a user turn, with its turns other than system messages."""
    first_system_text = None
    for conversation in conversations:
        location = conversation.source_location
        with collector.catch_loss(location):
            turns = _convert_conversation(conversation, collector, options)
            if system_text := "\n".join(to_text(turn["content"]) for turn in turns if turn["role"] == "system"):
                first_system_text = first_system_text or system_text
                collector.add_note("System messages were left out: the prompt under test replaces them.")
                if system_text != first_system_text:
                    collector.record_loss("A system message that differs from the file's first one.", location)
            if not any(turn["role"] == "user" for turn in turns):
                raise LossError("A conversation with no user turn.")
            is_whole = _get_selection(conversation, options) == "whole"
            yield _Dialogue(conversation, [turn for turn in turns if turn["role"] != "system"], is_whole)


def _convert_conversation(conversation: Conversation, collector: CaseCollector, options: ReadOptions) -> list[Turn]:
    """Return the turns of `conversation`. Those before an invalid turn are kept, unless only the last is tested."""
    turns: list[Turn] = []
    try:
        for turn in convert_turns(conversation.raw_turns):
            turns.append(turn)
    except LossError as error:
        has_user_turn = any(turn["role"] == "user" for turn in turns)
        if options.turns == "last" or conversation.fields.get("expected") or not has_user_turn:
            raise
        collector.record_loss(error.kind, conversation.source_location, error.detail)
    return turns


def _drop_continued(
    dialogues: Iterable[_Dialogue], collector: CaseCollector
) -> Iterator[tuple[Conversation, list[Turn]]]:
    """Yield `dialogues`, except those that another one continues. A log of requests repeats a conversation so far.

    A whole conversation is continued by more user turns or tool results, and a single turn only by tool results.
    """
    continued_keys: set[int] = set()
    keyed_dialogues = []
    for dialogue in dialogues:
        key = hash((dialogue.is_whole, to_text(dialogue.conversation.fields)))
        last_user_index = max(index for index, turn in enumerate(dialogue.turns) if turn["role"] == "user")
        for index, turn in enumerate(dialogue.turns):
            if turn["role"] != "assistant" and (dialogue.is_whole or index > last_user_index):
                continued_keys.add(key)
            if turn["role"] != "assistant":
                key = hash((key, turn["role"], turn["content"]))
        keyed_dialogues.append((key, dialogue))
    kept = [dialogue for key, dialogue in keyed_dialogues if key not in continued_keys]
    if merged_count := len(keyed_dialogues) - len(kept):
        collector.add_note(f"Requests that were merged into a longer one that continues them: {merged_count:,}.")
    return ((dialogue.conversation, dialogue.turns) for dialogue in kept)


def _hash_user_turns(dialogue: Sequence[Turn]) -> dict[int, int]:
    """Return, by the index of each user turn, a hash of the user turns up to it."""
    keys, key = {}, 0
    for index, turn in enumerate(dialogue):
        if turn["role"] == "user":
            keys[index] = key = hash((key, turn["content"]))
    return keys


def _iterate_conversations(
    rows: Sequence[Row], collector: CaseCollector, options: ReadOptions
) -> Iterator[Conversation]:
    """Yield the conversations in `rows`. Rows that are single turns are grouped by conversation id."""
    threads: dict[str, Conversation] = {}
    for row in rows:
        location, record = row.source_location, dict(row.extra_columns)
        if _is_turn(record):
            thread = threads.setdefault(to_text(record.get(find_conversation_id(record))), Conversation(location, []))
            thread.raw_turns.append({name.lower(): value for name, value in record.items()})
        elif found := find_turns(record):
            expected = pop_expected(record, options)
            del record[found[0]]
            record = {name.lower(): value for name, value in record.items()}
            if record.pop("tools", None) or record.pop("functions", None):
                collector.add_note(_TOOLS_NOTE)
            fields = {"category": record.pop("category", None), **expected}
            yield Conversation(location, [*found[1], *_pop_logged_reply(record)], fields)
            if record:
                collector.record_loss("Fields beside the messages.", location, quote_value(list(record)))
        else:
            kind = "A row with no list of messages. For a table, add --format table --input COLUMN."
            collector.record_loss(kind, location, quote_value(list(record)))
    yield from threads.values()


def _pop_logged_reply(record: dict[str, Any]) -> list[Any]:
    """Remove a response that is logged beside the request from `record`, and return its turns."""
    name = next((name for name in ("response", "output") if name in record), None)
    return list_reply_turns(record.pop(name)) if name else []


def list_reply_turns(output: Any) -> list[Any]:
    """Return the tool calls and results in a logged `output`: a completion, a message or a list of messages."""
    if isinstance(output, dict) and isinstance(choices := output.get("choices"), list) and choices:
        output = choices[0].get("message") if isinstance(choices[0], dict) else None
    elif isinstance(output, dict) and isinstance(output.get("output"), list):
        output = output["output"]
    items = output if isinstance(output, list) else [output]
    try:
        turns = list(convert_turns([{"role": "assistant"} | item for item in items if isinstance(item, dict)]))
    except LossError:
        # Only the calls are used, so a reply with an image does not invalidate the request.
        return []
    # An agent's output may repeat its input.
    start = max((index for index, turn in enumerate(turns) if turn["role"] == "user"), default=0)
    return [turn for turn in turns[start:] if "tool_calls" in turn or turn["role"] == "tool"]


def _is_turn(record: dict[str, Any]) -> bool:
    return {"role", "content"} <= {name.lower() for name in record}

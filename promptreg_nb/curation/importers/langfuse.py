"""Imports Langfuse's traces, observations and dataset items, as its UI, API or blob storage exports them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from promptreg_nb.curation.importers.chat_logs import Conversation, add_conversations, list_reply_turns
from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.fields import ReadOptions, find_input_name, pop_expected, pop_path
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import is_blank, normalize_name, quote_value, to_text
from promptreg_nb.suite.cases.messages import find_turns, get_role, is_turn_list

# A trace, an observation or a dataset item. Keys are normalized: the API has `traceId`, and blob storage `trace_id`.
type _Item = dict[str, Any]

# An export has one of these sets of fields.
_IDENTIFYING_FIELDS = (
    {"traceid", "type", "starttime"},
    {"id", "timestamp", "projectid"},
    {"id", "timestamp", "bookmarked"},
    {"id", "timestamp", "htmlpath"},
    {"id", "timestamp", "observations"},
    {"trace", "observations"},
    {"id", "input", "datasetid"},
    {"id", "input", "sourcetraceid"},
)


def is_langfuse(row: Row) -> bool:
    page = row.extra_columns.get("data")
    columns = page[0] if isinstance(page, list) and page and isinstance(page[0], dict) else row.fields
    names = set(map(normalize_name, columns))
    return any(fields <= names for fields in _IDENTIFYING_FIELDS)


def read_langfuse(rows: Sequence[Row], collector: CaseCollector, options: ReadOptions) -> None:
    """Add the cases of each generation in `rows`. A trace with no generation gives the case of its own input."""
    add_conversations(_iterate_conversations(rows, collector, options), collector, options)


def _iterate_conversations(
    rows: Sequence[Row], collector: CaseCollector, options: ReadOptions
) -> Iterator[Conversation]:
    traces: dict[str, list[tuple[str, _Item]]] = {}
    for row in rows:
        for item in _iterate_items(row.extra_columns):
            is_row = item.get("id") == row.extra_columns.get("id")
            location = row.source_location + ("" if is_row else f", id {to_text(item.get('id'))}")
            traces.setdefault(to_text(item.get("traceid") or item.get("id")) or location, []).append((location, item))
    other_count = 0
    for items in traces.values():
        for location, item in items:
            if parse_structure(item.get("scores")):
                collector.record_loss("Scores, which rate the logged reply and not a new one.", location)
        selected = _select_items(items, options)
        other_count += len(items) - len(selected)
        for location, item in selected:
            with collector.catch_loss(location):
                yield _convert_item(item, location, options)
    if other_count:
        collector.add_note(f"Other records of the same traces, which were ignored: {other_count:,}.")


def _iterate_items(node: Any) -> Iterator[_Item]:
    """Yield `node` and the traces and observations that it contains."""
    if isinstance(node, list):
        for child in node:
            yield from _iterate_items(child)
    elif isinstance(node, dict):
        item = {normalize_name(name): value for name, value in node.items()}
        children = [item.pop(name, None) for name in ("data", "trace", "observations")]
        if "id" in item or "input" in item:
            yield item
        yield from _iterate_items(children)


def _select_items(items: list[tuple[str, _Item]], options: ReadOptions) -> list[tuple[str, _Item]]:
    """Return the generations among the `items` of one trace. With none, or with `--input`, return its root."""
    with_input = [pair for pair in items if not is_blank(pair[1].get("input"))]
    generations = [pair for pair in with_input if to_text(pair[1].get("type")).upper() == "GENERATION"]
    if generations and not options.input_name:
        return sorted(generations, key=lambda pair: to_text(pair[1].get("starttime")))
    return [min(with_input or items, key=lambda pair: (bool(pair[1].get("parentobservationid")), "type" in pair[1]))]


def _convert_item(item: _Item, location: str, options: ReadOptions) -> Conversation:
    if item.get("status") == "ARCHIVED":
        raise LossError("An archived dataset item.")
    record = item | {name: _decode_json(item.get(name)) for name in ("input", "output", "expectedoutput")}
    fields = pop_expected(record, options)
    value = pop_path(record, options.input_name or "input")
    if isinstance(value, dict):
        if found := find_turns(value):
            value = found[1]
        elif get_role(value):
            value = [value]
        else:
            value, fields["vars"] = _split_arguments(value)
    if is_blank(value):
        raise LossError("A trace with no input. Export it with its input and output fields.")
    if is_turn_list(value):
        # The LangChain integration appends each tool's definition to the messages.
        turns = [turn for turn in value if not _is_tool_definition(turn)]
    else:
        is_text_list = isinstance(value, list) and all(isinstance(part, str) for part in value)
        turns = [{"role": "user", "content": value if is_text_list else to_text(value)}]
    return Conversation(location, [*turns, *list_reply_turns(record.get("output"))], fields)


def _split_arguments(value: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the user's message in `value`, and the other arguments. `@observe` records `args` and `kwargs`."""
    arguments = dict(value)
    if isinstance(value.get("args"), list) and isinstance(value.get("kwargs"), dict):
        arguments = {f"arg{index}": item for index, item in enumerate(value["args"])} | value["kwargs"]
    name = find_input_name(arguments) or (next(iter(arguments)) if len(arguments) == 1 or "arg0" in arguments else "")
    if not name:
        kind = "An input with no message. Name its field, as in --input input.question."
        raise LossError(kind, quote_value(list(value)))
    return arguments.pop(name), arguments


def _is_tool_definition(turn: Any) -> bool:
    content = turn.get("content") if get_role(turn) == "tool" else None
    return isinstance(content, dict) and content.get("type") == "function" and "tool_call_id" not in turn


def _decode_json(value: Any) -> Any:
    """Parse `value`, which exports serialize to a JSON string once or twice."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            value = json.loads(value)
    return parse_structure(value)

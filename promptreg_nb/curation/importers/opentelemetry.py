"""Imports the model calls in OpenTelemetry GenAI spans and events, from OTLP JSON, the console exporter or Jaeger."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from promptreg_nb.curation.importers.chat_logs import Conversation, add_conversations, list_reply_turns
from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.fields import ReadOptions
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import is_blank, normalize_name, to_text
from promptreg_nb.suite.cases.messages import is_turn_list

# Normalized, since protobuf's JSON has both `resourceSpans` and `resource_spans`.
_CONTAINER_KEYS = {"resourcespans", "scopespans", "spans", "resourcelogs", "scopelogs", "logrecords", "batches"}
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_INDEXED_ATTRIBUTE = re.compile(r"gen_ai\.(prompt|completion)\.(\d{1,9})\.(?:tool_calls\.(\d{1,9})\.)?(\w+)")
_CHAT_OPERATIONS = ("chat", "text_completion", "generate_content")


@dataclass(slots=True)
class _Span:
    source_location: str
    attributes: dict[str, Any] = field(default_factory=dict)
    # From the events that convention versions before 1.37 have for each message.
    input_turns: list[Any] = field(default_factory=list)
    output_turns: list[Any] = field(default_factory=list)


def is_opentelemetry(row: Row) -> bool:
    columns = row.extra_columns
    names = set(map(normalize_name, columns))
    has_container = any(
        normalize_name(name) in _CONTAINER_KEYS and isinstance(value, list) and any(map(_has_telemetry_keys, value))
        for name, value in columns.items()
    )
    return has_container or ("attributes" in names and not names.isdisjoint(("context", "spanid")))


def read_opentelemetry(rows: Sequence[Row], collector: CaseCollector, options: ReadOptions) -> None:
    """Add the cases of each model call in `rows` to `collector`."""
    add_conversations(_iterate_conversations(rows, collector), collector, options)


def _has_telemetry_keys(item: Any) -> bool:
    return isinstance(item, dict) and not {*_CONTAINER_KEYS, "attributes", "spanid", "body"}.isdisjoint(
        map(normalize_name, item)
    )


def _iterate_conversations(rows: Sequence[Row], collector: CaseCollector) -> Iterator[Conversation]:
    other_count = 0
    for span in _collect_spans(rows):
        attributes = span.attributes
        if turns := _get_turns(attributes, "input", "prompt") or span.input_turns:
            if instructions := parse_structure(attributes.get("gen_ai.system_instructions")):
                turns = [{"role": "system", "content": instructions}, *turns]
            output = _get_turns(attributes, "output", "completion") or span.output_turns
            yield Conversation(span.source_location, [*turns, *list_reply_turns(output)])
        elif attributes.get("gen_ai.operation.name") in _CHAT_OPERATIONS:
            kind = "A model call with no recorded messages. Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
            collector.record_loss(kind, span.source_location)
        else:
            other_count += 1
    if other_count:
        collector.add_note(f"Spans that are not model calls, and were ignored: {other_count:,}.")


def _collect_spans(rows: Sequence[Row]) -> list[_Span]:
    """Return the spans in `rows`, each merged with its events and with the log records that have its id."""
    spans: dict[tuple[str, str], _Span] = {}
    first_rows: dict[int, Row] = {}
    for row in rows:
        for number, raw_item in enumerate(_iterate_items(row.extra_columns), 1):
            # Overlapping exports repeat records, whose messages must not be appended twice.
            if first_rows.setdefault(hash(repr(raw_item)), row) is not row:
                continue
            item = {normalize_name(name): value for name, value in raw_item.items()}
            context = _decode_attributes(item.get("context"))
            span_id = to_text(item.get("spanid") or context.get("span_id"))
            location = f"{row.source_location}, span {span_id or number}"
            key = (to_text(item.get("traceid") or context.get("trace_id")), span_id or location)
            span = spans.setdefault(key, _Span(location))
            events = item.get("events")
            for event in (item, *(events if isinstance(events, list) else ())):
                if isinstance(event, dict):
                    _merge_event(span, event)
    return list(spans.values())


def _iterate_items(node: Any) -> Iterator[dict[str, Any]]:
    """Yield the spans and log records in `node`."""
    if not isinstance(node, dict):
        return
    containers = [value for name, value in node.items() if normalize_name(name) in _CONTAINER_KEYS]
    if not containers:
        yield node
    for container in containers:
        for child in container if isinstance(container, list) else ():
            yield from _iterate_items(child)


def _merge_event(span: _Span, event: dict[str, Any]) -> None:
    attributes = _decode_attributes(event.get("attributes") or event.get("tags"))
    name = to_text(event.get("eventname") or attributes.get("event.name") or event.get("name"))
    match = _MESSAGE_EVENT.fullmatch(name)
    if not match and name != "gen_ai.choice":
        span.attributes |= attributes
        return
    body = parse_structure(_decode_value(event.get("body")) or attributes.get("gen_ai.event.content") or attributes)
    body = body if isinstance(body, dict) else {"content": body}
    if not match:
        span.output_turns.append(parse_structure(body.get("message")))
    elif body.get("content") or body.get("tool_calls"):
        span.input_turns.append({"role": match[1], "tool_call_id": body.get("id")} | body)
    else:
        span.attributes.setdefault("gen_ai.operation.name", "chat")


def _get_turns(attributes: dict[str, Any], direction: str, legacy_name: str) -> list[Any]:
    """Return the messages in `gen_ai.DIRECTION.messages`, `gen_ai.LEGACY_NAME` or `gen_ai.LEGACY_NAME.N.FIELD`."""
    raw_value = attributes.get(f"gen_ai.{direction}.messages") or attributes.get(f"gen_ai.{legacy_name}")
    if not is_blank(raw_value):
        value = parse_structure(raw_value)
        value = value.get("messages", [value]) if isinstance(value, dict) else value
        if is_turn_list(value):
            return list(value)
        # A list that does not parse was truncated by the attribute length limit, and is reported as an invalid turn.
        is_text = isinstance(value, str) and not re.match(r"\s*\[\s*\{", value)
        return [{"role": "user", "content": value} if is_text else raw_value]
    turns: dict[int, dict[str, Any]] = {}
    calls: dict[int, dict[int, dict[str, Any]]] = {}
    for name, value in attributes.items():
        if (match := _INDEXED_ATTRIBUTE.fullmatch(name)) and match[1] == legacy_name:
            target = turns.setdefault(int(match[2]), {"role": "user" if direction == "input" else "assistant"})
            if match[3]:
                target = calls.setdefault(int(match[2]), {}).setdefault(int(match[3]), {})
            target[match[4]] = _parse_content(value) if match[4] == "content" else value
    for index, calls_by_index in calls.items():
        turns[index]["tool_calls"] = [calls_by_index[number] for number in sorted(calls_by_index)]
    return [turns[index] for index in sorted(turns)]


def _parse_content(value: Any) -> Any:
    """Parse `value` if it is the JSON of a list of parts. A user's message may be any other JSON."""
    parts = parse_structure(value)
    is_part_list = isinstance(parts, list) and all(isinstance(part, dict) and "type" in part for part in parts)
    return parts if is_part_list and parts else value


def _decode_attributes(raw_value: Any) -> dict[str, Any]:
    """Return a mapping, or OTLP's list of keys and values, as a mapping."""
    value = parse_structure(raw_value)
    if isinstance(value, list):
        pairs = (item for item in value if isinstance(item, dict))
        return {to_text(item.get("key")): _decode_value(item.get("value")) for item in pairs}
    return value if isinstance(value, dict) else {}


def _decode_value(value: Any) -> Any:
    """Return OTLP's `AnyValue` as plain JSON. Any other `value` is returned unchanged."""
    if not isinstance(value, dict) or len(value) != 1:
        return value
    [(name, content)] = value.items()
    match normalize_name(name), content:
        case "arrayvalue", dict():
            return [_decode_value(item) for item in content.get("values") or ()]
        case "kvlistvalue", dict():
            return _decode_attributes(content.get("values"))
        case "intvalue", str() if re.fullmatch(r"-?[0-9]{1,19}", content):
            return int(content)
        case (("stringvalue" | "intvalue" | "doublevalue" | "boolvalue" | "bytesvalue"), _):
            return content
    return value

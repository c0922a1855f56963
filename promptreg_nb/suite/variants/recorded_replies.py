"""Parses a file of replies that were recorded outside promptreg."""

from collections.abc import Mapping, Sequence
from typing import Any

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.finish_reasons import normalize_finish_reason
from promptreg_nb.domain.sample import Sample, ToolCall
from promptreg_nb.domain.tool_calls import parse_tool_call
from promptreg_nb.errors import InputError
from promptreg_nb.formats.column_mapping import MappedColumns
from promptreg_nb.formats.columns import ColumnSchema, Row
from promptreg_nb.formats.limits import MAX_REPLY_CHARS
from promptreg_nb.formats.lists import parse_list, parse_structure
from promptreg_nb.formats.measurements import parse_measurement
from promptreg_nb.formats.passages import parse_passages
from promptreg_nb.formats.rows import RowSource, format_source_name, read_rows
from promptreg_nb.formats.scalars import is_blank, normalize_name, quote_value, to_text
from promptreg_nb.formats.strictness import is_strict
from promptreg_nb.suite.cases.columns import CASE_ID_ALIASES
from promptreg_nb.suite.cases.parser import parse_name
from promptreg_nb.suite.variants.recorded_transcripts import add_transcript
from promptreg_nb.suite.variants.variant import RecordedReplies


class _ReplyColumns(ColumnSchema):
    def assign_fields(self, names: Sequence[str], source_location: str) -> list[str | None]:
        """Prefer a column such as `retrieval_context` to `context`, which DeepEval uses for the ideal passages."""
        if any(self.get_field(name) == "context" and normalize_name(name).startswith("retriev") for name in names):
            names = ["" if normalize_name(name) == "context" else name for name in names]
        return super().assign_fields(names, source_location)


REPLY_COLUMNS = _ReplyColumns(
    {
        "case_id": CASE_ID_ALIASES,
        "reply": ("回复", "回答", "输出", "模型回复", "回覆", "response", "output", "answer", "actual_output"),
        "tool_calls": ("工具调用", "tool_call"),
        "messages": (),
        "final_state": (),
        "finish_reason": ("stop_reason",),
        "model": ("模型",),
        "error": (),
        "context": ("contexts", "retrieved_context", "retrieved_contexts", "retrieval_context", "检索内容", "检索结果"),
        # A heading of just "latency" is not an alias, since it has no unit.
        "latency_s": ("latency_seconds",),
        "latency_ms": (),
        "cost": ("cost_usd",),
    },
    required_fields=["reply", "tool_calls", "messages"],
    missing_header_fix='Rename one, or write "columns: {reply: NAME}" beside "replies".',
)
_INPUT_COLUMNS = {"input", "question", "query", "输入", "问题"}
# What exporters write in the `error` column of a call that succeeded.
_NO_ERROR_VALUES = {"", "false", "no", "0", "0.0", "none", "null", "nan", "n/a", "-", "ok", "[]", "{}", "否", "无"}


def load_replies(source: RowSource, encoding: str | None = None) -> dict[str, list[Sample]]:
    """Return the samples in `source` by case id. Several rows for a case are its repeats."""
    return parse_replies(read_rows(source, REPLY_COLUMNS, encoding))


def read_reply_rows(
    source: RowSource, mapping: Mapping[str, str | None] | None, setting: str, encoding: str | None = None
) -> list[Row]:
    """Return the rows of `source`, with the column `mapping` applied. `setting` names the variant in errors."""
    columns = MappedColumns(REPLY_COLUMNS, mapping, f"{setting}, columns") if mapping else REPLY_COLUMNS
    rows = read_rows(source, columns, encoding)
    columns.resolve_rows([(format_source_name(source), rows)])
    return rows


def is_same_recording(first: RecordedReplies, second: RecordedReplies) -> bool:
    """Return whether both read their replies from the same columns of the same file or DataFrame."""
    if first.origin != second.origin:
        return False
    for field in ("reply", "tool_calls", "messages"):
        columns = [
            column
            for side in (first, second)
            for name, column in side.columns.items()
            if column and REPLY_COLUMNS.get_field(name) == field
        ]
        # A side that does not map `field` reads the column that has its name or an alias.
        if len(columns) == 1 and REPLY_COLUMNS.get_field(columns[0]) != field:
            return False
        if len(set(map(normalize_name, columns))) > 1:
            return False
    return True


def parse_replies(rows: Sequence[Row], cases: Sequence[Case] = ()) -> dict[str, list[Sample]]:
    """Return the sample of each of `rows`, grouped by case id."""
    replies: dict[str, list[Sample]] = {}
    cases_by_id = {case.case_id: case for case in cases}
    for row in rows:
        try:
            sample = _parse_sample(row, cases_by_id)
        except ValueError as error:
            raise InputError(f"{row.source_location}: {error}") from None
        repeats = replies.setdefault(sample.case_id, [])
        sample.sample = len(repeats)
        repeats.append(sample)
    return replies


def require_matching_inputs(rows: Sequence[Row], cases: Sequence[Case]) -> None:
    """Raise InputError for a row whose input column holds the input of a case other than the one that it names."""
    inputs = {case.case_id: case.input for case in cases}
    case_ids = {case.input: case.case_id for case in cases}
    for row in rows:
        case_id = parse_name(row.fields["case_id"])
        for text in (
            to_text(value).strip() for key, value in row.extra_columns.items() if normalize_name(key) in _INPUT_COLUMNS
        ):
            if text in case_ids and inputs.get(case_id, text) != text:
                raise InputError(
                    f'{row.source_location}: case_id is "{case_id}", but the input {quote_value(text)} is that of case '
                    f'"{case_ids[text]}". Correct the ids, or record the replies again.'
                )


def _parse_tool_calls(raw_value: Any) -> tuple[ToolCall, ...]:
    """Parse the value of a `tool_calls` column: one call or a list, which a cell holds as JSON."""
    calls = []
    for item in parse_list(parse_structure(raw_value)):
        try:
            calls.append(parse_tool_call(item, strict=is_strict()))
        except ValueError as error:
            raise ValueError(
                f'tool_calls holds {quote_value(item)}: {error} Write [{{"name": "...", "arguments": {{...}}}}].'
            ) from None
    return tuple(calls)


def _parse_sample(row: Row, cases: Mapping[str, Case]) -> Sample:
    fields = row.fields
    if is_blank(fields.get("case_id")):
        raise ValueError(
            'has no "case_id". Add the id of its case, or write "columns: {case_id: NAME}" beside "replies".'
        )
    if not fields.keys() & {"reply", "tool_calls", "messages", "error"}:
        raise ValueError(
            f'has no "reply"; it has {quote_value([*fields, *row.extra_columns])}. Rename the reply column, '
            'or write "columns: {reply: NAME}" beside "replies".'
        )
    reply, calls = fields.get("reply"), _parse_tool_calls(fields.get("tool_calls"))
    if is_strict() and _is_api_response(reply):
        raise ValueError(
            f'the reply is a whole API response or message, {quote_value(reply)}. Put its text in "reply" and its '
            'calls in "tool_calls". If the model wrote this object, record it as a string.'
        )
    sample = Sample(
        parse_name(fields["case_id"]),
        reply=to_text(reply),
        tool_calls=calls,
        finish_reason=normalize_finish_reason(to_text(fields.get("finish_reason")).strip()),
        model=to_text(fields.get("model")).strip() or None,
        latency_s=_parse_latency(fields),
        cost=_parse_measurement_field(fields, "cost", "$"),
        context=_parse_context(fields.get("context")),
    )
    sample = add_transcript(sample, row, cases.get(sample.case_id))
    if len(sample.reply or "") > MAX_REPLY_CHARS:
        raise ValueError(f"the reply is longer than the limit of {MAX_REPLY_CHARS:,} characters. Shorten it.")
    if error := _get_error(fields, sample):
        sample.reply, sample.tool_calls, sample.error = None, (), f"{row.source_location}: {error}"
    return sample


def _parse_context(raw_value: Any) -> tuple[str, ...] | None:
    """Return the retrieved passages. A blank value is unknown, and chat turns are the case's context, not retrieved."""
    value = parse_structure(raw_value)
    has_turns = isinstance(value, list) and any(isinstance(item, dict) and "role" in item for item in value)
    return None if is_blank(value) or has_turns else parse_passages(value)


def _parse_latency(fields: dict[str, Any]) -> float | None:
    seconds = _parse_measurement_field(fields, "latency_s", "s")
    milliseconds = _parse_measurement_field(fields, "latency_ms", "ms")
    return milliseconds / 1000 if seconds is None and milliseconds is not None else seconds


def _parse_measurement_field(fields: dict[str, Any], field: str, unit: str) -> float | None:
    try:
        return parse_measurement(fields.get(field), unit)
    except ValueError as error:
        if not is_strict():
            return None
        raise ValueError(f'{field} {error} To ignore the column, write "columns: {{{field}: null}}".') from None


def _get_error(fields: dict[str, Any], sample: Sample) -> str | None:
    """Return why the recorded call failed. Partial text or a fallback message beside an error is not a reply."""
    error = to_text(fields.get("error")).strip()
    if error.lower() not in _NO_ERROR_VALUES:
        return error
    if sample.finish_reason == "error":
        return f"finish_reason is {quote_value(fields['finish_reason'])}."
    # An empty string is a reply, and fails. A null means that the call returned no reply, which is an error.
    has_text = fields.get("reply") is not None or sample.reply or (sample.messages and sample.reply == "")
    is_missing = sample.reply is None or not (has_text or sample.tool_calls or sample.finish_reason)
    return "no reply was recorded." if is_missing else None


def _is_api_response(reply: Any) -> bool:
    if not isinstance(reply, dict):
        return False
    return reply.get("object") == "chat.completion" or (reply.get("role") == "assistant" and "content" in reply)

"""Imports DeepEval's goldens, single-turn and conversational. Its metrics are Python code, and are not imported."""

from collections.abc import Sequence
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.fields import ReadOptions, rename_expected
from promptreg_nb.curation.importers.logged_turns import TOOL_RESULTS_NOTE, build_whole_record
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.tables import Record
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.lists import parse_list, parse_structure
from promptreg_nb.formats.scalars import is_blank, normalize_name, quote_value, to_text
from promptreg_nb.suite.cases.columns import CASE_COLUMNS
from promptreg_nb.suite.cases.messages import convert_turns, get_role

_FIELD_NAMES = (
    "expected_outcome",
    "expected_tools",
    "expected_labels",
    "expectations",
    "retrieval_context",
    "turns",
    "scenario",
    "user_description",
)
_FIELDS_BY_NORMALIZED_NAME = {normalize_name(name): name for name in _FIELD_NAMES}
# The outputs of an earlier run. As variables, they would bias the judge towards the side that resembles them.
_RESULT_FIELDS = ("actualoutput", "toolscalled", "tokencost", "inputtokencount", "outputtokencount")
_IDENTIFYING_FIELDS = {
    *("expectedoutput", "expectedoutcome", "actualoutput", "retrievalcontext", "expectedtools"),
    *("additionalmetadata", "customcolumnkeyvalues", "userdescription"),
}
_MINIMAL_FIELDS = {"input", "context", "name", "comments", "sourcefile"}


def is_golden(row: Row) -> bool:
    names = set(map(normalize_name, row.fields))
    context = parse_structure(row.extra_columns.get("context"))
    has_passages = isinstance(context, list) and all(isinstance(item, str) for item in context)
    turns = parse_structure(row.extra_columns.get("turns"))
    return (
        not _IDENTIFYING_FIELDS.isdisjoint(names)
        or ("scenario" in names and names <= _MINIMAL_FIELDS - {"input"} | {"scenario"})
        or (isinstance(turns, list) and any(map(get_role, turns)))
        or ({"input", "context"} <= names <= _MINIMAL_FIELDS and (has_passages or "sourcefile" in names))
    )


def read_goldens(rows: Sequence[Row], collector: CaseCollector, options: ReadOptions) -> None:
    """Add a case to `collector` for each golden in `rows`."""
    collector.add_note("DeepEval's metrics are code, and are not in the file. Write them as checks or a rubric.")
    for row in rows:
        columns = dict(row.extra_columns)
        rename_expected(columns, options)
        golden = {
            CASE_COLUMNS.get_field(name) or _FIELDS_BY_NORMALIZED_NAME.get(normalize_name(name), name): value
            for name, value in columns.items()
            if not is_blank(value) and value not in ([], {}) and normalize_name(name) not in _RESULT_FIELDS
        }
        with collector.catch_loss(row.source_location):
            try:
                collector.add_record(_convert_golden(golden, row.source_location, collector), row.source_location)
            except ValueError as error:
                raise LossError("A golden with an invalid list.", str(error)) from None


def _convert_golden(golden: Record, location: str, collector: CaseCollector) -> Record:
    if "input" in golden and "turns" not in golden:
        record = {"input": golden.pop("input")}
    else:
        record = _convert_conversation(golden, location, collector)
    if "expected_outcome" in golden:
        record["expected_behavior"] = golden.pop("expected_outcome")
        collector.add_note("Expected outcomes became expected_behavior, which is checked if the suite has a judge.")
    if tools := parse_list(parse_structure(golden.pop("expected_tools", None))):
        record["checks"] = [{"calls_tool": _get_tool_name(tool)} for tool in tools]
        collector.add_note(
            'Expected tools became calls_tool checks, by name alone. Define them under "tools" in suite.yaml.'
        )
    if isinstance(expectations := parse_structure(golden.get("expectations")), dict):
        del golden["expectations"]
        prohibited = expectations.get("must_not") or expectations.get("mustNot")
        for field, conditions in (("must_include", expectations.get("must")), ("must_not_include", prohibited)):
            record[field] = [f"judge: {to_text(condition)}" for condition in parse_list(conditions)]
    if labels := golden.pop("expected_labels", None):
        collector.record_loss("Expected labels, which DeepEval's classifiers assign.", location, quote_value(labels))
    # DeepEval's context is the ground truth, so sending it to the model would leak the expected output.
    for name, variable in (("context", "reference_context"), ("retrieval_context", "retrieval_context")):
        if name in golden:
            golden[variable] = "\n\n".join(map(to_text, parse_list(golden.pop(name), r"\|")))
            collector.add_note(f"{name} is the variable {{{{{variable}}}}}, and is sent only if the prompt uses it.")
    return golden | record


def _convert_conversation(golden: Record, location: str, collector: CaseCollector) -> Record:
    """Remove the conversation from `golden`, and return it as its user turns, or with none, as a simulated user."""
    raw_turns = parse_list(golden.pop("turns", None))
    dialogue = list(convert_turns(raw_turns))
    if any(turn["role"] == "user" for turn in dialogue):
        record = build_whole_record(dialogue, location, collector)
        if "scenario" in golden:
            collector.add_note(
                "A golden with user turns plays only those, and its scenario is a variable. "
                "To continue after them, make the scenario the goal of a simulated_user."
            )
    elif "scenario" in golden:
        simulated_user = {"goal": golden.pop("scenario"), "persona": golden.pop("user_description", None)}
        record = {"simulated_user": simulated_user, "context": dialogue}
        collector.add_note("A scenario with no user turn became a simulated_user, which needs a simulator or a judge.")
    else:
        raise LossError("A golden with no input, user turn or scenario.")
    if tool_results := _list_tool_results(raw_turns):
        record["tool_results"] = [*record.get("tool_results", ()), *tool_results]
        collector.add_note(TOOL_RESULTS_NOTE)
    if any(turn.get("retrieval_context") or turn.get("retrievalContext") for turn in raw_turns):
        collector.record_loss("The retrieval_context of a turn, which an earlier run retrieved.", location)
    return record


def _list_tool_results(raw_turns: Sequence[Record]) -> list[Record]:
    """Return the calls in the `tools_called` of `raw_turns` that have an output."""
    return [
        {
            "name": _get_tool_name(call),
            "arguments": call.get("input_parameters") or call.get("inputParameters"),
            "result": call["output"],
        }
        for turn in raw_turns
        for call in parse_list(turn.get("tools_called") or turn.get("toolsCalled"))
        if isinstance(call, dict) and call.get("output") is not None
    ]


def _get_tool_name(tool: Any) -> Any:
    """Return the name of `tool`. Its arguments are ignored, since DeepEval matches by name by default."""
    name = tool.get("name") if isinstance(tool, dict) else tool
    if not isinstance(name, str):
        raise LossError("An expected tool with no name.", quote_value(tool))
    return name

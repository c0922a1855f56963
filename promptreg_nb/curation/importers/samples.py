"""Imports samples that have an input and a target: the datasets of Inspect, and the base of OpenAI Evals' reader."""

import string
from collections.abc import Callable, Sequence
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.fields import ReadOptions, find_input_name, pop_expected, pop_path
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.tables import Record, convert_dialogue, suggest_expected_option
from promptreg_nb.formats.columns import Row
from promptreg_nb.formats.json import parse_json_container
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.numbers import parse_number
from promptreg_nb.formats.scalars import is_blank, quote_value, to_text
from promptreg_nb.suite.cases.columns import CASE_COLUMNS
from promptreg_nb.suite.cases.messages import get_role, is_turn_list

# Takes a case record, whose `vars` are the sample's other fields, and its location. Modifies the record.
type Scorer = Callable[[Record, str], None]

UNKNOWN_SCORER_LOSS = (
    "The scorer, which is not in the dataset. The reply must contain a short target as whole words (an includes "
    "scorer accepts any substring), equal a number or JSON, or agree with a longer text. --match sets another mode."
)
_MAX_LITERAL_WORDS = 4
_MAX_LITERAL_CHARS = 40
_SANDBOX_FIELDS = ("sandbox", "files", "setup", "checkpoint")
_COPIED_FIELDS = ("case_id", "category", "critical", "synthetic")
_CHOICE_INSTRUCTION = "Reply with 'ANSWER: ' and the letter of the right choice."


def read_inspect_samples(rows: Sequence[Row], collector: CaseCollector, options: ReadOptions) -> None:
    """Add a case to `collector` for each Inspect sample in `rows`."""

    def apply_scorer(record: Record, location: str) -> None:
        variables = record["vars"]
        if names := [name for name in _SANDBOX_FIELDS if variables.pop(name, None)]:
            kind = "A sample's sandbox, files or setup script. Imported code is never run."
            collector.record_loss(kind, location, ", ".join(names))
        if choices := parse_structure(variables.pop("choices", None)):
            _convert_choices(record, choices)
            collector.add_note("Choices were appended to the input, and the target letter became a regex check.")
        else:
            apply_unknown_scorer(record, location, collector)

    read_samples(rows, collector, options, apply_scorer)


def read_samples(rows: Sequence[Row], collector: CaseCollector, options: ReadOptions, apply_scorer: Scorer) -> None:
    """Add a case for each of `rows`. System messages that every row shares are the prompt, and are omitted."""
    samples = [_split_sample(row.extra_columns, options) for row in rows]
    prompts = [_list_leading_system_turns(value) for value, _ in samples]
    is_shared = len({tuple(to_text(turn.get("content")).strip() for turn in prompt) for prompt in prompts}) == 1
    if is_shared and prompts[0]:
        kind = "The system message that all samples share. Put it in the prompt under test."
        collector.record_loss(kind, rows[0].source_location, quote_value(prompts[0][0].get("content")))
    elif not is_shared:
        collector.add_note("System messages differ by sample, so each stays in its case's context.")
    for row, (value, record), prompt in zip(rows, samples, prompts, strict=True):
        with collector.catch_loss(row.source_location):
            if is_turn_list(value):
                turns = value[len(prompt) if is_shared else 0 :]
                # Many samples put the question in a final system message.
                if get_role(turns[-1]) == "system":
                    turns[-1] = turns[-1] | {"role": "user"}
                record.update(convert_dialogue(turns, row.source_location, collector))
            elif is_blank(value):
                kind = "A sample with no input. Name its field with --input."
                raise LossError(kind, quote_value(list(row.extra_columns)))
            else:
                record["input"] = to_text(value)
            apply_scorer(record, row.source_location)
            if "expected" not in record and "checks" not in record:
                suggest_expected_option(record["vars"], collector, "item." if "item" in row.extra_columns else "")
            collector.add_record(record, row.source_location)


def list_targets(record: Record) -> list[Any]:
    """Return the alternatives in the expected answer of `record`."""
    value = record.get("expected")
    return [item for item in (value if isinstance(value, list) else [value]) if not is_blank(item)]


def apply_unknown_scorer(record: Record, location: str, collector: CaseCollector) -> None:
    """Choose the match mode of `record` from its targets, and record that the scorer is unknown."""
    targets = list_targets(record)
    record.pop("expected", None)
    if not targets:
        return
    record["expected"] = targets if len(targets) > 1 else targets[0]
    text = to_text(targets[0]).strip()
    is_structured = parse_number(text) is not None or parse_json_container(text) is not None
    is_short = len(text) <= _MAX_LITERAL_CHARS and len(text.split()) <= _MAX_LITERAL_WORDS
    # With no mode, alternatives would be compared as one JSON array, and malformed JSON would be refused.
    if len(targets) > 1 or (not is_structured and (is_short or text.startswith(("{", "[")))):
        record["expected_match"] = "contains"
    collector.record_file_loss(UNKNOWN_SCORER_LOSS, location)


def _split_sample(columns: Record, options: ReadOptions) -> tuple[Any, Record]:
    """Return the input of the sample in `columns`, and a case record with its other fields."""
    sample = dict(columns)
    value = pop_path(sample, options.input_name) if options.input_name else None
    record = pop_expected(sample, options) if options.expected_name else {}
    # OpenAI's hosted evals nest each sample under `item`.
    for name in ("item", "metadata"):
        if isinstance(nested := parse_structure(sample.get(name)), dict):
            del sample[name]
            sample |= {key: item for key, item in nested.items() if key not in sample}
    if not options.input_name:
        value = sample.pop(find_input_name(sample) or "messages", None)
    record = record or pop_expected(sample, options, ("target", "ideal"))
    for name in list(sample):
        if (field := CASE_COLUMNS.get_field(name)) in _COPIED_FIELDS and field not in record:
            record[field] = sample.pop(name)
    turns = parse_structure(value)
    return turns if is_turn_list(turns) else value, record | {"vars": sample}


def _list_leading_system_turns(value: Any) -> list[Any]:
    turns = value[:-1] if is_turn_list(value) else []
    return turns[: next((index for index, turn in enumerate(turns) if get_role(turn) != "system"), len(turns))]


def _convert_choices(record: Record, raw_choices: Any) -> None:
    """Append the choices to the input and check the answer's letter, as Inspect's `multiple_choice` solver does."""
    text = to_text(raw_choices)
    choices = raw_choices if isinstance(raw_choices, list) else text.split("," if "," in text else None)
    options = {letter: to_text(choice).strip() for letter, choice in zip(string.ascii_uppercase, choices, strict=False)}
    letters_by_answer = {choice: letter for letter, choice in options.items()} | {letter: letter for letter in options}
    targets = [to_text(target).strip() for target in list_targets(record)]
    if len(targets) != 1 or targets[0] not in letters_by_answer or len(choices) > len(options):
        raise LossError("A multiple-choice sample whose target is not one choice from A to Z.", quote_value(targets))
    lines = "\n".join(f"{letter}) {choice}" for letter, choice in options.items())
    record["input"] = f"{record['input']}\n\n{lines}\n\n{_CHOICE_INSTRUCTION}"
    record["expected_match"] = "none"
    # Only the last answer counts.
    record["checks"] = [{"regex": rf"(?is)ANSWER\s*:\s*{letters_by_answer[targets[0]]}\b(?!.*ANSWER\s*:)"}]

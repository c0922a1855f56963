"""Builds the cases and prompts of a suite together, so that each case sends the messages that promptfoo sends."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from promptreg_nb.curation.importers.collector import CaseCollector
from promptreg_nb.curation.importers.losses import LossError
from promptreg_nb.curation.importers.promptfoo.files import ConfigFiles
from promptreg_nb.curation.importers.promptfoo.prompts import PromptfooPrompt, is_message_list_text
from promptreg_nb.curation.importers.promptfoo.reader import (
    ExpandedTest,
    add_test_thread,
    get_annotations,
    group_threads,
    select_input_name,
)
from promptreg_nb.curation.importers.promptfoo.rules import convert_rules
from promptreg_nb.domain.prompt_format import PromptFormat
from promptreg_nb.errors import InputError
from promptreg_nb.formats.lists import parse_structure
from promptreg_nb.formats.scalars import is_blank, quote_value, to_text
from promptreg_nb.suite.cases.check_parser import AS_WRITTEN
from promptreg_nb.suite.cases.parser import parse_case_record
from promptreg_nb.suite.prompt_template import CASE_FIELDS
from promptreg_nb.suite.prompts import chat
from promptreg_nb.suite.prompts.rendering import build_messages

# A prompt that does not name `input` is a system prompt, and the input would follow it.
_INPUT_MARKER = "{% if input %}{% endif %}"
_MAX_ID_CHARS = 60
_EXCERPT_CHARS = 20


@dataclass(frozen=True)
class SuiteCases:
    """Maps promptfoo's variables to case fields, for `prompts` and `tests`."""

    prompts: Sequence[PromptfooPrompt]
    tests: Sequence[ExpandedTest]

    @cached_property
    def input_name(self) -> str:
        """A variable that every prompt uses and every test has as text; "" if there is none."""
        shared_names = frozenset.intersection(*(prompt.list_variables() for prompt in self.prompts))
        return select_input_name(sorted(filter(self._is_text_in_every_test, shared_names)), self.tests)

    @cached_property
    def has_context_field(self) -> bool:
        """Whether `context` can be the case's field, which is sent even to a prompt that does not name it."""
        is_used = all("context" in prompt.list_variables() for prompt in self.prompts)
        return is_used and self.input_name != "context" and self._is_text_in_every_test("context")

    @cached_property
    def new_names(self) -> dict[str, str]:
        """The new name of the input, and of each variable that a case field would shadow."""
        names = {name: f"{name}_value" for name in CASE_FIELDS if not (name == "context" and self.has_context_field)}
        return names | ({self.input_name: "input"} if self.input_name else {})

    @cached_property
    def translated_messages(self) -> list[list[dict[str, Any]]]:
        """The messages of each prompt, as Jinja."""
        suffix = "" if self.input_name else _INPUT_MARKER
        return [prompt.translate_messages(self.new_names, suffix) for prompt in self.prompts]

    def add_cases(self, files: ConfigFiles, collector: CaseCollector, *, has_threads: bool) -> None:
        """Add a case for each test that the prompts can be rendered for, or with `has_threads`, each conversation."""
        id_counts = Counter(map(_build_case_id, self.tests))
        for thread in group_threads(self.tests, "") if has_threads else ([item] for item in self.tests):
            rows = []
            for item in thread:
                with collector.catch_loss(location := item.test.source_location):
                    record = self._build_verified_record(item, collector)
                    rules = convert_rules(item.test, item.variables, files, collector)
                    if not self.has_context_field:
                        rules["checks"] = [_inline_context(check, item) for check in rules["checks"]]
                    case_id = _build_case_id(item)
                    rows.append((location, record | rules | {"case_id": case_id if id_counts[case_id] == 1 else ""}))
            add_test_thread(rows, thread, collector)

    @cached_property
    def _templates(self) -> list[tuple[str, PromptFormat]]:
        return [
            (chat.format_messages(messages, prompt.source_location), PromptFormat("jinja", is_chat=True))
            for prompt, messages in zip(self.prompts, self.translated_messages, strict=True)
        ]

    def _is_text_in_every_test(self, name: str) -> bool:
        values = [item.variables.get(name) for item in self.tests]
        is_parsed = name == "context" and any(not isinstance(parse_structure(value), str) for value in values)
        return not is_parsed and all(isinstance(value, str) and not is_blank(value) for value in values)

    def _build_verified_record(self, item: ExpandedTest, collector: CaseCollector) -> dict[str, Any]:
        """Return the record of `item`, and record a loss if its messages differ from those that promptfoo sends."""
        location = item.test.source_location
        rendered = [prompt.render_messages(item.variables) for prompt in self.prompts]
        for prompt, messages in zip(self.prompts, rendered, strict=True):
            if not prompt.is_chat and is_message_list_text(messages[0]["content"]):
                raise LossError("A test whose variable holds the whole prompt's messages. `cases import` converts it.")
        expected = _format_transcripts(rendered)
        # Nunjucks prints an undefined variable as nothing, and Jinja refuses it unless the template tests for it.
        empty_variables = {name: "" for prompt in self.prompts for name in sorted(prompt.list_variables())}
        failure = ""
        for variables in (item.variables, empty_variables | {k: v for k, v in item.variables.items() if v is not None}):
            record = self._build_record(item, variables)
            try:
                case = parse_case_record(record, location)
                actual = _format_transcripts([build_messages(text, case, form) for text, form in self._templates])
            except InputError as error:
                failure = str(error).removeprefix(location).lstrip(": ")
                continue
            if actual != expected:
                kind = "The exact text that a test sends. Its case is kept."
                collector.record_loss(kind, location, _describe_mismatch(expected, actual))
            return record
        raise LossError("A test that the prompts can't be rendered for.", failure)

    def _build_record(self, item: ExpandedTest, variables: dict[str, Any]) -> dict[str, Any]:
        annotations = get_annotations(item.test)
        values = {self.new_names.get(name, name): value for name, value in variables.items()}
        category = annotations.pop("category", None) or variables.get("category")
        return {
            "input": values.pop("input") if self.input_name else self._describe_test(item),
            "context": values.pop("context") if self.has_context_field else None,
            "category": None if self.input_name == "category" else to_text(category),
            "vars": {name: value for name, value in annotations.items() if name not in self._used_names} | values,
        }

    @cached_property
    def _used_names(self) -> frozenset[str]:
        return frozenset(CASE_FIELDS).union(*(prompt.list_variables() for prompt in self.prompts))

    def _describe_test(self, item: ExpandedTest) -> str:
        """Return the input of a case whose prompts have no common variable. Only reports and the judge read it."""
        with suppress(LossError):
            if text := self.prompts[0].render_messages(item.variables)[-1]["content"].strip():
                return str(text)
        return "(empty)"


def _build_case_id(item: ExpandedTest) -> str:
    return "-".join(re.findall(r"\w+", to_text(item.test.fields.get("description")).lower()))[:_MAX_ID_CHARS].strip("-")


def _inline_context(check: dict[str, Any], item: ExpandedTest) -> dict[str, Any]:
    """Return `check`, or for `faithful`, a judged check that quotes the context that the case has no field for."""
    if "faithful" not in check:
        return check
    return {"judge": f"{AS_WRITTEN}: This supports every claim in the reply: {to_text(item.variables['context'])}"}


def _format_transcripts(transcripts: Sequence[Sequence[Any]]) -> str:
    return "\n".join(f"{item['role']}: {(item['content'] or '').strip()}" for items in transcripts for item in items)


def _describe_mismatch(expected: str, actual: str) -> str:
    pairs = enumerate(zip(expected, actual, strict=False))
    index = next((index for index, (left, right) in pairs if left != right), min(len(expected), len(actual)))
    excerpt = slice(max(index - _EXCERPT_CHARS // 2, 0), index + _EXCERPT_CHARS)
    return f"{quote_value(expected[excerpt])} becomes {quote_value(actual[excerpt])}"

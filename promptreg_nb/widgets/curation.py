"""The curation widget: accepts, edits and rejects candidates, and displays the suite's health."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from promptreg_nb.curation.candidates import Candidate, CandidateStatus, CandidateStore
from promptreg_nb.curation.case_file_writer import list_case_sheets
from promptreg_nb.curation.health import HealthFinding, SuiteHealth, compute_suite_health
from promptreg_nb.curation.similarity import find_near_duplicates
from promptreg_nb.domain.case import DEFAULT_CATEGORY, Case
from promptreg_nb.domain.keywords import KEYWORD_CONTEXT
from promptreg_nb.formats.columns import ColumnSchema
from promptreg_nb.formats.scalars import to_text
from promptreg_nb.reports.html import Html, render_element, render_html_table
from promptreg_nb.rules.rule_set import RuleSet
from promptreg_nb.suite.cases.parser import parse_case_record
from promptreg_nb.suite.cases.serializer import serialize_case
from promptreg_nb.suite.loader import load_suite
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.prompt_template import require_variables
from promptreg_nb.utils.i18n import localize, translate_lazy
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import truncate_text
from promptreg_nb.widgets.base import BaseWidget, Payload, action
from promptreg_nb.widgets.i18n import Language, translate_term
from promptreg_nb.widgets.rule_names import format_rule_name

_MAX_ROWS = 50
_MAX_INPUTS_PER_FINDING = 5
_MAX_INPUT_LENGTH = 300
_EDITABLE_FIELDS = (
    "input",
    "turns",
    "simulated_user",
    "tool_results",
    "category",
    "context",
    "expected_behavior",
    "must_include",
    "must_not_include",
    "veto_rules",
    "checks",
    "vars",
)
# By attribute of `SuiteHealth`.
_FINDING_HEADINGS = {
    "always_failing": translate_lazy("Always fail"),
    "flaky": translate_lazy("Flaky"),
    "holdout_like_dev": translate_lazy("Holdout cases that resemble dev ones"),
    "near_duplicates": translate_lazy("Near duplicates"),
    "nothing_to_check": translate_lazy("Nothing of their own to check"),
}


class Curate(BaseWidget):
    """Each decision is saved immediately to the candidate store. Only `add_accepted` modifies a case file."""

    entry_module = "curation.js"
    stylesheet = "curation.css"

    def __init__(self, suite: str | Path, language: Language | None = None) -> None:
        super().__init__(language)
        self._suite_path = suite
        self._near_duplicates: dict[str, Case] = {}
        self._reload_suite()

    @property
    def health(self) -> SuiteHealth:
        return compute_suite_health(self._suite, self._rules)

    @action
    def load_first_page(self) -> Payload:
        """Reload the suite, and return the page of the first open candidate."""
        self._reload_suite()
        candidates = self._store.read_candidates()
        cases = [candidate.case for candidate in candidates]
        self._near_duplicates = find_near_duplicates(cases, self._suite.all_cases)
        return self._build_page(candidates, _find_next_open_index(candidates, 0))

    @action
    def get_page(self, position: int) -> Payload:
        return self._build_page(self._store.read_candidates(), position)

    @action
    def save_decision(self, case_id: str, status: CandidateStatus, changes: dict[str, Any] | None = None) -> Payload:
        """Save `status` and `changes`, and return the next open candidate's page. An accepted case is validated."""
        case = self._store.apply_edits(case_id, changes or {})
        if status == "accepted":
            self._validate_case(case)
        candidates = self._store.save_decision(case, status)
        position = [candidate.case.case_id for candidate in candidates].index(case_id)
        return self._build_page(candidates, _find_next_open_index(candidates, position))

    @action
    def add_accepted(self, file: int = 0, sheet: str | None = None) -> Payload:
        """Add the accepted candidates to the case file at index `file`. `sheet` is required if several hold cases."""
        self._reload_suite()
        for candidate in self._store.read_candidates():
            if candidate.status == "accepted":
                self._validate_case(candidate.case)
        added_count = self._store.add_accepted(self._store.case_files[file], sheet)
        return self.load_first_page() | {"added": added_count}

    @action
    def get_health_page(self) -> Payload:
        self._reload_suite()
        health = self.health
        sections = [
            {
                "kind": kind,
                "heading": heading,
                "count": len(findings := getattr(health, kind)),
                "findings": self._truncate_findings(findings),
            }
            for kind, heading in _FINDING_HEADINGS.items()
        ]
        return {
            "coverage": health.coverage[:_MAX_ROWS],
            "category_count": len(health.coverage),
            "run_count": health.runs_read,
            "sections": sections,
        }

    def render_static_html(self) -> str:
        return render_element("div", *self._render_static_health(), *self._render_static_candidates())

    def _reload_suite(self) -> None:
        self._suite = load_suite(self._suite_path, Options())
        self._rules = RuleSet(self._suite)
        self._store = CandidateStore(self._suite_path)
        self._destinations = [
            {"file": index, "sheet": sheet, "label": format_path(path) + (f', sheet "{sheet}"' if sheet else "")}
            for index, path in enumerate(self._store.case_files)
            for sheet in _list_sheet_choices(path, self._store.columns)
        ]

    def _render_static_health(self) -> Iterator[Html]:
        t, health = self.translate, self.health
        columns = ("category", "dev", "holdout", "critical", "synthetic")
        thin_suffix = t(" (thin)")
        coverage_rows = (
            [
                self._translate_category(row.category) + thin_suffix * row.thin,
                row.dev,
                row.holdout,
                row.critical,
                row.synthetic,
            ]
            for row in health.coverage
        )
        yield render_element("h4", t("Coverage"))
        yield render_html_table([translate_term(column, self.language) for column in columns], coverage_rows)
        yield render_element("p", t(t"Past runs read: {health.runs_read}"))
        for kind, heading in _FINDING_HEADINGS.items():
            findings = getattr(health, kind)
            yield render_element("h4", f"{localize(heading)}: {len(findings):,}")
            rows = [
                [
                    ", ".join(finding.case_ids),
                    "\n".join(finding.inputs),
                    finding.rule and f"{finding.failed}/{finding.replies}: {finding.rule}",
                ]
                for finding in self._truncate_findings(findings)
            ]
            if rows:
                failure_header = t("Replies that fail") if findings[0].rule else ""
                yield render_html_table([t("Cases"), t("Input"), failure_header], rows)

    def _render_static_candidates(self) -> Iterator[Html]:
        t = self.translate
        pending = [candidate for candidate in self._store.read_candidates() if candidate.status != "rejected"]
        yield render_element("h4", f"{t('Candidates waiting')}: {len(pending):,}")
        if pending:
            header = [t("Status"), t("Why"), t("Category"), t("Input")]
            rows = (
                [item.status, item.why, self._translate_category(item.case.category), _format_user_turns(item.case)]
                for item in pending[:_MAX_ROWS]
            )
            yield render_html_table(header, rows)
            yield render_element("p", t("Open this notebook to decide."))

    def _translate_category(self, category: str) -> str:
        return self.translate(category, KEYWORD_CONTEXT) if category == DEFAULT_CATEGORY else category

    def _truncate_findings(self, findings: list[HealthFinding]) -> list[HealthFinding]:
        """Return the first of `findings`, with truncated lists and texts, and display names for rule ids."""
        case_ids = {finding.case_ids[0] for finding in findings[:_MAX_ROWS]}
        cases = (case for case in self._suite.all_cases if case.case_id in case_ids)
        rule_texts = {rule.id: rule.text for case in cases for rule in self._rules.list_rules(case)}
        return [
            replace(
                finding,
                case_ids=finding.case_ids[:_MAX_ROWS],
                inputs=[truncate_text(text, _MAX_INPUT_LENGTH) for text in finding.inputs[:_MAX_INPUTS_PER_FINDING]],
                rule=finding.rule and format_rule_name(finding.rule, rule_texts),
            )
            for finding in findings[:_MAX_ROWS]
        ]

    def _validate_case(self, case: Case) -> None:
        """Raise `InputError` if the suite could not run `case`."""
        self._rules.list_rules(parse_case_record(serialize_case(case), "This case"))
        for variant in filter(None, (self._suite.old, self._suite.new)):
            variant.validate_prompt([case])
        require_variables(self._suite.judge_prompt, "the judge's prompt", [case])

    def _build_page(self, candidates: list[Candidate], position: int) -> Payload:
        position = max(0, min(position, len(candidates) - 1))
        return {
            "suite": self._suite.name,
            "destinations": self._destinations,
            "counts": Counter(candidate.status for candidate in candidates),
            "total": len(candidates),
            "position": position,
            "candidate": self._describe_candidate(candidates[position]) if candidates else None,
        }

    def _describe_candidate(self, candidate: Candidate) -> Payload:
        case = candidate.case
        record = serialize_case(case)
        match = self._near_duplicates.get(case.case_id)
        return {
            "case": case,
            # As text, since JavaScript would round a large integer.
            "tool_results": [
                [entry.name, to_text(entry.arguments), to_text(entry.result)] for entry in case.tool_results
            ],
            "reason": candidate.why,
            "status": candidate.status,
            "fields": {name: _format_field(record.get(name), name) for name in _list_editable_fields(case)},
            "similar": match and {"case_id": match.case_id, "input": match.input if match.split == "dev" else ""},
        }


def _list_editable_fields(case: Case) -> list[str]:
    if case.turns or case.simulated_user:
        hidden = {"input"}
    else:
        hidden = {"turns", "simulated_user"} | (set() if case.tool_results else {"tool_results"})
    return [name for name in _EDITABLE_FIELDS if name not in hidden]


def _list_sheet_choices(path: Path, columns: ColumnSchema) -> Sequence[str | None]:
    sheets = list_case_sheets(path, columns)
    return sheets if len(sheets) > 1 else [None]


def _format_user_turns(case: Case) -> str:
    return "\n".join(f"{number}. {turn.user}" for number, turn in enumerate(case.turns, 1)) or case.input


def _format_field(value: Any, name: str) -> str:
    """Return `value` as in a spreadsheet cell: one list item per line if that is unambiguous, otherwise JSON."""
    if value and (name == "tool_results" or (name == "turns" and not all(isinstance(turn, str) for turn in value))):
        return "[\n" + ",\n".join(json.dumps(item, ensure_ascii=False) for item in value) + "\n]"
    if isinstance(value, list):
        lines = [_format_list_item(item) for item in value]
        if not any(line.startswith(("[", "{")) or "\n" in line for line in lines):
            return "\n".join(lines)
    return to_text(value)


def _format_list_item(item: Any) -> str:
    if isinstance(item, dict) and len(item) == 1:
        [(kind, argument)] = item.items()
        return f"{kind}: {to_text(argument)}"
    return to_text(item)


def _find_next_open_index(candidates: list[Candidate], start: int) -> int:
    """Return the index of the first open candidate from `start`, wrapping around, or `start` if there is none."""
    indexes = [*range(start, len(candidates)), *range(start)]
    return next((index for index in indexes if candidates[index].status == "open"), start)

"""`pr.Run`: a finished run, with its report as DataFrames."""

from dataclasses import astuple, dataclass, fields
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Literal

import pandas as pd

from promptreg_nb.domain import dataframes
from promptreg_nb.domain.comparison import SIDES, Verdict
from promptreg_nb.domain.evidence import explain_failures, select_worst_pairs
from promptreg_nb.domain.excerpts import quote_pair
from promptreg_nb.domain.headlines import list_footnotes, list_headlines
from promptreg_nb.domain.keywords import translate_category, translate_keyword
from promptreg_nb.domain.notebook_protocol import RESULT_MIME_TYPE
from promptreg_nb.domain.report import Report, RuleFailures
from promptreg_nb.domain.rule_summary import build_rule_namer, summarize_rules
from promptreg_nb.utils.i18n import translate, use_report_language
from promptreg_nb.utils.paths import format_path, get_project_root
from promptreg_nb.utils.redaction import redact_secrets
from promptreg_nb.utils.text import escape_control_characters, format_single_line, pad_text

_VERDICT_COLORS = {"pass": "#0072b2", "fail": "#d55e00", "inconclusive": "#a07800"}
_MAX_QUOTED_CHARS = 600


@dataclass(frozen=True, slots=True)
class NextStep:
    """An action that a report offers: a shell command, or a setting for the suite's file."""

    description: str
    code: str
    language: Literal["sh", "yaml"] = "sh"


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    report: Report
    # None until the reports are written.
    output_directory: Path | None = None
    # The text that `promptreg run` prints; empty until the reports are written.
    terminal_summary: str = ""
    # Empty until the reports are written.
    next_steps: tuple[NextStep, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return self.report.gate.verdict

    @property
    def reasons(self) -> list[str]:
        return self.report.gate.reasons

    @cached_property
    def cases(self) -> pd.DataFrame:
        """A row for each case. With repeats, a side's state and reply are those of its worst sample."""
        return dataframes.build_case_frame(self.report.cases)

    @cached_property
    def replies(self) -> pd.DataFrame:
        """A row for each case, side and sample."""
        return dataframes.build_reply_frame(self.report.cases)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each reply and rubric dimension."""
        return dataframes.build_score_frame(self.report.cases)

    @cached_property
    def categories(self) -> pd.DataFrame:
        return dataframes.build_category_frame(self.report.categories)

    @cached_property
    def rule_summary(self) -> pd.DataFrame:
        """A row for each rule, with the cases that break it on each side."""
        rows = [
            [row.rule, row.kind, row.text, *astuple(row.old), *astuple(row.new)]
            for row in self.report.rule_summary or summarize_rules(self.report)
        ]
        side_columns = [f"{side}_{field.name}" for side in SIDES for field in fields(RuleFailures)]
        return pd.DataFrame(rows, columns=["rule", "kind", "text", *side_columns])

    @cached_property
    def regressions(self) -> pd.DataFrame:
        return dataframes.build_change_frame(self.report.regressions)

    @cached_property
    def fixes(self) -> pd.DataFrame:
        return dataframes.build_change_frame(self.report.fixes)

    @property
    def suite_path(self) -> Path:
        """The path of the run's suite, resolved against the project root or an ancestor of `output_directory`."""
        roots = [get_project_root(), *(self.output_directory.absolute().parents if self.output_directory else ())]
        paths = [root / self.report.suite_path for root in roots]
        return next((path for path in paths if path.is_file() or any(path.glob("suite.y*ml"))), paths[0])

    def require_pass(self) -> None:
        """Raise AssertionError unless the verdict is "pass". For use in a test, or in a notebook in CI.

        The message has the reasons, both replies to the worst case, and the path of `report.md`.
        """
        # pytest then shows the caller's line, not this function's source.
        __tracebackhide__ = True
        if self.verdict != "pass":
            raise AssertionError(escape_control_characters(redact_secrets(self._format_failure())))

    @use_report_language
    def _format_failure(self) -> str:
        lines = [repr(self), *self._format_worst_pair()]
        if self.output_directory:
            lines += ["", translate(t"Report: {(self.output_directory / 'report.md').absolute()}")]
        return "\n".join(lines)

    def _format_worst_pair(self) -> list[str]:
        lines, get_name = [], build_rule_namer(self.report)
        for pair in select_worst_pairs(self.report, 1):
            texts = {
                translate("Case"): translate(t"{pair.case.case_id} ({translate_category(pair.case.category)})"),
                **{label: text or translate("(empty)") for label, text in quote_pair(pair).items()},
                translate("Why"): explain_failures(pair.new, get_name, pair.case.why),
            }
            lines.append("")
            for label, text in redact_secrets(texts).items():
                lines.append(pad_text(translate(t"{label}:"), 6) + " " + format_single_line(text, _MAX_QUOTED_CHARS))
        return lines

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        if not (self.output_directory and self.terminal_summary) or self.report.compares_runs:
            return {}
        return {
            RESULT_MIME_TYPE: {
                "verdict": self.verdict,
                "folder": format_path(self.output_directory),
                "summary": self.terminal_summary,
            }
        }

    @use_report_language
    def __repr__(self) -> str:
        headlines = (f"- {headline}" for headline in list_headlines(self.report))
        return "\n".join([translate(t"{translate_keyword(self.verdict.upper())}: {self.report.suite}"), *headlines])

    @use_report_language
    def _repr_html_(self) -> str:
        def render_items(lines: list[str], style: str = "") -> str:
            return "".join(f'<li style="{style}">{escape(line)}</li>' for line in lines)

        color, report = _VERDICT_COLORS[self.verdict], self.report
        footnotes = list_footnotes(report, report.warnings + report.notes)
        if self.output_directory:
            footnotes.append(translate(t"Reports: {format_path(self.output_directory)}"))
        steps = "".join(
            f"<p>{escape(translate(t'{step.description}:'))}</p>"
            f'<pre style="white-space: pre-wrap">{escape(step.code)}</pre>'
            for step in self.next_steps
        )
        return redact_secrets(
            '<div class="mathjax_ignore tex2jax_ignore" '
            f'style="border-left: 4px solid {color}; padding: 2px 12px">'
            f'<b style="color: {color}; font-size: 1.3em">{translate_keyword(self.verdict.upper())}</b> '
            f"{escape(report.suite)}"
            f"<ul>{render_items(list_headlines(report))}{render_items(footnotes, 'opacity: .7')}</ul>{steps}</div>"
        )

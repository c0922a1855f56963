"""Renders an ablation report: `ablate.md`, the notebook view and the command's summary lines."""

from collections.abc import Sequence
from dataclasses import replace

from promptreg_nb.analysis.ablation.schema import AblationReport, AblationTrial
from promptreg_nb.analysis.ablation.verdict import has_significant_gain
from promptreg_nb.analysis.output import format_usage_lines, format_warnings
from promptreg_nb.domain.comparison import Difference
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.reports.document import Document
from promptreg_nb.reports.formatting import format_difference, format_number, format_rate
from promptreg_nb.utils.i18n import join_texts, translate, translate_lazy
from promptreg_nb.utils.text import pluralize

_NO_PROMPT_SUMMARIES = {
    "needed": translate_lazy("The prompt is still needed"),
    "removable": translate_lazy("The model does as well with no prompt at all"),
    "too small to tell": translate_lazy("The suite is too small to tell whether the model does as well with no prompt"),
    "not measured": translate_lazy("The run with no prompt is incomplete"),
}


def summarize_ablation(report: AblationReport) -> list[str]:
    """Return the findings as a few sentences: the run with no prompt, the shorter prompt, and undecided sections."""
    control = report.no_prompt
    rates = translate(
        t"{format_rate(control.pass_rate)} pass with no prompt and {format_rate(report.pass_rate)} with it"
    )
    lines = [
        translate(
            t"{_NO_PROMPT_SUMMARIES[control.verdict]}: {control.why if control.verdict == 'not measured' else rates}."
        )
    ]
    lines += _describe_shorter_prompt(report)
    if underpowered := [trial for trial in report.omissions if trial.verdict == "too small to tell"]:
        counts = [trial.cases_needed for trial in underpowered if trial.cases_needed]
        hint = (
            translate(t" It would take about {min(counts):,} cases like these to clear any of them.") if counts else ""
        )
        sections = _format_section_numbers([trial.sections[0] for trial in underpowered])
        lines.append(translate(t"The suite is too small to tell for {sections}.{hint}"))
    return lines + format_warnings(report.warnings)


def format_section_lines(report: AblationReport) -> list[str]:
    return [
        translate(t"  {section.number}. {section.title} ({_format_size(trial)}): {_format_verdict(trial)}")
        for section, trial in zip(report.sections, report.omissions, strict=True)
    ]


def build_ablation_document(report: AblationReport, shorter_path: str | None) -> Document:
    document = Document()
    document.add_heading(translate(t"Ablation: {report.suite}"), 1)
    has_totals = report.mean_score is not None
    total = translate(t", mean score {format_number(report.mean_score)}") if has_totals else ""
    document.add_paragraph(
        translate(
            t"{report.source}, {pluralize(report.cases, 'case')}: pass rate {format_rate(report.pass_rate)}{total}."
        )
    )
    document.add_list(summarize_ablation(report))
    document.add_heading(translate("What each section is worth"))
    document.add_paragraph(
        translate(
            t"Worth is the points that are lost when the section is left out, with a 95% confidence "
            t"interval. A section is "
            t"removable only when the interval rules out a loss of more than {report.max_drop:g} points (max_drop)."
        )
    )
    titles = [*(f"{section.number}. {section.title}" for section in report.sections), translate("The whole prompt")]
    trials = [*report.omissions, report.no_prompt]
    rows = [_build_row(title, trial, has_totals=has_totals) for title, trial in zip(titles, trials, strict=True)]
    document.add_table(list(rows[0]), [list(row.values()) for row in rows])
    if report.shorter and shorter_path:
        document.add_heading(translate("The shorter prompt"))
        document.add_paragraph(translate(t"Your prompt was not changed. This one is in {shorter_path}."))
        document.add_code_block(report.shorter.prompt or "")
    document.add_heading(translate("Calls"))
    document.add_list([*format_usage_lines(report.usage), *report.notes])
    return document


def to_contribution(change: Difference | None) -> Difference | None:
    """Negate `change`, the effect of removing a section, to give that section's contribution."""
    # Subtracted from zero, because negation would print no change as -0.
    return change and replace(change, change=0 - change.change, low=0 - change.high, high=0 - change.low)


def _describe_shorter_prompt(report: AblationReport) -> list[str]:
    if not report.shorter:
        return [translate("No section was shown to be removable.")]
    check = report.shorter.check
    outcome = translate("the suite does better") if has_significant_gain(check) else check.why
    lines = [
        translate(
            t"Leaving out {_format_section_numbers(check.sections)} saves {_format_size(check)} a call. "
            t"Checked as a whole, that prompt passes {format_rate(check.pass_rate)}, and {outcome}."
        )
    ]
    removable = [trial.sections[0] for trial in report.omissions if trial.verdict == "removable"]
    if retained := [number for number in removable if number not in check.sections]:
        sections = _format_section_numbers(retained)
        lines.append(translate(t"It keeps {sections}: removable alone, but not shown to be so along with the rest."))
    return lines


def _build_row(title: str, trial: AblationTrial, *, has_totals: bool) -> dict[str, str]:
    """Return the table cells of `trial` by column heading."""
    rate = to_contribution(trial.pass_rate_change)
    row = {
        translate("Section"): title,
        translate("Size"): _format_size(trial),
        translate("Worth in pass rate"): format_difference(rate),
    }
    if has_totals:
        row[translate("Worth in score")] = format_difference(to_contribution(trial.score_change))
    per_100_tokens = 100 * rate.change / trial.tokens if rate and trial.tokens else None
    return row | {
        translate("Pass rate per 100 tokens"): format_number(per_100_tokens, "+z.1f"),
        translate("Verdict"): _format_verdict(trial),
    }


def _format_section_numbers(numbers: Sequence[int]) -> str:
    listed = join_texts(map(str, numbers))
    return translate(t"sections {listed}" if len(numbers) > 1 else t"section {listed}")


def _format_size(trial: AblationTrial) -> str:
    return pluralize(trial.characters, "character") if trial.tokens is None else pluralize(trial.tokens, "token")


def _format_verdict(trial: AblationTrial) -> str:
    return translate(t"{translate_keyword(trial.verdict)}: {trial.why}")

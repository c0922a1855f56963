"""`report.md`: the verdict and next steps first, then the evidence."""

from collections.abc import Iterator
from pathlib import Path

from promptreg_nb.domain.comparison import SIDES, Difference
from promptreg_nb.domain.headlines import has_confirmed_drop, list_footnotes, list_headlines
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.report import Report
from promptreg_nb.reports.commands import list_next_steps
from promptreg_nb.reports.formatting import (
    format_difference,
    format_number,
    format_outcome_counts,
    format_rate,
)
from promptreg_nb.reports.markdown import (
    escape_markdown,
    format_captioned_block,
    format_code_block,
    format_heading,
    format_list,
    join_blocks,
)
from promptreg_nb.reports.run_sections import render_sections
from promptreg_nb.reports.tables import format_report_table
from promptreg_nb.utils.i18n import join_texts, translate, use_report_language
from promptreg_nb.utils.text import pluralize

# GitHub discards a step summary that exceeds 1 MiB.
MAX_STEP_SUMMARY_BYTES = 1024 * 1024


@use_report_language
def render_markdown_report(report: Report, directory: Path | None = None) -> str:
    """Return `report.md`. Printed commands name the run by `directory`, or else by its id."""
    return join_blocks(_render_blocks(report, directory))


@use_report_language
def render_step_summary(report: Report, max_bytes: int, directory: Path | None = None) -> str:
    """Return the report truncated to `max_bytes`, at a block boundary so that no code fence stays open."""
    truncation_notice = translate("The rest is in report.md, among the uploaded reports.") + "\n\n"
    blocks: list[str] = []
    max_bytes -= len(truncation_notice.encode())
    for block in _render_blocks(report, directory):
        max_bytes -= len(block.encode()) + 2
        if max_bytes < 0:
            return "".join(blocks) + truncation_notice if blocks else ""
        blocks.append(block + "\n\n")
    return "".join(blocks)


def _render_blocks(report: Report, directory: Path | None) -> Iterator[str]:
    yield from _render_verdict(report)
    yield from _render_next_steps(report, directory)
    yield from render_sections(report)


def _render_next_steps(report: Report, directory: Path | None) -> Iterator[str]:
    if steps := list_next_steps(report, directory):
        yield format_heading(translate("What to do next"))
        for step in steps:
            yield format_captioned_block(escape_markdown(step.description), format_code_block(step.code, step.language))


def _render_verdict(report: Report) -> Iterator[str]:
    summary, verdict = report.summary, translate_keyword(report.gate.verdict.upper())
    yield format_heading(translate(t"{verdict}: {escape_markdown(report.suite)}"), 1)
    yield format_list(escape_markdown(headline, 2000) for headline in list_headlines(report))
    old, new = (
        f"{escape_markdown(report.sides[side].source)} ({escape_markdown(report.versions[side].prompt_version)})"
        for side in SIDES
    )
    sides, note = new if report.new_alone else f"{old} → {new}", report.sides.new.note
    yield translate(t"{sides}: {escape_markdown(note)}") if note else sides
    counts = pluralize(summary.cases, "case") if report.new_alone else format_outcome_counts(summary)
    yield f"**{translate(t'{counts}.')}**"
    yield _format_summary_table(report)
    if not report.new_alone:
        yield join_texts(_describe_differences(report), "sentences")
    for warning in list_footnotes(report, report.warnings):
        yield f"> **{translate('Warning:')}** {escape_markdown(warning, 2000)}"
    yield from (f"> {escape_markdown(note, 2000)}" for note in list_footnotes(report, report.notes))


def _format_summary_table(report: Report) -> str:
    summary = report.summary
    rates = [(translate("Pass rate"), summary.pass_rate, summary.pass_rate_change)]
    if accuracy := report.accuracy:
        rates.append((translate("Accuracy"), accuracy.overall.rate, accuracy.overall.change))
    rows = [
        [name, format_rate(rate.old), format_rate(rate.new), format_difference(delta)] for name, rate, delta in rates
    ]
    if report.rubric:
        score = summary.mean_score
        label = translate(t"Mean score, over {pluralize(score.cases, 'case')}")
        rows.append(
            [label, format_number(score.old), format_number(score.new), format_difference(summary.score_change)]
        )
    is_resampled = any(sample.vetoes for case in report.cases for sample in case.confirm_old + case.confirm_new)
    label = translate("Vetoed replies, before resampling" if is_resampled else "Vetoed replies")
    rows.append([label, f"{summary.vetoes.old:,}", f"{summary.vetoes.new:,}", ""])
    header = ["", translate("Old"), translate("New"), translate("Change (95% confidence interval)")]
    return format_report_table(report, header, rows)


def _describe_differences(report: Report) -> Iterator[str]:
    summary = report.summary
    if rate := summary.pass_rate_change:
        yield _describe_difference(
            translate("pass rate"),
            rate,
            translate(t"{rate.detectable:.0f} points", "rate"),
            is_confirmed=has_confirmed_drop(report, "pass rate"),
        )
    if score := summary.score_change:
        yield _describe_difference(
            translate("mean score"),
            score,
            translate(t"{score.detectable:.0f} points", "score"),
            is_confirmed=has_confirmed_drop(report, "mean total"),
        )


def _describe_difference(measure: str, difference: Difference, detectable: str, *, is_confirmed: bool) -> str:
    if difference.low > 0:
        return translate(t"The rise in the {measure} is statistically significant.")
    if difference.high < 0:
        return translate(t"The drop in the {measure} is statistically significant.")
    if is_confirmed:
        return translate(
            t"Resampling confirms the drop in the {measure} on these cases. "
            t"The confidence interval does not use the resampled replies."
        )
    return translate(
        t"The {measure} shows no statistically significant change; "
        t"this suite reliably detects a change of about {detectable} or more."
    )

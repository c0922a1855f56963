"""The summary that `promptreg run` prints."""

from functools import partial

from promptreg_nb.domain.headlines import list_footnotes
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.run import Run
from promptreg_nb.reports.accuracy import format_accuracy_lines
from promptreg_nb.reports.correction import format_correction_lines
from promptreg_nb.reports.formatting import (
    format_change_line,
    format_old_to_new,
    format_outcome_counts,
    format_removal_lines,
    format_summary_line,
    format_usage,
)
from promptreg_nb.reports.pass_k import format_pass_k_lines
from promptreg_nb.utils.i18n import translate, use_report_language
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.text import escape_control_characters, pluralize


@use_report_language
def format_run_summary(run: Run) -> str:
    report, summary = run.report, run.report.summary
    format_change = partial(format_change_line, is_new_alone=report.new_alone)
    lines = [repr(run), "", *([] if report.new_alone else [format_outcome_counts(summary)])]
    lines.append(format_change(translate("Pass rate"), summary.pass_rate, summary.pass_rate_change))
    lines += format_pass_k_lines(report) + format_accuracy_lines(report)
    if report.rubric:
        lines.append(format_change(translate("Mean score"), summary.mean_score, summary.score_change))
    lines += format_correction_lines(report.corrected)
    if holdout := report.holdout:
        rates, versions = (
            format_old_to_new(holdout.holdout.pass_rate),
            pluralize(holdout.versions_seen, "prompt version"),
        )
        lines.append(format_summary_line(translate("Holdout"), translate(t"{rates}   pass rate; seen by {versions}")))
    lines += [
        format_summary_line(translate_keyword(role), format_usage(usage))
        for role, usage in report.usage.by_role.items()
        if report.judge or role != "Judge"
    ]
    lines += format_removal_lines(report.removed)
    lines += [translate(t"Warning: {warning}") for warning in list_footnotes(report, report.warnings)]
    lines += [translate(t"Note: {note}") for note in list_footnotes(report, report.notes)]
    for step in run.next_steps:
        lines += ["", translate(t"{step.description}: {step.code}")]
    if run.output_directory:
        lines += ["", translate(t"Report: {format_path(run.output_directory / 'report.md')}")]
    return escape_control_characters("\n".join(lines))

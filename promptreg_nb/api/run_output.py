"""Writes a finished run: its report files, its history entry and the baseline."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from promptreg_nb.domain.report import Report
from promptreg_nb.domain.rule_summary import replace_hashed_ids, summarize_rules
from promptreg_nb.domain.run import Run
from promptreg_nb.labeling.correction import compute_corrections
from promptreg_nb.pipeline.holdout import compute_holdout_metrics
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.unused_options import get_unused_option_warnings
from promptreg_nb.reports.commands import list_next_steps
from promptreg_nb.reports.comment import CiArtifact, render_comment
from promptreg_nb.reports.junit import render_junit_report
from promptreg_nb.reports.run_report import MAX_STEP_SUMMARY_BYTES, render_markdown_report, render_step_summary
from promptreg_nb.reports.terminal import format_run_summary
from promptreg_nb.storage.history import append_history_entry, build_history_entry
from promptreg_nb.storage.labels import read_labels
from promptreg_nb.storage.messages import collect_messages
from promptreg_nb.storage.output_directory import get_output_directory
from promptreg_nb.storage.run_directories import update_latest_link
from promptreg_nb.storage.runs import iter_report_json
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.stale_outputs import remove_previous_reports, remove_reports_on_error
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.paths import format_path
from promptreg_nb.utils.redaction import redact_secrets
lazy from promptreg_nb.pipeline.baseline_update import get_baseline_refusal, save_baseline
lazy from promptreg_nb.widgets.explorer.html_export import write_html


def finalize_run(prepared: PreparedRun, report: Report, coverage_warnings: Sequence[str] = ()) -> Run:
    """Write the report files, the history entry and, if requested, the baseline. Closes the run's resources."""
    suite, options = prepared.suite, prepared.options
    prepared.context.close()
    report = replace(
        report,
        holdout=compute_holdout_metrics(report, options.store_path),
        warnings=[*coverage_warnings, *get_unused_option_warnings(options, suite), *report.warnings],
        corrected=compute_corrections(report, read_labels(suite.labels_path)),
    )
    if options.save_baseline:
        report = _update_baseline(suite, options, report)
    run = write_reports(report, options)
    assert run.output_directory
    with remove_reports_on_error("run", run.output_directory):
        append_history_entry(build_history_entry(report, run.output_directory), options.store_path)
        prepared.finish()
    if options.out is None:
        update_latest_link(run.output_directory)
    return run


def _update_baseline(suite: Suite, options: Options, report: Report) -> Report:
    """Save the baseline if the run qualifies, and return `report` with a note or warning that says so."""
    if reason := get_baseline_refusal(suite, report, force=options.force):
        return replace(report, warnings=[translate_lazy(t"The baseline was not saved: {reason}"), *report.warnings])
    save_baseline(suite, report)
    note = translate_lazy(t"Saved as the baseline: {format_path(suite.baseline_path)}")
    if suite.old and suite.old.kind != "baseline" and options.old is None:
        note = translate_lazy(t'{note}. To compare with it, set "old: baseline" in {suite.path.name}.')
    return replace(report, notes=[note, *report.notes])


def write_reports(report: Report, options: Options, prefix: str = "") -> Run:
    """Write the report files to `options.out`, or to a new run directory whose name starts with `prefix`."""
    directory = get_output_directory(options.out or Path("outputs", report.suite, f"{prefix}{report.run_id}"))
    language = options.language or report.language
    report = replace(report, gate=replace_hashed_ids(report), rule_summary=summarize_rules(report), language=language)
    run = Run(report, directory, next_steps=tuple(list_next_steps(report, directory)))
    remove_previous_reports("run", None, directory)
    with remove_reports_on_error("run", directory):
        write_atomically(
            directory / "report.json", iter_report_json(replace(report, messages=collect_messages(report)))
        )
        write_atomically(directory / "report.md", render_markdown_report(report, directory))
        write_atomically(directory / "comment.md", render_comment(report, directory, _get_ci_artifact()))
        write_atomically(directory / "junit.xml", render_junit_report(report))
        if options.html:
            write_html(run, directory / "report.html")
        if summary_path := os.environ.get("GITHUB_STEP_SUMMARY"):
            with Path(summary_path).open("ab") as summary_file:
                summary = render_step_summary(report, MAX_STEP_SUMMARY_BYTES - summary_file.tell(), directory)
                summary_file.write(redact_secrets(summary).encode())
    return replace(run, terminal_summary=redact_secrets(format_run_summary(run)))


def _get_ci_artifact() -> CiArtifact | None:
    """Return the GitHub Actions artifact that the reports will be uploaded to, if the workflow names one."""
    workflow_run_id, name = os.environ.get("GITHUB_RUN_ID"), os.environ.get("PROMPTREG_ARTIFACT")
    return CiArtifact(workflow_run_id, name) if workflow_run_id and name else None

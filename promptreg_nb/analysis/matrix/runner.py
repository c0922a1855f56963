"""Runs the matrix, and writes its reports and the report of each comparison."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from promptreg_nb.analysis.matrix.candidates import prepare_candidates
from promptreg_nb.analysis.matrix.estimate import format_call_estimate
from promptreg_nb.analysis.matrix.measurement import find_frontier, measure_side
from promptreg_nb.analysis.matrix.result import MatrixResult
from promptreg_nb.analysis.matrix.schema import MatrixReport, MatrixRow
from promptreg_nb.analysis.matrix.search import SearchResult, Trial, search_candidates
from promptreg_nb.analysis.matrix.trials import PipelineTrialRunner
from promptreg_nb.analysis.output import get_analysis_directory, write_analysis_reports
from promptreg_nb.domain.headlines import list_headlines
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.rule_summary import summarize_rules
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.unused_options import get_unused_option_warnings
from promptreg_nb.reports.run_report import render_markdown_report
from promptreg_nb.storage.output_directory import get_output_directory
from promptreg_nb.storage.run_directories import REPORT_FILE
from promptreg_nb.storage.runs import get_report_codec
from promptreg_nb.suite.commands import format_command
from promptreg_nb.suite.stale_outputs import prepare_output, remove_previous_reports, remove_reports_on_error
from promptreg_nb.utils.files import write_atomically
from promptreg_nb.utils.i18n import translate_lazy

_RUNS_DIRECTORY = "candidates"
_FAIL_FAST_NOTE = translate_lazy(
    "The matrix stops sampling at the first failure, so other regressions, fixes and vetoes were not tested. "
    "promptreg run tests them all."
)


def run_matrix(suite: str | Path, options: Mapping[str, Any]) -> MatrixResult:
    """Gate each prompt of `options["new"]` on each model of `options["new_model"]`, and write the reports."""
    prepare_output("matrix", suite, options.get("out"))
    if out := options.get("out"):
        _remove_previous_runs(get_output_directory(out))
    candidates = prepare_candidates(suite, options)
    with candidates[0] as first:
        first.context.progress.log_message(format_call_estimate(candidates))
        runner = PipelineTrialRunner(candidates)
        search = search_candidates(runner, len(candidates), first.suite.cases, first.suite.gate)
        if all(trial.error for trial in search.screenings):
            # There is no result to keep, and the cause is probably shared: old's model, the judge or an API key.
            raise runner.errors[0]
    directory = get_analysis_directory(first.options.out, first.suite.name, "matrix", first.run_id)
    result = MatrixResult(_build_report(candidates, search), directory)
    with remove_reports_on_error("matrix", directory):
        _write_runs(directory, search, len(first.suite.cases))
        write_analysis_reports(directory, "matrix", result.report, result.build_document())
    return result


def _build_report(candidates: Sequence[PreparedRun], search: SearchResult) -> MatrixReport:
    first, case_count = candidates[0], len(candidates[0].suite.cases)
    rows = [
        _build_row(index, candidate, screening, search.verifications.get(index))
        for index, (candidate, screening) in enumerate(zip(candidates, search.screenings, strict=True))
    ]
    frontier = set(find_frontier(rows, case_count))
    reports = {index: trial.report for index, trial in enumerate(search.screenings) if trial.report}
    most_complete = max(reports.values(), key=lambda report: report.summary.cases - report.summary.error)
    return MatrixReport(
        suite=first.suite.name,
        run_id=first.run_id,
        cases=case_count,
        old=measure_side(first.suite.variants.old, most_complete, "old", case_count),
        rows=[replace(row, on_frontier=index in frontier) for index, row in enumerate(rows)],
        recommended=search.recommended,
        usage=first.context.client.usage,
        warnings=_merge_warnings(candidates, reports),
        notes=list(first.context.client.notes),
        language=first.suite.language,
    )


def _build_row(index: int, candidate: PreparedRun, screening: Trial, verification: Trial | None) -> MatrixRow:
    """Return the metrics of `screening`, which every row has, with the verdict of the last trial."""
    suite, report, last = candidate.suite, screening.report, verification or screening
    suite_path = report.suite_path if report else suite.path
    return MatrixRow(
        **vars(measure_side(suite.new, report, "new", len(suite.cases))),
        verdict=last.verdict,
        reasons=list_headlines(last.report) if last.report else [last.error or ""],
        verification=verification.verdict if verification else None,
        pass_rate_change=report.summary.pass_rate_change if report else None,
        score_change=report.summary.score_change if report else None,
        error=last.error,
        run=_get_run_path(index, is_verification=bool(verification and verification.report)) if report else None,
        command=format_command("run", suite_path, options=candidate.options.to_report_options()),
    )


def _merge_warnings(candidates: Sequence[PreparedRun], reports: Mapping[int, Report]) -> list[str]:
    """Return each warning once, with the numbers of its candidates unless it applies to all."""
    numbers: dict[str, list[str]] = {}
    for index, report in reports.items():
        candidate = candidates[index]
        for warning in dict.fromkeys(
            [*get_unused_option_warnings(candidate.options, candidate.suite), *report.warnings]
        ):
            numbers.setdefault(warning, []).append(f"#{index + 1}")
    return [
        warning if len(affected) == len(reports) else f"{', '.join(affected)}: {warning}"
        for warning, affected in numbers.items()
    ]


def _get_run_path(index: int, *, is_verification: bool) -> str:
    return f"{_RUNS_DIRECTORY}/{index + 1}{'-verification' if is_verification else ''}"


def _write_runs(directory: Path, search: SearchResult, case_count: int) -> None:
    """Write each comparison as a run, which `pr.load_run` and the workbench open. None enters the history."""
    for is_verification, trials in ((False, dict(enumerate(search.screenings))), (True, search.verifications)):
        for index, trial in trials.items():
            if not (report := trial.report):
                continue
            report = replace(report, rule_summary=summarize_rules(report))
            if trial.verdict == "fail":
                report = replace(report, notes=[_FAIL_FAST_NOTE, *report.notes])
            if report.summary.cases < case_count:
                warning = translate_lazy(
                    t"The matrix stopped at the failure, after {report.summary.cases:,} of {case_count:,} cases."
                )
                report = replace(report, warnings=[warning, *report.warnings])
            run_directory = directory / _get_run_path(index, is_verification=is_verification)
            write_atomically(run_directory / REPORT_FILE, get_report_codec().dump_json(report))
            write_atomically(run_directory / "report.md", render_markdown_report(report, run_directory))


def _remove_previous_runs(directory: Path) -> None:
    for report_path in list(directory.glob(f"{_RUNS_DIRECTORY}/[0-9]*/{REPORT_FILE}")):
        remove_previous_reports("run", None, report_path.parent)
        # The directory stays if the user has added a file.
        with suppress(OSError):
            report_path.parent.rmdir()

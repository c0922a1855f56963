"""Runs blame: the suite itself, the search for culprits, and the check of the prompt without them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from promptreg_nb.analysis.blame.attribution import Attribution, attribute_changes
from promptreg_nb.analysis.blame.result import BlameResult
from promptreg_nb.analysis.blame.revert import check_reverted_variant
from promptreg_nb.analysis.blame.schema import BlameReport
from promptreg_nb.analysis.output import get_analysis_directory, write_analysis_reports, write_suggested_prompt
from promptreg_nb.analysis.preparation import prepare_analysis
from promptreg_nb.analysis.variants import require_prompt
from promptreg_nb.domain.comparison import Pair
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.rule_summary import build_rule_namer
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.requests import list_initial_requests
from promptreg_nb.pipeline.runner import run_suite
from promptreg_nb.pipeline.targets import forecast_calls
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy


def run_blame(source: str | Path | Run, options: Mapping[str, Any], *, trace_fixes: bool = False) -> BlameResult:
    """Find the edits behind the regressions of `source`, and its fixes with `trace_fixes`. Write the reports."""
    with prepare_analysis("blame", source, options) as prepared:
        report, get_rule_name = _build_report(prepared, trace_fixes=trace_fixes)
    directory = get_analysis_directory(prepared.options.out, prepared.suite.name, "blame", prepared.run_id)
    reverted = report.reverted
    if reverted and any(edit.kind != "setting" for edit in report.edits if edit.number in reverted.edits):
        file_name = write_suggested_prompt(
            directory, "reverted", reverted.prompt, reverted.prompt_format, prepared.suite.new.path
        )
        report = replace(report, reverted=replace(reverted, file=file_name))
    result = BlameResult(report, directory, prepared.suite.language, get_rule_name)
    write_analysis_reports(directory, "blame", report, result.build_document())
    return result


def _build_report(prepared: PreparedRun, *, trace_fixes: bool) -> tuple[BlameReport, Callable[[str], str]]:
    """Return the report, and the function that names its rules."""
    context, suite = prepared.context, prepared.suite
    require_two_prompts("blame", suite)
    log_uncached_calls(context, suite)

    def run_and_attribute() -> tuple[Report, Attribution]:
        report = run_suite(prepared)
        return report, attribute_changes(context, prepared.grader, suite, report, trace_fixes=trace_fixes)

    run, attribution = context.client.retry_on_model_change(run_and_attribute)
    culprits, unexplained = attribution.regression_tracer.collect_results()
    fix_causes, unexplained_fixes = attribution.fix_tracer.collect_results()
    causal_edits = frozenset(number for culprit in culprits for number in culprit.edits)
    reverted = check_reverted_variant(prepared, run, attribution.diff, causal_edits) if causal_edits else None
    notes = [attribution.note, _format_accepted_note(run), *run.notes, *context.client.notes]
    report = BlameReport(
        suite=run.suite,
        run_id=run.run_id,
        sources=Pair(run.sides.old.source, run.sides.new.source),
        prompt_versions=Pair(run.versions.old.prompt_version, run.versions.new.prompt_version),
        gate=run.gate,
        summary=run.summary,
        edits=attribution.diff.edits,
        diff=attribution.diff.segments,
        culprits=culprits,
        unexplained=unexplained,
        fixes=fix_causes if trace_fixes else None,
        unexplained_fixes=unexplained_fixes,
        reverted=reverted,
        expected_samples=attribution.expected_sample_count,
        samples=attribution.regression_tracer.sample_count + attribution.fix_tracer.sample_count,
        usage=context.client.usage,
        warnings=run.warnings,
        notes=list(dict.fromkeys(filter(None, notes))),
    )
    return report, build_rule_namer(run)


def require_two_prompts(command: str, suite: Suite) -> None:
    """Raise InputError unless the sides of `suite` are two prompts whose edits `command` can search."""
    old, new = suite.old, suite.new
    if old is None:
        raise InputError(
            f"{command} needs two versions, and no baseline is saved yet. Name the earlier one with --old."
        )
    # A baseline of an app holds only the prompt, which is then given to new's app.
    if not (old.kind == "baseline" and old.prompt and new.app):
        require_prompt(command, "old", old)
    require_prompt(command, "new", new)
    if bool(old.generator) != bool(new.generator):
        raise InputError(
            f'{command} needs two prompts on models or two apps, but "{old.source}" and "{new.source}" are '
            "one of each. Name two of one kind with --old and --new."
        )
    for case in suite.cases:
        if old.resolve_case(case) != new.resolve_case(case):
            raise InputError(
                f'{command} searches the edits of a prompt that all cases share, but the text of case "{case.case_id}" '
                "was itself edited. The run's report shows each edited case beside its previous text."
            )


def log_uncached_calls(context: RunContext, suite: Suite) -> None:
    requests = [request for _, request in list_initial_requests(suite.cases, suite.variants, suite.repeats)]
    if call_count := context.client.estimate_cost(forecast_calls(context, requests)[0]).calls:
        context.progress.log_message(
            f"First the run itself, which is not stored: {call_count:,} replies to generate and grade."
        )


def _format_accepted_note(run: Report) -> str | None:
    count = sum(change.accepted is not None for change in run.regressions)
    return translate_lazy(t"Regressions that gate.accept lets through ({count:,}) were not traced.") if count else None

"""Runs a repair: the suite, blame, the search for a rewording, and the holdout."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from promptreg_nb.analysis.blame.runner import log_uncached_calls, require_two_prompts
from promptreg_nb.analysis.output import get_analysis_directory, write_analysis_reports, write_suggested_prompt
from promptreg_nb.analysis.preparation import prepare_analysis
from promptreg_nb.analysis.repair.diagnosis import Diagnosis, diagnose_run
from promptreg_nb.analysis.repair.estimate import estimate_search
from promptreg_nb.analysis.repair.holdout import check_holdout, select_holdout_cases
from promptreg_nb.analysis.repair.limits import SearchLimits
from promptreg_nb.analysis.repair.proposer import Proposer, select_proposer_settings
from promptreg_nb.analysis.repair.report import format_estimate
from promptreg_nb.analysis.repair.result import RepairResult
from promptreg_nb.analysis.repair.schema import GateCheck, RepairReport, RepairUsage
from promptreg_nb.analysis.repair.search import RepairSearch, Solution
from promptreg_nb.analysis.repair.targets import SamplingError, list_case_ids
from promptreg_nb.analysis.repair.validation import CandidateValidator
from promptreg_nb.domain.comparison import Pair
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.rule_summary import build_rule_namer
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.runner import run_suite
from promptreg_nb.reports.formatting import format_text_diff
from promptreg_nb.storage.output_directory import REPORT_FILES
from promptreg_nb.utils.paths import format_path


def run_repair(
    source: str | Path | Run, options: Mapping[str, Any], *, proposer_model: str | None, limits: SearchLimits
) -> RepairResult:
    """Search for the smallest edit with which the new side of `source` passes the gate. Write the reports."""
    with prepare_analysis("repair", source, options) as prepared:
        return repair_suite(prepared, create_proposer(prepared, proposer_model), limits)


def repair_suite(prepared: PreparedRun, proposer: Proposer, limits: SearchLimits) -> RepairResult:
    """Do what `run_repair` does, for a caller that has prepared the suite."""
    suite = prepared.suite
    directory = get_analysis_directory(prepared.options.out, suite.name, "repair", prepared.run_id)
    limits.validate_counts()
    _require_distinct_from_prompts(prepared, directory)
    report, get_rule_name = build_repair_report(prepared, proposer, limits)
    if report.prompt_format and report.diff:
        file_name = write_suggested_prompt(
            directory, report.status, report.prompt, report.prompt_format, suite.new.path
        )
        report = replace(report, file=file_name)
    result = RepairResult(report, directory, get_rule_name)
    write_analysis_reports(directory, "repair", report, result.build_document())
    return result


def create_proposer(prepared: PreparedRun, model: str | None) -> Proposer:
    """Return the proposer. Raise InputError if the suite's sides can't be repaired."""
    require_two_prompts("repair", prepared.suite)
    return Proposer(prepared, select_proposer_settings(prepared.suite, model))


def build_repair_report(
    prepared: PreparedRun, proposer: Proposer, limits: SearchLimits
) -> tuple[RepairReport, Callable[[str], str]]:
    """Run the repair of a prepared suite, and return its report and the function that names its rules."""
    client = prepared.context.client
    # Both raise InputError, which must come before any call.
    select_holdout_cases(prepared)
    if prepared.context.has_budget:
        client.validate_settings([proposer.settings])
    log_uncached_calls(prepared.context, prepared.suite)

    def run_and_repair() -> tuple[Report, RepairReport]:
        run = run_suite(prepared)
        return run, _repair_run(prepared, run, proposer, limits)

    run, report = client.retry_on_model_change(run_and_repair)
    return replace(report, notes=list(dict.fromkeys([*report.notes, *client.notes]))), build_rule_namer(run)


def _require_distinct_from_prompts(prepared: PreparedRun, directory: Path) -> None:
    report_paths = [(directory / name).resolve() for name in REPORT_FILES["repair"]]
    for variant in (prepared.suite.variants.old, prepared.suite.new):
        if variant.path and variant.path.resolve() in report_paths:
            raise InputError(f"--out: the report would overwrite {format_path(variant.path)}. Name another directory.")


def _repair_run(prepared: PreparedRun, run: Report, proposer: Proposer, limits: SearchLimits) -> RepairReport:
    usage = prepared.context.client.usage
    report = RepairReport(
        suite=run.suite,
        run_id=run.run_id,
        sources=Pair(run.sides.old.source, run.sides.new.source),
        language=prepared.suite.language,
        status="not_needed" if run.gate.verdict == "pass" else "not_repaired",
        is_complete=True,
        culprits=[],
        proposer_model=proposer.settings.model_name,
        candidates=[],
        run=GateCheck(run.gate, run.summary),
        # These are live views, so they include all later calls.
        usage=RepairUsage(usage.generator, usage.judge, proposer.usage),
        errors=[],
        warnings=run.warnings,
        notes=run.notes,
    )
    if run.gate.verdict == "pass":
        return report
    # No candidate can pass the gate while a case has an error.
    if errors := [result.error.message for result in run.cases if result.error]:
        return replace(report, is_complete=False, errors=list(dict.fromkeys(errors)))
    try:
        diagnosis = diagnose_run(prepared, run)
    except SamplingError as error:
        return replace(report, is_complete=False, errors=[str(error)])
    report, solution = _search_slots(prepared, run, _add_diagnosis(report, diagnosis), diagnosis, proposer, limits)
    if solution or diagnosis.can_revert:
        return _add_selection(prepared, report, diagnosis, solution)
    return report


def _add_diagnosis(report: RepairReport, diagnosis: Diagnosis) -> RepairReport:
    reverted = diagnosis.reverted
    return replace(
        report,
        culprits=diagnosis.culprits,
        reverted=GateCheck(reverted.gate, reverted.summary) if reverted else None,
        fixes_lost_by_reverting=list_case_ids(diagnosis.fixes_lost_by_reverting) if reverted else None,
        notes=[*diagnosis.notes, *report.notes],
    )


def _search_slots(
    prepared: PreparedRun,
    run: Report,
    report: RepairReport,
    diagnosis: Diagnosis,
    proposer: Proposer,
    limits: SearchLimits,
) -> tuple[RepairReport, Solution | None]:
    context, holdout_cases = prepared.context, select_holdout_cases(prepared)
    solution = None
    if slots := diagnosis.list_open_slots():
        context.client.validate_settings([proposer.settings])
        estimate = estimate_search(prepared, run, diagnosis, proposer, limits, len(holdout_cases))
        context.progress.log_message(format_estimate(estimate, len(slots) * limits.round_count * limits.proposal_count))
        validator = CandidateValidator(prepared.suite, diagnosis.builder, holdout_cases)
        search = RepairSearch(prepared, diagnosis, proposer, validator, limits)
        solution = search.find_solution()
        report = replace(report, candidates=search.candidates, errors=list(dict.fromkeys(search.errors)))
    is_complete = solution is not None or not (report.errors or context.client.is_budget_exhausted)
    return replace(report, is_complete=is_complete), solution


def _add_selection(
    prepared: PreparedRun, report: RepairReport, diagnosis: Diagnosis, solution: Solution | None
) -> RepairReport:
    """Return `report` with `solution`, or else the reverted prompt, as its result, unless that fails the holdout."""
    variant = solution.variant if solution else diagnosis.builder.reverted
    lost_fixes = diagnosis.fixes_lost_by_reverting
    if solution and (verified := solution.verification.report):
        lost_fixes = [failure.change for failure in solution.verification.lost_fixes]
        report = replace(report, verification=GateCheck(verified.gate, verified.summary))
    report, is_cleared = check_holdout(prepared, report, variant)
    if not is_cleared:
        for candidate in solution.candidates.values() if solution else ():
            candidate.outcome = "failed_holdout" if report.is_complete else "passed_screening"
        return report
    lost_ids = list_case_ids(lost_fixes)
    return replace(
        report,
        status="repaired" if solution else "reverted",
        prompt=variant.prompt,
        prompt_format=variant.prompt_format,
        diff=format_text_diff(prepared.suite.new.prompt, variant.prompt),
        reverted_settings=diagnosis.builder.list_reverted_settings(solution.candidates if solution else ()),
        fixes_kept=[case_id for case_id in list_case_ids(diagnosis.fixes) if case_id not in lost_ids],
        fixes_lost=lost_ids,
    )

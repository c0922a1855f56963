"""Runs calibration: validates its options, prepares each judge, and writes the reports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from promptreg_nb.analysis.calibration.dataset import load_dataset
from promptreg_nb.analysis.calibration.evaluation import JudgeEvaluator, build_calibration_report
from promptreg_nb.analysis.calibration.regrading import iterate_past_runs
from promptreg_nb.analysis.calibration.result import CalibrationResult, OtherJudge
from promptreg_nb.analysis.output import get_analysis_directory, write_analysis_reports
from promptreg_nb.analysis.preparation import NO_GENERATOR_OPTIONS
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.judging.grader import Grader
from promptreg_nb.labeling.session import find_labels_path
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.preparation import PreparedRun, prepare_rerun, prepare_run
from promptreg_nb.storage.labels import read_labels
from promptreg_nb.storage.runs import load_run
from promptreg_nb.suite.locator import read_suite_name
from promptreg_nb.suite.options import JUDGE_OPTIONS, Options, format_flag, require_known_options
from promptreg_nb.suite.stale_outputs import prepare_output
from promptreg_nb.utils.i18n import translate_lazy

# Used only for a suite that has neither a run nor labels to take replies from.
_GENERATOR_OPTIONS = ("new", "model", "base_url", "api_key_env", "param")
CALIBRATE_OPTIONS = (
    *JUDGE_OPTIONS,
    "cases",
    "encoding",
    *_GENERATOR_OPTIONS,
    "concurrency",
    "max_cost",
    "language",
    "out",
    "store",
)
DEFAULT_PERTURBED_REPLY_COUNT = 20


def run_calibration(
    source: str | Path | Run,
    options: Mapping[str, Any],
    *,
    run: Run | str | Path | None,
    other_judges: Sequence[OtherJudge] | OtherJudge | None,
    perturbed_reply_count: int,
) -> CalibrationResult:
    """Evaluate the judge of `source`, and `other_judges`, on labels and on perturbed replies. Write the reports.

    `run` supplies the replies and the difference to correct; by default it is the suite's latest run.
    """
    prepare_output("calibrate", None, options.get("out"))
    options = {name: value for name, value in options.items() if value is not None}
    require_known_options(options, CALIBRATE_OPTIONS, "calibrate")
    judge_overrides = _parse_other_judges(other_judges)
    if not isinstance(perturbed_reply_count, int) or perturbed_reply_count < 0:
        raise InputError(
            f"spoil is {perturbed_reply_count!r}. Expected the number of replies to perturb, or 0 to skip that check."
        )
    selected_run = _select_run(source, run, Options.from_keywords(dict(options)))
    options, option_notes = _apply_side_options(source, selected_run, options)
    with _prepare_judge(source, options) as prepared:
        context, suite = prepared.context, prepared.suite
        # All judges share one context, and therefore one budget.
        judges = [prepared, *(_prepare_judge(source, {**options, **other}, context) for other in judge_overrides)]
        context.client.validate_settings(filter(None, (judge.suite.judge for judge in judges)))
        dataset = load_dataset(context, suite, prepared.options, selected_run, perturbed_reply_count)
        evaluator = JudgeEvaluator(dataset)
        evaluations = [evaluator.evaluate_judge(judge) for judge in judges]
        if options.keys() & JUDGE_OPTIONS:
            default_options = {name: value for name, value in options.items() if name not in JUDGE_OPTIONS}
            prepare_default = partial(_prepare_judge, source, default_options, context)
            if default_evaluation := evaluator.evaluate_default_judge(prepare_default, suite):
                evaluations.append(default_evaluation)
        notes = [*dataset.notes, *option_notes, *evaluator.notes, *context.client.notes]
        report = build_calibration_report(suite, dataset, evaluations, notes)
    items = {item.key: item for item in evaluations[0].items}
    disputed_items = [items[(disagreement.case_id, *disagreement.replies)] for disagreement in report.disagreements]
    directory = get_analysis_directory(prepared.options.out, suite.name, "calibration", prepared.run_id)
    result = CalibrationResult(report, directory, context.client.usage, selected_run, disputed_items, suite.language)
    write_analysis_reports(directory, "calibration", report, result.build_document())
    return result


def _parse_other_judges(other_judges: Sequence[OtherJudge] | OtherJudge | None) -> list[Mapping[str, Any]]:
    """Return the judge options of each of `other_judges`."""
    if other_judges is None:
        return []
    entries = other_judges if isinstance(other_judges, list | tuple) else [other_judges]
    judge_options = [entry if isinstance(entry, Mapping) else {"judge_model": entry} for entry in entries]
    for options in judge_options:
        require_known_options(options, JUDGE_OPTIONS, "another judge")
    return judge_options


def _select_run(source: str | Path | Run, requested: Run | str | Path | None, options: Options) -> Run | None:
    """Return `requested`, else `source` if it is a run, else the suite's latest run."""
    if isinstance(source, Run) and requested is None:
        return source
    suite_name = source.report.suite if isinstance(source, Run) else read_suite_name(source)
    if requested is None:
        return next(iterate_past_runs(suite_name, options), None)
    run = requested if isinstance(requested, Run) else load_run(requested)
    if run.report.suite != suite_name:
        raise InputError(
            f'--run: {run.report.run_id} is a run of "{run.report.suite}", not of "{suite_name}". '
            f'Pass a run of "{suite_name}".'
        )
    return run


def _apply_side_options(
    source: str | Path | Run, run: Run | None, options: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Return `options` with the sides that calibration loads, and a note for each option that has no effect."""
    if not (run or read_labels(find_labels_path(source.suite_path if isinstance(source, Run) else source))):
        # Old is unused, and the baseline is the only old side that needs no model and may be absent.
        return {**options, "old": "baseline"}, []
    notes = [
        translate_lazy(t"{format_flag(name)} was not used: the replies come from a run or from labels.")
        for name in _GENERATOR_OPTIONS
        if name in options
    ]
    return {**options, **NO_GENERATOR_OPTIONS}, notes


def _prepare_judge(
    source: str | Path | Run, options: Mapping[str, Any], shared_context: RunContext | None = None
) -> PreparedRun:
    prepared = prepare_rerun(source, **options) if isinstance(source, Run) else prepare_run(source, **options)
    # Rules that remain only in the baseline are not calibrated.
    suite = prepared.suite.working_tree or prepared.suite
    # The grader gets no veto rulings; otherwise the judge would be credited with the annotators' decisions.
    return replace(prepared, suite=suite, grader=Grader.from_suite(suite), context=shared_context or prepared.context)

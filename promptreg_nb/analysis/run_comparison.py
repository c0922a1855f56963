"""Compares the new sides of two past runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from promptreg_nb.analysis.preparation import NO_GENERATOR_OPTIONS
from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import CaseResult, Pair
from promptreg_nb.domain.failing_turns import add_failing_turns
from promptreg_nb.domain.reason import Reason
from promptreg_nb.domain.report import Report, RunUsage, Usage
from promptreg_nb.domain.run import Run
from promptreg_nb.errors import InputError
from promptreg_nb.gate.blocking_reasons import add_blocking_reasons
from promptreg_nb.gate.decision import run_gate
from promptreg_nb.judging.warnings import list_run_chance_warnings
from promptreg_nb.pipeline.accuracy import add_accuracy
from promptreg_nb.pipeline.pass_k import compute_pass_k
from promptreg_nb.pipeline.preparation import prepare_rerun
from promptreg_nb.pipeline.run_id import create_run_id
from promptreg_nb.pipeline.runner import run_suite
from promptreg_nb.rules.compiler import COMPLETE
from promptreg_nb.storage.history import list_reported_judges
from promptreg_nb.suite.options import JUDGE_OPTIONS, format_flag
from promptreg_nb.suite.variants.variant import RecordedReplies, Variant
from promptreg_nb.utils.hashing import strip_version_label
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import pluralize

COMPARE_OPTIONS = (*JUDGE_OPTIONS, "concurrency", "max_cost", "html", "language", "out", "store")


def compare_runs(first: Run, second: Run, *, regrade: bool, **options: Any) -> Run:
    """Return a run whose old side is the new side of `first`, and whose new side is that of `second`.

    With `regrade`, the replies are graded again under the current suite. Otherwise no model is called.
    """
    old, new = first.report, second.report
    if not regrade and (unused := [name for name in JUDGE_OPTIONS if options.get(name)]):
        raise InputError(f"{format_flag(unused[0])} has no effect on recorded grades. Add --regrade.")
    chance_warnings = [] if regrade else list_run_chance_warnings(second)
    report = (
        _compare_regraded(old, second, options)
        if regrade
        else replace(_compare_recorded_grades(old, new, chance_warnings), warnings=chance_warnings)
    )
    if not regrade and options.get("store"):
        report.warnings.append(translate_lazy("--store was not used: without --regrade, a comparison calls no model."))
    old_versions = replace(
        report.versions.new,
        prompt_version=old.versions.new.prompt_version,
        generation_config_version=old.versions.new.generation_config_version,
    )
    new_versions = replace(report.versions.new, generation_config_version=new.versions.new.generation_config_version)
    sides = [
        replace(run.sides.new, source=translate_lazy(t"{run.sides.new.source} in run {run.run_id}"))
        for run in (old, new)
    ]
    return Run(
        replace(
            report, sides=Pair(*sides), versions=Pair(old_versions, new_versions), new_alone=False, compares_runs=True
        )
    )


def _compare_recorded_grades(old: Report, new: Report, chance_warnings: Sequence[str]) -> Report:
    """Run the gate on the stored grades. Raise InputError if the runs were graded under different conditions."""
    old_conditions, new_conditions = old.versions.new.conditions, new.versions.new.conditions
    differing = [
        f"{name} ({old_conditions[name]}, {new_conditions[name]})"
        for name in new_conditions
        if old_conditions[name] != new_conditions[name]
    ]
    judges = list_reported_judges(old), list_reported_judges(new)
    if not differing and all(judges) and judges[0] != judges[1]:
        differing = [f"judge_model as the server reported it ({', '.join(judges[0] + judges[1])})"]
    if differing:
        raise InputError(
            f"These runs were measured differently, so their totals can't be compared. They differ in "
            f"{'; '.join(differing)}. Add --regrade to grade both runs' replies under the current suite."
        )
    comparison = run_gate(
        [_to_case(result) for result in new.cases],
        Pair(*({result.case_id: result.new for result in report.cases} for report in (old, new))),
        new.gate_settings,
        old_version=old.versions.new.prompt_version,
        sample_fn=lambda requests: [],
        can_sample=Pair(False, False),
        scale=new.rubric.scale if new.rubric else (1, 5),
        generator=new.sides.new.generator,
        chance_warnings=chance_warnings,
    )
    # The stored grades come from the rules of those runs.
    blocking_reasons = [reason for reason in new.gate.reason_data if reason.code == "misspelt_tool"]
    if not (new.rubric or any(rule.id != COMPLETE for rule in new.rules)):
        blocking_reasons.append(Reason("no_rules"))
    comparison = replace(comparison, gate=add_blocking_reasons(comparison.gate, blocking_reasons))
    no_usage = RunUsage(Usage(), Usage())
    pairwise_note = translate_lazy(
        "The pairwise judge has not seen these pairs, so outcomes rest on rules and totals. --regrade asks it."
    )
    notes = [pairwise_note] if new.judge and new.judge.pairwise else []
    cleared_fields: dict[str, Any] = {"holdout": None, "removed": None, "corrected": []}
    results: dict[str, Any] = vars(add_failing_turns(comparison)) | {"pass_k": compute_pass_k(comparison.cases)}
    report = replace(new, **results, **cleared_fields, notes=notes, run_id=create_run_id(), usage=no_usage)
    return add_accuracy(report, new.cases)


def _to_case(result: CaseResult) -> Case:
    return Case(
        result.case_id,
        result.input,
        result.category,
        result.context,
        result.expected_behavior,
        critical=result.critical,
        split=result.split,
        vars=dict(result.vars),
        turns=result.turns,
        tool_results=result.tool_results,
        simulated_user=result.simulated_user,
    )


def _compare_regraded(old: Report, second: Run, options: dict[str, Any]) -> Report:
    """Grade both runs' replies under the current suite, for the cases whose text is the same in all three."""
    with prepare_rerun(second, **NO_GENERATOR_OPTIONS | options) as prepared:
        suite = prepared.suite
        recorded_cases = [
            {result.case_id: _to_case(result) for result in report.cases} for report in (old, second.report)
        ]
        cases = tuple(
            case
            for case in suite.cases
            if all(
                case.case_id in run_cases
                and (suite.is_bare or run_cases[case.case_id].question_hash == case.question_hash)
                for run_cases in recorded_cases
            )
        )
        if not cases:
            raise InputError("No case of the current suite has the same text in both runs. Run them again.")
        sides = [
            _build_recorded_variant(*side, cases, suite.is_bare)
            for side in zip((old, second.report), recorded_cases, strict=True)
        ]
        report = run_suite(replace(prepared, suite=replace(suite, cases=cases, old=sides[0], new=sides[1])))
    if excluded_count := len(recorded_cases[0].keys() | recorded_cases[1].keys()) - len(cases):
        report.notes.append(
            translate_lazy(t"{pluralize(excluded_count, 'case')} left out: not in both runs and today's suite alike.")
        )
    return replace(report, options=second.report.options)


def _build_recorded_variant(
    report: Report, recorded_cases: dict[str, Case], cases: Sequence[Case], is_bare: bool
) -> Variant:
    replies = {result.case_id: result.new for result in report.cases}
    return Variant(
        "replies",
        report.run_id,
        RecordedReplies({case.case_id: replies[case.case_id] for case in cases}),
        label=report.sides.new.label,
        case_overrides=recorded_cases if is_bare else {},
        content_hash=strip_version_label(report.versions.new.prompt_version),
        # Two runs of one prompt are still two series of replies.
        series=report.run_id,
    )

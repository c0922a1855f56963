"""Builds a run's report from its comparison, versions, usage and diagnostics."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import Comparison, Pair
from promptreg_nb.domain.report import Report, Side, SideUsage, Versions
from promptreg_nb.domain.rule_summary import replace_hashed_ids
from promptreg_nb.domain.sample import Sample
from promptreg_nb.gate.blocking_reasons import add_blocking_reasons
from promptreg_nb.gate.first_baseline import decide_first_baseline
from promptreg_nb.gate.removals import add_removal_reasons
from promptreg_nb.judging.grader import Grader
from promptreg_nb.pipeline.accuracy import add_accuracy
from promptreg_nb.pipeline.diagnostics import (
    list_run_notes,
    list_side_samples,
    list_suite_warnings,
    list_unmet_check_warnings,
)
from promptreg_nb.pipeline.ineffective_runs import explain_identical_sides, explain_ineffective_rules
from promptreg_nb.pipeline.pass_k import compute_pass_k
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.pipeline.run_id import create_run_id
from promptreg_nb.suite.cases.serializer import compute_dataset_version
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.paths import format_path


def build_report(
    prepared: PreparedRun,
    cases: Sequence[Case],
    comparison: Comparison,
    notes: Sequence[str],
    *,
    allow_identical_sides: bool,
) -> Report:
    """Return the report of `comparison`, which covers `cases`. `notes` come from the evaluation."""
    suite, grader, client = prepared.suite, prepared.grader, prepared.context.client
    old, new = suite.old or suite.new, suite.new
    if suite.old is None:
        comparison = replace(comparison, gate=decide_first_baseline(comparison, new.generator))
    # An analysis may replace old with a variant that the removals are not relative to.
    removed = suite.removed if old.kind in ("git", "baseline") else None
    if removed:
        comparison = replace(comparison, gate=add_removal_reasons(comparison, removed))
    blocking_reasons = explain_ineffective_rules(prepared, comparison.cases)
    if not allow_identical_sides:
        blocking_reasons += explain_identical_sides(prepared)
    comparison = replace(comparison, gate=add_blocking_reasons(comparison.gate, blocking_reasons))
    rules = {rule.id: rule for case in cases for rule in grader.rules.list_rules(case)}
    report = Report(
        **vars(comparison),
        suite=suite.name,
        suite_path=format_path(suite.path if suite.is_bare or suite.path.stem != "suite" else suite.directory),
        run_id=create_run_id(),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=compute_versions(suite, grader, cases),
        sides=Pair(
            _build_side(old, new, cases, list_side_samples(comparison.cases, "old")),
            _build_side(new, old, cases, list_side_samples(comparison.cases, "new")),
        ),
        new_alone=suite.old is None,
        repeats=suite.repeats,
        judge=suite.judge,
        rubric=suite.rubric,
        gate_settings=suite.gate,
        rules=list(rules.values()),
        usage=deepcopy(client.usage),
        options=prepared.options.to_report_options(),
        warnings=[
            *_list_partial_run_warnings(prepared),
            *list_suite_warnings(suite, grader),
            *list_unmet_check_warnings(comparison.cases),
        ],
        notes=[*list_run_notes(suite, grader, comparison.cases), *notes, *client.notes],
        language=suite.language,
        removed=removed,
        pass_k=compute_pass_k(comparison.cases),
    )
    report.gate = replace_hashed_ids(report)
    return add_accuracy(report, cases)


def compute_versions(suite: Suite, grader: Grader, cases: Sequence[Case]) -> Pair[Versions]:
    """Return the versions of both sides, which differ only in the prompt and the generation settings."""
    old = suite.old or suite.new
    new = Versions(
        prompt_version=suite.new.prompt_version,
        dataset_version=compute_dataset_version(cases, with_text=not suite.is_bare),
        rubric_version=suite.rubric.version if suite.rubric else None,
        rules_version=grader.rules.version,
        judge_model=suite.judge.model_name if suite.judge else None,
        judge_prompt_version=grader.compute_prompt_version(suite.all_cases),
        generation_config_version=suite.new.generation_config_version,
        simulator_version=next(
            (case.environment.simulator_version for case in cases if case.simulated_user and case.environment), None
        ),
    )
    old_fields = {"prompt_version": old.prompt_version, "generation_config_version": old.generation_config_version}
    return Pair(replace(new, **old_fields), new)


def _build_side(variant: Variant, other: Variant, cases: Sequence[Case], samples: Sequence[Sample]) -> Side:
    edited = variant.get_edited_inputs(other, cases)
    usage = _compute_side_usage([sample for sample in samples if sample.reply is not None])
    generator = variant.generator
    return Side(
        variant.kind,
        variant.source,
        variant.prompt,
        generator,
        variant.label,
        variant.note,
        usage,
        edited,
        variant.prompt_format,
    )


def _compute_side_usage(samples: Sequence[Sample]) -> SideUsage:
    def sum_if_known(name: str) -> float | None:
        values = [getattr(sample, name) for sample in samples]
        return sum(values) if values and None not in values else None

    latencies = [sample.latency_s for sample in samples if sample.latency_s is not None]
    median, p95 = np.percentile(latencies, [50, 95]).round(3).tolist() if latencies else (None, None)
    tokens = [
        None if (count := sum_if_known(name)) is None else int(count) for name in ("input_tokens", "output_tokens")
    ]
    return SideUsage(tokens[0], tokens[1], sum_if_known("cost"), median, p95)


def _list_partial_run_warnings(prepared: PreparedRun) -> list[str]:
    selected_count, total_count = len(prepared.suite.cases), len(prepared.suite.all_cases)
    if not prepared.options.case or selected_count == total_count:
        return []
    return [
        translate_lazy(
            t"--case selected {selected_count:,} of {total_count:,} cases, so this is not the suite's verdict."
        )
    ]

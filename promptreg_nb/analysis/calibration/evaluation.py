"""Evaluates judges on one calibration dataset, and builds the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from promptreg_nb.analysis.calibration.agreement import AgreementCalculator, has_outdated_wording
from promptreg_nb.analysis.calibration.dataset import CalibrationDataset
from promptreg_nb.analysis.calibration.perturbation import check_judge
from promptreg_nb.analysis.calibration.regrading import has_cached_judgements, regrade_pairs
from promptreg_nb.domain.calibration import CalibrationReport, JudgeCheck, JudgeMetrics, LabelCounts
from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.warnings import (
    get_judge_checks_path,
    get_judge_conditions,
    load_judge_check,
    save_judge_check,
)
from promptreg_nb.labeling.correction import compute_corrections
from promptreg_nb.labeling.random_sample import ReviewItem
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.paths import format_path


@dataclass(frozen=True)
class JudgeEvaluation:
    metrics: JudgeMetrics
    agreement: AgreementCalculator
    # The labeled items as this judge graded them.
    items: list[ReviewItem]


class JudgeEvaluator:
    """Evaluates judges on `dataset`, and collects notes for the report in `notes`."""

    def __init__(self, dataset: CalibrationDataset) -> None:
        self._dataset = dataset
        self.notes: list[str] = []

    def evaluate_judge(self, prepared: PreparedRun, *, use_perturbations: bool = True) -> JudgeEvaluation:
        """Evaluate the judge of `prepared`. With nothing to perturb, its saved judge check is reported."""
        context, grader, suite, dataset = prepared.context, prepared.grader, prepared.suite, self._dataset

        def grade_and_check() -> tuple[list[ReviewItem], JudgeCheck | None]:
            items = regrade_pairs(context, grader, dataset.labeled_pairs.pairs, suite.gate)
            if use_perturbations and dataset.replies_to_perturb:
                return items, self._run_judge_check(context, grader, suite)
            return items, load_judge_check(suite)

        # Closed after each judge, so that only one embedded model is in memory at a time.
        with prepared:
            items, check = context.client.retry_on_model_change(grade_and_check)
        agreement = AgreementCalculator(items, dataset.labels, suite.rubric)
        name, conditions = _format_judge_name(suite, prepared.options), get_judge_conditions(suite)
        if errors := [item.case.error for item in items if item.case.error]:
            self.notes.append(translate_lazy(t"The first error of {name}: {errors[0].message}"))
        metrics = JudgeMetrics(
            name=name,
            judge_model=conditions.judge_model,
            judge_prompt_version=conditions.judge_prompt_version,
            winner=agreement.compare_winners(),
            winner_at_random=agreement.compare_winners(dataset.random_sample_keys),
            both_orders=agreement.compare_orders(),
            passed=agreement.compare_passes(),
            vetoes=agreement.compare_vetoes(),
            scores=agreement.compare_scores(),
            check=check,
            errors=len(errors),
            disagreements=agreement.list_disagreements(),
        )
        return JudgeEvaluation(metrics, agreement, items)

    def evaluate_default_judge(
        self, prepare_default: Callable[[], PreparedRun], overridden_suite: Suite
    ) -> JudgeEvaluation | None:
        """Evaluate the judge that options replaced in `overridden_suite`, only if its responses are cached.

        The user did not request that judge, so it must cost nothing.
        """
        try:
            default = prepare_default()
            if not default.suite.judge or get_judge_conditions(default.suite) == get_judge_conditions(overridden_suite):
                return None
            if has_cached_judgements(default.context, default.grader, self._dataset.labeled_pairs.pairs):
                has_results = self._dataset.labels or load_judge_check(default.suite)
                return self.evaluate_judge(default, use_perturbations=False) if has_results else None
        except InputError, EndpointError:
            # The options may have been passed because the suite's judge is missing or unreachable.
            return None
        name = _format_judge_name(default.suite, default.options)
        self.notes.append(
            translate_lazy(
                t"The suite's own judge, {name}, has not judged all of these replies. "
                t"Calibrate once with no judge option, and it will stand beside this one."
            )
        )
        return None

    def _run_judge_check(self, context: RunContext, grader: Grader, suite: Suite) -> JudgeCheck | None:
        """Run the label-free check, and save its result if it is conclusive."""
        check = check_judge(context, grader, self._dataset.replies_to_perturb, suite.gate)
        if check is None:
            self.notes.append(
                translate_lazy("The judge is asked nothing about these cases. Give it a rubric, a check or a veto.")
            )
        elif check.standing != "undecided":
            save_judge_check(suite, check)
            path = format_path(get_judge_checks_path(suite))
            self.notes.append(translate_lazy(t"Commit {path}: from it, runs learn of a judge at chance."))
        return check


def build_calibration_report(
    suite: Suite, dataset: CalibrationDataset, evaluations: Sequence[JudgeEvaluation], notes: Sequence[str]
) -> CalibrationReport:
    """Return the report about the first of `evaluations`, with the rest as `other_judges`."""
    primary, *others = evaluations
    run, labels = dataset.run, dataset.labels
    label_counts = LabelCounts(
        used=len(labels),
        people=sorted({label.annotator for label in labels}),
        items=len(primary.items),
        older_wording=sum(has_outdated_wording(label, suite.rubric) for label in labels),
        left_out=sum(label.has_annotations for label in dataset.all_labels) - len(labels),
        split=primary.agreement.no_majority_count,
        sides_unknown=dataset.labeled_pairs.unknown_side_count,
        at_random=len(dataset.random_sample_keys),
    )
    return CalibrationReport(
        **vars(primary.metrics),
        suite=suite.name,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        run_id=run.report.run_id if run else None,
        rubric_wording=suite.rubric.wording_version if suite.rubric else None,
        labels=label_counts,
        annotators=primary.agreement.compare_annotators(),
        corrected=compute_corrections(run.report, dataset.all_labels) if run else [],
        other_judges=[other.metrics for other in others],
        notes=list(dict.fromkeys(notes)),
    )


def _format_judge_name(suite: Suite, options: Options) -> str:
    if suite.judge is None:
        return translate_lazy("code alone")
    prompt = options.judge_prompt or suite.judge.prompt
    params = [f"{name}={value}" for name, value in (options.judge_param or {}).items()]
    return ", ".join([suite.judge.model_name or "", *([prompt] if prompt else []), *params])

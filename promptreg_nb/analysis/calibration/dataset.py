"""The labels and replies on which every judge of one calibration is evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass

from promptreg_nb.analysis.calibration.perturbation import CaseReply
from promptreg_nb.analysis.calibration.regrading import LabeledPairs, collect_labeled_pairs
from promptreg_nb.domain.label import Label, is_label_for_case
from promptreg_nb.domain.run import Run
from promptreg_nb.domain.sample import Sample
from promptreg_nb.errors import InputError
from promptreg_nb.judging.pairwise import ReplyPair
from promptreg_nb.labeling.random_sample import select_random_sample
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.generation import generate_samples
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.storage.labels import read_labels
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.hashing import compute_digest
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.paths import format_path


@dataclass(frozen=True)
class CalibrationDataset:
    run: Run | None
    all_labels: list[Label]
    # The labels that have annotations and refer to the current text of a case.
    labels: list[Label]
    labeled_pairs: LabeledPairs
    random_sample_keys: set[tuple[str, ...]]
    replies_to_perturb: list[CaseReply]
    notes: list[str]


def load_dataset(
    context: RunContext, suite: Suite, options: Options, run: Run | None, perturbed_reply_count: int
) -> CalibrationDataset:
    """Read the labels of `suite` and select the replies to perturb. These are generated only if none is recorded."""
    cases = {case.case_id: case for case in suite.all_cases}
    all_labels = read_labels(suite.labels_path)
    labels = [
        label
        for label in all_labels
        if label.has_annotations and label.case_id in cases and is_label_for_case(label, cases[label.case_id])
    ]
    if not (suite.judge or labels):
        raise InputError(
            f"{format_path(suite.path)} has no judge and no labels, so there is nothing to calibrate. "
            'Add "judge: {model: ...}", or pass --judge-model.'
        )
    labeled_pairs = collect_labeled_pairs(suite, options, labels, run)
    random_sample_keys = {item.key for item in select_random_sample(run.report, all_labels)} if run else set()
    replies: list[CaseReply] = []
    notes = []
    if suite.judge and perturbed_reply_count:
        # Ordered by hash, so that the selection is deterministic and independent of any grade.
        dev_cases = [case for case in cases.values() if case.split == "dev"]
        dev_cases.sort(key=lambda case: compute_digest(case.case_id))
        if run or all_labels:
            recorded = _index_recorded_replies(suite, labeled_pairs.pairs, run)
            replies = [(case, recorded[case.case_id].copy_ungraded()) for case in dev_cases if case.case_id in recorded]
            replies = replies[:perturbed_reply_count]
        else:
            requests = [SampleRequest(suite.new, case) for case in dev_cases[:perturbed_reply_count]]
            samples = generate_samples(context, requests, task="Generating")
            replies = [(case, sample) for case, sample in zip(dev_cases, samples, strict=False) if _is_complete(sample)]
        if not replies:
            notes.append(
                translate_lazy("No whole reply to any of today's cases could be had to spoil. Run the suite first.")
            )
    return CalibrationDataset(run, all_labels, labels, labeled_pairs, random_sample_keys, replies, notes)


def _index_recorded_replies(suite: Suite, labeled_pairs: Sequence[ReplyPair], run: Run | None) -> dict[str, Sample]:
    """Return one complete reply of the new side by case id, preferring `run` to `labeled_pairs`."""
    inputs = {case.case_id: case.input for case in suite.all_cases}
    replies = {case.case_id: new for case, _, new in labeled_pairs if _is_complete(new)}
    for result in run.report.cases if run else ():
        if inputs.get(result.case_id) == result.input and result.new and _is_complete(result.new[0]):
            replies[result.case_id] = result.new[0]
    return replies


def _is_complete(sample: Sample) -> bool:
    return bool((sample.reply or "").strip() or sample.tool_calls) and sample.finish_reason != "length"

"""Regrades labeled replies with a current judge. Labels store the reply text, so nothing is generated."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import CaseResult, Pair
from promptreg_nb.domain.label import Label
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.run import Run
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.errors import InputError
from promptreg_nb.gate.case_comparison import compare_samples
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.judge import build_judge_requests
from promptreg_nb.judging.pairwise import ReplyPair, is_comparable_pair, judge_pairs
from promptreg_nb.labeling.random_sample import ReviewItem, list_review_items
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.sampling import grade_samples
from promptreg_nb.storage.history import read_history
from promptreg_nb.storage.run_directories import get_outputs_root, list_run_directories
from promptreg_nb.storage.runs import load_run
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.paths import get_project_root


@dataclass(frozen=True)
class LabeledPairs:
    # A reply that was labeled alone is used as both sides.
    pairs: list[ReplyPair]
    # Pairs that no readable run contains, so that the reply shown first is treated as old.
    unknown_side_count: int


def iterate_past_runs(suite_name: str, options: Options, run_ids: set[str | None] | None = None) -> Iterator[Run]:
    """Yield the readable runs of `suite_name`, newest first; only those in `run_ids` if it is set."""
    directories = {path.name: path for path in list_run_directories(get_outputs_root() / suite_name)}
    directories |= {
        entry.run_id: get_project_root() / entry.folder for entry in read_history(suite_name, options.store_path)
    }
    for run_id in sorted(directories.keys() if run_ids is None else directories.keys() & run_ids, reverse=True):
        with suppress(InputError):
            # An `--out` directory may have been reused by a later run.
            if (run := load_run(directories[run_id])).report.run_id == run_id:
                yield run


def collect_labeled_pairs(suite: Suite, options: Options, labels: Sequence[Label], run: Run | None) -> LabeledPairs:
    """Return each labeled pair once. A label does not record which reply was old, so that is looked up in the runs."""
    cases, labels_by_key = {case.case_id: case for case in suite.all_cases}, {label.key: label for label in labels}
    items_by_key = _index_items(run.report, labels_by_key) if run else {}
    missing_run_ids = {label.run_id for label in labels if label.key not in items_by_key} - {
        run.report.run_id if run else None
    }
    for past_run in iterate_past_runs(suite.name, options, missing_run_ids):
        items_by_key = _index_items(past_run.report, labels_by_key) | items_by_key
    pairs, unknown_side_count = [], 0
    for key, label in labels_by_key.items():
        if item := items_by_key.get(key):
            # Keep the run's sample indices, which are part of the cache keys of its judgements.
            old, new = item.old, item.new
        else:
            old, new = (label.replies[index].to_sample(label.case_id) for index in (0, -1))
            unknown_side_count += old.text_hash != new.text_hash
        pairs.append((cases[label.case_id], old.copy_ungraded(), new.copy_ungraded()))
    return LabeledPairs(list({_get_pair_key(pair): pair for pair in pairs}.values()), unknown_side_count)


def _get_pair_key(pair: ReplyPair) -> tuple[str, ...]:
    return pair[0].case_id, *sorted(sample.text_hash for sample in pair[1:])


def _index_items(report: Report, labels: Mapping[tuple[str, ...], Label]) -> dict[tuple[str, ...], ReviewItem]:
    """Index the items of `report` by every label key that can refer to them: the pair's, and each reply's."""
    labeled_case_ids = {key[0] for key in labels}
    items = [
        item for case in report.cases if case.case_id in labeled_case_ids for item in reversed(list_review_items(case))
    ]
    return {key: item for item in items for key in (item.key, item.key[:2], item.key[::2])}


def regrade_pairs(
    context: RunContext, grader: Grader, pairs: Sequence[ReplyPair], gate: GateSettings
) -> list[ReviewItem]:
    """Grade `pairs` as a run would. Each item's case result contains only that pair."""
    samples = grade_samples(context, grader, _flatten_pairs(pairs), task="Labelled replies, judging")
    judged = [(pair[0], old, new) for pair, old, new in zip(pairs, samples[::2], samples[1::2], strict=True)]
    return [ReviewItem(result, result.old[0], result.new[0]) for result in compare_pairs(context, grader, judged, gate)]


def compare_pairs(
    context: RunContext, grader: Grader, pairs: Sequence[ReplyPair], gate: GateSettings
) -> list[CaseResult]:
    """Return the outcome of each graded pair. A pairwise judge is called for its preference."""
    is_pairwise = grader.is_pairwise
    # Copied, because a failed pairwise judgement sets `error` on the samples.
    copies = [(case, replace(old), replace(new)) for case, old, new in pairs]
    preferences_by_case = judge_pairs(context.client, grader, copies) if is_pairwise else {}
    results = []
    for case, old, new in copies:
        preferences = (
            [preferences_by_case[case.case_id].pop(0)] if is_pairwise and is_comparable_pair(old, new) else None
        )
        results.append(compare_samples(case, Pair([old], [new]), gate, preferences))
    return results


def has_cached_judgements(context: RunContext, grader: Grader, pairs: Sequence[ReplyPair]) -> bool:
    """Return whether the cache has the judge's response for every reply of `pairs`."""
    replies = _flatten_pairs(pairs)
    checked = list(
        zip((case for case, _ in replies), grade_samples(context, grader, replies, use_judge=False), strict=True)
    )
    return all(context.client.get_cached_responses(build_judge_requests(grader, checked)))


def _flatten_pairs(pairs: Sequence[ReplyPair]) -> list[tuple[Case, Sample]]:
    return [(case, sample) for case, *samples in pairs for sample in samples]

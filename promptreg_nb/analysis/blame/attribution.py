"""Traces the regressions and fixes of a run, using a coarser diff if an endpoint rejects the finest one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from promptreg_nb.analysis.blame.edits import VariantDiff
from promptreg_nb.analysis.blame.search import compute_max_samples, estimate_sample_count
from promptreg_nb.analysis.blame.tracer import TracedChange, Tracer, build_traced_changes
from promptreg_nb.analysis.variants import format_cost_estimate
from promptreg_nb.domain.comparison import Change
from promptreg_nb.domain.report import Report
from promptreg_nb.errors import EndpointError, InputError
from promptreg_nb.judging.grader import Grader
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.requests import SampleRequest
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate_lazy


@dataclass(frozen=True)
class Attribution:
    """The finished searches over one diff."""

    diff: VariantDiff
    regression_tracer: Tracer
    fix_tracer: Tracer
    expected_sample_count: int
    # Set if `diff` is a fallback.
    note: str | None


def attribute_changes(
    context: RunContext, grader: Grader, suite: Suite, run: Report, *, trace_fixes: bool
) -> Attribution:
    """Search for the edits behind each unaccepted regression of `run`, and behind each fix with `trace_fixes`."""
    assert suite.old
    regressions = [change for change in run.regressions if change.accepted is None]
    fixes = [fix for fix in run.fixes if fix.status != "flaky"] if trace_fixes else []

    def search_diff(diff: VariantDiff, note: str | None) -> Attribution:
        traced_regressions, traced_fixes = (
            build_traced_changes(grader, suite.cases, run.cases, changes if diff.edits else [], is_fix=is_fix)
            for changes, is_fix in ((regressions, False), (fixes, True))
        )
        expected_count = _log_search_estimate(context, grader, suite, diff, [*traced_regressions, *traced_fixes])
        regression_tracer = _trace_changes(context, grader, suite.old, diff, traced_regressions, "Tracing regressions")
        fix_tracer = _trace_changes(context, grader, suite.old, diff, traced_fixes, "Tracing fixes")
        return Attribution(diff, regression_tracer, fix_tracer, expected_count, note)

    *attempts, last_attempt = _iterate_diffs(_select_old_variant(suite.old, regressions), suite.new)
    for attempt in attempts:
        try:
            return search_diff(*attempt)
        except (EndpointError, InputError) as error:
            context.progress.log_message(f"{error} Trying again with fewer combinations of settings.")
    return search_diff(*last_attempt)


def _select_old_variant(old: Variant, regressions: Sequence[Change]) -> Variant:
    """Return the version of `old` behind most `regressions`. A baseline merged from partial runs holds several."""
    producers = Counter(old.previous_producers.get(change.case_id, old) for change in regressions)
    return producers.most_common(1)[0][0] if producers else old


def _iterate_diffs(old: Variant, new: Variant) -> Iterator[tuple[VariantDiff, str | None]]:
    """Yield the finest diff, then the fallbacks for an endpoint that rejects it, each with a note for the report."""
    if new.app:
        note = translate_lazy("A baseline does not hold the app's code, so its prompt was tried on the current code.")
        yield VariantDiff(old, new), note if old.kind == "baseline" else None
        return
    yield (diff := VariantDiff(old, new)), None
    if diff.can_mix_models_and_params:
        note = translate_lazy(
            "One side's model refused the other's parameters, so all changed settings count as one edit."
        )
        yield VariantDiff(old, new, merge_settings=True), note
    assert new.generator
    prompt_diff = VariantDiff(old.replace_generator(new.generator), new)
    if old.kind == "baseline" and 0 < len(prompt_diff.edits) < len(diff.edits):
        note = translate_lazy(
            "The baseline's model could not be asked, so only edits to the prompt were tried, on the new model."
        )
        yield prompt_diff, note


def _trace_changes(
    context: RunContext,
    grader: Grader,
    old: Variant | None,
    diff: VariantDiff,
    changes: Sequence[TracedChange],
    task: str,
) -> Tracer:
    """Run a search over all edits, seeded with the run's confirmation samples.

    The run's initial samples are not used: the case was selected by their outcome, so they are biased.
    """
    tracer = Tracer(context, grader, diff, changes, diff.numbers)
    for change in changes:
        for sample in change.result.confirm_new:
            tracer.record_sample(change, diff.numbers, sample)
        if old and old.can_share_reply(diff.build_variant(()), change.case):
            for sample in change.result.confirm_old:
                tracer.record_sample(change, frozenset(), sample)
    tracer.run_search(task)
    return tracer


def _log_search_estimate(
    context: RunContext, grader: Grader, suite: Suite, diff: VariantDiff, changes: Sequence[TracedChange]
) -> int:
    """Log the expected calls and cost of tracing `changes`, and return the expected sample count."""
    if not changes:
        return 0
    edit_count, new = len(diff.edits), diff.build_variant(diff.numbers)
    # Changes with the same key share their samples.
    distinct = {(change.case.case_id, change.needs_judge, change.is_fix): change for change in changes}.values()
    expected_count = estimate_sample_count(edit_count, len(distinct))
    max_count = compute_max_samples(edit_count) * len(changes)
    requests = [
        (SampleRequest(new, change.case, purpose="estimate"), change.result.new[0] if change.needs_judge else None)
        for change in distinct
    ]
    judge_call_count = round(expected_count * sum(change.needs_judge for change in distinct) / len(distinct))
    cost = format_cost_estimate(context, grader, requests, expected_count / len(distinct))
    message = (
        f"Edits: {edit_count:,}. Cases to trace: {len({change.case.case_id for change in changes}):,}. "
        f"Expect about {expected_count:,} generator calls and {judge_call_count:,} judge calls"
        f"{cost}; a noisy search stops at about {max_count:,} samples."
    )
    if not all(change.is_fix for change in changes):
        message += (
            f" Checking the prompt without its culprits then takes {len(suite.cases) * suite.repeats:,} replies, "
            "and more for each case that flips in that check."
        )
    context.progress.log_message(message)
    return expected_count

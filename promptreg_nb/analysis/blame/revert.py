"""Runs the suite with only the culprits reverted, and finds out which fixes that loses."""

from collections.abc import Sequence

from promptreg_nb.analysis.blame.edits import VariantDiff
from promptreg_nb.analysis.blame.posterior import EditSet
from promptreg_nb.analysis.blame.schema import RevertCheck
from promptreg_nb.analysis.blame.search import Conclusion, estimate_sample_count
from promptreg_nb.analysis.blame.tracer import TracedChange, Tracer, build_traced_changes
from promptreg_nb.analysis.variants import compare_variants
from promptreg_nb.domain.comparison import Change
from promptreg_nb.domain.report import Report
from promptreg_nb.judging.grader import Grader
from promptreg_nb.pipeline.context import RunContext
from promptreg_nb.pipeline.preparation import PreparedRun


def check_reverted_variant(prepared: PreparedRun, run: Report, diff: VariantDiff, causal_edits: EditSet) -> RevertCheck:
    """Compare old with new minus `causal_edits`, and classify each fix of `run`."""
    context, grader, suite = prepared.context, prepared.grader, prepared.suite
    assert suite.old
    variant = diff.build_variant(diff.numbers - causal_edits)
    context.progress.log_message("Running the whole suite with only the culprits reverted.")
    reverted_run = compare_variants(prepared, suite.old, variant)
    fixes = [fix for fix in run.fixes if fix.status != "flaky"]
    retained_keys = {(fix.case_id, fix.rule) for fix in reverted_run.fixes if fix.status != "flaky"}
    missing_fixes = [fix for fix in fixes if (fix.case_id, fix.rule) not in retained_keys]
    traced_fixes = build_traced_changes(grader, suite.cases, run.cases, missing_fixes, is_fix=True)
    conclusions = _trace_missing_fixes(context, grader, diff, traced_fixes, causal_edits)

    def select_missing_fixes(*expected: Conclusion) -> list[Change]:
        return [fix for fix in missing_fixes if conclusions.get((fix.case_id, fix.rule), "explained") in expected]

    return RevertCheck(
        edits=sorted(causal_edits),
        prompt=variant.prompt,
        prompt_format=variant.prompt_format,
        gate=reverted_run.gate,
        summary=reverted_run.summary,
        regressions=[change for change in reverted_run.regressions if change.status != "flaky"],
        kept_fixes=[fix for fix in fixes if (fix.case_id, fix.rule) in retained_keys],
        lost_fixes=select_missing_fixes("explained", "not narrowed down"),
        chance_fixes=[fix for fix in run.fixes if fix.status == "flaky"] + select_missing_fixes("not reproducible"),
        unchecked_fixes=select_missing_fixes("undecided"),
    )


def _trace_missing_fixes(
    context: RunContext, grader: Grader, diff: VariantDiff, fixes: Sequence[TracedChange], causal_edits: EditSet
) -> dict[tuple[str, str], Conclusion]:
    """Return the conclusion, by case id and rule, for each of `fixes` that `causal_edits` do not explain.

    A fix is based on one reply per side, so a missing one may have been noise.
    """
    tracer = Tracer(context, grader, diff, fixes, causal_edits)
    if case_count := len({fix.case.case_id for fix in fixes}):
        sample_count = estimate_sample_count(len(causal_edits), case_count)
        context.progress.log_message(
            f"Cases whose fix seems lost: {case_count:,}. Expect about {sample_count:,} more replies."
        )
    tracer.run_search("Checking fixes that seem lost")
    _, unexplained = tracer.collect_results()
    return {(change.case_id, change.rule): change.conclusion for change in unexplained}

"""Finds the reasons why a run could not have detected a regression. Each one prevents a pass."""

from collections.abc import Sequence

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.comparison import CaseResult
from promptreg_nb.domain.reason import Reason
from promptreg_nb.judging.grader import Grader
from promptreg_nb.pipeline.app_versions import has_run_same_code
from promptreg_nb.pipeline.misspelt_tools import explain_misspelt_tools
from promptreg_nb.pipeline.preparation import PreparedRun
from promptreg_nb.rules.compiler import COMPLETE
from promptreg_nb.suite.case_selection import select_cases
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import RecordedReplies, Variant
lazy from promptreg_nb.storage.baseline import read_baseline
lazy from promptreg_nb.suite.variants.baseline import build_baseline_variant
lazy from promptreg_nb.suite.variants.recorded_replies import is_same_recording


def explain_ineffective_rules(prepared: PreparedRun, results: Sequence[CaseResult]) -> list[Reason]:
    """Return the reasons why the rules of `prepared` can't fail a broken prompt."""
    suite = prepared.suite
    # Not `suite.cases`, which an analysis may have narrowed to one stage's cases.
    cases = select_cases(suite.all_cases, prepared.options, suite.path)
    # A restored check is not validated, since the user can't edit it.
    editable_suite = suite.working_tree or suite
    return explain_missing_rules(suite, prepared.grader, cases) + explain_misspelt_tools(editable_suite, results)


def explain_missing_rules(suite: Suite, grader: Grader, cases: Sequence[Case]) -> list[Reason]:
    """Return a reason if `complete` is the only rule of `cases`."""
    if suite.rubric or grader.is_pairwise:
        return []
    has_rule = any(rule.id != COMPLETE for case in cases for rule in grader.rules.list_rules(case))
    return [] if has_rule else [Reason("no_rules")]


def explain_identical_sides(prepared: PreparedRun) -> list[Reason]:
    """Return a reason if both sides are the same version in the working tree, so that nothing is compared."""
    suite = prepared.suite
    old, new = suite.old, suite.new
    if old is None or not (_is_in_working_tree(old) and _is_in_working_tree(new)):
        return []
    if has_run_same_code(prepared.context, suite.variants):
        return [Reason("same_app_code", {"source": new.source})]
    if not suite.is_unchanged:
        return []
    if isinstance(old.content, RecordedReplies) and isinstance(new.content, RecordedReplies):
        # Two recordings may be equal, as a classifier's often are.
        is_intended = not is_same_recording(old.content, new.content)
    elif old.series != new.series:
        return [Reason("edited_since_baseline", {"source": new.source})] if has_untested_edit(suite) else []
    else:
        is_intended = _is_baseline_run(suite, prepared.options)
    return [] if is_intended else [Reason("identical_sides", {"old": old.source, "new": new.source})]


def has_untested_edit(suite: Suite) -> bool:
    """Return whether the identical sides of `suite` are in the working tree, and differ from a saved baseline."""
    is_in_working_tree = _is_in_working_tree(suite.variants.old) and _is_in_working_tree(suite.new)
    if not (is_in_working_tree and (baseline := read_baseline(suite.baseline_path))):
        return False
    saved, new = build_baseline_variant(baseline, suite.all_cases), suite.new
    if new.app:
        return saved.content_hash != new.content_hash
    return any(
        saved.get_producer(case).prompt != new.prompt or saved.resolve_case(case) != new.resolve_case(case)
        for case in suite.cases
    )


def _is_in_working_tree(variant: Variant) -> bool:
    has_revision_prompt = variant.app and variant.app.prompt and variant.app.prompt_path is None
    return variant.kind not in ("git", "baseline") and not has_revision_prompt


def _is_baseline_run(suite: Suite, options: Options) -> bool:
    """Return whether the run saves the first baseline, or names the baseline's own prompt as both sides."""
    if not suite.baseline_path.exists():
        return options.save_baseline
    if suite.variants.old.source != suite.new.source or not (baseline := read_baseline(suite.baseline_path)):
        return False
    saved = build_baseline_variant(baseline, suite.all_cases)
    return all(saved.can_share_reply(suite.new, case) for case in suite.cases)

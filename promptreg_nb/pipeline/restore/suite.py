"""Restores what the working tree removes from old's suite, so that a change can't pass by weakening the suite.

This is one step from a loaded Suite to another Suite. Later stages treat restored cases and rules like any other.
"""

from collections import Counter
from dataclasses import replace

from promptreg_nb.domain.case import Case
from promptreg_nb.domain.settings import GateSettings
from promptreg_nb.errors import InputError
from promptreg_nb.formats.strictness import lenient_reading
from promptreg_nb.rules.rule_set import RuleSet
from promptreg_nb.suite.case_selection import select_cases
from promptreg_nb.suite.cases.serializer import compute_dataset_version
from promptreg_nb.suite.environment import attach_environment
from promptreg_nb.suite.git import Revision
from promptreg_nb.suite.options import Options
from promptreg_nb.suite.removal_log import RemovalLog
from promptreg_nb.suite.suite import Suite
from promptreg_nb.utils.hashing import strip_version_label
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.paths import format_path
lazy from promptreg_nb.pipeline.restore.cases import restore_cases, restore_saved_replies
lazy from promptreg_nb.pipeline.restore.code import PreviousCode
lazy from promptreg_nb.pipeline.restore.environment import apply_to_previous_cases, restore_environment
lazy from promptreg_nb.pipeline.restore.models import is_judge_used, record_judge_change, record_model_changes
lazy from promptreg_nb.pipeline.restore.rules import restore_suite_rules
lazy from promptreg_nb.pipeline.restore.settings import restore_gate, restore_judge, restore_rubric
lazy from promptreg_nb.storage.baseline import Baseline, read_baseline
lazy from promptreg_nb.suite.previous_suite import PreviousSuite, load_from_baseline, load_from_revision


def restore_removed(suite: Suite, options: Options) -> Suite:
    """Return `suite` with every unaccepted removal applied as defined in old's revision or baseline."""
    if suite.old is None or suite.old.kind not in ("git", "baseline"):
        return suite
    # Errors in the working tree are raised first, so that none is attributed to a restored rule.
    rules_version = RuleSet(suite).version
    log = RemovalLog(suite.gate, suite.old.prompt_version)
    with lenient_reading():
        if baseline := suite.old.kind == "baseline" and read_baseline(suite.baseline_path):
            if baseline.definition is None:
                _compare_with_format_1(suite, options, baseline, rules_version, log)
                return replace(suite, removed=log.to_record())
            restored = _restore_definition(suite, options, load_from_baseline(suite, baseline.definition), log)
            return restore_saved_replies(restored, baseline)
        return _restore_from_revision(suite, options, suite.old.source.split(":")[1], log)


def _restore_from_revision(suite: Suite, options: Options, ref: str, log: RemovalLog) -> Suite:
    revision = Revision.resolve_ref(ref, suite.directory)
    if revision.find_file(suite.path) is None:
        warning = translate_lazy(
            t"{format_path(suite.path)} is not in git:{ref}, so removed cases and rules are not detected."
        )
        return replace(suite, removed=log.to_record([warning]))
    try:
        with revision.rewrite_error_paths():
            previous = load_from_revision(suite, revision)
    except InputError as error:
        # The ref is omitted from the description, since a laptop and CI name one commit differently.
        log.record_unrestorable(translate_lazy(t"the previous {suite.path.name}"), None, str(error))
        return replace(suite, removed=log.to_record())
    return _restore_definition(suite, options, previous, log)


def _restore_definition(working_tree: Suite, options: Options, previous: PreviousSuite, log: RemovalLog) -> Suite:
    definition, code = previous.definition, PreviousCode(working_tree, previous)
    if working_tree.old and not working_tree.old.generator:
        working_tree = replace(working_tree, gate=_remove_used_acceptances(working_tree.gate, definition.gate))
    suite = replace(working_tree, working_tree=working_tree, restored_kinds=code.kinds)
    suite = restore_gate(suite, options, definition, log)
    suite = restore_judge(suite, options, definition, log)
    suite = restore_rubric(suite, definition, log)
    suite = restore_suite_rules(suite, definition, code, log)
    environment = restore_environment(suite, previous, log)
    definition = replace(definition, cases=attach_environment(definition.cases, environment))
    if environment != suite.environment:
        all_cases = apply_to_previous_cases(suite.all_cases, definition.cases, environment)
        suite = replace(suite, all_cases=all_cases, cases=select_cases(all_cases, options, suite.path))
    # --cases replaces the suite's cases on purpose.
    if options.cases is None:
        for name, error in previous.case_file_errors.items():
            log.record_unrestorable(translate_lazy(t"the previous {name}"), None, error)
        all_cases = restore_cases(suite, options, definition, code, log)
        suite = replace(suite, all_cases=all_cases, cases=select_cases(all_cases, options, suite.path))
    record_model_changes(suite, definition, log)
    removed = log.to_record(previous.warnings)
    is_restored = any(removal.accepted is None and removal.error is None for removal in removed.items)
    return replace(suite if is_restored else working_tree, removed=removed)


def _remove_used_acceptances(gate: GateSettings, previous_gate: GateSettings) -> GateSettings:
    """Return `gate` without the acceptances that old's suite already has, which were for an earlier change.

    An app's `prompt_version` does not cover the files that it reads, so its acceptances would otherwise never expire.
    """
    return gate.model_copy(
        update={
            key: tuple((Counter(getattr(gate, key)) - Counter(getattr(previous_gate, key))).elements())
            for key in ("accept", "accept_drops")
        }
    )


def _compare_with_format_1(
    suite: Suite, options: Options, baseline: Baseline, rules_version: str, log: RemovalLog
) -> None:
    """Record each difference from a format 1 baseline, which stores only case ids and version hashes."""
    error = translate_lazy(t"{format_path(suite.baseline_path)} has format 1, which stores no cases or rules.")
    saved = baseline.versions
    versions = {
        "rules_version": (saved.rules_version, rules_version),
        "rubric_version": (
            saved.conditions["rubric_version"],
            suite.rubric and strip_version_label(suite.rubric.version),
        ),
    }
    if options.cases is None:
        cases = {case.case_id: case for case in suite.all_cases}
        missing_ids = [case_id for case_id in baseline.cases if case_id not in cases]
        for case_id in missing_ids:
            log.record_unrestorable(translate_lazy(t"case {case_id}"), None, error, Case(case_id, ""))
        # After a partial run, dataset_version covers an unknown subset of the saved cases.
        if not missing_ids and baseline.cases_measured == len(baseline.cases):
            # When format 1 was written, an expected answer was only a variable.
            current = compute_dataset_version(
                [replace(cases[case_id], expected=None) for case_id in baseline.cases], with_text=not suite.is_bare
            )
            versions["dataset_version"] = (saved.dataset_version, current)
    for name, (previous_version, current_version) in versions.items():
        if previous_version and previous_version != current_version:
            log.record_unrestorable(f"{name} {previous_version}", current_version, error)
    if saved.judge_model and not suite.judge:
        log.record_unrestorable(translate_lazy("the judge"), None, error)
    elif (
        saved.judge_model
        and suite.judge
        and not options.judge_model
        and saved.judge_model != suite.judge.model_name
        and is_judge_used(suite)
    ):
        record_judge_change("model", saved.judge_model, suite.judge.model_name, log)

"""The warnings and notes of a report. None of them changes the verdict."""

from collections.abc import Iterator, Sequence

from promptreg_nb.domain.comparison import SIDES, CaseResult, SideName
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.rule_ids import mark_rule_id
from promptreg_nb.domain.sample import Sample
from promptreg_nb.gate.rule_failures import get_violated_vetoes
from promptreg_nb.judging.grader import Grader
from promptreg_nb.judging.warnings import list_chance_warnings
from promptreg_nb.pipeline.ineffective_runs import has_untested_edit
from promptreg_nb.pipeline.prompt_warnings import list_prompt_warnings
from promptreg_nb.rules.unused_variables import list_unused_variables
from promptreg_nb.suite.environment import list_environment_warnings
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import RecordedReplies
from promptreg_nb.utils.i18n import translate_lazy
from promptreg_nb.utils.text import join_truncated, pluralize

MIN_INFORMATIVE_CASE_COUNT = 10
_MAX_LISTED_COLUMNS = 20


def list_suite_warnings(suite: Suite, grader: Grader) -> Iterator[str]:
    """Yield the warnings that are known before any call is made."""
    yield from list_chance_warnings(suite)
    yield from list_prompt_warnings(suite)
    yield from list_environment_warnings(suite)
    yield from _list_grading_warnings(suite, grader)
    yield from suite.removed.warnings if suite.removed else ()
    yield from _list_unused_rule_warnings(suite)
    generators = [variant.generator.model for variant in (suite.old, suite.new) if variant and variant.generator]
    if suite.judge and suite.judge.model in generators:
        yield (
            translate_lazy(
                t"The generator and the judge are the same model, {suite.judge.model_name}. "
                t"Models favour their own writing: set another as judge.model."
            )
        )
    yield from _list_unknown_case_warnings(suite)
    if len(suite.cases) < MIN_INFORMATIVE_CASE_COUNT:
        yield (
            translate_lazy(
                t"Under {MIN_INFORMATIVE_CASE_COUNT} cases ran ({len(suite.cases)}), so a pass says little. "
                t"Add cases for what matters."
            )
        )


def list_unmet_check_warnings(results: Sequence[CaseResult]) -> Iterator[str]:
    """Yield a warning if a check fails on every sample of both sides."""
    is_ever_met: dict[str, bool] = {}
    for side in SIDES:
        for sample in list_side_samples(results, side):
            for check in sample.checks:
                is_ever_met[check.id] = check.met or is_ever_met.get(check.id, False)
    if unmet_ids := [mark_rule_id(rule_id) for rule_id, is_met in is_ever_met.items() if not is_met]:
        yield translate_lazy(
            t"No reply on either side meets {join_truncated(unmet_ids)}. "
            t"Such a rule can't show a regression: check that it is right."
        )


def list_run_notes(suite: Suite, grader: Grader, results: Sequence[CaseResult]) -> Iterator[str]:
    """Yield the notes on how the samples in `results` were produced and graded."""
    yield from _list_variant_notes(suite)
    yield from _list_unused_column_notes(suite, grader)
    yield from _list_unchecked_answer_notes(suite)
    yield from _list_model_change_notes(suite, results)
    yield from _list_ruling_notes(suite, results)


def list_side_samples(results: Sequence[CaseResult], side: SideName) -> list[Sample]:
    """Return the initial samples of `side` across `results`."""
    return [sample for result in results for sample in result.get_samples(side)]


def _list_grading_warnings(suite: Suite, grader: Grader) -> Iterator[str]:
    has_quality_grading = bool(suite.rubric) or grader.is_pairwise
    deciders = (rule.decided_by for case in suite.cases for rule in grader.rules.list_rules(case))
    if suite.judge and not has_quality_grading and all(decider == "code" for decider in deciders):
        yield translate_lazy(
            "The judge has nothing to grade, so it is never called. Add a rubric, a judged rule or judge.pairwise."
        )
    if suite.judge and suite.judge.weighted_scores and not suite.rubric:
        yield translate_lazy("judge.weighted_scores has no effect without a rubric.")


def _list_unused_rule_warnings(suite: Suite) -> Iterator[str]:
    if not suite.judge and (case_count := sum(bool(case.expected_behavior) for case in suite.cases)):
        yield translate_lazy(
            t"expected_behavior is not used in {pluralize(case_count, 'case')}, since the suite has no judge."
        )
    listed_ids = {item for case in suite.all_cases for item in case.veto_rules}
    if unused_ids := [f'"{veto.id}"' for veto in suite.vetoes if not (veto.all_cases or veto.id in listed_ids)]:
        yield translate_lazy(
            t"No case lists {join_truncated(unused_ids)} in veto_rules, so with all_cases: false it is never applied."
        )


def _list_unknown_case_warnings(suite: Suite) -> Iterator[str]:
    known_ids = {case.case_id for case in suite.all_cases}
    ids_by_source = {"gate.accept": [entry.case_id for entry in suite.gate.accept]}
    for variant in (suite.old, suite.new):
        if variant and variant.kind == "replies":
            ids_by_source[variant.source] = list(variant.recorded_samples)
    for source, case_ids in ids_by_source.items():
        if unknown_ids := [f'"{case_id}"' for case_id in dict.fromkeys(case_ids) if case_id not in known_ids]:
            yield (
                translate_lazy(
                    t"{source} names cases that the suite lacks: {join_truncated(unknown_ids)}. "
                    t"Correct their ids, or remove them."
                )
            )


def _list_variant_notes(suite: Suite) -> Iterator[str]:
    old, new = suite.old, suite.new
    if old and suite.is_unchanged and (old.series == new.series or (new.can_generate and not has_untested_edit(suite))):
        yield (
            translate_lazy(
                "Nothing changed: the two sides are identical and share their replies. Use --fresh to check for drift."
            )
            if old.series == new.series
            else translate_lazy("This is a drift check: the sides are identical, and new's replies were resampled.")
        )


def _list_unused_column_notes(suite: Suite, grader: Grader) -> Iterator[str]:
    # A Python check receives every variable.
    if not grader.rules.runs_user_code and (names := list_unused_variables(suite)):
        judge_note = translate_lazy(" The judge sees them as case data.") if suite.judge else ""
        listed_names = join_truncated(names, _MAX_LISTED_COLUMNS)
        yield translate_lazy(
            t"These columns of the cases are not used by any prompt or rule: {listed_names}.{judge_note}"
        )
    unused_columns = {
        variant.source: variant.content.unused_columns
        for variant in (suite.old, suite.new)
        if variant and variant.kind == "replies" and isinstance(variant.content, RecordedReplies)
    }
    for source, columns in unused_columns.items():
        if columns:
            yield translate_lazy(
                t"{source}: these columns are not used: {join_truncated(columns, _MAX_LISTED_COLUMNS)}."
            )


def _list_unchecked_answer_notes(suite: Suite) -> Iterator[str]:
    # A restored expected answer is checked.
    if case_count := sum(
        case.case_id in suite.inferred_unchecked_ids and not (case.expected and case.expected.is_checked)
        for case in suite.cases
    ):
        yield translate_lazy(
            t"Replies are not compared with the expected answer in {pluralize(case_count, 'case')}, since a prompt, "
            t"a rule or a Python check reads it. Set expected.match to compare them, or to none to remove this note."
        )


def _list_model_change_notes(suite: Suite, results: Sequence[CaseResult]) -> Iterator[str]:
    old, new = suite.old, suite.new
    if not (old and old.generator and new.generator and old.generator.model == new.generator.model):
        return
    current_models = {sample.model for sample in list_side_samples(results, "new") if sample.model}
    if old.recorded_models and current_models - old.recorded_models:
        yield (
            translate_lazy(
                t"The model changed: the baseline's replies came from {', '.join(sorted(old.recorded_models))}, "
                t"and the server now reports {', '.join(sorted(current_models))}. "
                t"A difference may come from that and not the prompt."
            )
        )


def _list_ruling_notes(suite: Suite, results: Sequence[CaseResult]) -> Iterator[str]:
    overrides = [
        translate_lazy(
            t"{sample.case_id} ({translate_keyword(side)}: {finding.id} holds)"
            if is_violated
            else t"{sample.case_id} ({translate_keyword(side)}: {finding.id} does not hold)"
        )
        for side in SIDES
        for result in results
        for sample in result.get_samples(side) + result.get_confirmation_samples(side)
        if sample.unruled
        for is_violated, findings in ((True, sample.vetoes), (False, sample.cleared))
        for finding in findings
        if is_violated != (finding.id in get_violated_vetoes([sample.unruled]))
    ]
    if overrides:
        summary = join_truncated(list(dict.fromkeys(overrides)))
        yield translate_lazy(
            t"A person's ruling in {suite.labels_path.name} overrides the judge's on a veto: {summary}."
        )

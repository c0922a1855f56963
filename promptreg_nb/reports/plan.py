"""The text of `promptreg plan`."""

from collections.abc import Iterator

from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.report import Rule
from promptreg_nb.domain.rule_ids import is_hashed_id
from promptreg_nb.llm.client import CostEstimate
from promptreg_nb.pipeline.planning import Plan
from promptreg_nb.reports.formatting import (
    format_cost,
    format_removal_lines,
    format_settings_diff,
    format_template_diff,
    format_text_diff,
)
from promptreg_nb.suite.suite import Suite
from promptreg_nb.suite.variants.variant import Variant
from promptreg_nb.utils.i18n import translate, use_language
from promptreg_nb.utils.text import escape_control_characters, format_single_line, join_truncated, pad_text, pluralize

_MAX_RULES = 200


def format_plan(plan: Plan) -> str:
    with use_language(plan.suite.language):
        return _format_plan(plan)


def _format_plan(plan: Plan) -> str:
    suite = plan.suite
    categories = pluralize(len({case.category for case in suite.cases}), "category", "categories")
    lines = [
        translate(
            t"{suite.name}: {pluralize(len(suite.cases), 'case')} in {categories}, {pluralize(suite.repeats, 'repeat')}"
        )
    ]
    for side, variant in (("old", suite.old), ("new", suite.new)):
        if variant:
            model = translate(t" on {variant.generator.model_name}") if variant.generator else ""
            version = getattr(plan.versions, side).prompt_version
            lines.append(translate(t"{translate_keyword(side)}: {variant.source} ({version}){model}"))
    if suite.old:
        lines += [
            "",
            *(
                [translate("The two sides are identical.")]
                if suite.is_unchanged
                else _format_differences(suite.old, suite)
            ),
        ]
    lines += format_removal_lines(suite.removed)
    lines += ["", translate("Rules, and who decides each:"), *_format_rules(plan)]
    if variables := dict.fromkeys(name for case in suite.cases for name in case.vars):
        lines.append(translate(t"Read as variables, which check nothing: {join_truncated(list(variables), 20)}"))
    lines += ["", translate(t"Generator: {_format_call_estimate(plan.generator)}")]
    if plan.app_calls:
        lines.append(translate(t"Your app: {pluralize(plan.app_calls, 'call')} needed"))
    if plan.simulator.calls or plan.simulator.reused:
        lines.append(translate(t"Simulator: {_format_call_estimate(plan.simulator)}"))
    if (plan.generator.calls or plan.app_calls) and any(
        case.has_tool_loop or case.simulated_user for case in suite.cases
    ):
        lines.append(
            translate("  This assumes one tool step a turn, and that a simulated user takes all of its turns.")
        )
    if suite.judge:
        estimate, is_upper_bound = _format_call_estimate(plan.judge), plan.generator.calls or plan.app_calls
        lines.append(translate(t"Judge: at most {estimate}" if is_upper_bound else t"Judge: {estimate}"))
    lines += _format_confirmation(plan)
    return escape_control_characters("\n".join(lines + [translate(t"Warning: {warning}") for warning in plan.warnings]))


def _format_differences(old: Variant, suite: Suite) -> list[str]:
    new, diffs = suite.new, []
    if old.generator and new.generator:
        diffs += [format_text_diff(old.prompt, new.prompt), format_settings_diff(old.generator, new.generator)]
    elif old.prompt and new.prompt:
        diffs.append(format_text_diff(old.prompt, new.prompt))
    if old.prompt and new.prompt:
        diffs.append(format_template_diff(old.prompt_format, new.prompt_format))
    if edited := new.get_edited_inputs(old, suite.cases):
        diffs.append(translate(t"Edited cases: {join_truncated(list(edited), 20)}"))
    return list(filter(None, diffs)) or [translate("There is no change of prompt to show.")]


def _format_rules(plan: Plan) -> Iterator[str]:
    for rule, case_ids in list(plan.rules.items())[:_MAX_RULES]:
        scope = translate("every case") if len(case_ids) == len(plan.suite.cases) else join_truncated(case_ids, 3)
        yield _format_rule_line(rule.kind, rule.decided_by, _format_rule_name(rule), scope)
    if len(plan.rules) > _MAX_RULES:
        yield translate(t"  and {len(plan.rules) - _MAX_RULES:,} more; narrow it down with --category")
    if rubric := plan.suite.rubric:
        yield _format_rule_line("check", "judge", translate(t"score ≥ {rubric.pass_score:g}"), translate("every case"))


def _format_rule_name(rule: Rule) -> str:
    """Return the id of `rule`, which `accept --rule` takes. Its wording precedes it if the id has a hash."""
    rule_id = format_single_line(rule.id, 90)
    return translate(t"{format_single_line(rule.text, 60)} ({rule_id})") if is_hashed_id(rule.id) else rule_id


def _format_rule_line(kind: str, decider: str, name: str, scope: str) -> str:
    return f"  {pad_text(translate_keyword(kind), 5)}  {pad_text(translate_keyword(decider), 16)}  {name}  [{scope}]"


def _format_confirmation(plan: Plan) -> Iterator[str]:
    if not (estimate := plan.confirmation):
        return
    replies = pluralize(estimate.expected_replies, "more reply", "more replies")
    has_range = estimate.low_replies < estimate.high_replies
    spread = translate(t" (likely {estimate.low_replies:,} to {estimate.high_replies:,})") if has_range else ""
    calls, cost = pluralize(plan.confirmation_calls.calls, "model call"), _format_cost_range(plan.confirmation_calls)
    yield translate(t"Resampling, if the edit is harmless: about {replies}{spread}, {calls}, cost {cost}")
    if estimate.critical_replies:
        yield translate(t"  {estimate.critical_replies:,} of those replies are the extra samples of critical cases.")
    if estimate.observed_count:
        yield translate(t"  Based on {pluralize(estimate.observed_count, 'cached reply', 'cached replies')}.")
    else:
        yield translate("  No reply is cached yet, so this is a rough guess.")
    regression_replies = pluralize(estimate.replies_per_regression, "reply", "replies")
    yield translate(t"  Each case that the edit breaks adds about {regression_replies}, or more if many break.")


def _format_cost_range(estimate: CostEstimate) -> str:
    low, high = format_cost(estimate.cost_low), format_cost(estimate.cost_high)
    return low if low == high else translate(t"{low} to {high}")


def _format_call_estimate(estimate: CostEstimate) -> str:
    return translate(
        t"{pluralize(estimate.calls, 'call')} needed, {estimate.reused:,} cached, cost {_format_cost_range(estimate)}"
    )

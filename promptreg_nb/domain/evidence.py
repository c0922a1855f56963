"""Selects the cases and replies that best show why a run did not pass, and formats them as plain text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from promptreg_nb.domain.comparison import CaseResult, Change
from promptreg_nb.domain.failing_turns import format_turn_suffix
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.rule_ids import mark_rule_id, replace_rule_ids
from promptreg_nb.domain.sample import Sample, format_tool_calls, get_worst_sample
from promptreg_nb.domain.trade import list_standing_regressions
from promptreg_nb.utils.i18n import join_texts, translate


@dataclass(frozen=True, slots=True)
class ReplyPair:
    case: CaseResult
    # Empty if the case did not regress on any rule, as when both sides fail a critical case.
    changes: list[Change]
    old: Sample
    new: Sample


def select_worst_pairs(report: Report, max_count: int) -> list[ReplyPair]:
    """Return the worst cases: vetoes, critical cases, confirmed and unconfirmed regressions, then other losses."""
    changes: dict[str, list[Change]] = {}
    for change in list_standing_regressions(report):
        if change.accepted is None:
            changes.setdefault(change.case_id, []).append(change)
    veto_ids = {rule.id for rule in report.rules if rule.kind == "veto"}
    failed_on = set(report.gate.failed_on)
    dropped_categories = {drop.category for drop in report.drops if drop.status != "flaky" and drop.accepted is None}
    cleared_ids = set(report.gate.cleared_critical_ids)

    def get_severity(case: CaseResult) -> tuple[bool, ...]:
        case_changes = changes.get(case.case_id, [])
        is_critical = case.critical and "critical" in failed_on and case.case_id not in cleared_ids
        return (
            any(change.rule in veto_ids for change in case_changes),
            is_critical and any(sample.state in ("failed", "vetoed") for sample in case.new + case.confirm_new),
            case.outcome == "loss" and case.category in dropped_categories,
            any(change.status == "confirmed" for change in case_changes),
            bool(case_changes),
            case.outcome == "loss" and None in dropped_categories,
        )

    cases = sorted((case for case in report.cases if any(get_severity(case))), key=get_severity, reverse=True)
    selected = [(case, changes.get(case.case_id, [])) for case in cases[:max_count]]
    return [ReplyPair(case, items, *select_representative_samples(case, items)) for case, items in selected]


def select_representative_samples(result: CaseResult, changes: Sequence[Change]) -> tuple[Sample, Sample]:
    """Return the sample of old that fails the fewest rules of `changes`, and that of new that fails the most."""
    rules = {change.rule for change in changes}

    def count_failed_rules(sample: Sample) -> int:
        failed = {veto.id for veto in sample.vetoes} | {check.id for check in sample.checks if not check.met}
        return len(failed & rules if changes else failed)

    old, new = (
        [sample for sample in samples if sample.state != "error"] or samples
        for samples in (result.old + result.confirm_old, result.new + result.confirm_new)
    )
    failing = max(new, key=count_failed_rules)
    return min(old, key=count_failed_rules), failing if count_failed_rules(failing) else get_worst_sample(result.new)


def format_reply(sample: Sample) -> str:
    calls = (translate(t"calls {line}") for line in format_tool_calls(sample))
    return "\n".join(filter(None, [sample.reply, *calls]))


def describe_failures(sample: Sample) -> Iterator[str]:
    """Yield a phrase for each rule that `sample` breaks. The rule ids are marked for `replace_rule_ids`."""
    for veto in sample.vetoes:
        text = translate(t'hits {mark_rule_id(veto.id)}{format_turn_suffix(veto.turn)}: "{veto.evidence}"')
        yield translate(t"{text} {veto.reason}", "veto reason") if veto.reason else text
    yield from (
        translate(t"breaks {mark_rule_id(check.id)}{format_turn_suffix(check.turn)}: {check.evidence}")
        for check in sample.checks
        if not check.met
    )


def explain_failures(sample: Sample, get_name: Callable[[str], str], default: str = "") -> str:
    """Return the failures of `sample` as one line, or else `default`. `get_name` is from `build_rule_namer`."""
    return replace_rule_ids(join_texts(describe_failures(sample), "statements") or default, get_name)

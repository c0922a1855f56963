"""The regression section of `report.md`: each regressed case with its input, both replies and the evidence."""

from collections.abc import Callable, Iterator, Sequence, Sized

from promptreg_nb.domain.comparison import CaseResult, Change
from promptreg_nb.domain.evidence import describe_failures, format_reply, select_representative_samples
from promptreg_nb.domain.excerpts import Excerpt, format_turn, select_excerpt
from promptreg_nb.domain.headlines import format_case_counts
from promptreg_nb.domain.keywords import translate_category, translate_keyword
from promptreg_nb.domain.report import Report
from promptreg_nb.domain.rule_ids import replace_rule_ids
from promptreg_nb.domain.rule_summary import build_rule_formatter, build_rule_namer
from promptreg_nb.domain.sample import Sample
from promptreg_nb.domain.trade import compute_trade, list_standing_regressions
from promptreg_nb.gate.rule_failures import is_critical_failure
from promptreg_nb.reports.commands import format_accept_entry
from promptreg_nb.reports.formatting import format_number
from promptreg_nb.reports.markdown import (
    escape_markdown,
    format_captioned_block,
    format_code_block,
    format_heading,
    format_list,
    format_markdown_table,
)
from promptreg_nb.suite.prompt_template import format_as_text
from promptreg_nb.utils.i18n import translate
from promptreg_nb.utils.text import pluralize, truncate_text

# Limits that keep report.md readable; report.json is complete.
MAX_ROWS = 200
MAX_QUOTED_CHARS = 4000
_MAX_TURN_CHARS = 8000


def format_omitted_count(items: Sized) -> str:
    return "\n\n" + translate(t"{len(items) - MAX_ROWS:,} more are in report.json.") if len(items) > MAX_ROWS else ""


def group_regressions_by_case(report: Report) -> dict[str, list[Change]]:
    changes: dict[str, list[Change]] = {}
    for change in report.regressions:
        changes.setdefault(change.case_id, []).append(change)
    return changes


def render_regression_section(report: Report) -> Iterator[str]:
    standing_ids = {change.case_id for change in list_standing_regressions(report)}
    changes = {key: items for key, items in group_regressions_by_case(report).items() if key in standing_ids}
    counts = format_case_counts(compute_trade(report).regressions.cases)
    return _render_cases(
        report, translate("Regressions"), translate(t"{pluralize(len(changes), 'case')}: {counts}."), changes
    )


def render_flaky_section(report: Report) -> Iterator[str]:
    standing_ids = {change.case_id for change in list_standing_regressions(report)}
    changes = {key: items for key, items in group_regressions_by_case(report).items() if key not in standing_ids}
    introduction = translate(
        t"In {pluralize(len(changes), 'case')}, new did worse once, and resampling did not confirm it."
    )
    return _render_cases(report, translate("Flaky regressions"), introduction, changes)


def _render_cases(report: Report, title: str, introduction: str, changes: dict[str, list[Change]]) -> Iterator[str]:
    if not changes:
        return
    results, format_rule = {result.case_id: result for result in report.cases}, build_rule_formatter(report)
    get_name = build_rule_namer(report)
    yield format_heading(title)
    yield introduction + format_omitted_count(changes)
    open_changes = [change for change in list_standing_regressions(report) if change.accepted is None]
    open_keys = {(change.case_id, change.rule) for change in open_changes}
    for case_id in list(changes)[:MAX_ROWS]:
        yield from _render_case(results[case_id], changes[case_id], format_rule, get_name)
        case_changes = [change for change in changes[case_id] if (case_id, change.rule) in open_keys]
        yield from _render_acceptance(results[case_id], case_changes, report)


def _render_case(
    result: CaseResult, changes: Sequence[Change], format_rule: Callable[[str], str], get_name: Callable[[str], str]
) -> Iterator[str]:
    case_id, category = escape_markdown(result.case_id), escape_markdown(translate_category(result.category))
    title = translate(t"{case_id} ({category}, critical)" if result.critical else t"{case_id} ({category})")
    yield format_heading(title, 3)
    yield format_list(
        translate(t"**{escape_markdown(format_rule(change.rule))}**, {_format_status(change)}") for change in changes
    )
    if result.context:
        yield _format_quotation(translate("Context"), format_as_text(result.context))
    old, new = select_representative_samples(result, changes)
    excerpt = select_excerpt(old, new, changes)
    if result.input:
        label = translate(
            "Input" if excerpt is None or result.turns or not result.simulated_user else "The simulated user's goal"
        )
        yield _format_quotation(label, result.input)
    if result.expected_behavior:
        yield translate(t"Expected: {escape_markdown(result.expected_behavior)}")
    if excerpt:
        yield from _render_excerpt(excerpt, old, new)
    for name, sample in ((translate("Old"), old), (translate("New"), new)):
        if excerpt is None:
            yield _format_quotation(translate(t"{name} ({_format_state(sample)})"), format_reply(sample))
        if sample.context is not None:
            passages = "\n\n".join(sample.context) or translate("(nothing was retrieved)")
            yield _format_quotation(translate(t"Retrieved for {name.lower()}"), passages)
    if failures := list(describe_failures(new)):
        yield format_list(
            translate(t"New {escape_markdown(replace_rule_ids(failure, get_name), 800)}") for failure in failures
        )
    if new.scores:
        rows = [
            [
                name,
                f"{old.scores[name].score:.3g}" if name in old.scores else translate("n/a"),
                f"{score.score:.3g}",
                score.reason,
            ]
            for name, score in new.scores.items()
        ]
        yield format_markdown_table(
            [translate("Dimension"), translate("Old"), translate("New"), translate("The judge's reason for new")], rows
        )


def _render_excerpt(excerpt: Excerpt, old: Sample, new: Sample) -> Iterator[str]:
    rows, divergence = excerpt.alignment.rows, excerpt.alignment.divergence
    old_count, new_count = (pluralize(sum(map(bool, side)), "turn") for side in zip(*rows, strict=True))
    comparison = (
        translate(t"They diverge in turn {divergence.turn}.") if divergence else translate("They are the same.")
    )
    yield translate(
        t"Old ({_format_state(old)}) has {old_count}, and new ({_format_state(new)}) has {new_count}. {comparison}"
    )
    for number in excerpt.turn_numbers:
        old_text, new_text = (format_turn(steps) for steps in rows[number - 1])
        quotations = (
            {"both": new_text} if divergence is None or number < divergence.turn else {"old": old_text, "new": new_text}
        )
        for name, text in quotations.items():
            block = format_code_block(truncate_text(text, _MAX_TURN_CHARS))
            side = translate("both sides") if name == "both" else translate_keyword(name)
            is_failing = name != "old" and number in excerpt.failing_turns
            caption = translate(t"Turn {number}, {side}, which fails" if is_failing else t"Turn {number}, {side}")
            yield format_captioned_block(caption, block)


def _format_state(sample: Sample) -> str:
    state = translate_keyword(sample.state)
    return state if sample.total is None else translate(t"{state}, score {format_number(sample.total)}")


def _render_acceptance(result: CaseResult, changes: Sequence[Change], report: Report) -> Iterator[str]:
    entries = [format_accept_entry(change, report) for change in changes]
    if is_critical_failure(result, report.gate):
        yield translate(
            "`gate.accept` does not cover a critical case. If this is intended, change the case, or unmark it."
        )
    elif entries and report.gate.verdict != "pass":
        yield format_captioned_block(
            translate("If this is intended, add to `gate.accept`"), format_code_block("\n".join(entries), "yaml")
        )


def _format_status(change: Change) -> str:
    if change.accepted is not None:
        return translate(t"accepted: {escape_markdown(change.accepted or translate('no note'))}")
    return translate(t"{translate_keyword(change.status)}: {escape_markdown(change.detail)}")


def _format_quotation(caption: str, text: str) -> str:
    return format_captioned_block(caption, format_code_block(truncate_text(text, MAX_QUOTED_CHARS)))

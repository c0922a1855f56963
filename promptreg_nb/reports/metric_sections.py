"""The tables of `report.md` by category, rule, split and rubric dimension."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from promptreg_nb.domain.comparison import SIDES, Metrics
from promptreg_nb.domain.headlines import format_case_counts
from promptreg_nb.domain.keywords import translate_category, translate_keyword
from promptreg_nb.domain.report import Report, RuleSummary
from promptreg_nb.domain.rule_summary import build_rule_formatter, summarize_rules
from promptreg_nb.domain.sample import TOTAL_RULE
from promptreg_nb.domain.trade import CaseCounts, compute_trade
from promptreg_nb.reports.formatting import (
    format_difference,
    format_old_to_new,
)
from promptreg_nb.reports.tables import render_table_section
from promptreg_nb.utils.i18n import translate
from promptreg_nb.utils.text import format_decimal, pluralize


def _build_metrics_table(
    report: Report, first_column: str, groups: Sequence[tuple[str, Metrics]]
) -> tuple[list[str], list[list[str]]]:
    format_values = partial(format_old_to_new, is_new_alone=report.new_alone)
    header = [first_column, translate("Cases", "count"), translate("Win"), translate("Tie"), translate("Loss")]
    header += [translate("Pass rate"), translate("Change"), translate("Mean score"), translate("Change")]
    rows = [
        [
            name,
            *(f"{count:,}" for count in (group.cases, group.win, group.tie, group.loss)),
            *(format_values(group.pass_rate), format_difference(group.pass_rate_change)),
            *(format_values(group.mean_score), format_difference(group.score_change)),
        ]
        for name, group in groups
    ]
    width = len(header) if report.rubric else len(header) - 2
    return header[:width], [row[:width] for row in rows]


def _format_trade_cells(name: str, *counts_by_name: Mapping[str, CaseCounts]) -> list[str]:
    return [format_case_counts(counts.get(name, CaseCounts())) for counts in counts_by_name]


def render_categories(report: Report) -> Iterator[str]:
    if len(report.categories) <= 1:
        return
    trade = compute_trade(report)
    broken, improved = trade.regressions.by_category, trade.fixes.by_category
    ordered = sorted(report.categories, key=lambda category: category.win - category.loss)
    header, rows = _build_metrics_table(
        report, translate("Category"), [(translate_category(category.category), category) for category in ordered]
    )
    if broken:
        header += [translate("Broke"), translate("Improved")]
        rows = [
            row + _format_trade_cells(category.category, broken, improved)
            for row, category in zip(rows, ordered, strict=True)
        ]
    yield from render_table_section(report, translate("By category"), header, rows)


def render_rules(report: Report) -> Iterator[str]:
    trade, summaries = compute_trade(report), report.rule_summary or summarize_rules(report)
    broken, improved = trade.regressions.by_rule, trade.fixes.by_rule

    def get_sort_key(row: RuleSummary) -> tuple[int, ...]:
        return -broken.get(row.rule, CaseCounts()).total, row.old.cases - row.new.cases, -row.new.cases

    failing = [row for row in summaries if row.old.cases or row.new.cases or row.rule in broken]
    rows = [
        [
            row.text,
            f"{row.old.cases:,}",
            f"{row.new.cases:,}",
            *_format_trade_cells(row.rule, broken, improved),
            translate_keyword(row.kind),
            row.rule,
        ]
        for row in sorted(failing, key=get_sort_key)
    ]
    if TOTAL_RULE in broken.keys() | improved.keys():
        text = build_rule_formatter(report)(TOTAL_RULE)
        rows.append(
            [text, "", "", *_format_trade_cells(TOTAL_RULE, broken, improved), translate_keyword("rubric"), TOTAL_RULE]
        )
    introduction = translate("Each side's column counts the cases that break the rule.")
    if unbroken_count := len(summaries) - len(failing):
        introduction = translate(t"{introduction} Not listed: {pluralize(unbroken_count, 'rule')} that no case breaks.")
    header = [
        translate("Rule"),
        translate("Old"),
        translate("New"),
        translate("Broke"),
        translate("Improved"),
        translate("Kind"),
        translate("Id"),
    ]
    return render_table_section(report, translate("By rule"), header, rows, introduction)


def render_holdout(report: Report) -> Iterator[str]:
    if holdout := report.holdout:
        groups = [
            (translate_keyword(name), group)
            for name, group in (("dev", holdout.dev), ("holdout", holdout.holdout))
            if group
        ]
        introduction = translate(
            t"The holdout has now been seen by {pluralize(holdout.versions_seen, 'prompt version')}. "
            t"A gain on dev that the holdout lacks is a sign of overfitting."
        )
        yield from render_table_section(
            report, translate("Holdout"), *_build_metrics_table(report, translate("Split"), groups), introduction
        )


def render_dimensions(report: Report) -> Iterator[str]:
    rows = [
        [
            dimension.id,
            *(format_decimal(dimension.mean[side], 2) for side in SIDES),
            format_difference(dimension.change, 2),
        ]
        for dimension in report.dimensions
    ]
    return render_table_section(
        report,
        translate("By rubric dimension"),
        [translate("Dimension"), translate("Old"), translate("New"), translate("Change (95% confidence interval)")],
        rows,
    )

"""The tables of `report.md`, which have a row limit and omit the old side if only new ran."""

from collections.abc import Iterator, Sequence
from itertools import compress

from promptreg_nb.domain.report import Report
from promptreg_nb.reports.markdown import (
    format_heading,
    format_markdown_table,
)
from promptreg_nb.reports.regressions import MAX_ROWS, format_omitted_count
from promptreg_nb.utils.i18n import localize, translate_lazy

# Columns that are omitted if only new ran.
_COMPARISON_COLUMNS = (
    *(translate_lazy("Old"), translate_lazy("Side"), translate_lazy("Hit by")),
    *(translate_lazy("Win"), translate_lazy("Tie"), translate_lazy("Loss")),
    *(translate_lazy("Change"), translate_lazy("Change (95% confidence interval)")),
    *(translate_lazy("Broke"), translate_lazy("Improved")),
)


def format_report_table(report: Report, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    omitted_names = set(map(localize, _COMPARISON_COLUMNS)) if report.new_alone else set()
    column_mask = [name not in omitted_names for name in header]
    return format_markdown_table(
        list(compress(header, column_mask)), [list(compress(row, column_mask)) for row in rows]
    )


def render_table_section(
    report: Report, title: str, header: Sequence[str], rows: Sequence[Sequence[object]], introduction: str = ""
) -> Iterator[str]:
    if rows:
        yield format_heading(title)
        yield from [introduction] if introduction else []
        yield format_report_table(report, header, rows[:MAX_ROWS]) + format_omitted_count(rows)

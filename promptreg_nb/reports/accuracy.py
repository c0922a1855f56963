"""The parts of `report.md` and of the terminal summary that are about expected answers."""

from collections.abc import Iterator, Sequence

from promptreg_nb.domain.accuracy import Classification, MatchRate
from promptreg_nb.domain.comparison import SIDES, SideName
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.domain.report import Report
from promptreg_nb.reports.formatting import (
    format_change_line,
    format_difference,
    format_number,
    format_old_to_new,
    format_rate,
    format_summary_line,
)
from promptreg_nb.reports.markdown import format_heading, format_markdown_table
from promptreg_nb.utils.i18n import translate, translate_lazy
from promptreg_nb.utils.text import format_single_line, join_truncated, pluralize

_MAX_ROWS = 30
_MAX_MATRIX_LABELS = 12
_NO_LABEL = translate_lazy("(no label)")


def format_accuracy_lines(report: Report) -> list[str]:
    """Return the terminal's lines on accuracy, and on the fields that changed."""
    if not (accuracy := report.accuracy):
        return []
    overall = accuracy.overall
    line = format_change_line(translate("Accuracy"), overall.rate, overall.change, is_new_alone=report.new_alone)
    changed_fields = [
        f"{format_single_line(name, 40)} {format_old_to_new(field.rate)}"
        for name, field in accuracy.fields.items()
        if field.change.change and not report.new_alone
    ]
    if not changed_fields:
        return [line]
    return [line, format_summary_line(translate("By field"), join_truncated(changed_fields))]


def render_accuracy_section(report: Report) -> Iterator[str]:
    """Yield the Markdown blocks on expected answers, or none if no case has one."""
    if not (accuracy := report.accuracy):
        return
    sides = SIDES[1:] if report.new_alone else SIDES

    def format_row(name: str, match_rate: MatchRate) -> list[str]:
        rates = (format_rate(match_rate.rate[side]) for side in sides)
        return [name, f"{match_rate.cases:,}", *rates, format_difference(match_rate.change)]

    rows = [format_row(translate("Accuracy"), accuracy.overall)]
    if classification := report.classification:
        scores = (f"{classification[side].macro_f1:.3f}" for side in sides)
        rows.append([translate("Macro F1"), f"{classification.cases:,}", *scores, ""])
    rows += [format_row(translate(t"Field {name}"), field) for name, field in accuracy.fields.items()]
    header = ["", translate("Cases", "count"), translate("New")]
    if not report.new_alone:
        header[2:] = [translate("Old"), translate("New"), translate("Change (95% confidence interval)")]
    yield format_heading(translate("Expected answers"))
    yield _format_table(header, [row[: len(header)] for row in rows])
    if error_count := sum(case.expected is not None and case.outcome == "error" for case in report.cases):
        yield translate(t"These figures exclude {pluralize(error_count, 'case')} with an error.")
    if classification:
        yield _format_label_table(classification, sides)
        for side in sides if len(classification.labels) <= _MAX_MATRIX_LABELS else ():
            yield _format_matrix(classification, side)
        yield from _render_wrong_cells(classification, sides)


def _format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    note = "\n\n" + translate(t"{len(rows) - _MAX_ROWS:,} more are in report.json.") if len(rows) > _MAX_ROWS else ""
    return format_markdown_table(header, rows[:_MAX_ROWS]) + note


def _format_label_table(classification: Classification, sides: Sequence[SideName]) -> str:
    def list_values(label: str, name: str) -> list[float | None]:
        by_side = (classification[side].by_label.get(label) for side in sides)
        return [getattr(metrics, name) if metrics else None for metrics in by_side]

    def get_f1_change(label: str) -> float:
        values = list_values(label, "f1")
        return (values[-1] or 0) - (values[0] or 0)

    rows = [
        [
            label,
            f"{list_values(label, 'support')[0] or 0:,}",
            *(
                " → ".join(format_number(value, ".2f") for value in list_values(label, name))
                for name in ("precision", "recall", "f1")
            ),
        ]
        for label in sorted(classification.labels, key=get_f1_change)
    ]
    return _format_table(
        [translate("Label"), translate("Cases", "count"), translate("Precision"), translate("Recall"), "F1"], rows
    )


def _format_matrix(classification: Classification, side: SideName) -> str:
    counts = {(cell.expected, cell.predicted): cell.count for cell in classification[side].confusion}
    columns = [*classification.labels, *{predicted for _, predicted in counts if predicted is None}]
    rows = [[label, *(f"{counts.get((label, column), 0):,}" for column in columns)] for label in classification.labels]
    header = [
        translate(t"Expected ↓, {translate_keyword(side)}'s reply →"),
        *(column or _NO_LABEL for column in columns),
    ]
    return format_markdown_table(header, rows)


def _render_wrong_cells(classification: Classification, sides: Sequence[SideName]) -> Iterator[str]:
    old_counts = {(cell.expected, cell.predicted): cell.count for cell in classification.old.confusion}
    cells = [cell for cell in classification.new.confusion if cell.predicted != cell.expected]
    rows = []
    for cell in sorted(cells, key=lambda cell: old_counts.get((cell.expected, cell.predicted), 0) - cell.count):
        counts = {"old": old_counts.get((cell.expected, cell.predicted), 0), "new": cell.count}
        count_text = " → ".join(f"{counts[side]:,}" for side in sides)
        rows.append([cell.expected, cell.predicted or _NO_LABEL, count_text, join_truncated(cell.case_ids)])
    if rows:
        yield _format_table(
            [translate("Expected", "answer"), translate("New's reply"), translate("Replies"), translate("Cases")], rows
        )

"""Renders a matrix report: `matrix.md`, the notebook view and the command's output."""

from promptreg_nb.analysis.matrix.schema import MatrixReport, MatrixRow, Measurement
from promptreg_nb.analysis.output import format_usage_lines, format_warnings
from promptreg_nb.domain.keywords import translate_keyword
from promptreg_nb.reports.document import Document
from promptreg_nb.reports.formatting import format_cost, format_number, format_rate
from promptreg_nb.utils.i18n import join_texts, localize, translate, translate_lazy, use_report_language
from promptreg_nb.utils.text import (
    format_decimal,
    format_single_line,
    get_display_width,
    join_truncated,
    pad_text,
    pluralize,
)

_MAX_REASON_CHARS = 300
_PRICE_EXAMPLE = "--new '{prompt: FILE, model: NAME, price: {input: 0.4, output: 1.6}}'"
_VERIFICATION_LABELS = {
    "pass": translate_lazy("pass, verified"),
    "fail": translate_lazy("fail when resampled"),
    "inconclusive": translate_lazy("inconclusive", "keyword"),
}
_TABLE_CAPTION = translate_lazy(
    "Cost is what a side's replies to all cases cost to generate, cached or not, without the judge. Latency is the "
    "median. Ranges are 95% confidence intervals. A candidate is on the frontier if no other is as "
    "cheap with a higher pass rate, "
    "or cheaper with the same."
)


def format_candidate_name(index: int, row: Measurement) -> str:
    return f"#{index + 1} ({format_side_name(row)})"


def format_side_name(side: Measurement) -> str:
    name = side.label or side.prompt
    return translate(t"{name} on {side.model}") if side.model else name


def summarize_matrix(report: MatrixReport) -> list[str]:
    """Return the recommendation, and what limits it."""
    lines = [_describe_recommendation(report)]
    recommended_cost = None if report.recommended is None else report.rows[report.recommended].cost
    rejected, undecided, unpriced = [], [], []
    for number, row in enumerate(report.rows, 1):
        if row.verification == "fail":
            rejected.append(f"#{number}")
        elif row.verdict == "pass" and row.cost is None:
            unpriced.append(f"#{number}")
        elif row.verdict == "inconclusive" and (
            row.cost is None or recommended_cost is None or row.cost < recommended_cost
        ):
            undecided.append(f"#{number}")
    if rejected:
        lines.append(translate(t"Passed once, then failed when resampled: {join_truncated(rejected, 20)}."))
    if undecided:
        qualifier = "" if recommended_cost is None else translate(", and possibly cheaper")
        lines.append(translate(t"Undecided{qualifier}: {join_truncated(undecided, 20)}."))
    if unpriced:
        lines.append(
            translate(
                t"Passed at an unknown cost, so not ranked: {join_truncated(unpriced, 20)}. Give a "
                t"model its price in US "
                t"dollars per million tokens: {_PRICE_EXAMPLE}."
            )
        )
    return lines + format_warnings(report.warnings)


def build_table_rows(report: MatrixReport) -> list[dict[str, str]]:
    """Return the cells of old and of each candidate, by column heading."""
    has_totals = any(side.mean_score is not None for side in (report.old, *report.rows))
    rows = [
        _build_cells(translate_keyword("old"), report.old, "", report.cases, has_totals=has_totals)
        | {translate("Note"): ""}
    ]
    for index, row in enumerate(report.rows):
        verdict = (
            localize(_VERIFICATION_LABELS[row.verification]) if row.verification else translate_keyword(row.verdict)
        )
        notes = {
            translate("recommended"): index == report.recommended,
            translate("frontier"): row.on_frontier,
            translate_keyword("error"): bool(row.error),
        }
        cells = _build_cells(str(index + 1), row, verdict, report.cases, has_totals=has_totals)
        rows.append(cells | {translate("Note"): join_texts(note for note, applies in notes.items() if applies)})
    return rows


def format_table_lines(report: MatrixReport) -> list[str]:
    """Return the table in aligned columns, for a terminal."""
    rows = build_table_rows(report)
    cells = [list(rows[0]), *([format_single_line(cell, 60) for cell in row.values()] for row in rows)]
    widths = [max(map(get_display_width, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(pad_text, line, widths, strict=True)).rstrip() for line in cells]


def list_rejection_reasons(report: MatrixReport) -> list[str]:
    """Return the first reason of each candidate that did not pass."""
    return [
        translate(t"#{number}: {format_single_line(row.reasons[0], _MAX_REASON_CHARS)}")
        for number, row in enumerate(report.rows, 1)
        if row.verdict != "pass"
    ]


@use_report_language
def build_matrix_document(report: MatrixReport) -> Document:
    document = Document()
    document.add_heading(translate(t"Matrix: {report.suite}"), 1)
    document.add_list(summarize_matrix(report))
    rows = build_table_rows(report)
    document.add_table(list(rows[0]), [list(row.values()) for row in rows], max_rows=len(rows))
    document.add_paragraph(_TABLE_CAPTION)
    if reasons := list_rejection_reasons(report):
        document.add_heading(
            translate("Why the others did not pass") if report.recommended is not None else translate("Reasons")
        )
        document.add_list(reasons)
    if report.recommended is not None:
        document.add_heading(translate("To run the recommended candidate"))
        document.add_code_block(report.rows[report.recommended].command)
    document.add_heading(translate("Calls"))
    document.add_list([*format_usage_lines(report.usage), *report.notes])
    return document


def format_estimate(value: float | None, interval: tuple[float, float] | None, *, is_rate: bool = False) -> str:
    text = format_rate(value) if is_rate else format_number(value)
    return (
        translate(t"{text} ({format_decimal(interval[0], 0)} to {format_decimal(interval[1], 0)})")
        if interval
        else text
    )


def _describe_recommendation(report: MatrixReport) -> str:
    if report.recommended is None:
        if report.verdict == "fail":
            return translate(t"No candidate passes against {format_side_name(report.old)}.")
        return translate("No candidate is recommended: none passed at a known cost.")
    row = report.rows[report.recommended]
    name = format_candidate_name(report.recommended, row)
    return translate(
        t"Recommended: {name}, the cheapest that passes, at {format_cost(row.cost)} for "
        t"{pluralize(report.cases, 'case')}; old's cost is {format_cost(report.old.cost)}. "
        t"{_describe_verification(row)}"
    )


def _describe_verification(row: MatrixRow) -> str:
    if row.verification:
        return translate("It passed again when resampled.")
    return translate("It was not verified by resampling, since its replies are recorded or are old's.")


def _build_cells(number: str, side: Measurement, verdict: str, case_count: int, *, has_totals: bool) -> dict[str, str]:
    is_partial = 0 < side.cases < case_count
    coverage = translate(t" on {side.cases:,} of {case_count:,} cases") if is_partial else ""
    cells = {
        "#": number,
        translate("Prompt"): side.label or side.prompt,
        translate("Model"): side.model or translate("n/a"),
        translate("Verdict"): verdict,
    }
    cells[translate("Pass rate")] = format_estimate(side.pass_rate, side.pass_rate_interval, is_rate=True) + coverage
    if has_totals:
        cells[translate("Mean score")] = format_estimate(side.mean_score, side.mean_score_interval)
    cost = format_cost(side.cost)
    return cells | {
        translate("Cost"): translate(t"about {cost}") if side.cost and side.cases < case_count else cost,
        translate("Latency"): translate("n/a") if side.latency_s is None else f"{side.latency_s:.2f} s",
    }

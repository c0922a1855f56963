"""Formats the label-corrected differences, for a run's reports and for calibration's."""

from collections.abc import Iterator, Sequence

from promptreg_nb.domain.calibration import Correction, Estimate
from promptreg_nb.domain.report import Report
from promptreg_nb.reports.markdown import format_heading, format_list, format_markdown_table
from promptreg_nb.utils.i18n import localize, translate, translate_lazy
from promptreg_nb.utils.text import format_decimal, pluralize

CORRECTION_TITLE = translate_lazy("Corrected by people's labels")
MEASURE_LABELS = {
    "pass_rate": translate_lazy("Pass rate"),
    "score": translate_lazy("Mean score"),
    "net_wins": translate_lazy("Wins minus losses"),
}
CORRECTION_HEADER = (
    translate_lazy("New minus old"),
    translate_lazy("Labelled at random"),
    translate_lazy("Judge only"),
    translate_lazy("Labels only"),
    translate_lazy("Corrected"),
    translate_lazy("On cases like these"),
)
CORRECTION_EXPLANATION = translate_lazy(
    "Corrected estimates what people would find if they labelled all of these cases: it is the judge's figure, "
    "adjusted for the judge's errors on the labelled ones. The last column also allows for the choice of cases, as the "
    "run's own intervals do. Figures are points out of 100, with 95% confidence intervals. Judge only leaves out "
    "people's rulings, and in the mean score a vetoed reply counts as 0. The verdict uses none of this."
)


def format_estimate(estimate: Estimate | None, pattern: str | None = None) -> str:
    """Return `estimate` with its interval in the format `pattern`, by default as a change with one decimal."""
    if estimate is None:
        return translate("n/a")
    value, low, high = (
        format(number, pattern) if pattern else _format_change(number)
        for number in (estimate.value, estimate.low, estimate.high)
    )
    return translate(t"{value} ({low} to {high})")


def _format_change(value: float) -> str:
    return format_decimal(value, is_signed=True)


def format_correction_rows(corrections: Sequence[Correction]) -> list[list[str]]:
    return [
        [
            MEASURE_LABELS[correction.measure],
            translate(t"{correction.labelled:,} of {correction.cases:,}"),
            _format_change(correction.judge_only),
            *map(format_estimate, (correction.labels_only, correction.corrected, correction.like_cases)),
        ]
        for correction in corrections
    ]


def _format_advice(correction: Correction) -> str:
    if correction.unanswered_case_id is not None:
        return translate(
            t'the random sample ends at case "{correction.unanswered_case_id}", which lacks this answer; fill it in'
        )
    if correction.labelled == correction.cases:
        return translate("every case is labelled")
    if correction.more_to_halve is None:
        return translate(
            t"even the other {pluralize(correction.cases - correction.labelled, 'case')} would not halve the interval"
        )
    return translate(t"about {pluralize(correction.more_to_halve, 'more random label')} would halve the interval")


def format_labeling_advice(corrections: Sequence[Correction]) -> list[str]:
    return [
        translate(t"{MEASURE_LABELS[correction.measure]}: {_format_advice(correction)}.") for correction in corrections
    ]


def format_correction_lines(corrections: Sequence[Correction]) -> list[str]:
    """Return one line of plain text for each of `corrections`."""
    return list(map(_format_line, corrections))


def _format_line(correction: Correction) -> str:
    measure, judge_only = MEASURE_LABELS[correction.measure], _format_change(correction.judge_only)
    if correction.labelled == correction.cases:
        value = _format_change(correction.corrected.value)
        return translate(
            t"{measure}, by the labels of all {correction.cases:,} cases: {value}. Judge only {judge_only}."
        )
    return translate(
        t"{measure}, corrected by {correction.labelled:,} labelled cases: {format_estimate(correction.corrected)}. "
        t"Judge only {judge_only}, labels only {format_estimate(correction.labels_only)}; {_format_advice(correction)}."
    )


def render_correction_section(report: Report) -> Iterator[str]:
    """Yield the Markdown blocks for `report.corrected`."""
    if report.corrected:
        yield format_heading(localize(CORRECTION_TITLE))
        yield format_markdown_table(CORRECTION_HEADER, format_correction_rows(report.corrected))
        yield localize(CORRECTION_EXPLANATION)
        yield format_list(format_labeling_advice(report.corrected))

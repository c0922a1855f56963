"""pass^k in `report.md` and in the terminal."""

from collections.abc import Iterator

from promptreg_nb.domain.report import Report
from promptreg_nb.reports.formatting import format_rate, format_summary_line
from promptreg_nb.reports.tables import render_table_section
from promptreg_nb.utils.i18n import translate

# Above this k, only the largest is listed.
_MAX_CONSECUTIVE_K = 5


def render_pass_k_section(report: Report) -> Iterator[str]:
    introduction = translate("pass^k is the probability that k repeats of a case all pass.")
    header = [translate("Measure"), translate("Old"), translate("New")]
    return render_table_section(report, translate("Reliability"), header, _list_rows(report), introduction)


def format_pass_k_lines(report: Report) -> list[str]:
    """Return the terminal's line for the largest k, if the run has repeats."""
    return [
        format_summary_line(
            name, translate(t"{new if report.new_alone else f'{old} → {new}'}   all repeats of a case pass")
        )
        for name, old, new in _list_rows(report)[-1:]
    ]


def _list_rows(report: Report) -> list[list[str]]:
    if report.pass_k is None:
        return []
    sides = report.pass_k.old, report.pass_k.new
    max_k = max(map(len, sides))
    return [
        [f"pass^{k}", *(format_rate(values[k - 1] if k <= len(values) else None) for values in sides)]
        for k in range(1, max_k + 1)
        if k <= _MAX_CONSECUTIVE_K or k == max_k
    ]

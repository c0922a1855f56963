"""The sections of `report.md` that follow the verdict. Each yields no block if it has nothing to report."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from itertools import chain

from promptreg_nb.domain.comparison import SIDES, CaseResult
from promptreg_nb.domain.evidence import explain_failures
from promptreg_nb.domain.excerpts import format_failing_reply
from promptreg_nb.domain.keywords import translate_category, translate_keyword
from promptreg_nb.domain.report import Removal, Report, Versions
from promptreg_nb.domain.rule_summary import build_rule_formatter, build_rule_namer
from promptreg_nb.domain.sample import Sample, get_worst_sample
from promptreg_nb.reports.accuracy import render_accuracy_section
from promptreg_nb.reports.correction import render_correction_section
from promptreg_nb.reports.formatting import (
    format_cost,
    format_number,
    format_settings_diff,
    format_template_diff,
    format_text_diff,
)
from promptreg_nb.reports.markdown import (
    escape_markdown,
    format_code_block,
    format_heading,
    format_markdown_table,
)
from promptreg_nb.reports.metric_sections import render_categories, render_dimensions, render_holdout, render_rules
from promptreg_nb.reports.pass_k import render_pass_k_section
from promptreg_nb.reports.regressions import (
    MAX_ROWS,
    render_flaky_section,
    render_regression_section,
)
from promptreg_nb.reports.tables import format_report_table, render_table_section
from promptreg_nb.utils.i18n import translate
from promptreg_nb.utils.text import join_truncated, pluralize

# A longer diff is truncated at the top of the report, and repeated in full near the end.
_MAX_LEADING_DIFF_LINES = 40


def render_sections(report: Report) -> Iterator[str]:
    """Yield the Markdown blocks of all sections, in order."""
    for render_section in (
        _render_changes,
        _render_vetoes,
        render_correction_section,
        _render_removals,
        _render_critical_cases,
        _render_errors,
        render_accuracy_section,
        render_categories,
        render_rules,
        render_pass_k_section,
        render_holdout,
        render_dimensions,
        render_regression_section,
        _render_fixes,
        render_flaky_section,
        _render_other_failures,
        _render_stability,
        _render_long_changes,
        _render_versions,
        _render_usage,
    ):
        yield from render_section(report)


def _render_removals(report: Report) -> Iterator[str]:
    def format_status(removal: Removal) -> str:
        if removal.accepted is not None:
            return translate(t"accepted: {removal.accepted or translate('no note')}")
        return translate(t"not applied: {removal.error}") if removal.error else translate("still applied")

    rows = [[item.description, format_status(item)] for item in (report.removed.items if report.removed else ())]
    introduction = translate(
        "This change removes or edits these. Each still applies in its old form until it is accepted."
    )
    return render_table_section(
        report, translate("Removed from the suite"), [translate("Item"), translate("Status")], rows, introduction
    )


def _render_vetoes(report: Report) -> Iterator[str]:
    rows: dict[str, list[list[str]]] = {"new": [], "both": [], "old": []}
    get_name = build_rule_namer(report)
    for case in report.cases:
        hits = {
            side: {veto.id: veto for sample in samples for veto in sample.vetoes}
            for side, samples in (("old", case.old + case.confirm_old), ("new", case.new + case.confirm_new))
        }
        for rule, veto in (hits["old"] | hits["new"]).items():
            sides = "both" if rule in hits["old"] and rule in hits["new"] else "new" if rule in hits["new"] else "old"
            evidence = veto.evidence if veto.evidence_found else translate(t"{veto.evidence} (not found in the reply)")
            decider = translate_keyword(veto.by)
            decision = translate(t"{decider}: {veto.reason}") if veto.reason else decider
            rows[sides].append([case.case_id, translate_keyword(sides), get_name(rule), evidence, decision])
    return render_table_section(
        report,
        translate("Vetoes"),
        [translate("Case"), translate("Hit by"), translate("Veto"), translate("Evidence"), translate("Decided by")],
        [*chain(*rows.values())],
    )


def _format_states(case: CaseResult, new: Sample) -> list[str]:
    return [translate_keyword(sample.state) for sample in (get_worst_sample(case.old), new)]


def _render_critical_cases(report: Report) -> Iterator[str]:
    get_name, passed = build_rule_namer(report), translate_keyword("passed")
    rows = [
        [case.case_id, *_format_states(case, new), new.error or explain_failures(new, get_name)]
        for case in report.cases
        if case.critical and (new := get_worst_sample(case.new + case.confirm_new))
    ]
    rows.sort(key=lambda row: row[2] == passed)
    introduction = translate(t"{sum(row[2] == passed for row in rows):,} of {len(rows):,} pass.")
    return render_table_section(
        report,
        translate("Critical cases"),
        [translate("Case"), translate("Old"), translate("New"), translate("Why")],
        rows,
        introduction,
    )


def _render_errors(report: Report) -> Iterator[str]:
    cases: dict[tuple[str, str], dict[str, None]] = {}
    for case in report.cases:
        for side in SIDES[1:] if report.new_alone else SIDES:
            for sample in case.get_samples(side):
                if sample.error:
                    cases.setdefault((side, sample.error), {})[case.case_id] = None
    rows = [[translate_keyword(side), error, join_truncated(list(ids))] for (side, error), ids in cases.items()]
    introduction = translate(
        "These cases count for neither side. Run again to retry them; successful calls are cached."
    )
    return render_table_section(
        report, translate("Errors"), [translate("Side"), translate("Error"), translate("Cases")], rows, introduction
    )


def _render_other_failures(report: Report) -> Iterator[str]:
    get_name = build_rule_namer(report)
    regressed = {change.case_id for change in report.regressions}
    rows = [
        [
            case.case_id,
            case.input,
            *_format_states(case, new),
            explain_failures(new, get_name),
            format_failing_reply(new),
        ]
        for case in report.cases
        if case.case_id not in regressed and (new := get_worst_sample(case.new)).state in ("failed", "vetoed")
    ]
    title = translate("Cases that do not pass" if report.new_alone else "Other cases that do not pass")
    return render_table_section(
        report,
        title,
        [
            translate("Case"),
            translate("Input"),
            translate("Old"),
            translate("New"),
            translate("Why"),
            translate("New's reply"),
        ],
        rows,
    )


def _render_fixes(report: Report) -> Iterator[str]:
    format_rule, categories = build_rule_formatter(report), {case.case_id: case.category for case in report.cases}
    rows = [
        [
            fix.case_id,
            translate_category(categories[fix.case_id]),
            format_rule(fix.rule),
            translate_keyword(fix.status),
            fix.detail,
        ]
        for fix in report.fixes
    ]
    introduction = translate(
        "A confirmed fix held when resampled, and a flaky one did not. An unconfirmed one may be noise."
    )
    return render_table_section(
        report,
        translate("Fixes"),
        [translate("Case"), translate("Category"), translate("Rule"), translate("Status"), translate("Evidence")],
        rows,
        introduction,
    )


def _render_stability(report: Report) -> Iterator[str]:
    if unstable := [case.case_id for case in report.cases if case.unstable]:
        yield format_heading(translate("Unstable cases"))
        case_ids = escape_markdown(join_truncated(unstable, MAX_ROWS), 4000)
        yield translate(t"Repeats of one prompt have different results in {case_ids}.")
    preferences = [preference for case in report.cases for preference in case.preferences]
    if preferences:
        orders = Counter((preference.old_first, preference.new_first) for preference in preferences)
        inconsistent_count = sum(count for (old_first, new_first), count in orders.items() if old_first != new_first)
        tied_count = sum(
            preference.winner == "tie" and preference.old_first != preference.new_first for preference in preferences
        )
        yield format_heading(translate("Position bias"))
        yield translate(
            t"The judge saw {pluralize(len(preferences), 'pair')} in both orders and changed its mind on "
            t"{inconsistent_count:,}, of which {tied_count:,} count as ties. It chose whichever reply came first in "
            t"{orders['old', 'new']:,}, and whichever came second in {orders['new', 'old']:,}."
        )


def _list_diffs(report: Report) -> Iterator[tuple[str, str]]:
    """Yield the Markdown caption and the text of each diff: the settings, the prompt, then edited cases."""
    old, new = report.sides.old, report.sides.new
    settings_diff = format_settings_diff(old.generator, new.generator)
    template_diff = format_template_diff(old.prompt_format, new.prompt_format) if old.prompt and new.prompt else ""
    for diff in (settings_diff, template_diff, format_text_diff(old.prompt, new.prompt)):
        yield from [("", diff)] if diff else []
    for case_id in list(new.edited_cases)[:MAX_ROWS]:
        diff = format_text_diff(old.edited_cases.get(case_id), new.edited_cases[case_id])
        yield translate(t"Case {escape_markdown(case_id)}:") + "\n\n", diff


def _render_changes(report: Report) -> Iterator[str]:
    remaining_count = _MAX_LEADING_DIFF_LINES
    for index, (caption, diff) in enumerate(_list_diffs(report)):
        lines = diff.split("\n")
        yield from [] if index else [format_heading(translate("What changed"))]
        if remaining_count:
            yield caption + format_code_block("\n".join(lines[:remaining_count]), "diff")
        remaining_count -= len(lines)
        if remaining_count < 0:
            yield translate('The rest is under "The full diff".')
            return


def _render_long_changes(report: Report) -> Iterator[str]:
    diffs = list(_list_diffs(report))
    if sum(diff.count("\n") + 1 for _, diff in diffs) > _MAX_LEADING_DIFF_LINES:
        yield format_heading(translate("The full diff"))
        yield from (caption + format_code_block(diff, "diff") for caption, diff in diffs)


def _render_versions(report: Report) -> Iterator[str]:
    rows = [
        [field.name, *(getattr(report.versions[side], field.name) or translate("none") for side in SIDES)]
        for field in fields(Versions)
    ]
    models = (
        {sample.model for case in report.cases for sample in case.get_samples(side) if sample.model} for side in SIDES
    )
    rows.append(
        [translate("model, as reported"), *(join_truncated(sorted(names)) or translate("none") for names in models)]
    )
    return render_table_section(
        report,
        translate("Versions"),
        ["", translate("Old"), translate("New")],
        rows,
        translate(t"Run {report.run_id}, {report.created}."),
    )


def _render_usage(report: Report) -> Iterator[str]:
    usages = (report.sides.old.spend, report.sides.new.spend)
    yield format_heading(translate("Usage"))
    yield translate("The usage of each side's replies, cached ones included:")
    yield format_report_table(
        report,
        ["", translate("Old"), translate("New")],
        [
            [translate("Input tokens"), *(format_number(usage.input_tokens, ",") for usage in usages)],
            [translate("Output tokens"), *(format_number(usage.output_tokens, ",") for usage in usages)],
            [translate("Cost"), *(format_cost(usage.cost) for usage in usages)],
            [translate("Latency, median (s)"), *(format_number(usage.latency_median_s, ".2f") for usage in usages)],
            [
                translate("Latency, 95th percentile (s)"),
                *(format_number(usage.latency_p95_s, ".2f") for usage in usages),
            ],
        ],
    )
    yield translate("What this run paid for:")
    yield format_markdown_table(
        ["", translate("Calls"), translate("Cached"), translate("Retries"), translate("Tokens"), translate("Cost")],
        [
            [
                translate_keyword(role),
                f"{usage.calls:,}",
                f"{usage.reused:,}",
                f"{usage.retries:,}",
                format_number(usage.tokens, ","),
                format_cost(usage.cost),
            ]
            for role, usage in report.usage.by_role.items()
        ],
    )
